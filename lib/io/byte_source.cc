#include "lib/io/byte_source.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "lib/base/numbers.h"

namespace trainyard {

absl::StatusOr<size_t> ByteSource::Read(std::span<char> buffer) {
  if (peeked_.empty()) return ReadSome(buffer);
  const size_t size = peeked_.copy(buffer.data(), buffer.size(), peeked_taken_);
  peeked_taken_ += size;
  if (peeked_taken_ == peeked_.size()) {
    std::string().swap(peeked_);
    peeked_taken_ = 0;
  }
  return size;
}

absl::StatusOr<std::string_view> ByteSource::Peek(size_t size) {
  peeked_.erase(0, std::exchange(peeked_taken_, 0));
  for (char block[64 << 10]; peeked_.size() < size;) {
    ASSIGN_OR_RETURN(const size_t got,
                     ReadSome({block, std::min(sizeof block, size - peeked_.size())}));
    if (got == 0) break;
    peeked_.append(block, got);
  }
  return std::string_view(peeked_).substr(0, size);
}

absl::StatusOr<std::string> ByteSource::ReadAll(size_t limit_bytes) {
  // In blocks, since one growing text would be copied, and take twice the limit before a refusal.
  std::vector<std::string> blocks;
  for (size_t size = 0, filled = 0;;) {
    if (blocks.empty() || filled == blocks.back().size()) {
      blocks.emplace_back(std::clamp<size_t>(size, 4 << 10, 4 << 20), '\0');
      filled = 0;
    }
    ASSIGN_OR_RETURN(const size_t got, Read(std::span(blocks.back()).subspan(filled)));
    filled += got;
    if ((size += got) > limit_bytes) {
      return LimitError(name_, ": is over the limit of ", HumanBytes(limit_bytes));
    }
    if (got > 0) continue;
    blocks.back().resize(filled);
    std::string bytes;
    bytes.reserve(size);
    for (std::string& block : blocks) bytes += std::exchange(block, {});
    return bytes;
  }
}

absl::StatusOr<size_t> MemorySource::ReadSome(std::span<char> buffer) {
  const size_t size = bytes_.copy(buffer.data(), std::min(buffer.size(), read_size_), offset_);
  offset_ += size;
  return size;
}

}  // namespace trainyard
