#pragma once

#include "lib/model/attention.h"
#include "lib/model/experts.h"
#include "lib/model/linear_attention.h"

namespace trainyard {

// Takes a pass from its tokens to the final norm, wiring each block's parts as its spec says.
class Wiring {
 public:
  // Borrows `model`.
  explicit Wiring(const Model& model);

  AttentionLayers& attention(bool is_decoder) { return is_decoder ? decoder_ : encoder_; }
  RecurrentLayers& recurrent() { return recurrent_; }

  // Returns the wanted rows, which last until the next call.
  Rows Run(StackPass& pass);

  // What a decoder layer will look up in the encoder's output. It lasts until the next call.
  Rows KeysAndValuesOf(const Rows& encoded, size_t layer);

 private:
  void Embed(const StackPass& pass);
  void MakeBlockInputs(const StackPass& pass);
  Rows MixTokens(StackPass& pass, size_t layer, bool drops_rows);
  void DropUnwantedRows(StackPass& pass, Rows& also);
  void AddProduct(const Rows& input, const PackedMatrix& weights, const Norm& post_norm,
                  float scale);
  void AddFeedForward(const Block& block, const Layer& weights, const Rows& input);
  Rows Widened(const FeedForwardSpec& feed, const Layer& weights, const Rows& input);
  void AddBlockInput(const Block& block, const Layer& weights, size_t layer);

  const Model& model_;
  AttentionLayers encoder_, decoder_;
  RecurrentLayers recurrent_;
  Experts experts_;
  Rows stream_, block_inputs_;
  Matrix stream_storage_, block_input_storage_, normalised_, projected_, branch_, routed_;
};

}  // namespace trainyard
