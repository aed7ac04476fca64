// Oumi.

#include "lib/trainers/frameworks/transformers.h"

namespace trainyard {
namespace {

constexpr std::string_view kOumiTable = R"yaml(
marks: [model.model_name, training.trainer_type]
programs: [oumi train]
config_flag: -c
defaults: {training.per_device_train_batch_size: 8, training.gradient_accumulation_steps: 1, training.enable_gradient_checkpointing: false,
  training.optimizer: adamw_torch, training.learning_rate: 5.0e-5, training.num_train_epochs: 3, training.save_steps: 500,
  training.output_dir: output, peft.lora_r: 8, peft.lora_dropout: 0.0, peft.q_lora_bits: 4, peft.bnb_4bit_quant_type: fp4,
  peft.use_bnb_nested_quant: false, fsdp.sharding_strategy: FULL_SHARD, fsdp.auto_wrap_policy: NO_WRAP}
keys:
  model.path: {key: model.model_name}
  model.tokenizer: {key: model.tokenizer_name}
  train.technique:
    cases: [[{training.use_peft: true, peft.q_lora: true, peft.q_lora_bits: 4}, qlora], [{training.use_peft: true}, lora], [{}, full]]
    clears: {full: [peft.q_lora], lora: [peft.q_lora]}
  train.objective:
    key: training.trainer_type
    words: {TRL_SFT: sft, HF: sft, OUMI: sft, TRL_DPO: dpo, TRL_KTO: kto, TRL_GRPO: grpo, VERL_GRPO: grpo, TRL_GKD: distill, TRL_GOLD: distill}
  train.per_device_train_batch_size: {key: training.per_device_train_batch_size}
  train.gradient_accumulation_steps: {key: training.gradient_accumulation_steps}
  train.sequence_length: {key: [model.model_max_length, training.trainer_kwargs.max_length]}
  train.torch_dtype: {key: model.torch_dtype_str}
  train.bf16: {cases: [[{training.mixed_precision_dtype: BF16}, true], [{}, false]]}
  train.fp16: {cases: [[{training.mixed_precision_dtype: FP16}, true]]}
  train.gradient_checkpointing: {key: training.enable_gradient_checkpointing}
  train.optim: {key: training.optimizer}
  train.attn_implementation: {key: model.attn_implementation}
  train.loss_kernel: {cases: [[{model.enable_liger_kernel: true}, fused_linear], [{}, stock]]}
  train.fused_layers: {key: model.enable_liger_kernel}
  train.fused_activation: {cases: [[{model.enable_liger_kernel: true}, true]], fixed: true}
  train.packing: {key: [data.train.pack, training.trainer_kwargs.packing]}
  train.sharding:
    cases: [[{fsdp.enable_fsdp: true, fsdp.sharding_strategy: FULL_SHARD}, full_shard], [{fsdp.enable_fsdp: true, fsdp.sharding_strategy: SHARD_GRAD_OP}, shard_grad_op],
      [{fsdp.enable_fsdp: true, fsdp.sharding_strategy: HYBRID_SHARD}, hybrid_shard], [{deepspeed.enable_deepspeed: true, deepspeed.zero_stage: ZERO_1}, zero1],
      [{deepspeed.enable_deepspeed: true, deepspeed.zero_stage: ZERO_2}, zero2], [{deepspeed.enable_deepspeed: true, deepspeed.zero_stage: ZERO_3}, zero3]]
    clears: {full_shard: &off [deepspeed], shard_grad_op: *off, hybrid_shard: *off}
    needs: {full_shard: &wrap {fsdp.auto_wrap_policy: TRANSFORMER_BASED_WRAP}, shard_grad_op: *wrap, hybrid_shard: *wrap}
  train.cpu_offload:
    cases: [[{fsdp.enable_fsdp: true, fsdp.cpu_offload: true}, true], [{deepspeed.enable_deepspeed: true, deepspeed.offload_optimizer: "*"}, true]]
  train.cpu_offload_parameters: {cases: [[{deepspeed.enable_deepspeed: true, deepspeed.offload_param: "*"}, true]]}
  train.lora_r: {key: peft.lora_r, only: adapters}
  train.lora_dropout: {key: peft.lora_dropout, only: adapters}
  train.lora_target_modules: {key: peft.lora_target_modules, only: adapters}
  train.lora_modules_to_save: {key: peft.lora_modules_to_save, only: adapters}
  train.lora_target_parameters: {key: peft.lora_target_parameters, only: adapters}
  train.warmup_steps: {key: training.warmup_steps}
  train.quant_type: {cases: [[{peft.q_lora: true, peft.q_lora_bits: 8}, int8], [{peft.q_lora: true, peft.bnb_4bit_quant_type: nf4}, nf4], [{peft.q_lora: true}, fp4]], only: adapters}
  train.use_double_quant: {key: peft.use_bnb_nested_quant, only: qlora}
  train.num_generations: {key: training.grpo.num_generations}
  train.learning_rate: {key: training.learning_rate}
  train.num_train_epochs: {key: training.num_train_epochs}
  train.max_steps: {key: training.max_steps}
  train.save_strategy: {cases: [[{training.save_steps: 0, training.save_epoch: true}, epoch], [{training.save_steps: 0}, "no"], [{}, steps]]}
  train.save_steps: {key: training.save_steps}
  train.output_dir: {key: training.output_dir}
  train.resume_from_checkpoint: {key: training.resume_from_checkpoint, cases: [[{training.try_resume_from_last_checkpoint: true}, true]]}
  train.torch_compile: {key: [training.compile, model.compile]}
  data.path: {key: [data.train.datasets.0.dataset_path, data.train.datasets.0.dataset_name]}
features: [model.freeze_layers, peft.lora_exclude_modules, deepspeed.deepspeed_config_path, training.verl_config_overrides, training.trainer_kwargs,
  fsdp.sharding_strategy=HYBRID_SHARD_ZERO2, [{fsdp.enable_fsdp: true, fsdp.auto_wrap_policy: NO_WRAP}, FSDP with no auto_wrap_policy]]
)yaml";

absl::Status DecodeOumi(const DialectInput& input, Json& settings) {
  Json::Array data_sets;
  for (const Json& entry : input.config["data"]["train"]["datasets"].items()) {
    const std::string_view path = TextOr(entry["dataset_path"], TextOr(entry["dataset_name"]));
    if (path.empty()) continue;
    data_sets.push_back(Json::Object({{"path", path}}));
    SetPath(data_sets.back(), "max_samples", entry["sample_count"]);
  }
  PutDataSets(data_sets, settings);
  return absl::OkStatus();
}

void ResumeOumi(Json& config) {
  SetPath(config, "training.resume_from_checkpoint", Json());
  SetPath(config, "training.try_resume_from_last_checkpoint", true);
}

bool EncodeOumi(const DialectTable& table, std::string_view path, const Json& wanted,
                Json& config) {
  if (path == "train.cpu_offload") {
    const bool on = kTrain.cpu_offload.In(wanted), zero = IsZero(kTrain.sharding.In(wanted));
    table.Put(config, "fsdp.cpu_offload", on && !zero ? true : Json());
    table.Put(config, "deepspeed.offload_optimizer",
              on && zero ? Json::Object({{"device", "CPU"}}) : Json());
    return true;
  }
  if (!WantsResume(path, wanted)) return false;
  ResumeOumi(config);
  return true;
}

absl::StatusOr<Start> StartOumi(const StartRequest& request) {
  return Start{.command = {"oumi", "train", "-c", request.config_path}};
}

}  // namespace

const Trainer kOumi = {.name = "oumi",
                       .extension = ".yaml",
                       .table = kOumiTable,
                       .decode = DecodeOumi,
                       .encode = EncodeOumi,
                       .start = StartOumi,
                       .resume = ResumeOumi};

}  // namespace trainyard
