// ms-swift: its `swift` command, on transformers, and its `megatron` command.

#include "lib/base/numbers.h"
#include "lib/trainers/frameworks/transformers.h"

namespace trainyard {
namespace {

constexpr std::string_view kSwiftTable = R"yaml(
marks: [model+dataset, model+tuner_type, model+train_type, model+rlhf_type, model+attn_impl, model+per_device_train_batch_size+max_length]
programs: [swift sft, swift pt, swift rlhf]
like: training-arguments
defaults: {tuner_type: lora, lora_rank: 8, lora_dropout: 0.05, target_modules: [all-linear], per_device_train_batch_size: 1,
  gradient_accumulation_steps: null, gradient_checkpointing: true, learning_rate: 1.0e-4, bf16: null, bnb_4bit_use_double_quant: true,
  fsdp_config.version: 1, per_device_eval_batch_size: 1, vllm_gpu_memory_utilization: 0.9}
defaults_if:
  - [{rlhf_type: grpo}, {beta: 0.04}]
  - [{tuner_type: full}, {learning_rate: 1.0e-5}]
  - [{train_type: full}, {learning_rate: 1.0e-5}]
  - [{torch_dtype: bfloat16}, {bf16: true}]
  - [{torch_dtype: float16}, {fp16: true}]
  - [{fsdp: fsdp2}, {fsdp_config: {version: 2, activation_checkpointing: true}}]
presets:
  deepspeed:
    zero0: {zero_optimization: {stage: 0}}
    zero1: {zero_optimization: {stage: 1}}
    zero2: {zero_optimization: {stage: 2}}
    zero3: {zero_optimization: {stage: 3}}
    zero2_offload: {zero_optimization: {stage: 2, offload_optimizer: {device: cpu}}}
    zero3_offload: {zero_optimization: {stage: 3, offload_optimizer: {device: cpu}, offload_param: {device: cpu}}}
keys:
  model.path: {key: model}
  train.technique:
    cases: [[{tuner_type: full}, full], [{train_type: full}, full], [{tuner_type: lora, quant_method: bnb, quant_bits: 4}, qlora], [{tuner_type: lora}, lora], [{}, lora]]
    clears: {full: [quant_method, quant_bits], lora: [quant_method, quant_bits]}
  train.objective: {key: rlhf_type, if_given: true, words: {rm: reward, gkd: distill}, cases: [[{$verb: pt}, pretrain], [{$verb: rlhf, rlhf_type: null}, dpo]]}
  train.sequence_length: {key: max_length}
  train.packing: {key: packing, needs: {"true": {attn_impl: flash_attn}}}
  train.global_batch_size: {cases: [[{gradient_accumulation_steps: null}, 16]], fixed: true}
  train.attn_implementation: {key: attn_impl, words: {flash_attn: flash_attention_2}}
  train.lora_r: {key: lora_rank, only: adapters}
  train.lora_target_modules: {key: target_modules, only: adapters}
  train.lora_modules_to_save: {key: modules_to_save, only: adapters}
  train.quant_type: {cases: [[{quant_bits: 8, quant_method: bnb}, int8], [{quant_bits: 4, quant_method: bnb, bnb_4bit_quant_type: fp4}, fp4], [{quant_bits: 4, quant_method: bnb}, nf4]], only: adapters}
  train.use_double_quant: {key: bnb_4bit_use_double_quant, only: qlora}
  train.num_generations: {key: num_generations}
  train.beta: {key: beta}
  train.generation_memory_fraction:
    {key: vllm_gpu_memory_utilization, only: use_vllm, cases: [[{use_vllm: false}, null], [{vllm_mode: server}, 0], [{sleep_level: "*"}, 0]]}
  model.teacher.path: {key: teacher_model}
  train.per_device_eval_batch_size: {key: per_device_eval_batch_size, cases: [[{val_dataset: null, split_dataset_ratio: null}, null], [{val_dataset: null, split_dataset_ratio: 0.0}, null]]}
  train.lora_target_parameters: {key: target_parameters, only: adapters}
  train.freeze_vision: {key: freeze_vit}
  train.zero_hpz_partition_size: {key: zero_hpz_partition_size}
  train.tensor_parallel_size: {key: deepspeed_autotp_size}
  train.context_parallel_size: {key: sequence_parallel_size}
  train.context_parallel_mode: {cases: [[{sequence_parallel_size: "*"}, all_to_all]], fixed: true}
features: [use_galore, lisa_activated_layers, freeze_parameters, freeze_parameters_regex, freeze_parameters_ratio, trainable_parameters,
  trainable_parameters_regex, freeze_llm, target_regex, device_map, optimizer, task_type=seq_cls,
  task_type=embedding, task_type=reranker, quant_method=hqq, quant_method=eetq, quant_method=quanto, quant_method=fp8]
)yaml";

// With Ray, the trainer's own keys may be in a `train` section.
constexpr std::string_view kSwiftMegatronTable = R"yaml(
marks: [model+dataset+micro_batch_size, model+dataset+global_batch_size, model+dataset+tensor_model_parallel_size, model+dataset+colocate_groups]
programs: [megatron sft, megatron pt, megatron rlhf]
defaults: {tuner_type: full, lora_rank: 8, lora_dropout: 0.05, target_modules: [all-linear], micro_batch_size: 1, global_batch_size: 16,
  recompute_granularity: selective, use_distributed_optimizer: true, save_steps: 500, expert_tensor_parallel_size: 1, tp_comm_overlap: false}
keys:
  model.path: {key: model}
  train.framework: {cases: [[{}, megatron]]}
  train.technique: {cases: [[{tuner_type: full}, full], [{tuner_type: lora}, lora], [{}, lora]]}
  train.objective: {key: rlhf_type, if_given: true, words: {rm: reward, gkd: distill}, cases: [[{$verb: pt}, pretrain], [{$verb: rlhf, rlhf_type: null}, dpo]]}
  train.per_device_train_batch_size: {key: micro_batch_size}
  train.global_batch_size: {key: global_batch_size}
  train.sequence_length: {key: max_length}
  train.torch_dtype: {key: torch_dtype}
  train.packing: {key: packing}
  train.gradient_checkpointing: {cases: [[{recompute_granularity: none}, false], [{}, true]], fixed: true}
  train.checkpointing_mode: {key: recompute_granularity, words: {none: null}}
  train.sharding: {cases: [[{use_megatron_fsdp: true}, full_shard], [{use_distributed_optimizer: true}, zero1], [{use_distributed_optimizer: false}, no_shard]]}
  train.cpu_offload: {key: optimizer_cpu_offload}
  train.lora_r: {key: lora_rank, only: adapters}
  train.lora_dropout: {key: lora_dropout, only: adapters}
  train.lora_target_modules: {key: target_modules, only: adapters}
  train.num_generations: {key: num_generations}
  train.learning_rate: {key: lr}
  train.num_train_epochs: {key: num_train_epochs}
  train.max_steps: {key: train_iters}
  train.save_steps: {key: save_steps}
  train.output_dir: {key: output_dir}
  train.tensor_parallel_size: {key: tensor_model_parallel_size}
  train.pipeline_parallel_size: {key: pipeline_model_parallel_size}
  train.context_parallel_size: {key: context_parallel_size}
  train.expert_parallel_size: {key: expert_model_parallel_size}
  train.expert_tensor_parallel_size: {key: expert_tensor_parallel_size}
  train.virtual_pipeline_size: {key: virtual_pipeline_model_parallel_size}
  train.sequence_parallel: {key: sequence_parallel}
  train.tensor_parallel_overlap: {key: tp_comm_overlap}
  train.fp8: {cases: [[{fp8_format: "*"}, true]], fixed: true}
  train.freeze_vision: {key: freeze_vit}
  model.teacher.path: {key: teacher_model}
features: [fp4_format, freeze_llm, freeze_parameters, trainable_parameters, use_precision_aware_optimizer]
)yaml";

// "NAME#N" takes N samples of a data set.
absl::Status DecodeSwiftData(const DialectInput& input, Json& settings) {
  const Json& named = input.table.Get(input.config, "dataset");
  Json::Array data_sets;
  for (const Json& entry : AsList(named)) {
    const std::vector<std::string_view> parts = Split(TextOr(entry), '#');
    if (parts.empty() || parts[0].empty()) continue;
    data_sets.push_back(Json::Object({{"path", parts[0]}}));
    if (parts.size() == 2) SetPath(data_sets.back(), "max_samples", ParseInt(parts[1]));
  }
  PutDataSets(data_sets, settings);
  return absl::OkStatus();
}

absl::Status DecodeSwift(const DialectInput& input, Json& settings) {
  const std::string_view tuner = TextOr(input.config["tuner_type"], "lora");
  if (tuner != "lora" && tuner != "full") AddFeature(settings, Cat("tuner_type=", tuner));
  RETURN_IF_ERROR(DecodeSwiftData(input, settings));
  return DecodeTrainer(input, settings);
}

bool EncodeSwiftData(const DialectTable& table, std::string_view path, const Json& wanted,
                     Json& config) {
  if (path == "data.path") table.Put(config, "dataset", kData.path.JsonIn(wanted));
  return path == "data.path";
}

bool EncodeSwift(const DialectTable& table, std::string_view path, const Json& wanted,
                 Json& config) {
  if (!IsShardingPath(path)) {
    return EncodeSwiftData(table, path, wanted, config) ||
           EncodeTrainer(table, path, wanted, config);
  }
  const Sharding mode = kTrain.sharding.In(wanted);
  const std::string preset =
      Cat(kTrain.sharding.Spell(mode), kTrain.cpu_offload.In(wanted) ? "_offload" : "");
  table.Put(config, "deepspeed", IsZero(mode) && preset != "zero1_offload" ? preset : Json());
  table.Put(config, "fsdp", mode == Sharding::kFullShard ? "fsdp2" : Json());
  return true;
}

std::string LocateSwiftKey(const Json& config, std::string_view key) {
  return config["train"].Find(key) != nullptr ? Cat("train.", key) : std::string(key);
}

std::vector<std::string_view> UnreadSwiftKeys(const Json& config, const Json&) {
  if (NumberOr(config["split_dataset_ratio"], 0) > 0) return {"split_dataset_ratio"};
  return {};
}

const char* SwiftVerb(std::string_view objective) {
  return objective == "sft" ? "sft" : objective == "pretrain" ? "pt" : "rlhf";
}

absl::StatusOr<Start> StartSwift(const StartRequest& request) {
  return Start{.command = {"swift", SwiftVerb(request.objective), request.config_path}};
}

absl::StatusOr<Start> StartSwiftMegatron(const StartRequest& request) {
  if (!request.has_own_command && request.config["train"].is_object())
    return UnsupportedError("a config for Ray has no usual command; set cluster.command");
  return Start{.command = {"megatron", SwiftVerb(request.objective), request.config_path}};
}

}  // namespace

const Trainer kSwift = {.name = "ms-swift",
                        .table = kSwiftTable,
                        .other_keys = "ENV",
                        .decode = DecodeSwift,
                        .encode = EncodeSwift,
                        .unread_data_keys = UnreadSwiftKeys,
                        .validation_key = "val_dataset",
                        .runtime = &kSwiftRuntime,
                        .start = StartSwift};

const Trainer kSwiftMegatron = {.name = "ms-swift-megatron",
                                .table = kSwiftMegatronTable,
                                .other_keys = "ENV train rollout teacher colocate_groups",
                                .decode = DecodeSwiftData,
                                .encode = EncodeSwiftData,
                                .locate = LocateSwiftKey,
                                .unread_data_keys = UnreadSwiftKeys,
                                .validation_key = "val_dataset",
                                .start = StartSwiftMegatron};

}  // namespace trainyard
