#include "lib/trainers/runtime.h"

namespace trainyard {
namespace {

using Code = Runtime::Code;
using enum Runtime::State;

constexpr Runtime kPlainRuntime = {.code = Code::kTransformers};
constexpr Runtime kMegatronRuntime = {.code = Code::kMegatron,
                                      .state = kFloat32Buffer,
                                      .fuses_layers = true,
                                      .fuses_activation = true,
                                      .fuses_mixers = true,
                                      .usual_loss = LossKernel::kFused,
                                      .freezes_vision = true,
                                      .splits_models = true};
constexpr Runtime kLikeMegatronRuntime = {
    .state = kFloat32Buffer, .fuses_layers = true, .fuses_activation = true, .splits_models = true};
constexpr Runtime kInternEvoRuntime = {.fuses_layers = true,
                                       .fuses_activation = true,
                                       .usual_loss = LossKernel::kFused,
                                       .broadcasts_shards = true,
                                       .splits_models = true};
constexpr Runtime kTorchtitanRuntime = {
    .code = Code::kTorchtitan, .fuses_layers = true, .fuses_mixers = true, .splits_models = true};
constexpr Runtime kAutomodelRuntime = {
    .fuses_layers = true, .fuses_mixers = true, .splits_models = true};
constexpr Runtime kLlmFoundryRuntime = {.code = Code::kLlmFoundry, .fuses_layers = true};
constexpr Runtime kOwnLayersRuntime = {.fuses_layers = true};
constexpr Runtime kComposedRuntime;

}  // namespace

constexpr Runtime kTrlRuntime = {.code = Code::kTransformers,
                                 .usual_loss = LossKernel::kFusedLinear,
                                 .tiles_head = true,
                                 .narrows_adapters = true};
constexpr Runtime kAxolotlRuntime = {.code = Code::kTransformers,
                                     .fuses_delta_rule = true,
                                     .widens_some_weights = true,
                                     .expands_segments = true};
constexpr Runtime kLlamaFactoryRuntime = {.code = Code::kTransformers,
                                          .widens_copies = true,
                                          .names_linear_layers = true,
                                          .freezes_vision = true,
                                          .expands_segments = true};
constexpr Runtime kSwiftRuntime = {
    .code = Code::kTransformers, .names_linear_layers = true, .freezes_vision = true};

const Runtime* FindRuntime(std::string_view framework) {
  static constexpr std::pair<std::string_view, const Runtime*> kFrameworks[] = {
      {"hf", &kPlainRuntime},
      {"trl", &kTrlRuntime},
      {"axolotl", &kAxolotlRuntime},
      {"llama-factory", &kLlamaFactoryRuntime},
      {"ms-swift", &kSwiftRuntime},
      {"megatron", &kMegatronRuntime},
      {"megatron-deepspeed", &kLikeMegatronRuntime},
      {"nanotron", &kLikeMegatronRuntime},
      {"internevo", &kInternEvoRuntime},
      {"torchtitan", &kTorchtitanRuntime},
      {"nemo-automodel", &kAutomodelRuntime},
      {"llm-foundry", &kLlmFoundryRuntime},
      {"torchtune", &kOwnLayersRuntime},
      {"fms-fsdp", &kOwnLayersRuntime},
      {"flash-attention", &kOwnLayersRuntime},
      {"litgpt", &kComposedRuntime},
      {"fsdp_qlora", &kComposedRuntime},
      {"deepspeed", &kComposedRuntime}};
  for (const auto& [name, runtime] : kFrameworks) {
    if (name == framework) return runtime;
  }
  return nullptr;
}

}  // namespace trainyard
