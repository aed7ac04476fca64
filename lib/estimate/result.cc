#include "lib/estimate/result.h"

#include "lib/estimate/duration.h"

namespace trainyard {
namespace {

// What stands behind a figure, and the relative error that goes with that.
struct Evidence {
  std::string_view name;
  double below, above;
};
// The first of each covers nine in ten published runs; the others are judgements.
constexpr Evidence kMeasuredMemory = {"measured", 0.03, 0.06};
constexpr Evidence kCountedMemory = {"counted", 0.03, 0.10};
constexpr Evidence kDerivedMemory = {"derived", 0.15, 0.20};
constexpr Evidence kMeasuredSpeed = {"measured", 0.12, 0.12};
constexpr Evidence kDerivedSpeed = {"derived", 0.40, 0.30};
constexpr Evidence kRoughSpeed = {"rough", 0.60, 0.60};
constexpr Evidence kLearned = {"learned", 0.20, 0.20};

bool IsPlainDecoder(const Setup& setup) {
  const auto is_plain = [](const Unit& unit) { return unit.block->recurrent.heads == 0; };
  const Objective& objective = setup.objective;
  return setup.model().kind == ModelKind::kDecoder && setup.images == 0 &&
         setup.compute_bytes() == 2 && std::ranges::all_of(setup.census().units, is_plain) &&
         !setup.offload && !setup.offloads_activations && objective.sequences == 1 &&
         objective.own_passes + objective.generated_tokens == 0 && objective.teacher == nullptr;
}

bool IsDense(const Setup& setup) {
  return std::ranges::all_of(setup.census().units,
                             [](const Unit& unit) { return unit.routed.split == 0; });
}

bool LikePublishedTuning(const Setup& setup) {
  return IsPlainDecoder(setup) && (IsDense(setup) || setup.maybe_before_v5) &&
         !setup.model().quantization && !setup.optimizer.paged && setup.runtime.is_transformers() &&
         setup.layout.replica() == 1 && setup.attention != Setup::Attention::kEager &&
         setup.quantized_bytes < 1 && !setup.compiled && setup.recompute == Recompute::kBlocks &&
         (setup.fsdp() ? !setup.fsdp2 : setup.gpus == 1 && !setup.deepspeed());
}

bool LikePublishedMegatron(const Setup& setup) {
  return IsPlainDecoder(setup) && setup.runtime.code == Runtime::Code::kMegatron &&
         setup.buffered() && setup.full();
}

// Whether all that runs is plain PyTorch, whose tensors were counted.
bool RunsAsCounted(const Setup& setup) {
  return setup.runtime.is_transformers() && setup.layout.replica() * setup.layout.expert == 1 &&
         !setup.fused_layers && !setup.fused_activation && !setup.fused_mixers &&
         !setup.adapters.fused && setup.quantized_bytes == 0 && setup.optimizer.state_bytes == 0 &&
         !setup.offload && !setup.offloads_activations && !setup.fp8 && !setup.wide_ends &&
         // Without a GPU, latent attention has no fused kernel.
         std::ranges::none_of(setup.model().decoder,
                              [](const Block& block) { return block.attention.latent_rank > 0; }) &&
         (setup.loss == LossKernel::kStock || setup.objective.scores) &&
         setup.objective.generated_tokens == 0;
}

Evidence MemoryEvidence(const Plan& plan, double peak_bytes) {
  const Setup& setup = plan.setup;
  if (plan.assumptions.rough() || setup.doubtful_bytes > 0) {
    return {"rough", std::max(1 - plan.assumptions.least, kDerivedMemory.below),
            std::max(plan.assumptions.most - 1, kCountedMemory.above) +
                setup.doubtful_bytes / peak_bytes / DenseShards(setup)};
  }
  if (RunsAsCounted(setup) && !LikePublishedTuning(setup)) return kCountedMemory;
  const bool has_published_kernels = !setup.fused_activation && !setup.adapters.fused &&
                                     !setup.adapters.dora && !setup.runtime.tiles_head &&
                                     setup.loss != LossKernel::kChunked &&
                                     setup.optimizer.state_bytes == 0;
  const bool measured = (LikePublishedTuning(setup) && has_published_kernels) ||
                        (LikePublishedMegatron(setup) && setup.recompute == Recompute::kNone &&
                         !setup.fp8 && setup.layout.chunks == 1);
  return measured ? kMeasuredMemory : kDerivedMemory;
}

Evidence SpeedEvidence(const Plan& plan) {
  const Setup& setup = plan.setup;
  if (plan.assumptions.rough()) return kRoughSpeed;
  const std::string& gpu = setup.gpu->name;
  const bool is_usual = gpu.starts_with("A100-SXM") || gpu == "H100-SXM-80GB";
  const bool measured = LikePublishedMegatron(setup)
                            ? (is_usual || gpu.ends_with("B200")) && IsDense(setup)
                            : is_usual && LikePublishedTuning(setup) && setup.node_count() == 1;
  return measured ? kMeasuredSpeed : kDerivedSpeed;
}

// Builds an object without copying its members, as a braced list would.
class ObjectBuilder {
 public:
  explicit ObjectBuilder(size_t size) { members_.reserve(size); }
  ObjectBuilder& Add(std::string_view key, Json value) {
    members_.emplace_back(key, std::move(value));
    return *this;
  }
  Json Take() { return Json::Object(std::move(members_)); }

 private:
  Json::Members members_;
};

Json MemoryJson(const Memory& memory, double capacity_bytes) {
  const Bytes& peak = memory.peak;
  ObjectBuilder json(11);
  json.Add("weights_bytes", Whole(peak.Sum(Use::kWeights, Use::kOtherModels)))
      .Add("gradients_bytes", Whole(peak[Use::kGradients]))
      .Add("optimizer_bytes", Whole(peak[Use::kOptimizerState]))
      .Add("activations_bytes", Whole(memory.activations()))
      .Add("temporary_bytes", Whole(peak.Sum(Use::kGathered, Use::kGeneration)))
      .Add("peak_bytes", Whole(Total(peak)))
      .Add("peak_phase", memory.phase)
      .Add("device_bytes", Whole(memory.device_bytes))
      .Add("capacity_bytes", Whole(capacity_bytes))
      .Add("host_bytes", Whole(memory.host_bytes));
  if (memory.stage_peaks.size() < 2) return json.Take();
  Json stages;
  for (const double bytes : memory.stage_peaks) stages.Push(Whole(bytes));
  return json.Add("stages_peak_bytes", std::move(stages)).Take();
}

Json SpeedJson(const Speed& speed, int64_t gpus) {
  ObjectBuilder breakdown(std::size(kSpentNames));
  for (size_t i = 0; i < std::size(kSpentNames); ++i)
    breakdown.Add(kSpentNames[i], speed.seconds.values[i]);
  return ObjectBuilder(6)
      .Add("tokens_per_second", speed.tokens_per_second)
      .Add("tokens_per_second_per_gpu", speed.tokens_per_second / static_cast<double>(gpus))
      .Add("step_seconds", speed.step_seconds)
      .Add("mfu", speed.mfu)
      .Add("bound", speed.bound())
      .Add("breakdown_seconds", breakdown.Take())
      .Take();
}

Json TokensJson(const Workload& work) {
  return Json::Object({{"samples", work.samples},
                       {"total", work.total},
                       {"padded", Whole(work.sequences * work.width)},
                       {"loss", work.loss}});
}

Json WholeRange(double low, double high) {
  return Json::Array{Whole(std::floor(low)), Whole(std::ceil(high))};
}

}  // namespace

std::optional<bool> Fits(const Plan& plan, const Memory& memory) {
  const double capacity = plan.setup.capacity_bytes, peak = Total(memory.peak);
  const Evidence evidence = MemoryEvidence(plan, peak);
  if (evidence.name != "rough") return memory.device_bytes <= capacity;
  if (memory.device_bytes + evidence.above * peak <= capacity) return true;
  if (peak * (1 - evidence.below) > capacity) return false;
  return std::nullopt;
}

Json EstimateSection(const Job& job, Plan plan, const Prediction& prediction) {
  const Setup& setup = plan.setup;
  const bool theory = prediction.method == "theory";
  const double peak = Total(prediction.memory.peak), rate = prediction.speed.tokens_per_second;
  const Evidence memory = theory ? MemoryEvidence(plan, peak) : kLearned;
  const Evidence speed = theory ? SpeedEvidence(plan) : kLearned;
  ObjectBuilder section(18), range(3);
  section.Add("parameters", setup.census().parameters)
      .Add("trainable_parameters", Whole(setup.trainable()))
      .Add("gpu", setup.gpu->name)
      .Add("gpus", setup.gpus)
      .Add("nodes", setup.node_count())
      .Add("fits", Fits(plan, prediction.memory))
      .Add("method", prediction.method)
      .Add("memory", MemoryJson(prediction.memory, setup.capacity_bytes))
      .Add("speed", SpeedJson(prediction.speed, setup.gpus));
  range.Add("peak_bytes", WholeRange(peak * (1 - memory.below), peak * (1 + memory.above)))
      .Add("tokens_per_second", WholeRange(rate * (1 - speed.below), rate * (1 + speed.above)));
  if (plan.workload) section.Add("tokens", TokensJson(*plan.workload));
  const std::optional<Duration> time = DurationOf(job, plan, prediction);
  if (time) {
    const double total = time->total_seconds();
    section
        .Add("time", Json::Object({{"steps", Whole(time->steps)},
                                   {"train_seconds", time->train_seconds()},
                                   {"total_seconds", total}}))
        .Add("cost", CostJson(job, setup, total));
    range.Add("total_seconds",
              WholeRange(time->train_seconds() / (1 + speed.above) + time->other_seconds() / 2,
                         time->train_seconds() / (1 - speed.below) + time->other_seconds() * 2));
    if (job[kCluster.failures_per_gpu_year] > 0.0)
      section.Add("failures", FailuresJson(job, setup, *time));
  }
  section.Add("disk", DiskJson(job, prediction.memory.checkpoint_bytes, time));
  if (!prediction.answers.is_null()) section.Add("answers", prediction.answers);
  return section.Add("range", range.Take())
      .Add("evidence", ObjectBuilder(2).Add("memory", memory.name).Add("speed", speed.name).Take())
      .Add("assumptions", std::move(plan.assumptions.texts))
      .Take();
}

}  // namespace trainyard
