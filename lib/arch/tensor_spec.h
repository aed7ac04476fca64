#pragma once

// A model's parameters as data.

#include <cstdint>
#include <string>
#include <vector>

namespace trainyard {

enum class Stack { kShared, kEncoder, kDecoder, kVision };

// Shapes as PyTorch has them, [out, in], with D the hidden size, Q = heads x head_dim,
// K = kv_heads x head_dim and F the MLP's or the expert's width.
enum class TensorRole {
  kEmbedding,          // [vocab, D]
  kPositionEmbedding,  // [learned_positions, D]
  kTypeEmbedding,      // [token_types, D]
  kEmbeddingNorm,      // [D], as are all norms but those of queries and keys.
  kRelativeBias,       // [relative_buckets, heads]. T5 has it in layer 0; umT5 in every layer.
  kAttentionNorm,
  kQuery,            // [Q, D]; [2Q, D] with a gate for the output.
  kKey,              // [K, D]
  kValue,            // [K, D]
  kQueryKeyValue,    // [Q + 2K, D]
  kAttentionOutput,  // [D, Q]
  kQueryNorm,        // [head_dim]; in OLMo [Q]
  kKeyNorm,          // [head_dim]; in OLMo [K]
  kSinks,            // [heads]
  kQueryDown,        // Latent attention: [query_rank, D]
  kQueryDownNorm,
  kQueryUp,  // [Q, query_rank]
  kLatent,   // [latent_rank + shared_key_dim, D]
  kLatentNorm,
  kLatentUp,        // Keys and values, from [latent_rank].
  kRecurrentInput,  // A recurrent mixer of width W: [inputs, D]
  kRecurrentGate,   // [W, D]
  kRecurrentWrite,  // [heads, D]
  kRecurrentDecay,  // [heads, D]
  kConvolution,     // [channels, 1, kernel]
  kDecayRate,       // [heads], as are the next two.
  kStepBias,
  kSkip,
  kRecurrentNorm,
  kRecurrentOutput,  // [D, W]
  kPostAttentionNorm,
  kCrossNorm,
  kCrossQuery,
  kCrossKey,
  kCrossValue,
  kCrossOutput,
  kMlpNorm,
  kGate,    // [F, D]. The activation applies to this one: T5's wi_0.
  kUp,      // [F, D]. Also the first matrix of an ungated MLP.
  kGateUp,  // [2F, D]
  kDown,    // [D, F]
  kPostMlpNorm,
  kRouter,  // [experts, D]
  kExpertGate,
  kExpertUp,
  kExpertGateUp,
  kExpertDown,
  kSharedExpertGate,
  kSharedExpertUp,
  kSharedExpertGateUp,
  kSharedExpertDown,
  kSharedExpertScale,  // [1, D]
  kFinalNorm,
  kHeadTransform,  // [D, D]
  kHeadNorm,
  kHead,        // [vocab, D]
  kPooler,      // [D, D]
  kClassifier,  // [labels, D]
  kExtra,       // Any other; see ExtraTensor.
};

// What a role belongs to. kAttention has every mixer of tokens, and kOutput gives the model's
// answers. Nothing depends on a tensor that is kUnused.
enum class ModelPart { kInput, kAttention, kFeedForward, kRoutedExpert, kFinal, kOutput, kUnused };

// The kind of module that holds a weight. kValues is a bare parameter, with no ".weight".
enum class TensorForm { kLinear, kTable, kConvolution, kNorm, kValues };

// What the forward pass does with an extra tensor. All are Gemma 4's, in which each block has an
// input of its own for each token, and experts work beside a dense feed-forward.
enum class ExtraUse {
  kNone,
  kBlockInputTable,
  kBlockInputProjection,  // From the embedding.
  kBlockInputNorm,
  kBlockInputGate,
  kBlockInputOutput,
  kPostBlockInputNorm,
  kRouterNorm,
  kExpertScales,
  kExpertsNorm,
  kPostExpertsNorm,
  kPostSharedExpertNorm,
  kBlockScale,
};

// A tensor that few families have, known by its size and form alone.
struct ExtraTensor {
  std::string name;
  TensorForm form = TensorForm::kValues;
  bool biased = false;
  std::vector<int64_t> shape;
  int64_t copies = 1;

  bool operator==(const ExtraTensor&) const = default;
};

struct TensorSpec {
  TensorRole role;
  ModelPart part;
  Stack stack;     // kShared for embeddings and heads.
  int layer = -1;  // -1 outside the layers.
  // Each expert has a tensor of this shape, and `name` has "{e}" for its index. Otherwise 1.
  int64_t copies = 1;
  bool is_bias = false;
  TensorForm form = TensorForm::kValues;
  bool transposed = false;  // Stored as [in, out], as GPT-2 does. `shape` is the stored one.
  // As transformers saves the model with its head. A checkpoint of the bare model, such as GPT-2's
  // on the hub, lacks the first part ("transformer.", "model.").
  std::string name;
  std::vector<int64_t> shape;
  ExtraUse use = ExtraUse::kNone;  // Only ListWeights sets it.
  int64_t expert = -1;             // Where this stands for one of the copies.

  bool is_linear() const { return form == TensorForm::kLinear && !is_bias; }
  int64_t elements() const;  // Of all copies.
};

}  // namespace trainyard
