#include "lib/model/wiring.h"

#include <algorithm>
#include <cmath>

#include "lib/kernels/isa.h"
#include "lib/kernels/parallel.h"

namespace trainyard {
namespace {

// Calls visit(token, position, row) for each row of the pass, on all threads.
template <typename Visit>
void ForEachToken(const StackPass& pass, const Visit& visit) {
  ParallelForRanges(pass.rows, 16, [&](size_t first, size_t count) {
    auto piece = std::ranges::upper_bound(pass.pieces, first, {}, &TextPiece::row) - 1;
    for (size_t row = first; row < first + count; ++row) {
      if (row == piece->row + piece->rows) ++piece;
      visit(piece->tokens[row - piece->row], piece->position + row - piece->row, row);
    }
  });
}

// Past it, no layer keeps anything of a position for later ones.
size_t LastLayerThatStores(const Tower& blocks) {
  size_t last = blocks.size() - 1;
  while (blocks[last].roles.Has(TensorRole::kQuery) && !blocks[last].roles.Has(TensorRole::kKey))
    --last;
  return last;
}

}  // namespace

Wiring::Wiring(const Model& model)
    : model_(model),
      encoder_(model, false),
      decoder_(model, true),
      recurrent_(model.config.decoder) {}

Rows Wiring::Run(StackPass& pass) {
  Embed(pass);
  if (model_.block_inputs.outputs() > 0) MakeBlockInputs(pass);
  const size_t last_to_store = LastLayerThatStores(pass.blocks);
  for (size_t layer = 0; layer < pass.blocks.size(); ++layer) {
    const Block& block = pass.blocks[layer];
    const Layer& weights = pass.stack.layers[layer];
    const Rows mixed = MixTokens(pass, layer, layer == last_to_store);
    Rows input;
    if (block.parallel) input = Normalised(stream_, weights.mlp_norm, normalised_);
    AddProduct(mixed, weights.mixer_out, weights.post_attention_norm, block.residual_scale);
    if (block.roles.Has(TensorRole::kCrossQuery)) {
      const Rows queries = Projected(Normalised(stream_, weights.cross_norm, normalised_),
                                     weights.cross_query, projected_);
      AddProduct(decoder_.AttendToInput(pass, layer, queries), weights.cross_out, {},
                 block.residual_scale);
    }
    if (!block.parallel) input = Normalised(stream_, weights.mlp_norm, normalised_);
    AddFeedForward(block, weights, input);
    if (weights.input_gate.outputs() > 0) AddBlockInput(block, weights, layer);
    if (weights.block_scale != nullptr) AddTo(stream_, stream_, 0, *weights.block_scale);
  }
  return Normalised(stream_, pass.stack.final_norm, normalised_);
}

Rows Wiring::KeysAndValuesOf(const Rows& encoded, size_t layer) {
  return Projected(encoded, model_.decoder.layers[layer].cross_key_value, projected_);
}

void Wiring::Embed(const StackPass& pass) {
  const size_t width = model_.config.hidden_size;
  stream_ = stream_storage_.Reshape(pass.rows, width);
  ForEachToken(pass, [&](Token token, size_t position, size_t index) {
    float* row = stream_[index];
    model_.embedding.CopyOutput(token, row);
    for (size_t d = 0; d < width; ++d) row[d] *= model_.config.embedding_scale;
    if (model_.positions == nullptr) return;
    for (size_t d = 0; d < width; ++d) row[d] += model_.positions[position * width + d];
  });
}

// Each is the sum of a projection of the embedding, under a norm, and a table's row.
void Wiring::MakeBlockInputs(const StackPass& pass) {
  const LayerKernels& kernels = Dispatch<LayerKernels>();
  const size_t layers = pass.blocks.size(), width = model_.block_inputs.inputs() / layers;
  block_inputs_ = Projected(stream_, model_.block_input_projection, block_input_storage_);
  AddTo(block_inputs_, block_inputs_, 0, static_cast<float>(1 / std::sqrt(stream_.width)));
  ForEachToken(pass, [&](Token token, size_t, size_t row) {
    std::vector<float> listed(layers * width);
    model_.block_inputs.CopyOutput(token, listed.data());
    const Rows own = {block_inputs_[row], layers, width, width};
    kernels.normalize(own, model_.block_input_norm, own);
    kernels.add({listed.data(), layers, width, width}, static_cast<float>(std::sqrt(width)), own,
                std::sqrt(0.5F));
  });
}

// Gives what the mixer's last product takes.
Rows Wiring::MixTokens(StackPass& pass, size_t layer, bool drops_rows) {
  const Layer& weights = pass.stack.layers[layer];
  Rows projected = Projected(Normalised(stream_, weights.attention_norm, normalised_),
                             weights.mixer_in, projected_);
  if (weights.convolution != nullptr) {
    Rows mixed = recurrent_.Mix(pass, layer, projected);
    if (drops_rows) DropUnwantedRows(pass, mixed);
    return mixed;
  }
  attention(pass.is_decoder).StoreKeys(pass, layer, projected);
  if (drops_rows) DropUnwantedRows(pass, projected);
  return attention(pass.is_decoder).AttendToSelf(pass, layer, projected);
}

void Wiring::DropUnwantedRows(StackPass& pass, Rows& also) {
  size_t kept = 0;
  for (TextPiece& piece : pass.pieces) {
    const size_t dropped = piece.rows - piece.outputs, from = piece.row + dropped;
    for (const Rows& rows : {stream_, block_inputs_, also}) {
      for (size_t i = 0; from != kept && i < piece.outputs; ++i)
        std::copy_n(rows[from + i], rows.width, rows[kept + i]);
    }
    piece.position += dropped;
    piece.row = kept;
    piece.rows = piece.outputs;
    kept += piece.outputs;
  }
  pass.rows = stream_.count = block_inputs_.count = also.count = kept;
}

void Wiring::AddProduct(const Rows& input, const PackedMatrix& weights, const Norm& post_norm,
                        float scale) {
  if (post_norm.scale == nullptr)
    return MatMul(input, weights, stream_, {.kind = Epilogue::kAdd, .scale = scale});
  const Rows branch = Projected(input, weights, branch_);
  Normalise(branch, post_norm, branch);
  AddTo(stream_, branch, scale);
}

Rows Wiring::Widened(const FeedForwardSpec& feed, const Layer& weights, const Rows& input) {
  const Rows wide = projected_.Reshape(input.count, weights.down.inputs());
  MatMul(input, weights.up, wide, ActivationOf(feed));
  return wide;
}

void Wiring::AddFeedForward(const Block& block, const Layer& weights, const Rows& input) {
  const FeedForwardSpec& feed = block.feed_forward;
  if (feed.experts == 0) {
    return AddProduct(Widened(feed, weights, input), weights.down, weights.post_mlp_norm,
                      block.residual_scale);
  }
  const bool has_own_norms = weights.experts_norm.scale != nullptr;
  const Rows routed = routed_.Reshape(input.count, input.width);
  experts_.Mix(feed, weights,
               has_own_norms ? Normalised(stream_, weights.router_norm, projected_) : input,
               has_own_norms ? Normalised(stream_, weights.experts_norm, branch_) : input, routed);
  if (has_own_norms) Normalise(routed, weights.post_experts_norm, routed);
  if (weights.down.outputs() > 0) {
    const Rows shared = Projected(Widened(feed, weights, input), weights.down, branch_);
    if (has_own_norms) Normalise(shared, weights.post_shared_expert_norm, shared);
    const bool is_gated = weights.shared_expert_gate.outputs() > 0;
    const Rows gates = is_gated ? Projected(input, weights.shared_expert_gate, projected_) : Rows();
    for (size_t row = 0; row < shared.count; ++row) {
      AddTo(routed.Slice(row, 1), shared.Slice(row, 1),
            is_gated ? 1 / (1 + std::exp(-gates[row][0])) : 1);
    }
  }
  AddTo(stream_, Normalised(routed, weights.post_mlp_norm, branch_), block.residual_scale);
}

void Wiring::AddBlockInput(const Block& block, const Layer& weights, size_t layer) {
  const size_t width = weights.input_gate.outputs();
  const Rows own = block_inputs_.Columns(layer * width, width);
  Gate(own, Projected(stream_, weights.input_gate, projected_), block.feed_forward.activation);
  AddProduct(own, weights.input_out, weights.post_input_norm, 1);
}

}  // namespace trainyard
