#pragma once

// What a model is made of, read once from its config.json. The families are described in
// families.jsonl.

#include <bitset>
#include <map>
#include <memory>
#include <optional>
#include <string_view>

#include "lib/arch/tensor_spec.h"
#include "lib/base/status.h"
#include "lib/json/json.h"
#include "lib/kernels/activation.h"

namespace trainyard {

enum class ModelKind { kDecoder, kEncoder, kEncoderDecoder };

class RoleSet {
 public:
  bool Has(TensorRole role) const { return bits_[static_cast<size_t>(role)]; }
  void Set(TensorRole role, bool value = true) { bits_[static_cast<size_t>(role)] = value; }
  bool empty() const { return bits_.none(); }
  size_t size() const { return bits_.count(); }
  bool operator==(const RoleSet&) const = default;

 private:
  std::bitset<static_cast<size_t>(TensorRole::kExtra) + 1> bits_;
};

// Here and below, fields marked * are set only by ParseRunnableSpec.
struct AttentionSpec {
  int64_t heads = 0, kv_heads = 0, head_dim = 0, value_dim = 0;
  // Above 0, keys and values come from a latent of this width. Part of a key is the same for all
  // heads, and queries may pass through a narrow layer too.
  int64_t latent_rank = 0, shared_key_dim = 0, query_rank = 0;
  size_t window = 0;           // 0 sees everything.
  int rotary = -1;             // * Its place in ModelSpec::rotaries, if it has rotary positions.
  float scale = 1, cap = 0;    // * If the latter is not 0, a score s becomes cap × tanh(s / cap).
  bool norms_values = false;   // * With a norm that has no weights.
  bool fused_by_head = false;  // * kQueryKeyValue has each head's query, key and value in turn.
  bool qkv_bias = false, output_bias = false;
  bool wide_norms = false;    // Those of queries and keys span all heads.
  bool gated = false;         // The queries' projection also makes a gate for the output.
  bool rotates_part = false;  // transformers' code then joins the parts of each head again.
  bool capped = false, dropout = false, float32_softmax = false;

  bool operator==(const AttentionSpec&) const = default;
};

// A mixer of tokens that carries a state along the sequence.
struct RecurrentSpec {
  // Qwen3.5's linear attention; Mamba 2; Mamba 1; LFM2's gated convolution.
  enum class Kind { kNone, kGatedDelta, kStateSpace, kSelectiveScan, kShortConvolution };

  Kind kind = Kind::kNone;
  int64_t heads = 0, head_dim = 0;
  int64_t groups = 0, state = 0;  // Of what writes to the state and reads it: keys and queries.
  int64_t inputs = 0;             // The outputs of kRecurrentInput.
  int64_t norm_width = 0, kernel = 0, chunk = 0;
  bool input_bias = false, output_bias = false, convolution_bias = false;

  int64_t width() const { return heads * head_dim; }
  int64_t channels() const { return width() + 2 * groups * state; }  // Of the convolution.
  bool operator==(const RecurrentSpec&) const = default;
};

struct FeedForwardSpec {
  // For the gradient: SiLU; ReLU; CLIP's quick GELU; GPT-2's GELU.
  enum class Keeps { kInput, kOutput, kInputAndSigmoid, kEachStep };

  int64_t width = 0;  // If dense. The gate and the up projection each have this width.
  int64_t experts = 0, experts_per_token = 0, expert_width = 0, shared_expert_width = 0;
  int64_t expert_inputs = 0;                  // The hidden size, unless experts work on a latent.
  Activation activation = Activation::kNone;  // *
  Keeps activation_keeps = Keeps::kInput;
  bool gated = false, bias = false, dropout = false, squared = false;
  bool expert_bias = false;
  // As gpt-oss has them: experts are stored [in, out], gates and their partners alternate, and both
  // are clamped.
  bool clamped = false;
  float gate_limit = 0, gate_slope = 1;  // *
  bool normalises_routing = false;       // * The chosen experts' shares are made to sum to 1.
  bool float32_router = false;
  bool linear_router = false;      // PEFT takes it for a linear layer.
  bool runs_every_expert = false;  // transformers' code does, and zeroes the inputs of most.

  bool operator==(const FeedForwardSpec&) const = default;
};

struct NormSpec {
  float epsilon = 0;  // *
  bool rms = false, bias = false, float32_weight = false, centered = false;
  bool adds_one = false;  // * To its weights, except in a recurrent mixer.
};

struct Block {
  AttentionSpec attention;  // Cross-attention has the same shape.
  RecurrentSpec recurrent;
  FeedForwardSpec feed_forward;
  // Its tensors, which say which of those parts it has, where it has norms and what is fused.
  // Attention without keys takes an earlier block's, and without values takes its keys.
  RoleSet roles;
  std::vector<ExtraTensor> extras;
  bool parallel = false;  // Attention and the feed-forward both read the block's input.
  bool residual_dropout = false;
  float residual_scale = 1;  // *
  bool is_scaled = false;    // * By ExtraUse::kBlockScale.

  bool operator==(const Block&) const = default;
};

using Tower = std::vector<Block>;

// The first 2 × frequencies.size() elements of each head turn, in pairs.
struct RotarySpec {
  std::vector<float> frequencies;  // In radians for each position.
  // LongRoPE's, for every position of a text that is longer than ModelSpec::long_text_tokens.
  std::vector<float> long_frequencies;
  float gain = 1;
  bool pairs_neighbours = false;  // Otherwise an element's partner is in the other half.
  // The query at position p is multiplied by 1 + query_growth × ln(1 + floor(p / query_period)).
  double query_growth = 0, query_period = 1;

  bool operator==(const RotarySpec&) const = default;
};

// How a checkpoint stores its linear weights, from its quantization_config.
struct Quantization {
  std::string method;
  double bits = 0, group_size = 0;  // The latter is 0 if it is not stated.
  bool double_quantized = false;
};

struct VisionSpec;

struct ModelSpec {
  std::string model_type;
  std::string model_class;  // The first of `architectures`, or else the family's causal model.
  ModelKind kind = ModelKind::kDecoder;
  std::string dtype = "float32";  // Of the stored weights.
  std::optional<Quantization> quantization;
  std::vector<std::string> rough;  // The parts that these fields only come near, or leave out.

  Tower encoder, decoder;
  std::shared_ptr<const VisionSpec> vision;
  Block usual_block;  // The first.
  NormSpec norm;
  int64_t vocab_size = 0, hidden_size = 0;
  int64_t extra_tokens = 0;     // Rows that the embedding has and the head has not.
  int64_t stated_kv_heads = 0;  // What the config says, whatever multi_query makes of it.

  int64_t max_positions = 0;           // 0 if the family has no limit.
  int64_t learned_positions = 0;       // Rows of the position embedding, if there is one.
  int64_t relative_buckets = 0;        // T5's position bias,
  int64_t relative_max_distance = 0;   // * the reach of its buckets,
  bool bias_in_every_block = false;    // and whether each block has its own.
  std::vector<RotarySpec> rotaries;    // *
  size_t long_text_tokens = SIZE_MAX;  // *
  int64_t token_types = 0;             // BERT's segment embedding.

  int64_t labels = 0;      // Outputs of a classification head.
  bool tied_head = false;  // Then there is no kHead weight, and the embedding serves.
  bool head_bias = false, capped_logits = false, float32_logits = false;
  float embedding_scale = 1, logit_scale = 1;  // *
  float logit_cap = 0;                         // * As AttentionSpec::cap.
  int32_t start_token = 0;                     // * An encoder-decoder's first decoder input.
  std::vector<int32_t> end_tokens;             // *

  RoleSet outer_roles;                      // The tensors outside the blocks.
  std::map<TensorRole, std::string> names;  // With the slots of families.h.
  bool transposed = false;                  // Blocks store their matrices as [in, out].

  // Outside the blocks too: with the embeddings, with the final norm, and never run.
  std::vector<ExtraTensor> first_extras, last_extras, unused_extras;
  std::string block_prefix;  // Of the names of a block's extras.

  bool has_sdpa = true;  // Else transformers' attention is eager unless it is told otherwise.
  // transformers 5 stacks a block's experts in this module. In some families PEFT takes the names
  // that single experts had, and adapts the stacks.
  std::string experts_module;
  bool adapts_experts = false;

  bool has_encoder() const { return !encoder.empty(); }
  const Tower& tower(Stack stack) const;
  int64_t layers() const { return std::ssize(encoder) + std::ssize(decoder); }
};

// A tower that turns an image into tokens for the language model.
struct VisionSpec {
  ModelSpec tower;  // An encoder, whose ends are all extras.
  std::vector<ExtraTensor> projector;
  int64_t patch_size = 1;
  int64_t image_size = 0;     // The side to which images are resized; 0 if they keep their own.
  int64_t extra_patches = 0;  // Class tokens, and further tiles.
  double patches_per_token = 1;
  int64_t unused_layers = 0;  // At the end.
  bool rotates = false;
  bool masks_images = false;  // An image's tokens see each other, which takes a mask.
};

inline const Tower& ModelSpec::tower(Stack stack) const {
  if (stack == Stack::kVision) return vision->tower.encoder;
  return stack == Stack::kEncoder ? encoder : decoder;
}

// An unknown family with the usual keys is read as the nearest known one, and is `rough`.
// Limits: 4,096 blocks a tower, 4,096 experts, and 2^24 for any width. `name` is for errors.
absl::StatusOr<ModelSpec> ParseModelSpec(const Json& config, std::string_view name);

// The same, but only for a language model whose arithmetic is known; any other is refused by name.
absl::StatusOr<ModelSpec> ParseRunnableSpec(const Json& config, std::string_view name);

// The block whose keys and values this one attends to: itself, or the last one before it of its
// kind that has some. SIZE_MAX if there is none.
size_t KeySourceOf(const Tower& tower, size_t block);

// Every parameter once, in the order of the forward pass, but with a vision tower's last.
std::vector<TensorSpec> ListTensors(const ModelSpec& model);

// The output layer's tensor, which ListTensors leaves out of a tied model.
TensorSpec HeadSpec(const ModelSpec& model);

// What the forward pass over a text reads, in the same order: no vision tower, but constants that
// are no parameters, and the head even if it is tied.
std::vector<TensorSpec> ListWeights(const ModelSpec& model);

}  // namespace trainyard
