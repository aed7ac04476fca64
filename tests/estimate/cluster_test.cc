// Layouts, the network, failures and the search.

#include <cmath>

#include "lib/estimate/collectives.h"
#include "lib/estimate/duration.h"
#include "lib/estimate/search.h"
#include "tests/estimate/bench.h"

namespace trainyard {
namespace {

Job Megatron(std::string_view train, int gpus = 16) {
  return Mistral(Cat(R"({"cluster":{"gpu":"H100","network_gbit_per_node":800,"gpus":)", gpus,
                     R"(},"train":{"framework":"megatron","bf16":true,"sequence_length":4096,)",
                     train, "}}"));
}

TEST_CASE("Megatron's states take 18 bytes, or 6 and a share of 12", "[estimate]") {
  const auto states = [](std::string_view train) {
    const Json memory = Bench().Estimate(Megatron(train))["memory"];
    return (memory["weights_bytes"].as_double() + memory["gradients_bytes"].as_double() +
            memory["optimizer_bytes"].as_double()) /
           kMistralParameters;
  };
  CHECK(states(R"("sharding":"no_shard")") == Approx(18));
  CHECK(states(R"("sharding":"zero1")") == Approx(6 + 12.0 / 16));
  CHECK(states(R"("sharding":"zero1","tensor_parallel_size":4)") ==
        Approx((6 + 12.0 / 4) / 4).epsilon(0.001));
}

TEST_CASE("the peak of a pipeline is that of its fullest stage", "[estimate]") {
  const Json memory = Bench().Estimate(
      Megatron(R"("pipeline_parallel_size":4,"gradient_accumulation_steps":8)"))["memory"];
  const Json::Array& stages = memory["stages_peak_bytes"].items();
  REQUIRE(stages.size() == 4);
  CHECK(memory["peak_bytes"] == stages[0]);
  CHECK(stages[1].as_int() > stages[2].as_int());  // The same layers, and one micro-batch more.
}

TEST_CASE("stages have the layers that they are given", "[estimate]") {
  using Counts = std::vector<int64_t>;
  CHECK(BlocksOfParts({.pipeline = 4}, 30) == Counts{7, 8, 8, 7});
  CHECK(BlocksOfParts({.pipeline = 4, .ends_count_as_layers = true}, 30) == Counts{7, 8, 8, 7});
  CHECK(BlocksOfParts({.pipeline = 2, .last_layers = 2}, 32) == Counts{30, 2});
  CHECK(BlocksOfParts({.pipeline = 3, .chunks = 2, .first_layers = 4}, 28) ==
        Counts{2, 6, 6, 2, 6, 6});
}

TEST_CASE("each layer that is recomputed saves as much", "[estimate]") {
  const auto peak = [](int layers) {
    return Bench()
        .Estimate(
            Megatron(Cat(R"("sharding":"zero1","gradient_checkpointing":true,"recomputed_layers":)",
                         layers)))["memory"]["peak_bytes"]
        .as_double();
  };
  CHECK(peak(0) > peak(1));
  CHECK(peak(0) - peak(8) == Approx(8 * (peak(0) - peak(1))));
}

TEST_CASE("settings that a trainer refuses together are an error", "[estimate]") {
  for (const auto& [job, cause] :
       {std::pair(Megatron(R"("global_batch_size":100)"), "no multiple of the 16"),
        {Megatron(R"("tensor_parallel_size":2,"tensor_parallel_overlap":true)"), "sequence_par"},
        {Mistral(R"({"train":{"objective":"grpo","generation_memory_fraction":0.1}})"), "vLLM"},
        {Mistral(R"({"cluster":{"gpus":8},"train":{"zero_hpz_partition_size":3}})"), "8 GPUs"},
        {Mistral(R"({"model":{"config":{"quantization_config":{"quant_method":"awq"}}},
            "train":{"technique":"lora","use_dora":true}})"),
         "no DoRA"}}) {
    INFO(cause);
    CHECK(Outcome(Bench().Make()->Estimate(job)).find(cause) != std::string::npos);
  }
}

TEST_CASE("a pipeline with no framework is Megatron's", "[estimate]") {
  Job job = Megatron(R"("pipeline_parallel_size":4)");
  const Json named = Bench().Estimate(job)["memory"];
  job.record.Slot("train").Erase("framework");
  CHECK(Bench().Estimate(job)["memory"] == named);
}

TEST_CASE("a layout that cannot exist is an error that names the setting", "[estimate]") {
  for (const auto& [setting, ways, cause] :
       {std::tuple("tensor_parallel_size", 3, "3 does not divide 32 attention heads"),
        {"pipeline_parallel_size", 64, "more than the model's 32 layers"},
        {"context_parallel_size", 3, "needs a multiple of 3 GPUs"},
        {"expert_parallel_size", 2, "the model has no experts"}}) {
    const std::string error =
        Outcome(Bench().Make()->Estimate(Megatron(Cat("\"", setting, "\":", ways))));
    INFO(error);
    CHECK((error.find(setting) != std::string::npos && error.find(cause) != std::string::npos));
  }
}

TEST_CASE("a group gets the adapters of its own members only", "[estimate]") {
  Bench bench;
  const auto estimator = bench.Make();
  const Plan plan = Must(estimator->MakePlan(Megatron(R"("sharding":"zero1")")));
  Constants ideal = estimator->constants();
  ideal.link_efficiency = ideal.network_efficiency = 1;
  const auto seconds = [&](double size, double stride) {
    return GpuGroup(plan.setup, ideal, size, stride).RingSeconds(0, 16e9);
  };
  CHECK(seconds(8, 1) == Approx(14e9 / 450e9));   // NVLink.
  CHECK(seconds(16, 1) == Approx(15e9 / 100e9));  // All of a node's 800 Gbit/s.
  CHECK(seconds(2, 8) == Approx(8e9 / 12.5e9));   // An eighth of it.
}

TEST_CASE("the best interval for saving is near Young's", "[estimate]") {
  Job job = Megatron(R"("sharding":"zero1")");
  job.Set(kCluster.failures_per_gpu_year, 365.25 / 16);  // One a day.
  Bench bench;
  const auto estimator = bench.Make();
  const Json failures =
      FailuresJson(job, Must(estimator->MakePlan(job)).setup,
                   {.steps = 1e6, .step_seconds = 1, .saves = 100, .save_seconds = 30});
  CHECK(failures["best_save_steps"].as_double() == Approx(std::sqrt(2 * 30 * 86400)).epsilon(0.02));
  // Each stretch of 10,000 s is saved, and a failure costs half of one and a restart.
  const double lost = (5000 + job[kCluster.restart_seconds] + 30) / 86400;
  CHECK(failures["total_seconds"].as_double() == Approx(1.003e6 * (1 + lost)).epsilon(0.005));
}

TEST_CASE("a search keeps the batch, and each dearer offer is faster", "[estimate]") {
  Bench bench;
  const auto estimator = bench.Make();
  const SearchResult found =
      Must(SearchSetups(Megatron(R"("sharding":"zero1","gradient_accumulation_steps":2)", 4),
                        {.max_gpus = 8}, *estimator));
  REQUIRE(found.offers.size() > 1);
  double seconds = HUGE_VAL, gpu_seconds = 0;
  for (const Job& offer : found.offers) {
    const Plan plan = Must(estimator->MakePlan(offer));
    const Json estimate = Must(estimator->Estimate(offer));
    const double step = estimate["speed"]["step_seconds"].as_double();
    CHECK(plan.setup.batch * plan.setup.accumulation * plan.setup.replicas() == 8);
    CHECK(32 % (plan.setup.layout.pipeline * plan.setup.layout.chunks) == 0);
    CHECK((estimate["fits"] == true && step < seconds));
    CHECK(step * estimate["gpus"].as_double() >= gpu_seconds);
    seconds = step, gpu_seconds = step * estimate["gpus"].as_double();
  }
  // 18 bytes for each of 7.2 billion parameters are more than one card holds.
  CHECK(std::ranges::any_of(found.losers, [](const Json& loser) {
    return loser["gpus"] == 1 && loser["reason"] == "memory";
  }));
  CHECK(found.last_resort.empty());
}

TEST_CASE("a search changes what is learned only if nothing else fits, and says so", "[estimate]") {
  Bench bench;
  const auto estimator = bench.Make();
  const SearchResult found =
      Must(SearchSetups(Mistral(R"({"cluster":{"gpu":"L4"}})"), {.max_gpus = 1}, *estimator));
  CHECK(found.last_resort == "technique=lora");
  CHECK(found.offers.at(0).record["search"]["last_resort"]["train.technique"] == "lora");
}

}  // namespace
}  // namespace trainyard
