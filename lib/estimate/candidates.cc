#include "lib/estimate/candidates.h"

#include <algorithm>

#include "lib/estimate/changes.h"
#include "lib/estimate/result.h"
#include "lib/trainers/trainer.h"

namespace trainyard {
namespace {

constexpr int64_t kMostMicroBatch = 4096;
constexpr double kShortestSplitSequence = 2048;  // Less than this on each GPU gains nothing.

std::vector<Sharding> ShardingsToAsk(const Setup& setup) {
  using enum Sharding;
  if (setup.buffered()) return {kNone, kZero1};
  if (setup.deepspeed()) return {kZero1, kZero2, kZero3};
  return {kNone, kShardGradOp, kFullShard, kHybridShard};
}

bool Suits(const Setup& setup) {
  const bool has_peers = setup.gpus > setup.layout.tensor * setup.layout.pipeline;
  if (setup.sharding == Sharding::kHybridShard)
    return setup.node_count() > 1 && setup.gpus / setup.node_count() > setup.layout.tensor &&
           setup.layout.pipeline == 1;
  if (IsFsdp(setup.sharding))
    return has_peers && (setup.layout.pipeline == 1 || !setup.runtime.is_transformers());
  return setup.layout.pipeline == 1 || setup.sharding == Sharding::kNone ||
         setup.sharding == Sharding::kZero1;
}

// The job's own size, and if it may change, those of `sizes` up to `most`.
std::vector<int64_t> Sizes(int64_t own, bool may_change, std::initializer_list<int64_t> sizes,
                           int64_t most) {
  std::vector<int64_t> all = {own};
  for (const int64_t size : sizes) {
    if (may_change && size != own && (size <= most || size == 1)) all.push_back(size);
  }
  return all;
}

bool DividesLayers(const Layout& layout, const ModelSpec& model) {
  const int64_t parts = layout.pipeline * layout.chunks;
  return (model.layers() + (layout.ends_count_as_layers ? 2 : 0)) % parts == 0;
}

// The changes that cost nothing.
void TakeFreeGains(const Freedom& freedom, Setup& setup) {
  if (freedom.fused_optimizer) setup.optimizer.step_copies = 0;
  if (freedom.overlap) setup.layout.overlaps_tensor = setup.layout.sequence;
}

// Each is `setup` with more done to save memory than the one before.
std::vector<Setup> Economies(Setup setup, const Freedom& freedom) {
  std::vector<Setup> setups = {setup};
  if (freedom.eval_batch) setup.evaluation.batch = 1, setups.push_back(setup);
  if (freedom.fused_loss) setup.loss = LossKernel::kFusedLinear, setups.push_back(setup);
  if (freedom.sync_each_batch && setup.fsdp() && setup.accumulation > 1)
    setup.sync_each_batch = true, setups.push_back(setup);
  return setups;
}

class VariantTrier {
 public:
  VariantTrier(Plan plan, const Freedom& freedom, int64_t share, const Constants& constants)
      : plan_(std::move(plan)), freedom_(freedom), share_(share), constants_(constants) {}

  void TryAll(Setup setup) {
    const bool may_interleave = freedom_.chunks && setup.layout.pipeline > 1;
    const int64_t most_chunks = setup.model().layers() / setup.layout.pipeline;
    for (const int64_t chunks :
         Sizes(setup.layout.chunks, may_interleave, {1, 2, 4, 8}, most_chunks)) {
      setup.layout.chunks = chunks;
      if (!DividesLayers(setup.layout, setup.model()) && !freedom_.IsOwnSplit(setup.layout))
        continue;
      for (const Recompute recompute : freedom_.recomputes) {
        setup.recompute = recompute;
        // axolotl offloads only what recomputation keeps.
        if (freedom_.activation_offload && setup.offloads_activations &&
            recompute == Recompute::kNone)
          continue;
        if (TryBatches(setup))
          break;  // With room for the largest batch, more would only be slower.
      }
    }
  }

  Tried tried;

 private:
  // From the smallest batch up, until none fits. Gives whether all did.
  bool TryBatches(Setup setup) {
    const auto own = static_cast<int64_t>(setup.batch);
    double last_seconds = HUGE_VAL;
    for (int64_t batch = 1; batch <= std::min(share_, kMostMicroBatch); ++batch) {
      if (share_ % batch != 0 || (!freedom_.batch && batch != own)) continue;
      setup.batch = static_cast<double>(batch);
      setup.accumulation = static_cast<double>(share_) / setup.batch;
      if (setup.layout.chunks > 1 && (share_ / batch) % setup.layout.pipeline != 0) continue;
      const std::vector<Setup> economies = Economies(setup, freedom_);
      if (!Fits(economies.back())) return false;
      const auto least = std::find_if(economies.begin(), economies.end() - 1,
                                      [&](const Setup& one) { return Fits(one); });
      double seconds = HUGE_VAL;
      for (const Setup* one : {&*least, &economies.back()}) {
        plan_.setup = *one;
        tried.fitting.push_back(
            {*one, PredictSpeed(WorkOf(BuildStep(plan_.Typical())), constants_).step_seconds});
        seconds = std::min(seconds, tried.fitting.back().step_seconds);
        if (least + 1 == economies.end()) break;
      }
      if (seconds > std::exchange(last_seconds, seconds)) break;
    }
    return true;
  }

  bool Fits(const Setup& setup) {
    plan_.setup = setup;
    const Memory memory = PredictMemory(BuildStep(plan_.Widest()), constants_, /*thorough=*/false);
    tried.least_bytes = std::min(tried.least_bytes, memory.device_bytes);
    return trainyard::Fits(plan_, memory) == true &&
           memory.device_bytes <= kFullestOffer * setup.capacity_bytes;
  }

  Plan plan_;
  const Freedom& freedom_;
  int64_t share_;  // The samples of a step for each replica.
  const Constants& constants_;
};

}  // namespace

Freedom FreedomOf(const Job& job, const Setup& setup) {
  const auto can_say = [&](const SettingKey& key, const Json& value) {
    return WithChanges(job, Json::Object({{key.path(), value}})).ok();
  };
  const auto can_split = [&](const Setting<int64_t>& setting) {
    return (setup.runtime.splits_models || job[setting] > 1) &&
           can_say(setting, job[setting] == 2 ? 4 : 2);
  };
  const bool is_even = !setup.layout.first_layers && !setup.layout.last_layers;
  Freedom freedom = {
      .own = setup.layout,
      .batch = can_say(kTrain.batch_size, std::llround(setup.batch) + 1),
      .tensor = can_split(kTrain.tensor_parallel_size),
      .sequence = setup.runtime.splits_models && can_say(kTrain.sequence_parallel, true),
      .pipeline = is_even && can_split(kTrain.pipeline_parallel_size),
      .chunks = is_even && setup.runtime.splits_models && can_say(kTrain.virtual_pipeline_size, 2),
      .context = can_split(kTrain.context_parallel_size) ||
                 (TrainerOf(job) == &kAxolotl && setup.attention != Setup::Attention::kEager &&
                  setup.objective.sequences + setup.objective.own_passes +
                          setup.objective.generated_tokens ==
                      1),
      .expert = can_split(kTrain.expert_parallel_size),
      .overlap = setup.runtime.code == Runtime::Code::kMegatron &&
                 can_say(kTrain.tensor_parallel_overlap, true),
      .activation_offload = !setup.offloads_activations && setup.runtime.is_transformers() &&
                            TrainerOf(job) != nullptr &&
                            can_say(kTrain.activation_offloading, true),
      .fused_loss = setup.loss != LossKernel::kFusedLinear && setup.runtime.is_transformers() &&
                    setup.model().kind == ModelKind::kDecoder && setup.objective.sequences == 1 &&
                    setup.objective.own_passes + setup.objective.generated_tokens == 0 &&
                    can_say(kTrain.loss_kernel, "fused_linear"),
      .fused_optimizer = job[kTrain.optim] == "adamw_torch" && setup.runtime.is_transformers() &&
                         can_say(kTrain.optim, "adamw_torch_fused"),
      .mixed_precision = setup.compute_bytes() == 4 && can_say(kTrain.bf16, true),
      .sync_each_batch = !setup.sync_each_batch && can_say(kTrain.sync_each_batch, true),
      .eval_batch = setup.evaluation.batch > 1 && can_say(kTrain.eval_batch_size, 1)};
  for (const Sharding sharding : ShardingsToAsk(setup)) {
    if (sharding == setup.sharding || can_say(kTrain.sharding, kTrain.sharding.Spell(sharding)))
      freedom.shardings.push_back(sharding);
  }
  if (freedom.shardings.size() == 1 && setup.runtime.is_transformers() && !setup.deepspeed()) {
    for (const Sharding sharding : {Sharding::kZero2, Sharding::kZero3}) {  // It refuses FSDP.
      if (can_say(kTrain.sharding, kTrain.sharding.Spell(sharding)))
        freedom.shardings.push_back(sharding);
    }
  }
  const Sharding most = IsZero(freedom.shardings.back()) ? Sharding::kZero3 : Sharding::kFullShard;
  freedom.offload =
      !setup.offload && !setup.buffered() &&
      WithChanges(job, Json::Object({{kTrain.sharding.path(), kTrain.sharding.Spell(most)},
                                     {kTrain.cpu_offload.path(), true}}))
          .ok();
  freedom.recomputes = {setup.recompute};
  for (const Recompute recompute : {Recompute::kNone, Recompute::kBlocks}) {
    Setup other = setup;
    other.recompute = recompute;
    if (recompute != setup.recompute && WithChanges(job, ChangesBetween(job, setup, other)).ok())
      freedom.recomputes.push_back(recompute);
  }
  std::ranges::sort(freedom.recomputes);
  return freedom;
}

std::vector<Setup> LayoutsOf(const Setup& setup, const Freedom& freedom, int64_t global_batch) {
  const Layout& own = setup.layout;
  const auto most_context = static_cast<int64_t>(setup.length / kShortestSplitSequence);
  std::vector<Setup> setups;
  Setup tried = setup;
  Layout& layout = tried.layout;
  for (const int64_t tensor :
       Sizes(own.tensor, freedom.tensor, {1, 2, 4, 8}, setup.gpu->per_node)) {
    for (const int64_t pipeline :
         Sizes(own.pipeline, freedom.pipeline, {1, 2, 3, 4, 5, 6, 8, 12, 16, 32},
               setup.model().layers() / 2)) {
      for (const int64_t context :
           Sizes(own.context, freedom.context, {1, 2, 4, 8, 16}, most_context)) {
        const int64_t replica = tensor * pipeline * context;
        if (setup.gpus % replica != 0 || global_batch % (setup.gpus / replica) != 0) continue;
        for (const int64_t expert :
             Sizes(own.expert, freedom.expert, {1, 2, 4, 8, 16, 32, 64}, setup.gpus)) {
          layout = own;
          layout.tensor = tensor, layout.pipeline = pipeline, layout.context = context,
          layout.expert = expert;
          layout.expert_tensor =
              expert == 1 || (own.expert_tensor == own.tensor && setup.buffered()) ? tensor
              : own.expert > 1 ? own.expert_tensor
                               : 1;
          layout.sequence = tensor > 1 && (own.sequence || freedom.sequence);
          if (pipeline == 1 || freedom.chunks) layout.chunks = 1;
          if (FindLayoutFault(layout, setup.model(), setup.gpus)) continue;
          if (pipeline != own.pipeline && !DividesLayers(layout, setup.model())) continue;
          for (const Sharding sharding : freedom.shardings) {
            tried.sharding = sharding;
            tried.offload = setup.offload && sharding != Sharding::kNone;
            tried.offload_parameters = setup.offload_parameters && tried.gathers_weights();
            const bool is_needless =
                sharding == Sharding::kNone && tried.buffered() && freedom.shardings.size() > 1;
            if (Suits(tried) && !is_needless) setups.push_back(tried);
          }
        }
      }
    }
  }
  return setups;
}

Tried TryVariants(Plan plan, const Freedom& freedom, int64_t global_batch,
                  const Constants& constants) {
  Setup setup = plan.setup;
  TakeFreeGains(freedom, setup);
  VariantTrier trier(std::move(plan), freedom, global_batch / std::llround(setup.replicas()),
                     constants);
  trier.TryAll(setup);
  // Autocast is not always a gain: its casts slow a step that waits for Python.
  if (freedom.mixed_precision && setup.gpu->has_bfloat16) {
    setup.mixed_precision = true;
    trier.TryAll(setup);
  }
  if (trier.tried.fitting.empty() && freedom.activation_offload) {
    setup.offloads_activations = true;
    trier.TryAll(setup);
  }
  if (trier.tried.fitting.empty() && freedom.offload && (setup.fsdp() || setup.deepspeed())) {
    setup.offload = true;
    setup.offload_parameters |= setup.fsdp();
    trier.TryAll(setup);
  }
  return std::move(trier.tried);
}

Json ChangesBetween(const Job& job, const Setup& from, const Setup& to) {
  Json changes = Json::Object();
  const auto change = [&](const SettingKey& key, bool differs, Json value) {
    if (differs) changes.Set(key.path(), std::move(value));
  };
  const auto size = [&](const SettingKey& key, int64_t Layout::*member) {
    change(key, from.layout.*member != to.layout.*member, to.layout.*member);
  };
  change(kTrain.framework, ImpliesMegatron(job), "megatron");
  change(kCluster.gpu, job[kCluster.gpu] != to.gpu->name, to.gpu->name);
  for (const SettingKey* key : std::initializer_list<const SettingKey*>{&kCluster.usd_per_gpu_hour,
                                                                        &kCluster.gpu_memory_bytes})
    change(*key, from.gpu != to.gpu && job.Has(*key), Json());
  change(kCluster.gpus, job[kCluster.gpus] != to.gpus, to.gpus);
  change(kCluster.nodes, job[kCluster.nodes] != to.node_count(), to.node_count());
  change(kTrain.batch_size, from.batch != to.batch || !job.Has(kTrain.batch_size),
         std::llround(to.batch));
  change(kTrain.accumulation_steps,
         to.global_batch == 0 &&
             (from.accumulation != to.accumulation || !job.Has(kTrain.accumulation_steps)),
         std::llround(to.accumulation));
  change(kTrain.sharding, from.sharding != to.sharding, kTrain.sharding.Spell(to.sharding));
  change(kTrain.cpu_offload, from.offload != to.offload, to.offload ? Json(true) : Json());
  change(kTrain.gradient_checkpointing, from.recompute != to.recompute,
         to.recompute != Recompute::kNone);
  change(kTrain.checkpointing_mode,
         from.recompute != to.recompute && job.Has(kTrain.checkpointing_mode),
         to.recompute == Recompute::kNone ? Json() : "full");
  size(kTrain.tensor_parallel_size, &Layout::tensor);
  size(kTrain.pipeline_parallel_size, &Layout::pipeline);
  size(kTrain.context_parallel_size, &Layout::context);
  size(kTrain.expert_parallel_size, &Layout::expert);
  size(kTrain.virtual_pipeline_size, &Layout::chunks);
  if (job.Has(kTrain.expert_tensor_parallel_size))
    size(kTrain.expert_tensor_parallel_size, &Layout::expert_tensor);
  change(kTrain.sequence_parallel,
         job[kTrain.sequence_parallel] != to.layout.sequence &&
             from.layout.tensor + to.layout.tensor > 2,
         to.layout.sequence);
  change(kTrain.tensor_parallel_overlap,
         to.layout.overlaps_tensor.value_or(job[kTrain.tensor_parallel_overlap]) !=
             job[kTrain.tensor_parallel_overlap],
         to.layout.overlaps_tensor);
  change(kTrain.activation_offloading, from.offloads_activations != to.offloads_activations, true);
  change(kTrain.loss_kernel, from.loss != to.loss, kTrain.loss_kernel.Spell(to.loss));
  change(kTrain.optim, from.optimizer.step_copies != to.optimizer.step_copies, "adamw_torch_fused");
  change(kTrain.bf16, from.mixed_precision != to.mixed_precision, true);
  change(kTrain.sync_each_batch, from.sync_each_batch != to.sync_each_batch, true);
  change(kTrain.eval_batch_size, from.evaluation.batch != to.evaluation.batch, 1);
  return changes;
}

}  // namespace trainyard
