#pragma once

// Text as people really save it, read as plain UTF-8.

#include <memory>
#include <string>
#include <string_view>

#include "lib/io/file_system.h"

namespace trainyard {

// Unpacks gzip and zstd, drops a byte-order mark, and converts UTF-16, with or without a mark.
// Other bytes pass unchanged: parsers check that they are UTF-8, since they can name the line.
absl::StatusOr<std::unique_ptr<ByteSource>> DecodeText(std::unique_ptr<ByteSource> source);

// DecodeText on a file. A Git LFS pointer is an error.
absl::StatusOr<std::unique_ptr<ByteSource>> OpenText(FileSystem& files, std::string_view path);

// All of OpenText, or an error if that is over `limit_bytes`.
absl::StatusOr<std::string> ReadText(FileSystem& files, std::string_view path, size_t limit_bytes);

}  // namespace trainyard
