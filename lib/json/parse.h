#pragma once

#include <string_view>

#include "lib/base/status.h"
#include "lib/io/file_system.h"
#include "lib/json/json.h"

namespace trainyard {

// How deep lists and objects may nest, in any syntax. Code that walks a Json may recurse.
inline constexpr int kMaxNesting = 200;
inline constexpr size_t kMaxJsonValues = 8'000'000;  // In one document.
inline constexpr size_t kMaxJsonFileBytes = 256 << 20;

// One JSON value in UTF-8. As in Python, bare NaN and Infinity are numbers, and the last of a
// repeated key wins. `text` starts at line `first_line` of the file `name`: each value remembers
// its line, and an error starts with "name:line: ".
absl::StatusOr<Json> ParseJson(std::string_view text, std::string_view name, int first_line = 1);

// A file that holds one value, in any encoding that OpenText reads.
absl::StatusOr<Json> ReadJsonFile(FileSystem& files, std::string_view path,
                                  size_t limit_bytes = kMaxJsonFileBytes);

}  // namespace trainyard
