#include "lib/estimate/search.h"

#include <algorithm>
#include <bit>

#include "lib/job/paths.h"
#include "lib/json/write.h"

namespace trainyard {
namespace {

struct Offer {
  Setup setup;
  double step_seconds = 0, usd_per_gpu_hour = 0;
};

std::vector<Sharding> ShardingsFor(const Setup& setup) {
  using enum Sharding;
  if (setup.deepspeed()) return {kZero1, kZero2, kZero3};
  if (setup.gpus == 1) return {kNone};
  if (setup.node_count() == 1) return {kNone, kShardGradOp, kFullShard};
  return {kNone, kShardGradOp, kFullShard, kHybridShard};
}

// Tries each way to split one GPU's share of the global batch, with and without checkpointing.
std::optional<Offer> FastestFit(Plan plan, int64_t share, const Constants& constants) {
  std::optional<Offer> best;
  for (int64_t batch = 1; batch <= std::min<int64_t>(share, 4096); ++batch) {
    if (share % batch != 0) continue;
    plan.setup.batch = static_cast<double>(batch);
    plan.setup.accumulation = static_cast<double>(share) / plan.setup.batch;
    for (const bool checkpointing : {false, true}) {
      plan.setup.checkpointing = checkpointing;
      if (PredictMemory(plan.Widest(), constants).device_bytes > plan.setup.capacity_bytes)
        continue;
      const double seconds = PredictSpeed(plan.Typical(), constants).step_seconds;
      if (!best || seconds < best->step_seconds) best = Offer{plan.setup, seconds};
    }
  }
  return best;
}

absl::StatusOr<std::vector<const Gpu*>> GpusToTry(const SearchOptions& options, const GpuList& list,
                                                  const Gpu* own) {
  std::vector<const Gpu*> gpus;
  const bool all = std::ranges::count(options.gpus, "all") > 0;
  for (const Gpu& gpu : list.all()) {
    if (all || (options.gpus.empty() && (&gpu == own || gpu.usd_per_hour > 0)))
      gpus.push_back(&gpu);
  }
  for (const std::string& name : all ? std::vector<std::string>() : options.gpus) {
    const absl::StatusOr<const Gpu*> gpu = list.Find(name);
    if (!gpu.ok()) return UsageError("--gpu: ", StdView(gpu.status().message()));
    gpus.push_back(*gpu);
  }
  return gpus;
}

void AddOffers(Plan plan, const Gpu& gpu, double price, int64_t max_gpus,
               const Constants& constants, std::vector<Offer>& offers) {
  Setup& setup = plan.setup;
  const int64_t global_batch =
      std::llround(std::min(setup.batch * setup.accumulation, 1e9)) * setup.gpus;
  const bool offload = setup.offload, offload_parameters = setup.offload_parameters;
  if (setup.gpu != &gpu) setup.capacity_bytes = gpu.memory_bytes;
  setup.gpu = &gpu;
  setup.nodes = 0;
  for (setup.gpus = 1; setup.gpus <= max_gpus;
       setup.gpus += setup.gpus < gpu.per_node ? 1 : gpu.per_node) {
    if (global_batch % setup.gpus != 0) continue;
    for (const Sharding sharding : ShardingsFor(setup)) {
      setup.sharding = sharding;
      setup.offload = offload && sharding != Sharding::kNone;
      setup.offload_parameters =
          offload_parameters && (setup.fsdp() || sharding == Sharding::kZero3);
      if (std::optional<Offer> offer = FastestFit(plan, global_batch / setup.gpus, constants)) {
        offer->usd_per_gpu_hour = price;
        offers.push_back(*offer);
      }
    }
  }
}

absl::StatusOr<Job> JobOf(const Offer& offer, Job job, const Gpu* own, size_t rank,
                          Estimator& estimator) {
  const Setup& setup = offer.setup;
  Json& record = job.record;
  record.Erase("estimate");
  record.Erase("bench");
  record.Set("name", Cat(TextOr(record["name"]), "-", rank));
  if (setup.gpu != own) {
    SetPath(record, "cluster.usd_per_gpu_hour", Json());
    SetPath(record, "cluster.gpu_memory_bytes", Json());
  }
  SetPath(record, "cluster.gpu", setup.gpu->name);
  SetPath(record, "cluster.gpus", setup.gpus);
  SetPath(record, "cluster.nodes", setup.node_count());
  SetPath(record, "train.per_device_train_batch_size", std::llround(setup.batch));
  SetPath(record, "train.gradient_accumulation_steps", std::llround(setup.accumulation));
  SetPath(record, "train.gradient_checkpointing", setup.checkpointing);
  SetPath(record, "train.sharding", ShardingName(setup.sharding));
  if (!setup.offload) SetPath(record, "train.cpu_offload", Json());
  Warnings told_before;
  RETURN_IF_ERROR(CompleteJob(job, "", told_before));
  ASSIGN_OR_RETURN(Json estimate, estimator.Estimate(job));
  AttachResult(job, "estimate", std::move(estimate));
  return job;
}

// Each is one idea, as paths and values. The mildest come first.
std::vector<Json> PossibleChanges(const Job& job, const Setup& setup) {
  std::vector<Json> changes;
  const auto add_if = [&](bool applies, Json::Members members) {
    if (applies) changes.push_back(Json::Object(std::move(members)));
  };
  const int64_t batch = std::llround(setup.batch), accumulation = std::llround(setup.accumulation);
  for (int64_t parts = 2; parts <= 64; parts *= 2) {
    add_if(batch % parts == 0, {{"train.per_device_train_batch_size", batch / parts},
                                {"train.gradient_accumulation_steps", accumulation * parts}});
  }
  add_if(batch > 1 && (batch > 64 || !std::has_single_bit<uint64_t>(batch)),
         {{"train.per_device_train_batch_size", 1},
          {"train.gradient_accumulation_steps", accumulation * batch}});
  add_if(!setup.checkpointing, {{"train.gradient_checkpointing", true}});
  add_if(setup.eager_attention && setup.model().kind != ModelKind::kEncoderDecoder,
         {{"train.attn_implementation", "sdpa"}});
  add_if(setup.optimizer.step_copies > 0, {{"train.optim", "adamw_torch_fused"}});
  add_if(setup.loss != LossKernel::kFusedLinear, {{"train.loss_kernel", "fused_linear"}});
  const std::string_view sharded = setup.deepspeed() ? "zero3" : "full_shard";
  add_if(setup.gpus > 1 && ShardingName(setup.sharding) != sharded, {{"train.sharding", sharded}});
  for (int64_t gpus = 2 * setup.gpus; gpus <= 16 * setup.gpus && job["cluster"]["nodes"].is_null();
       gpus *= 2) {
    add_if(true, {{"cluster.gpus", gpus}, {"train.sharding", sharded}});
  }
  add_if(setup.dtype_bytes == 4 && setup.gpu->has_bfloat16, {{"train.torch_dtype", "bfloat16"}});
  add_if(setup.full() && setup.optimizer.states > 0, {{"train.optim", "adamw_bnb_8bit"}});
  add_if(setup.full(), {{"train.technique", "lora"}});
  add_if(setup.quantized_bytes == 0, {{"train.technique", "qlora"}});
  return changes;
}

// nullopt if two of the changes set one key, or the job still does not fit.
std::optional<Remedy> TryChanges(const Job& job, const std::vector<const Json*>& changes,
                                 Estimator& estimator) {
  Job changed = job;
  Remedy remedy;
  Json seen;
  for (const Json* change : changes) {
    for (const auto& [path, value] : change->members()) {
      if (seen.Find(path) != nullptr) return std::nullopt;
      seen.Set(path, true);
      if (GetPath(job.record, path) == value) continue;
      SetPath(changed.record, path, value);
      remedy.changes.push_back(
          Cat(path.substr(path.find('.') + 1), "=", TextOr(value, ToJsonText(value))));
    }
  }
  const absl::StatusOr<Plan> plan = estimator.MakePlan(changed);
  if (!plan.ok()) return std::nullopt;
  remedy.device_bytes = PredictMemory(plan->Widest(), estimator.constants()).device_bytes;
  if (remedy.device_bytes > plan->setup.capacity_bytes) return std::nullopt;
  remedy.tokens_per_second_per_gpu =
      PredictSpeed(plan->Typical(), estimator.constants()).tokens_per_second /
      static_cast<double>(plan->setup.gpus);
  return remedy;
}

}  // namespace

absl::StatusOr<std::vector<Job>> SearchSetups(const Job& job, const SearchOptions& options,
                                              Estimator& estimator) {
  ASSIGN_OR_RETURN(const Plan plan, estimator.MakePlan(job));
  if (plan.assumptions.memory_unknown) {
    return UnsupportedError(job.place(),
                            ": no set-up can be said to fit, since the job has a setting that is "
                            "not modelled; see its estimate's assumptions");
  }
  const Gpu* own = plan.setup.gpu;
  ASSIGN_OR_RETURN(const std::vector<const Gpu*> gpus, GpusToTry(options, estimator.gpus(), own));
  std::vector<Offer> offers;
  for (const Gpu* gpu : gpus) {
    if (own->has_bfloat16 && !gpu->has_bfloat16 && job["train"]["torch_dtype"] != "float16")
      continue;
    const double price = gpu == own
                             ? NumberOr(job["cluster"]["usd_per_gpu_hour"], gpu->usd_per_hour)
                             : gpu->usd_per_hour;
    AddOffers(plan, *gpu, price, std::max(options.max_gpus, plan.setup.gpus), estimator.constants(),
              offers);
  }
  const bool priced =
      std::ranges::all_of(offers, [](const Offer& offer) { return offer.usd_per_gpu_hour > 0; });
  std::ranges::stable_sort(offers, {}, [&](const Offer& offer) {
    if (options.fastest_first) return offer.step_seconds;
    return offer.step_seconds * static_cast<double>(offer.setup.gpus) *
           (priced ? offer.usd_per_gpu_hour : 1);
  });
  std::vector<Job> jobs;
  for (const Offer& offer : offers) {
    if (std::ssize(jobs) == options.limit) break;
    ASSIGN_OR_RETURN(Job offered, JobOf(offer, job, own, jobs.size() + 1, estimator));
    if (offered["estimate"]["fits"] == true) jobs.push_back(std::move(offered));
  }
  return jobs;
}

std::vector<Remedy> FindRemedies(const Job& job, Estimator& estimator) {
  constexpr size_t kMostRemedies = 5;
  constexpr int kMostChanges = 4;
  const absl::StatusOr<Plan> plan = estimator.MakePlan(job);
  if (!plan.ok()) return {};
  Job bare = {Json::Object({{"model", job["model"]},
                            {"train", job["train"]},
                            {"data", job["data"]},
                            {"cluster", job["cluster"]}})};
  SetPath(bare.record, "cluster.gpus", plan->setup.gpus);
  const std::vector<Json> ideas = PossibleChanges(bare, plan->setup);

  std::vector<Remedy> remedies;
  std::vector<std::vector<std::string_view>> used_keys;  // Of each remedy, sorted.
  for (int count = 1; count <= kMostChanges && remedies.size() < 3; ++count) {
    for (uint32_t set = 1; set < 1U << ideas.size() && remedies.size() < kMostRemedies; ++set) {
      if (std::popcount(set) != count) continue;
      std::vector<const Json*> changes;
      std::vector<std::string_view> keys;
      for (size_t i = 0; i < ideas.size(); ++i) {
        if ((set >> i & 1) == 0) continue;
        changes.push_back(&ideas[i]);
        keys.emplace_back(ideas[i].members().front().first);
      }
      std::ranges::sort(keys);
      const auto is_part = [&](const auto& earlier) {
        return std::ranges::includes(keys, earlier);
      };
      if (std::ranges::any_of(used_keys, is_part)) continue;
      if (std::optional<Remedy> remedy = TryChanges(bare, changes, estimator)) {
        remedies.push_back(*std::move(remedy));
        used_keys.push_back(std::move(keys));
      }
    }
  }
  return remedies;
}

}  // namespace trainyard
