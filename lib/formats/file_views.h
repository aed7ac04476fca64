#pragma once

// Parts of files, seen as files; and a buffer for parsers that make many small reads.

#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "lib/io/compression.h"
#include "lib/io/file_system.h"

namespace trainyard {

using SharedFile = std::shared_ptr<const File>;

SharedFile FileOfBytes(std::string path, std::string bytes);

// `size` bytes of `whole` from `offset`, under the name `path`. DataLoss if `whole` is too short.
absl::StatusOr<SharedFile> FilePart(SharedFile whole, uint64_t offset, uint64_t size,
                                    std::string path);

// What `packed` unpacks to, which must be `size` bytes. Memory stays small whatever the size, so
// read it front to back: a step backwards unpacks it again from the start.
SharedFile UnpackedFile(SharedFile packed, Codec codec, uint64_t size);

// For one thread. Borrows the file.
class FileWindow {
 public:
  FileWindow(const File& file, size_t read_ahead_bytes)
      : file_(file), read_ahead_bytes_(read_ahead_bytes) {}

  const File& file() const { return file_; }

  // Valid until the next call. DataLoss if the file ends early.
  absl::StatusOr<std::string_view> View(uint64_t offset, uint64_t size);
  // The same, and whatever is already buffered after it.
  absl::StatusOr<std::string_view> ViewAtLeast(uint64_t offset, uint64_t size);

 private:
  const File& file_;
  size_t read_ahead_bytes_;
  std::unique_ptr<char[]> buffer_;
  uint64_t offset_ = 0, size_ = 0, capacity_ = 0;
};

// Takes little-endian numbers off the front of some bytes. Past the end it gives zeros and
// remembers that it failed: read every field, then check once.
class ByteCursor {
 public:
  explicit ByteCursor(std::string_view bytes) : rest_(bytes) {}

  std::string_view Bytes(uint64_t size);
  uint64_t Unsigned(size_t size);  // Of up to 8 bytes.
  uint64_t Varint();               // LEB128.
  void Skip(uint64_t size) { Bytes(size); }
  void Fail() { Bytes(UINT64_MAX); }

  std::string_view rest() const { return rest_; }
  bool failed() const { return failed_; }

 private:
  std::string_view rest_;
  bool failed_ = false;
};

}  // namespace trainyard
