#include "lib/model/transformers_layout.h"

#include <algorithm>

#include "lib/kernels/product_kernels.h"
#include "lib/model/tensor_names.h"

namespace trainyard {
namespace {

absl::StatusOr<bool> HoldSameValues(const Tensor& a, const Tensor& b) {
  constexpr uint64_t kBlock = 1 << 16;
  std::vector<float> x, y;
  for (uint64_t first = 0; first < a.count(); first += kBlock) {
    x.resize(std::min(kBlock, a.count() - first));
    y.resize(x.size());
    RETURN_IF_ERROR(a.ReadFloats(first, x));
    RETURN_IF_ERROR(b.ReadFloats(first, y));
    if (x != y) return false;
  }
  return true;
}

absl::Status CheckBytes(const Tensor& tensor, const Shape& wanted) {
  if (tensor.dtype == Dtype::kUint8 && tensor.shape == wanted) return absl::OkStatus();
  return InvalidError("tensor ", Quote(tensor.name), " is ", DtypeName(tensor.dtype), " ",
                      ShapeText(tensor.shape), " where MXFP4 needs uint8 ", ShapeText(wanted));
}

class TransformersLayout : public WeightSource {
 public:
  TransformersLayout(Restorer& restorer, const ModelSpec& shape, bool refuses_unused)
      : restorer_(restorer), shape_(shape), refuses_unused_(refuses_unused) {}

  absl::StatusOr<Weight> Find(const TensorSpec& spec) override {
    if (spec.role == TensorRole::kEmbedding) embedding_ = spec;
    if (spec.expert >= 0) {
      ASSIGN_OR_RETURN(std::optional<Weight> stacked, FindInStack(spec));
      if (stacked) return *std::move(stacked);
    }
    ASSIGN_OR_RETURN(const Tensor* stored, Lookup(spec));
    if (stored != nullptr) RETURN_IF_ERROR(CheckWeightShape(*stored, spec.shape));
    if (spec.role == TensorRole::kHead && shape_.tied_head) return TiedHead(stored);
    if (stored != nullptr) return Weight{*stored};
    ASSIGN_OR_RETURN(Tensor initial, restorer_.Initialise(spec.name, spec, shape_));
    return Weight{std::move(initial)};
  }

  absl::Status Finish() override {
    // Buffers of older releases and of other engines, and a table that T5 saved and never used.
    static const Regex harmless = *Regex::Compile(
        R"(\.(inv_freq|_extra_state|(k|v|kv)_scale|(cos|sin)_cached|(attn|attention)\.(masked_)?bias|relative_attention_bias\.weight)$)");
    // Some checkpoints keep these for the layers that use another's keys.
    static const Regex of_keys = *Regex::Compile(R"(\.self_attn\.[kv]_(proj|norm)\.weight$)");
    const Block& last = shape_.decoder.back();
    const bool shares_keys =
        last.roles.Has(TensorRole::kQuery) && !last.roles.Has(TensorRole::kKey);
    for (const char* stack : {"layers.", "h.", "encoder.block.", "decoder.block."}) {
      for (const Tensor* tensor : restorer_.Unused(stack)) {
        if (!refuses_unused_ || harmless.FoundIn(tensor->name) ||
            (shares_keys && of_keys.FoundIn(tensor->name)))
          continue;
        return InvalidError("holds ", Quote(tensor->name), ", for which its config has no place");
      }
    }
    return absl::OkStatus();
  }

 private:
  // Of tied tensors, a checkpoint may keep any one.
  absl::StatusOr<const Tensor*> Lookup(const TensorSpec& spec) {
    std::vector<std::string> names = {spec.name};
    if (spec.role == TensorRole::kEmbedding) {
      if (shape_.has_encoder())
        names.insert(names.end(), {"encoder.embed_tokens.weight", "decoder.embed_tokens.weight"});
      if (shape_.tied_head) names.push_back(HeadSpec(shape_).name);
    }
    for (const std::string& name : names) {
      ASSIGN_OR_RETURN(const Tensor* stored, restorer_.Lookup(name));
      if (stored != nullptr) return stored;
    }
    return nullptr;
  }

  // Some checkpoints that call themselves tied hold a head of their own, which then counts.
  absl::StatusOr<Weight> TiedHead(const Tensor* stored) {
    ASSIGN_OR_RETURN(Weight embedding, Find(embedding_));
    embedding.is_embedding = true;
    if (stored == nullptr || stored->name == embedding.tensor.name) return embedding;
    ASSIGN_OR_RETURN(const bool same, HoldSameValues(*stored, embedding.tensor));
    return same ? embedding : Weight{*stored};
  }

  // Nullopt if each expert has tensors of its own.
  absl::StatusOr<std::optional<Weight>> FindInStack(const TensorSpec& spec) {
    const FeedForwardSpec& feed = shape_.decoder[spec.layer].feed_forward;
    ASSIGN_OR_RETURN(const Tensor* stack, restorer_.Lookup(StackedName(spec)));
    if (stack == nullptr) {
      if (spec.is_bias) return std::nullopt;
      return FindInMxfp4(spec, feed.experts);
    }
    const bool is_half = spec.role == TensorRole::kExpertGate || spec.role == TensorRole::kExpertUp;
    const int64_t own = spec.shape[0], outputs = is_half ? 2 * own : own;
    const int64_t skipped = spec.role == TensorRole::kExpertUp ? own : 0;
    if (spec.is_bias) {
      RETURN_IF_ERROR(CheckWeightShape(*stack, {feed.experts, outputs}));
      return Weight{PartOf(*stack, spec.expert * outputs, {own}, own)};
    }
    const int64_t inputs = spec.shape[1], first = spec.expert * outputs * inputs;
    const Shape inputs_first = {feed.experts, inputs, outputs};
    if (feed.clamped || (inputs != outputs && stack->shape == inputs_first)) {
      RETURN_IF_ERROR(CheckWeightShape(*stack, inputs_first));
      return Weight{PartOf(*stack, first + skipped, {inputs, own}, outputs), /*transposed=*/true};
    }
    RETURN_IF_ERROR(CheckWeightShape(*stack, {feed.experts, outputs, inputs}));
    return Weight{PartOf(*stack, first + skipped * inputs, {own, inputs}, inputs)};
  }

  absl::StatusOr<std::optional<Weight>> FindInMxfp4(const TensorSpec& spec, int64_t experts) {
    ASSIGN_OR_RETURN(const Tensor* codes, restorer_.Lookup(spec.name + "_blocks"));
    ASSIGN_OR_RETURN(const Tensor* scales, restorer_.Lookup(spec.name + "_scales"));
    if (codes == nullptr || scales == nullptr) return std::nullopt;
    constexpr int64_t kBlock = kMxfp4Block;
    const int64_t outputs = spec.shape[0], blocks = spec.shape[1] / kBlock,
                  bytes = spec.shape[1] / 2;
    if (spec.shape[1] % kBlock != 0)
      return InvalidError("tensor ", Quote(codes->name), ": MXFP4 needs a multiple of 32 inputs");
    RETURN_IF_ERROR(CheckBytes(*codes, {experts, outputs, blocks, kBlock / 2}));
    RETURN_IF_ERROR(CheckBytes(*scales, {experts, outputs, blocks}));
    return Weight{
        .tensor = PartOf(*codes, spec.expert * outputs * bytes, {outputs, bytes}, bytes),
        .block_scales = PartOf(*scales, spec.expert * outputs * blocks, {outputs, blocks}, blocks)};
  }

  Restorer& restorer_;
  const ModelSpec& shape_;
  bool refuses_unused_;
  TensorSpec embedding_ = {};
};

}  // namespace

std::unique_ptr<WeightSource> TransformersWeights(Restorer& restorer, const ModelSpec& shape,
                                                  bool refuses_unused) {
  return std::make_unique<TransformersLayout>(restorer, shape, refuses_unused);
}

}  // namespace trainyard
