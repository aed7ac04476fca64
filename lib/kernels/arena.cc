#include "lib/kernels/arena.h"

#include <sys/mman.h>

#include <algorithm>
#include <new>

namespace trainyard {

void Arena::Unmap::operator()(char* start) const { munmap(start, size_bytes); }

void* Arena::AllocateBytes(size_t size_bytes) {
  // Only the pages that are touched take memory. The first block is small, and of ordinary pages,
  // so that a tiny model stays tiny.
  constexpr size_t kFirstBlockBytes = 512 << 10, kBlockBytes = 128 << 20;
  size_bytes = (size_bytes + 63) / 64 * 64;
  const std::lock_guard lock(mutex_);
  if (blocks_.empty() || used_bytes_ + size_bytes > blocks_.back().get_deleter().size_bytes) {
    const bool small = blocks_.empty() && size_bytes <= kFirstBlockBytes;
    const size_t block_bytes = small ? kFirstBlockBytes : std::max(size_bytes, kBlockBytes);
    void* start =
        mmap(nullptr, block_bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (start == MAP_FAILED) throw std::bad_alloc();
    if (!small) madvise(start, block_bytes, MADV_HUGEPAGE);
    blocks_.emplace_back(static_cast<char*>(start), Unmap{block_bytes});
    used_bytes_ = 0;
  }
  used_bytes_ += size_bytes;
  return blocks_.back().get() + used_bytes_ - size_bytes;
}

void Arena::Reset() {
  const std::lock_guard lock(mutex_);
  std::ranges::sort(blocks_, std::greater(),
                    [](const auto& block) { return block.get_deleter().size_bytes; });
  blocks_.resize(std::min<size_t>(blocks_.size(), 1));
  used_bytes_ = 0;
}

}  // namespace trainyard
