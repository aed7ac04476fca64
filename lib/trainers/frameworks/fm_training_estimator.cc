// fm-training-estimator, whose input describes a job of the transformers Trainer.

#include <algorithm>

#include "lib/base/numbers.h"
#include "lib/json/write.h"
#include "lib/json/yaml.h"
#include "lib/trainers/frameworks/transformers.h"

namespace trainyard {
namespace {

constexpr std::string_view kEstimatorTable = R"yaml(
marks: [job_configs, jobConfigs, base_model_path, numGpusPerPod, gpuModel, gpu_memory_in_gb, te_approach, technique]
defaults: {base_model_path: ibm-granite/granite-3b-code-base, technique: full, block_size: 2048,
  torch_dtype: float32, per_device_train_batch_size: 8, gradient_accumulation_steps: 1,
  gradient_checkpointing: false, optim: adamw_torch, num_train_epochs: 3, save_strategy: steps,
  save_steps: 500, output_dir: ./output, r: 4, lora_dropout: 0.1, target_modules: [q_proj, v_proj],
  quant_type: nf4, use_double_quant: false, gpuModel: A100}
like: training-arguments
keys:
  model.path: {key: base_model_path}
  train.technique: {key: technique}
  train.sequence_length: {key: block_size}
  train.attn_implementation: {cases: [[{flash_attention_v2: true}, flash_attention_2], [{}, sdpa]]}
  train.lora_r: {key: r, only: adapters}
  train.lora_target_modules: {key: target_modules, only: adapters, list: true}
  train.quant_type: {key: quant_type, only: qlora}
  train.use_double_quant: {key: use_double_quant, only: qlora}
  data.path: {key: dataset}
  data.template: {key: dataset_text_field}
  data.contract: {key: dataset_config_file}
  data.estimator.base_data_path: {key: base_data_path}
  data.estimator.method: {key: method}
  cluster.gpu: {key: gpuModel}

)yaml";

constexpr ConfigVariable kEstimatorVariables[] = {{"ESTIMATOR_INPUT_JSON_ENV_VAR", false},
                                                  {"ESTIMATOR_INPUT_JSON_PATH", true}};

// Its nested form sorts the keys of its flat form into groups.

constexpr std::pair<std::string_view, std::string_view> kEstimatorGroups[] = {
    {"fm", "base_model_path technique block_size torch_dtype flash_attention_v2"},
    {"infra", "numGpusPerPod numPods gpu_memory_in_gb gpuModel"},
    {"data", "te_approach dataset dataset_text_field dataset_config_file"},
    {"peft_lora", "r lora_dropout target_modules"},
    {"peft_qlora", "quant_type use_double_quant"}};

// The member's own spelling: the original takes camel case for snake case.
std::string Spelling(const Json& object, std::string_view key) {
  if (object.Find(key) != nullptr) return std::string(key);
  for (const Json::Member& member : object.members()) {
    if (Lower(member.first) == ReplaceAll(key, "_", "")) return member.first;
  }
  return std::string(key);
}

std::string LocateEstimatorKey(const Json& config, std::string_view key) {
  const std::string jobs = Spelling(config, "job_configs");
  if (config.Find(jobs) == nullptr) return std::string(key);
  if (key == "base_data_path" || key == "method") {
    const std::string metadata =
        config.Find("estimator") ? "estimator" : Spelling(config, "estimator_metadata");
    return Cat(metadata, ".", Spelling(config[metadata], key));
  }
  std::string_view home = "hf_training";
  for (const auto& [group, keys] : kEstimatorGroups) {
    if (HasWord(keys, key)) home = group;
  }
  const Json& job = GetPath(config, Cat(jobs, ".0"));
  const std::string group = Spelling(job, home);
  return Cat(jobs, ".0.", group, ".", Spelling(job[group], key));
}

absl::StatusOr<std::vector<Json>> SplitEstimatorJobs(Json config) {
  const std::string key = Spelling(config, "job_configs");
  if (config.Find(key) == nullptr) return std::vector<Json>{std::move(config)};
  const Json jobs = std::exchange(config.Slot(key), Json());
  if (jobs.items().empty())
    return InvalidError(key, ": expected a list of jobs, found ", Describe(jobs));
  if (jobs.items().size() * ToJsonText(config).size() > kMaxConfigBytes) {
    return LimitError(key, ": with the settings that they share, the jobs are over the limit of ",
                      HumanBytes(kMaxConfigBytes));
  }
  std::vector<Json> configs;
  for (const Json& job : jobs.items()) {
    if (!job.is_object()) return InvalidError(key, ": expected a job, found ", Describe(job));
    configs.emplace_back(config).Set(key, Json::List({job}));
  }
  return configs;
}

// The original takes texts for booleans and numbers.
absl::StatusOr<Json> ResolveEstimatorValues(const Json& config) {
  Json resolved = config;
  for (const std::string_view key :
       {"flash_attention_v2", "use_double_quant", "gradient_checkpointing", "bf16", "fp16"}) {
    const std::string path = LocateEstimatorKey(config, key);
    if (const std::optional<bool> value = ParseYesOrNo(TextOr(GetPath(config, path))))
      SetPath(resolved, path, *value);
  }
  return resolved;
}

absl::Status DecodeEstimator(const DialectInput& input, Json& settings) {
  Json numbers = Json::Object();
  for (const std::string_view key :
       {"numGpusPerPod", "numPods", "gpu_memory_in_gb", "te_approach"}) {
    Json value = input.table.Get(input.config, key);
    if (value.is_null()) continue;
    RETURN_IF_ERROR(
        At(key, CheckField({.type = FieldType::kInt, .min = 0, .max = 1 << 16}, value)));
    numbers.Set(key, value);
  }
  const int64_t pods = std::max<int64_t>(IntOr(numbers["numPods"], 1), 1),
                each = IntOr(numbers["numGpusPerPod"], 0);
  if (each > 0) SetPath(settings, "cluster.gpus", each * pods);
  if (pods > 1) SetPath(settings, "cluster.nodes", pods);
  if (const int64_t gib = IntOr(numbers["gpu_memory_in_gb"], 0); gib > 0)
    SetPath(settings, "cluster.gpu_memory_bytes", gib << 30);
  const int64_t approach = IntOr(numbers["te_approach"], 0);
  if (approach != 2) SetPath(settings, "data.contract", Json());
  if (approach != 0) SetPath(settings, "data.path", Json());
  if (kTrain.technique.In(settings) == Technique::kFull && each != 1)
    SetPath(settings, "train.sharding", "full_shard");
  return DecodeTrainer(input, settings);
}

bool EncodeEstimator(const DialectTable& table, std::string_view path, const Json& wanted,
                     Json& config) {
  if (path == "cluster.gpus" || path == "cluster.nodes") {
    table.Put(config, "numGpusPerPod",
              kCluster.gpus.In(wanted).value_or(0) /
                  std::max<int64_t>(kCluster.nodes.In(wanted).value_or(1), 1));
    table.Put(config, "numPods", kCluster.nodes.JsonIn(wanted));
    return true;
  }
  if (!EncodeTrainer(table, path, wanted, config)) return false;
  if (kTrain.sharding.JsonIn(wanted) == "no_shard") table.Put(config, "fsdp", "no_shard");
  return true;
}

}  // namespace

const Trainer kFmTrainingEstimator = {.name = "fm-training-estimator",
                                      .table = kEstimatorTable,
                                      .variables = kEstimatorVariables,
                                      .decode = DecodeEstimator,
                                      .encode = EncodeEstimator,
                                      .locate = LocateEstimatorKey,
                                      .resolve = ResolveEstimatorValues,
                                      .split = SplitEstimatorJobs};

}  // namespace trainyard
