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

void MakeOwn(PagePool::Page& page, PagePool& pool, std::vector<PageCopy>& copies) {
  // A page that only waits to be copied has no other user.
  if (page != nullptr && page.use_count() - std::ranges::count(copies, page, &PageCopy::from) == 1)
    return;
  PagePool::Page own = pool.Take();
  copies.push_back({std::move(page), own.get(), pool.page_size()});
  page = std::move(own);
}

KvLayout::KvLayout(std::span<const Block> blocks, bool may_round) {
  for (const Block& block : blocks) {
    const size_t dim = block.attention.head_dim;
    const bool paired = may_round && CanPairHead(dim);
    layers_.push_back({page_size_, dim / (paired ? 2 : 1), paired});
    if (block.roles.Has(TensorRole::kKey) || block.roles.Has(TensorRole::kQueryKeyValue))
      page_size_ += block.attention.kv_heads * layers_.back().head_size();
  }
  // Were the size a large power of two, a head's pages would all compete for the same cache sets.
  constexpr size_t kSpreadFloats = 1024;
  page_size_ = ((page_size_ + kSpreadFloats - 1) / kSpreadFloats | 1) * kSpreadFloats;
}

void KvLayout::Store(float* const* pages, size_t layer, size_t head, size_t position,
                     const Rows& keys, const Rows& values) const {
  const size_t words = layers_[layer].words, stride = PaddedHeadDim(words);
  for (size_t done = 0, count = 0; done < keys.count; done += count) {
    float* page = pages[(position + done) / kPageTokens];
    const size_t slot = (position + done) % kPageTokens;
    count = std::min(keys.count - done, kPageTokens - slot);
    const Rows stored_values = {page + values_offset(layer, head) + slot * stride, count, words,
                                stride};
    float paired_keys[kPageTokens * kMaxPairedHeadDim / 2];
    const Rows ready_keys =
        paired(layer) ? Rows{paired_keys, count, words, words} : keys.Slice(done, count);
    if (paired(layer)) {
      Dispatch<LayerKernels>().pair(keys.Slice(done, count), ready_keys);
      Dispatch<LayerKernels>().pair(values.Slice(done, count), stored_values);
    } else {
      for (size_t i = 0; i < count; ++i) std::copy_n(values[done + i], words, stored_values[i]);
    }
    Transpose(ready_keys, page + keys_offset(layer, head) + slot, kPageTokens);
  }
}

void KvCache::Grow(size_t count, PagePool& pool, std::vector<PageCopy>& copies) {
  if (count > 0 && length % kPageTokens != 0) MakeOwn(pages.back(), pool, copies);
  length += count;
  while (pages.size() < PagesFor(length)) pages.push_back(pool.Take());
}

}  // namespace trainyard
