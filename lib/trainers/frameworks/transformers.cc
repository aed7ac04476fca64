// transformers' TrainingArguments, with the keys that its example scripts and TRL's add.

#include "lib/trainers/frameworks/transformers.h"

#include <cmath>

namespace trainyard {
namespace {

constexpr std::string_view kTransformersTable = R"yaml(
marks: [per_device_train_batch_size, model_name_or_path, output_dir, num_train_epochs, learning_rate, max_seq_length,
  gradient_accumulation_steps, gradient_checkpointing, block_size]
defaults: {per_device_train_batch_size: 8, gradient_accumulation_steps: 1, gradient_checkpointing: false, bf16: false,
  optim: adamw_torch_fused, learning_rate: 5.0e-5, num_train_epochs: 3, save_strategy: steps, save_steps: 500, fsdp_config.version: 2,
  per_device_eval_batch_size: 8}
defaults_if: [[{$transformers_version: <5.10}, {fsdp_config.version: 1}]]
keys:
  model.path: {key: model_name_or_path}
  train.technique:
    cases: [[{use_peft: true, load_in_4bit: true}, qlora], [{use_peft: true}, lora], [{}, full]]
    clears: {qlora: [load_in_8bit], full: [load_in_8bit, load_in_4bit]}
  train.per_device_train_batch_size: {key: per_device_train_batch_size}
  train.gradient_accumulation_steps: {key: gradient_accumulation_steps}
  train.sequence_length: {key: [max_length, max_seq_length, block_size]}
  train.torch_dtype: {key: [dtype, torch_dtype]}
  train.bf16: {key: bf16}
  train.fp16: {key: fp16}
  train.gradient_checkpointing: {key: [gradient_checkpointing, activation_checkpointing], cases: [[{fsdp_config.activation_checkpointing: true}, true]]}
  train.optim: {key: optim}
  train.attn_implementation: {key: attn_implementation}
  train.loss_kernel: {cases: [[{use_liger_kernel: true}, fused_linear], [{}, stock]]}
  train.fused_layers: {key: use_liger_kernel}
  train.fused_activation: {cases: [[{use_liger_kernel: true}, true]], fixed: true}
  train.packing: {key: packing}
  train.per_device_eval_batch_size: {key: per_device_eval_batch_size, only: eval_strategy}
  train.sync_each_batch: {key: accelerator_config.gradient_accumulation_kwargs.sync_each_batch}
  train.tf32: {key: tf32}
  train.warmup_steps: {key: warmup_steps}
  train.use_dora: {key: use_dora, only: adapters}
  train.lora_target_parameters: {key: lora_target_parameters, only: adapters}
  train.lora_r: {key: lora_r, only: adapters}
  train.lora_dropout: {key: lora_dropout, only: adapters}
  train.lora_target_modules: {key: lora_target_modules, only: adapters}
  train.lora_modules_to_save: {key: lora_modules_to_save, only: adapters}
  train.quant_type: {cases: [[{load_in_8bit: true}, int8], [{bnb_4bit_quant_type: fp4, load_in_4bit: true}, fp4], [{load_in_4bit: true}, nf4]], only: adapters}
  train.use_double_quant: {key: use_bnb_nested_quant, only: qlora}
  train.learning_rate: {key: learning_rate}
  train.num_train_epochs: {key: num_train_epochs}
  train.max_steps: {key: max_steps}
  train.save_strategy: {key: save_strategy}
  train.save_steps: {key: save_steps}
  train.output_dir: {key: output_dir}
  train.resume_from_checkpoint: {key: resume_from_checkpoint}
  train.torch_compile: {key: torch_compile}
  train.activation_offloading: {key: activation_offloading}
  train.tensor_parallel_size: {key: tp_size}
  data.path: {key: [train_file, dataset_name]}
  data.template: {key: dataset_text_field}
features: [optim_target_modules, auto_find_batch_size, parallelism_config, activation_checkpointing_kwargs.every_n_layers,
  [{load_in_4bit: true, use_peft: null}, load_in_4bit without use_peft]]

)yaml";

// Those of its example scripts.
constexpr std::string_view kTransformersOtherKeys =
    "config_name tokenizer_name cache_dir use_fast_tokenizer token dataset_config_name train_file "
    "validation_file block_size max_train_samples max_eval_samples streaming overwrite_cache "
    "validation_split_percentage preprocessing_num_workers keep_linebreaks tp_size";

}  // namespace

const Trainer kTransformers = {.name = "training-arguments",
                               .table = kTransformersTable,
                               .other_keys = kTransformersOtherKeys,
                               .decode = DecodeTrainer,
                               .encode = EncodeTrainer,
                               .start = StartByOwnCommand,
                               .resume = ResumeTransformers};

absl::Status DecodeTrainer(const DialectInput& input, Json& settings) {
  const Json& strategy = input.table.Get(input.config, "eval_strategy");
  if (strategy == "no" || strategy == false)
    SetPath(settings, kTrain.eval_batch_size.path(), Json());
  return DecodeSharding(input, FsdpKeys::kAsTransformers, settings);
}

bool EncodeTrainer(const DialectTable& table, std::string_view path, const Json& wanted,
                   Json& config) {
  return EncodeSharding(table, path, wanted, FsdpKeys::kAsTransformers, config);
}

void ResumeTransformers(Json& config) { config.Set("resume_from_checkpoint", true); }

bool WantsResume(std::string_view path, const Json& wanted) {
  return path == "train.resume_from_checkpoint" && GetPath(wanted, path) == true;
}

void CopyFieldNames(const Json& entry, FieldSources sources, Json& data_set) {
  for (const auto& [ours, path] : sources) {
    const Json& name = GetPath(entry, path);
    if (name.is_string()) data_set.Slot("fields").Set(ours, name);
  }
}

void CopyGivenKeys(const Json& from, std::string_view keys, Json& to) {
  for (const std::string_view key : Split(keys, ' ')) {
    if (!from[key].is_null()) to.Set(key, from[key]);
  }
}

void PutValidationSize(const Json& size, Json& settings) {
  if (!(NumberOr(size, 0) > 0)) return;
  const auto sets = static_cast<double>(GetPath(settings, "data.datasets").items().size());
  const bool is_shared = size.as_double() > 1 && sets > 1;  // It is taken from each data set.
  SetPath(settings, "data.val_set_size",
          is_shared ? Json(std::max(2.0, std::round(size.as_double() / sets))) : size);
}

void PutDataSets(const Json::Array& data_sets, Json& settings) {
  if (data_sets.empty()) return;
  SetPath(settings, "data.path", Json());
  Overlay(settings.Slot("data"),
          data_sets.size() == 1 ? data_sets[0] : Json::Object({{"datasets", data_sets}}));
}

}  // namespace trainyard
