#include "lib/model/kv_cache.h"

#include <algorithm>

#include "lib/kernels/isa.h"
#include "lib/kernels/transpose.h"

namespace trainyard {

PagePool::Page PagePool::Take() {
  if (free_.empty()) {
    free_.push_back(arena_.Allocate<float>(page_size_));
    ++pages_made_;
  }
  float* page = free_.back();
  free_.pop_back();
  return {page, [this](float* released) { free_.push_back(released); }};
}

void PagePool::Store(float* const* pages, size_t layer, size_t head, size_t position,
                     const Rows& keys, const Rows& values) const {
  const size_t words = keys_size_ / kPageTokens, stride = PaddedHeadDim(words);
  for (size_t done = 0, count = 0; done < keys.count; done += count) {
    float* page = pages[(position + done) / kPageTokens];
    const size_t slot = (position + done) % kPageTokens;
    count = std::min(keys.count - done, kPageTokens - slot);
    const Rows stored_values = {page + values_offset(layer, head) + slot * stride, count, words,
                                stride};
    float paired_keys[kPageTokens * kMaxPairedHeadDim / 2];
    const Rows ready_keys =
        paired_ ? Rows{paired_keys, count, words, words} : keys.Slice(done, count);
    if (paired_) {
      Dispatch<LayerKernels>().pair(keys.Slice(done, count), ready_keys);
      Dispatch<LayerKernels>().pair(values.Slice(done, count), stored_values);
    } else {
      for (size_t i = 0; i < count; ++i) std::copy_n(values[done + i], words, stored_values[i]);
    }
    Transpose(ready_keys, page + keys_offset(layer, head) + slot, kPageTokens);
  }
}

void KvCache::Grow(size_t count, PagePool& pool, std::vector<PageCopy>& copies) {
  if (count > 0 && length % kPageTokens != 0) {
    // A page that only waits to be copied has no other user.
    const auto waiting = std::ranges::count(copies, pages.back(), &PageCopy::from);
    if (pages.back().use_count() - waiting > 1) {
      PagePool::Page own = pool.Take();
      copies.push_back({pages.back(), own.get()});
      pages.back() = std::move(own);
    }
  }
  length += count;
  while (pages.size() < PagesFor(length)) pages.push_back(pool.Take());
}

}  // namespace trainyard
