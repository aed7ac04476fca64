#pragma once

// Keys and values of earlier positions, in pages that sequences share until one of them writes.

#include <memory>
#include <vector>

#include "lib/kernels/arena.h"
#include "lib/kernels/layer_kernels.h"

namespace trainyard {

// Pages of kPageTokens positions, each laid out as [layer][head][keys, values].
// For one thread at a time. It must outlive its pages.
class PagePool {
 public:
  using Page = std::shared_ptr<float>;

  // With `may_round`, heads are paired if their size allows.
  PagePool(size_t layers, size_t heads, size_t head_dim, bool may_round = false)
      : paired_(may_round && CanPairHead(head_dim)),
        heads_(heads),
        keys_size_(kPageTokens * head_dim / (paired_ ? 2 : 1)),
        head_size_(keys_size_ + kPageTokens * PaddedHeadDim(keys_size_ / kPageTokens)),
        page_size_(layers * heads * head_size_) {}

  Page Take();

  bool paired() const { return paired_; }
  size_t page_size() const { return page_size_; }  // In floats.
  size_t pages_in_use() const { return pages_made_ - free_.size(); }
  size_t keys_offset(size_t layer, size_t head) const {
    return (layer * heads_ + head) * head_size_;
  }
  size_t values_offset(size_t layer, size_t head) const {
    return keys_offset(layer, head) + keys_size_;
  }

  // Writes one head's keys and values, both [count][head_dim], from `position` on.
  void Store(float* const* pages, size_t layer, size_t head, size_t position, const Rows& keys,
             const Rows& values) const;

 private:
  bool paired_;
  size_t heads_, keys_size_, head_size_, page_size_;
  Arena arena_;
  size_t pages_made_ = 0;
  std::vector<float*> free_;
};

// One sequence's positions. A copy is cheap, and from then on independent.
struct KvCache {
  struct PageCopy {
    PagePool::Page from;
    float* to;
  };

  // Makes room for `count` more positions. If the last page was shared, it is replaced, and the
  // copy that the caller must make is added to `copies`.
  void Grow(size_t count, PagePool& pool, std::vector<PageCopy>& copies);

  std::vector<PagePool::Page> pages;
  size_t length = 0;
};

constexpr size_t PagesFor(size_t positions) { return (positions + kPageTokens - 1) / kPageTokens; }

}  // namespace trainyard
