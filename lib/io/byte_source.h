#pragma once

#include <memory>
#include <span>
#include <string>
#include <string_view>

#include "lib/base/status.h"

namespace trainyard {

// Bytes read once, front to back: a file, a pipe, or a decoder around another source.
// Errors start with name().
class ByteSource {
 public:
  explicit ByteSource(std::string name) : name_(std::move(name)) {}
  virtual ~ByteSource() = default;

  const std::string& name() const { return name_; }

  // Fills the start of `buffer` and says how much, waiting only until some bytes are there.
  // Zero means the end for now: a file that grows gives more on a later call.
  absl::StatusOr<size_t> Read(std::span<char> buffer);

  // The next `size` bytes, or fewer at the end, without consuming them. Valid until the next call.
  absl::StatusOr<std::string_view> Peek(size_t size);

  // All that is left, or an error if that is over `limit_bytes`.
  absl::StatusOr<std::string> ReadAll(size_t limit_bytes);

 private:
  virtual absl::StatusOr<size_t> ReadSome(std::span<char> buffer) = 0;

  std::string name_;
  std::string peeked_;
  size_t peeked_taken_ = 0;
};

// A source over its own copy of `bytes`. It hands out at most `read_size` bytes at a time, so that
// tests can split reads in awkward places.
class MemorySource : public ByteSource {
 public:
  MemorySource(std::string name, std::string bytes, size_t read_size = SIZE_MAX)
      : ByteSource(std::move(name)), bytes_(std::move(bytes)), read_size_(read_size) {}

 private:
  absl::StatusOr<size_t> ReadSome(std::span<char> buffer) override;

  std::string bytes_;
  size_t read_size_;
  size_t offset_ = 0;
};

}  // namespace trainyard
