#pragma once

#include <memory>
#include <span>
#include <vector>

#include "lib/model/pass.h"
#include "lib/model/positions.h"

namespace trainyard {

// Softmax attention for the layers of one stack, between their first product and their last.
// `projected` is what Layer::mixer_in gives. Results last until the next call.
class AttentionLayers {
 public:
  // Borrows `model`.
  AttentionLayers(const Model& model, bool is_decoder);

  PagePool& pool() { return pool_; }
  const PagePool& pool() const { return pool_; }

  // Gets ready for a text of this many positions.
  void Cover(size_t length, bool is_long);

  // Gives the queries and keys their norms and turns, and stores the keys and values.
  void StoreKeys(const StackPass& pass, size_t layer, const Rows& projected);
  Rows AttendToSelf(const StackPass& pass, size_t layer, const Rows& projected);

  // Cross-attention: `keys_and_values` are one input's.
  void StoreInput(float* const* pages, size_t layer, const Rows& keys_and_values) const;
  Rows AttendToInput(const StackPass& pass, size_t layer, const Rows& queries);

 private:
  // The encoder's layers take turns in the same place.
  size_t SlotOf(size_t layer) const { return slots_[layer]; }
  void Prepare(const Rows& heads, const Norm& norm, const AttentionSpec& spec,
               const TextPiece& piece, size_t row) const;
  void Attend(std::span<const Attention> first_heads, size_t layer, const RelativeBias* bias);

  const ModelSpec& shape_;
  const Tower& blocks_;
  KvLayout layout_;
  PagePool pool_;
  std::vector<size_t> slots_;
  std::vector<RotaryTurns> turns_[2];  // For short texts and for long ones.
  std::vector<std::shared_ptr<RelativeBias>> biases_;
  Matrix mixed_, scores_;
};

}  // namespace trainyard
