#pragma once

#include <vector>

#include "lib/model/pass.h"

namespace trainyard {

// Qwen3.5's linear attention: a short convolution, and then the gated delta rule. A sequence keeps
// one page, of the same size whatever its length, with both states for each such layer.
class RecurrentLayers {
 public:
  // Borrows `blocks`.
  explicit RecurrentLayers(const Tower& blocks);

  // Its pages have no size if no block is recurrent.
  PagePool& pool() { return pool_; }
  const PagePool& pool() const { return pool_; }

  // From what Layer::mixer_in gives, which it overwrites, to what mixer_out takes. Each piece's
  // state moves on. The result lasts until the next call.
  Rows Mix(const StackPass& pass, size_t layer, const Rows& projected);

 private:
  void Convolve(const StackPass& pass, size_t layer, const Rows& projected) const;
  void MixGroup(const TextPiece& piece, const Layer& weights, size_t layer, size_t group,
                const Rows& projected, const Rows& out) const;

  const Tower& blocks_;
  std::vector<size_t> offsets_;  // Of each layer's states in a page, and then the page's end.
  PagePool pool_;
  Matrix mixed_;
};

}  // namespace trainyard
