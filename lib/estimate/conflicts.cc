#include "lib/estimate/conflicts.h"

#include <cmath>

#include "lib/base/numbers.h"
#include "lib/estimate/step/layers.h"
#include "lib/trainers/trainer.h"

namespace trainyard {
namespace {

absl::Status RefuseBatchConflicts(const SettingReader& read, const Setup& setup) {
  const Job& job = read.job();
  if (setup.gpus == 0 || !job.Has(kTrain.batch_size)) return absl::OkStatus();
  const double at_once = setup.batch * setup.replicas();
  if (setup.runtime.code == Runtime::Code::kMegatron &&
      std::fmod(setup.global_batch, at_once) != 0) {
    return read.Refuse(kTrain.global_batch_size, std::llround(setup.global_batch),
                       " is no multiple of the ", std::llround(at_once),
                       " samples that the GPUs take at once");
  }
  const Json& config = job[kSource.config];
  const bool has_own_batch =
      !config["generation_batch_size"].is_null() || !config["steps_per_generation"].is_null();
  const double group = NumberOr(job.Given(kTrain.num_generations), 1);
  if (TrainerOf(job) == &kTrl && setup.objective.generated_tokens > 0 && !has_own_batch &&
      std::fmod(at_once * setup.accumulation, group) != 0) {
    return read.Refuse(kTrain.num_generations, std::llround(group), " does not divide a step's ",
                       std::llround(at_once * setup.accumulation), " samples");
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status RefuseConflicts(const SettingReader& read, const Setup& setup) {
  const Job& job = read.job();
  const std::optional<Quantization>& stored = setup.model().quantization;
  if (setup.adapters.dora && stored && (stored->method == "awq" || stored->method == "gptq"))
    return read.Refuse(kTrain.use_dora, "PEFT has no DoRA for weights in ", stored->method);
  // A record that no config stands behind may mean mixed precision by these two.
  if (TrainerOf(job) != nullptr && setup.runtime.is_transformers() && setup.full() &&
      setup.float16 && job[kTrain.torch_dtype] == "float16" && setup.sharding == Sharding::kNone) {
    return read.Refuse(kTrain.torch_dtype,
                       "with fp16, PyTorch unscales only float32 gradients; load in float32");
  }
  if (setup.runtime.code == Runtime::Code::kMegatron && setup.layout.overlaps_tensor == true &&
      !setup.layout.sequence)
    return read.Refuse(kTrain.tensor_parallel_overlap, "Megatron needs sequence_parallel for it");
  const double served = setup.objective.server_share.value_or(0) * setup.capacity_bytes;
  const double weights =
      static_cast<double>(setup.census().parameters) *
      (setup.quantized_bytes > 0 ? setup.quantized_bytes : 2) /
      std::max(NumberOr(job[kSource.config]["vllm_tensor_parallel_size"], 1), 1.0);
  if (served > 0 && served < weights) {
    return read.Refuse(kTrain.generation_memory_fraction, "it gives vLLM ", HumanBytes(served),
                       " for weights of ", HumanBytes(weights));
  }
  return RefuseBatchConflicts(read, setup);
}

Warnings CheckLengths(const Job& job, const Setup& setup) {
  Warnings warnings;
  const auto check = [&](const SettingKey& key, double tokens, std::string_view what) {
    if (tokens < setup.length) return;
    warnings.push_back(Cat(job.PlaceOf(key), ": ", what, " ", std::llround(tokens),
                           " tokens, so a sequence of ", std::llround(setup.length),
                           " has no room for an answer"));
  };
  const auto reads_across = [](const Block& block) {
    return block.roles.Has(TensorRole::kCrossOutput);
  };
  if (std::ranges::any_of(setup.model().decoder, reads_across)) return warnings;
  if (setup.images > 0)
    check(kTrain.sequence_length, setup.images * TokensOfImage(setup), "the images take");
  if (job.Has(kTrain.sequence_length) && setup.objective.generated_tokens > 0)
    check(kTrain.prompt_length, NumberOr(job.Given(kTrain.prompt_length), 0), "a prompt takes");
  return warnings;
}

}  // namespace trainyard
