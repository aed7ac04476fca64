#pragma once

#include <memory>
#include <vector>

#include "lib/arch/model_spec.h"
#include "lib/kernels/layer_kernels.h"
#include "lib/model/packing.h"
#include "lib/text/tokenizer/tokenizer.h"

namespace trainyard {

// D is the hidden size, Q = heads × head_dim, K = kv_heads × head_dim, and F the MLP's width.
// A part that the family lacks is empty: a null pointer or scale, or no outputs.
struct Layer {
  Norm attention_norm, query_norm, key_norm, post_attention_norm;
  // D to Q + 2K. For linear attention: to its channels, gates, writes and decays.
  PackedMatrix mixer_in;
  PackedMatrix mixer_out;                // Q to D
  const float* relative_bias = nullptr;  // [buckets][heads]; the layers after it share it.
  const float* sinks = nullptr;          // [heads]

  Norm recurrent_norm;
  const float* convolution = nullptr;                              // [kernel][channels]
  const float *log_decay_rates = nullptr, *step_biases = nullptr;  // [heads]

  Norm cross_norm;
  PackedMatrix cross_query;      // D to Q
  PackedMatrix cross_key_value;  // D to 2K
  PackedMatrix cross_out;        // Q to D

  Norm mlp_norm, post_mlp_norm;
  // D to F, or to 2F if gated, and F to D. Beside experts, these are the shared one's.
  PackedMatrix up, down;
  PackedMatrix router, shared_expert_gate;  // D to experts, and to 1.
  std::vector<PackedMatrix> expert_ups, expert_downs;

  // See ExtraUse.
  Norm router_norm, experts_norm, post_experts_norm, post_shared_expert_norm, post_input_norm;
  PackedMatrix input_gate, input_out;
  const float *expert_scales = nullptr, *block_scale = nullptr;
};

struct LayerStack {
  std::vector<Layer> layers;
  Norm final_norm;
};

// A model's weights, packed for the kernels. Weights of 16 bits or fewer stay that narrow.
struct Model {
  ModelSpec config;
  Precision precision = Precision::kFloat32;
  PackedMatrix embedding, head;      // D to vocab, and exact. They may be one.
  const float* positions = nullptr;  // [learned_positions][D]
  LayerStack encoder, decoder;

  // For each token, an input for each layer, side by side.
  PackedMatrix block_inputs, block_input_projection;
  Norm block_input_norm;

  size_t size_bytes = 0;  // Of the matrices.
  std::shared_ptr<MatrixStore> base;
  MatrixStore own;
};

// Reads and packs every weight, on all threads. `base` may hold matrices from loading the same base
// model with the same options, and gains the rest. A weight that is not finite is an error.
// Errors about the model's tensors start with `name`.
absl::StatusOr<std::unique_ptr<Model>> LoadModel(const ModelSpec& config, WeightSource& source,
                                                 const LoadOptions& options, std::string_view name,
                                                 std::shared_ptr<MatrixStore> base);

}  // namespace trainyard
