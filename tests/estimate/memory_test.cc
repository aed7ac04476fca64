// Memory against worked calculations.

#include "lib/arch/models.h"
#include "lib/base/random.h"
#include "tests/estimate/bench.h"

namespace trainyard {
namespace {

TEST_CASE("states take the bytes of the ZeRO paper and of bitsandbytes' formats", "[estimate]") {
  Bench bench;
  const auto per_parameter = [&](std::string_view train, std::string_view part) {
    return bench.Figure(Cat(R"({"cluster":{"gpus":8},"train":)", train, "}"),
                        Cat("memory.", part, "_bytes")) /
           kMistralParameters;
  };
  CHECK(per_parameter(R"({"sharding":"zero1"})", "optimizer") == Approx(12.0 / 8));
  CHECK(per_parameter(R"({"sharding":"zero1"})", "gradients") == Approx(2));
  CHECK(per_parameter(R"({"sharding":"zero2"})", "gradients") == Approx(2.0 / 8));
  CHECK(per_parameter(R"({"sharding":"zero3"})", "weights") == Approx(2.0 / 8));
  CHECK(per_parameter(R"({"sharding":"zero3","cpu_offload":true})", "optimizer") == 0);
  CHECK(per_parameter(R"({"optim":"adamw_bnb_8bit"})", "optimizer") == Approx(2.03125));
  // 6,979,321,856 linear weights at 4.5 bits, the other 262,410,240 at 16, and 3,407,872 of
  // adapters at 32.
  CHECK(bench.Figure(R"({"train":{"technique":"qlora"}})", "memory.weights_bytes") ==
        3925868544.0 + 524820480 + 13631488);
}

TEST_CASE("memory grows with the batch, and never with checkpointing", "[estimate]") {
  Bench bench;
  const auto estimator = bench.Make();
  const std::vector<Json> models = BuiltInModels();
  const Json choices = JsonOf(
      R"({"technique":["full","lora","qlora"],"sharding":["no_shard","full_shard","hybrid_shard","zero2","zero3"],
      "bf16":[true,false],"attn_implementation":["eager","sdpa"],"sequence_length":[512,2048],"gradient_accumulation_steps":[1,4]})");
  Random random(3);
  for (const Json& model : models) {
    Job job = Mistral(R"({"cluster":{"gpus":16}})");
    SetPath(job.record, "model.path", model["ids"].items()[0]);
    for (const auto& [key, values] : choices.members())
      job.record.Slot("train").Set(key, values.items()[random.Below(values.items().size())]);
    INFO(job.record);
    const auto peak = [&] {
      return Must(estimator->Estimate(job))["memory"]["peak_bytes"].as_int();
    };
    const int64_t small = peak();
    SetPath(job.record, "train.per_device_train_batch_size", 64);
    const int64_t large = peak();
    SetPath(job.record, "train.gradient_checkpointing", true);
    CHECK((0 < small && small <= large && peak() <= large));
  }
}

TEST_CASE("adapters have as many parameters as PEFT makes", "[estimate]") {
  Bench bench;
  const auto estimator = bench.Make();
  const std::string text =
      Must(LocalFileSystem().ReadFile("testdata/estimate/parameters.jsonl", 1 << 20));
  for (const std::string_view line : Split(Trim(text), '\n')) {
    const Json recorded = JsonOf(line);
    if (recorded["targets"].is_null()) continue;
    INFO(line);
    Job job = Mistral(R"({"train":{"technique":"lora","lora_r":4}})");
    job.record.Set("model", Json::Object({{"config", recorded["config"]}}));
    SetPath(job.record, "train.lora_target_modules", recorded["targets"]);
    CHECK(Json(std::llround(Must(estimator->MakePlan(JobFrom(job.record))).setup.trainable())) ==
          recorded["trained_at_rank_4"]);
  }
}

TEST_CASE("a setting that is only bounded leaves the fit open, unless the margin is wide",
          "[estimate]") {
  const auto fits = [](std::string_view gpu) {
    return Bench().Estimate(
        Mistral(Cat(R"({"train":{"objective":"ppo"},"cluster":{"gpu":")", gpu, "\"}}")))["fits"];
  };
  CHECK(fits("H200").is_null());
  CHECK(fits("L4") == false);
  CHECK(fits("B300") == true);
}

TEST_CASE("a reference model is a second copy of the weights, unless adapters are switched off",
          "[estimate]") {
  Bench bench;
  const auto copies = [&](std::string_view train) {
    return bench.Figure(Cat(R"({"train":{)", train, "}}"), "memory.weights_bytes") /
           (2 * kMistralParameters);
  };
  CHECK(copies(R"("objective":"dpo")") == Approx(2));
  CHECK(copies(R"("objective":"kto")") == Approx(2));
  CHECK(copies(R"("objective":"orpo")") == Approx(1));
  CHECK(copies(R"("objective":"dpo","technique":"lora")") == Approx(1).epsilon(0.002));
  CHECK(copies(R"("objective":"grpo","beta":0)") == Approx(1));
  CHECK(copies(R"("objective":"grpo","beta":0.04)") == Approx(2));
}

TEST_CASE("a colocated vLLM takes its share of the card", "[estimate]") {
  Bench bench;
  const auto peak = [&](double share) {
    return bench.Figure(Cat(R"({"train":{"objective":"grpo","technique":"lora",)",
                            R"("generation_memory_fraction":)", share, "}}"),
                        "memory.peak_bytes");
  };
  CHECK(peak(0.55) - peak(0.3) == Approx(0.25 * 81920 * 1048576));
}

TEST_CASE("bitsandbytes leaves the stacked experts of transformers 5 in 16 bits", "[estimate]") {
  const Json estimate = Bench().Estimate(Mistral(R"({"model":{"path":"Qwen/Qwen3-30B-A3B"},
      "cluster":{"gpu":"L40S"},"train":{"technique":"qlora","transformers_version":"5.0.0"}})"));
  const double experts = 48.0 * 128 * 3 * 2048 * 768;
  CHECK(estimate["memory"]["weights_bytes"].as_double() == Approx(2 * experts).epsilon(0.04));
  CHECK(estimate["fits"] == false);
}

// As tests/peers/loaded_weights.py sees the trainers do.
TEST_CASE("axolotl and LLaMA-Factory keep some weights in float32", "[estimate]") {
  Bench bench;
  const auto weights = [&](std::string_view framework, std::string_view train,
                           std::string_view model = "mistralai/Mistral-7B-v0.1") {
    return bench.Figure(
        Cat(R"({"model":{"path":")", model, R"("},"train":{"bf16":true,"framework":")", framework,
            "\",", train, "}}"),
        "memory.weights_bytes");
  };
  const double table = 32000.0 * 4096;
  CHECK(weights("axolotl", R"("attn_implementation":"sdpa")") ==
        Approx(2 * kMistralParameters + 2 * 2 * table));
  CHECK(weights("axolotl", R"("attn_implementation":"flash_attention_2")") ==
        2 * kMistralParameters);
  CHECK(weights("axolotl", R"("technique":"qlora")", "Qwen/Qwen3-30B-A3B") ==
        Approx(4 * 48.0 * 128 * 3 * 2048 * 768).epsilon(0.02));
  const std::string_view copy = R"("technique":"lora","lora_modules_to_save":["lm_head"])";
  CHECK(weights("llama-factory", copy) - weights("trl", copy) == 2 * table);
}

TEST_CASE("ZeRO 2 has a second bucket when it overlaps communication", "[estimate]") {
  const auto peak = [](std::string_view overlaps) {
    return Bench().Figure(
        Cat(R"({"cluster":{"gpus":8},"train":{"technique":"lora","sharding":"zero2","zero_overlap_comm":)",
            overlaps, "}}"),
        "memory.peak_bytes");
  };
  CHECK(peak("true") - peak("false") == Approx(2 * 500e6));
}

TEST_CASE("images or a prompt that fill the sequence get a warning", "[estimate]") {
  Bench bench;
  bench.Estimate(Mistral(R"({"train":{"objective":"grpo","prompt_length":7}})"));
  CHECK(bench.told.warnings.empty());
  bench.Estimate(Mistral(R"({"train":{"objective":"grpo","prompt_length":8}})"));
  bench.Estimate(Mistral(
      R"({"model":{"config":{"model_type":"llava"}},"train":{"images_per_sample":2,"sequence_length":512}})"));
  REQUIRE(bench.told.warnings.size() == 2);
  CHECK(bench.told.warnings[0].ends_with(
      "a prompt takes 8 tokens, so a sequence of 8 has no room for an answer"));
  CHECK(bench.told.warnings[1].find("the images take 1152 tokens") !=
        std::string::npos);  // 2 x (336 / 14)^2
}

TEST_CASE("evaluation's logits decide the peak when its batch is larger", "[estimate]") {
  Bench bench;
  const Json estimate = bench.Estimate(Mistral(R"({"train":{"technique":"lora",
      "gradient_checkpointing":true,"sequence_length":2048,"per_device_eval_batch_size":32}})"));
  // In 16 bits, in 32, and their logarithms.
  const double logits = 32.0 * 2048 * 32000 * (2 + 4 + 4);
  CHECK(estimate["memory"]["peak_phase"] == "evaluation");
  CHECK(estimate["memory"]["peak_bytes"].as_double() ==
        Approx(2 * kMistralParameters + logits).epsilon(0.03));
}

TEST_CASE("what a GPU lacks is an error", "[estimate]") {
  for (const auto& [train, words] :
       {std::pair(R"("torch_dtype":"bfloat16")", "lacks bfloat16"),
        {R"("torch_dtype":"float16","fp8":true)", "lacks fp8"},
        {R"("torch_dtype":"float16","attn_implementation":"flash_attention_2")", "does not run"}}) {
    const Job job = Mistral(Cat(R"({"cluster":{"gpu":"T4"},"train":{)", train, "}}"));
    CHECK(Outcome(Bench().Make()->Estimate(job)).find(words) != std::string::npos);
  }
}

}  // namespace
}  // namespace trainyard
