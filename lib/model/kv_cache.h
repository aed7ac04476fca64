#pragma once

// Keys and values of earlier positions, in pages that sequences share until one of them writes.

#include <memory>
#include <span>
#include <vector>

#include "lib/arch/model_spec.h"
#include "lib/kernels/arena.h"
#include "lib/kernels/layer_kernels.h"

namespace trainyard {

// Blocks of floats of one size. For one thread at a time. It must outlive its pages.
class PagePool {
 public:
  using Page = std::shared_ptr<float>;

  explicit PagePool(size_t page_size) : page_size_(page_size) {}

  Page Take();

  size_t page_size() const { return page_size_; }
  size_t pages_in_use() const { return pages_made_ - free_.size(); }

 private:
  size_t page_size_;
  Arena arena_;
  size_t pages_made_ = 0;
  std::vector<float*> free_;
};

// What the caller must do before a new page is read: copy it, or without `from` clear it.
struct PageCopy {
  PagePool::Page from;
  float* to;
  size_t size;
};

// Replaces `page` with a copy if it is shared, and with a clear one if it is null.
void MakeOwn(PagePool::Page& page, PagePool& pool, std::vector<PageCopy>& copies);

// A page holds kPageTokens positions as [layer][head][keys, values], for the layers that make keys.
class KvLayout {
 public:
  // With `may_round`, heads are paired if their size allows.
  KvLayout(std::span<const Block> blocks, bool may_round);

  size_t page_size() const { return page_size_; }  // In floats.
  bool paired(size_t layer) const { return layers_[layer].paired; }
  size_t keys_offset(size_t layer, size_t head) const {
    return layers_[layer].offset + head * layers_[layer].head_size();
  }
  size_t values_offset(size_t layer, size_t head) const {
    return keys_offset(layer, head) + kPageTokens * layers_[layer].words;
  }

  // Writes one head's keys and values, both [count][head_dim], from `position` on.
  void Store(float* const* pages, size_t layer, size_t head, size_t position, const Rows& keys,
             const Rows& values) const;

 private:
  struct LayerPlace {
    size_t offset, words;  // The latter for one head at one position.
    bool paired;

    size_t head_size() const { return kPageTokens * (words + PaddedHeadDim(words)); }
  };
  std::vector<LayerPlace> layers_;
  size_t page_size_ = 0;
};

// One sequence's positions. A copy is cheap, and from then on independent.
struct KvCache {
  // Makes room for `count` more positions. If the last page was shared, it is replaced, and the
  // copy that the caller must make is added to `copies`.
  void Grow(size_t count, PagePool& pool, std::vector<PageCopy>& copies);

  std::vector<PagePool::Page> pages;
  size_t length = 0;
};

constexpr size_t PagesFor(size_t positions) { return (positions + kPageTokens - 1) / kPageTokens; }

}  // namespace trainyard
