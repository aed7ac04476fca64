// The tensors that the forward pass reads.

#include "lib/arch/model_spec.h"

namespace trainyard {
namespace {

// By how the name ends.
constexpr std::pair<std::string_view, ExtraUse> kExtraUses[] = {
    {".embed_tokens_per_layer.weight", ExtraUse::kBlockInputTable},
    {".per_layer_model_projection.weight", ExtraUse::kBlockInputProjection},
    {".per_layer_projection_norm.weight", ExtraUse::kBlockInputNorm},
    {".per_layer_input_gate.weight", ExtraUse::kBlockInputGate},
    {".per_layer_projection.weight", ExtraUse::kBlockInputOutput},
    {".post_per_layer_input_norm.weight", ExtraUse::kPostBlockInputNorm},
    {".router.scale", ExtraUse::kRouterNorm},
    {".router.per_expert_scale", ExtraUse::kExpertScales},
    {".pre_feedforward_layernorm_2.weight", ExtraUse::kExpertsNorm},
    {".post_feedforward_layernorm_2.weight", ExtraUse::kPostExpertsNorm},
    {".post_feedforward_layernorm_1.weight", ExtraUse::kPostSharedExpertNorm}};

}  // namespace

std::vector<TensorSpec> ListWeights(const ModelSpec& model) {
  ModelSpec text = model;
  text.vision = nullptr;
  text.tied_head = false;
  std::vector<TensorSpec> weights = ListTensors(text);
  for (TensorSpec& weight : weights) {
    for (const auto& [end, use] : kExtraUses) {
      if (weight.role == TensorRole::kExtra && weight.name.ends_with(end)) weight.use = use;
    }
  }
  for (int i = 0; i < std::ssize(model.decoder); ++i) {
    if (!model.decoder[i].is_scaled) continue;
    weights.push_back({.role = TensorRole::kExtra,
                       .part = ModelPart::kFeedForward,
                       .stack = Stack::kDecoder,
                       .layer = i,
                       .name = Cat(ReplaceAll(model.block_prefix, "{i}", Cat(i)), "layer_scalar"),
                       .shape = {1},
                       .use = ExtraUse::kBlockScale});
  }
  return weights;
}

}  // namespace trainyard
