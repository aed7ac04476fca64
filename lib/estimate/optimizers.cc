#include "lib/estimate/optimizers.h"

#include "lib/base/suggest.h"

namespace trainyard {
namespace {

// bitsandbytes and torchao keep a float32 scale for each 256 values of 8-bit state.
constexpr double k8BitState = 1 + 4.0 / 256;

struct OptimizerRow {
  std::string_view names;  // Each may also have "paged_" in front.
  Optimizer optimizer;
};
constexpr OptimizerRow kOptimizers[] = {
    {"adamw_torch adamw adam schedule_free_adamw schedule_free_radam adopt_adamw optimi_adamw "
     "stable_adamw adamc",
     {2, 0, 1}},
    {"adamw_torch_fused adamw_apex_fused adamw_torch_npu_fused adamw_torch_xla decoupled_adamw",
     {2, 0, 0}},
    {"adamw_hf", {2, 0, 0, 4}},
    {"adamw_32bit", {0, 8, 0}},
    {"adamw_anyprecision", {0, 6, 0, 4}},  // Momentum in float32, and variance in bfloat16.
    {"adamw_bnb_8bit adamw_8bit adamw_torch_8bit ao_adamw_8bit ao_adamw_fp8",
     {0, 2 * k8BitState, 0}},
    {"adamw_torch_4bit ao_adamw_4bit", {0, 1 + 8.0 / 128, 0}},
    {"ademamix ademamix_32bit", {0, 12, 0}},
    {"ademamix_8bit", {0, 3 * k8BitState, 0}},
    {"grokadamw", {3, 0, 0, 8}},
    {"lion_32bit rmsprop_bnb rmsprop_bnb_32bit", {0, 4, 0}},
    {"lion_8bit rmsprop_bnb_8bit", {0, k8BitState, 0}},
    {"adagrad rmsprop", {1, 0, 1}},
    {"lion schedule_free_sgd", {1, 0, 0, 4}},
    {"sgd", {0, 0, 0}},
    // In float32: two for the update, and copies of a 16-bit weight and gradient.
    {"adafactor", {0, 0, 0, 16, true}},
};

// Their state depends on options or on the shapes of tensors, and is no more than AdamW's.
constexpr std::string_view kLeanerOptimizers =
    "galore_adamw galore_adamw_8bit galore_adafactor galore_adamw_layerwise "
    "galore_adamw_8bit_layerwise galore_adafactor_layerwise apollo_adamw apollo_adamw_layerwise "
    "lomo adalomo muon muon_8bit dion sinkgd flash_adamw flash_adam flash_sgd flash_sgdw "
    "flash_lion came_pytorch";

}  // namespace

absl::StatusOr<Optimizer> FindOptimizer(std::string_view name, Assumptions& assumptions) {
  const bool paged = name.starts_with("paged_");
  for (const OptimizerRow& row : kOptimizers) {
    if (!HasWord(row.names, name.substr(paged ? 6 : 0))) continue;
    Optimizer optimizer = row.optimizer;
    optimizer.paged = paged;
    if (paged) assumptions.Add("paged optimizer state is outside the peak, and costs no time");
    return optimizer;
  }
  if (HasWord(kLeanerOptimizers, name)) {
    assumptions.AddUnmodelled(Cat("optim ", name), 0.25, 1.05);
    return Optimizer{.step_copies = 0, .tensor_step_bytes = 16};
  }
  std::vector<std::string> names;
  for (const OptimizerRow& row : kOptimizers) {
    for (const std::string_view known : Split(row.names, ' '))
      names.push_back(Cat(paged ? "paged_" : "", known));
  }
  if (const std::string hint = DidYouMean(name, names); !hint.empty())
    return InvalidError(Quote(name), " is no known optimizer", hint);
  assumptions.AddUnmodelled(Cat("optim ", name));
  return Optimizer();
}

}  // namespace trainyard
