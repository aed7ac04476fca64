// NeMo Automodel. Most of its sections name a class in `_target_`, and hold that one's arguments.

#include "lib/trainers/frameworks/transformers.h"

namespace trainyard {
namespace {

constexpr std::string_view kAutomodelTable = R"yaml(
marks: [model._target_, step_scheduler.local_batch_size, step_scheduler.global_batch_size]
programs: [automodel, nemo_automodel.cli.app]
defaults: {step_scheduler.local_batch_size: 1, step_scheduler.global_batch_size: 1, model.torch_dtype: auto, peft.dim: 8, peft.dropout: 0.0,
  peft.target_modules: "*_proj", distributed.strategy: fsdp2}
keys:
  model.path: {key: [model.pretrained_model_name_or_path, model.config.pretrained_model_name_or_path]}
  train.framework: {cases: [[{}, nemo-automodel]]}
  train.technique:
    cases: [[{peft: "*", quantization.load_in_4bit: true}, qlora], [{peft: "*"}, lora], [{}, full]]
    clears: {full: [quantization], lora: [quantization]}
    needs:
      lora: {peft._target_: &peft nemo_automodel.components._peft.lora.PeftConfig}
      qlora: {peft._target_: *peft, quantization.load_in_4bit: true}
  train.objective: {cases: [[{teacher_model: "*"}, distill]], fixed: true}
  train.per_device_train_batch_size: {key: step_scheduler.local_batch_size}
  train.global_batch_size: {key: step_scheduler.global_batch_size}
  train.sequence_length:
    {key: [packed_sequence.packed_sequence_size, packed_sequence.pack_size, dataset.seq_length, dataset.max_length], words: {"0": null}, if_given: true}
  train.packing: {cases: [[{packed_sequence.packed_sequence_size: "*"}, true], [{packed_sequence.pack_size: "*"}, true]], fixed: true}
  train.torch_dtype: {key: model.torch_dtype, words: {auto: bfloat16}}
  train.gradient_checkpointing: {key: [distributed.activation_checkpointing, parallelizer.activation_checkpointing], words: {selective: true, full: true}}
  train.checkpointing_mode: {cases: [[{distributed.activation_checkpointing: selective}, selective_op]]}
  train.optim: {key: optimizer._target_, words: {torch.optim.AdamW: adamw_torch, torch.optim.Adam: adam, torch.optim.SGD: sgd,
      transformer_engine.pytorch.optimizers.fused_adam.FusedAdam: adamw_apex_fused, transformer_engine.pytorch.optimizers.FusedAdam: adamw_apex_fused}, fixed: true}
  train.attn_implementation: {key: model.attn_implementation}
  train.loss_kernel:
    key: loss_fn._target_
    words: {nemo_automodel.components.loss.masked_ce.MaskedCrossEntropy: stock, nemo_automodel.components.loss.chunked_ce.ChunkedCrossEntropy: chunked,
      nemo_automodel.components.loss.linear_ce.FusedLinearCrossEntropy: fused_linear, nemo_automodel.components.loss.te_parallel_ce.TEParallelCrossEntropy: fused}
  train.sharding: {key: distributed.strategy, words: {fsdp2: full_shard, megatron_fsdp: full_shard, ddp: no_shard}}
  train.fsdp_version: {cases: [[{distributed.strategy: fsdp2}, 2]], fixed: true}
  train.lora_r: {key: peft.dim, only: adapters}
  train.lora_dropout: {key: peft.dropout, only: adapters}
  train.lora_target_modules: {key: peft.target_modules, words: {"*_proj": [all-linear]}, only: adapters}
  train.use_dora: {key: peft.use_dora, only: adapters}
  model.teacher.path: {key: teacher_model.pretrained_model_name_or_path}
  train.quant_type: {key: quantization.bnb_4bit_quant_type, only: qlora}
  train.use_double_quant: {key: quantization.bnb_4bit_use_double_quant, only: qlora}
  train.learning_rate: {key: optimizer.lr}
  train.num_train_epochs: {key: step_scheduler.num_epochs}
  train.max_steps: {key: step_scheduler.max_steps}
  train.save_strategy: {cases: [[{checkpoint.enabled: false}, "no"]]}
  train.save_steps: {key: step_scheduler.ckpt_every_steps}
  train.output_dir: {key: checkpoint.checkpoint_dir}
  train.torch_compile: {key: compile.enabled}
  train.fp8: {key: fp8.enabled}
  train.tensor_parallel_size: {key: distributed.tp_size, words: &none {none: null, None: null}}
  train.pipeline_parallel_size: {key: distributed.pp_size, words: *none}
  train.context_parallel_size: {key: distributed.cp_size, words: *none}
  train.expert_parallel_size: {key: distributed.ep_size, words: *none}
  train.sequence_parallel: {key: distributed.sequence_parallel}
  data.path: {key: [dataset.path_or_dataset, dataset.path_or_dataset_id, dataset.dataset_name], if_given: true}
features: [freeze_config, qat, peft.exclude_modules, distributed.offload_policy, distributed.strategy=megatron_fsdp]
)yaml";

absl::Status DecodeAutomodel(const DialectInput&, Json& settings) {
  if (const Json loss = kTrain.loss_kernel.JsonIn(settings);
      TextOr(loss).find('.') != std::string_view::npos) {
    AddFeature(settings, Cat("the loss ", loss.as_string()));
    SetPath(settings, kTrain.loss_kernel.path(), Json());
  }
  Json::Array data_sets;
  for (const Json& path : kData.path.JsonIn(settings).items())
    data_sets.push_back(Json::Object({{"path", path}}));
  PutDataSets(data_sets, settings);
  return absl::OkStatus();
}

absl::StatusOr<Start> StartAutomodel(const StartRequest& request) {
  return Start{.command = {"automodel", request.config_path}};
}

}  // namespace

const Trainer kAutomodel = {
    .name = "automodel",
    .extension = ".yaml",
    .table = kAutomodelTable,
    .other_keys =
        "recipe ci rng dataset dataloader validation_dataset validation_dataloader model optimizer "
        "loss_fn step_scheduler processor tokenizer skypilot nemo_run parallelizer peft._target_",
    .decode = DecodeAutomodel,
    .validation_key = "validation_dataset",
    .start = StartAutomodel,
    .resumes = AlwaysResumes};

}  // namespace trainyard
