// LLaMA-Factory.

#include "lib/io/path.h"
#include "lib/trainers/frameworks/transformers.h"

namespace trainyard {
namespace {

constexpr std::string_view kLlamaFactoryTable = R"yaml(
marks: [finetuning_type, cutoff_len, stage, lora_rank, lora_target]
choices: {finetuning_type: lora full freeze oft, flash_attn: auto disabled sdpa fa2 fa3}
programs: [llamafactory-cli train, lmf train, llamafactory.launcher]
like: training-arguments
defaults: {finetuning_type: lora, lora_rank: 8, lora_target: all, lora_dropout: 0.0, cutoff_len: 2048,
  double_quantization: true, fsdp_config.version: 1}
keys:
  train.technique:
    cases: [[{finetuning_type: full}, full], [{finetuning_type: freeze}, full], [{finetuning_type: lora, quantization_bit: 4}, qlora], [{quantization_bit: 4}, qlora], [{}, lora]]
    clears: {full: [quantization_bit]}
  train.sequence_length: {key: cutoff_len}
  # Trained weights are widened to float32 unless pure_bf16 is on.
  train.torch_dtype: {fixed: true, cases: [[{pure_bf16: true}, bfloat16], [{finetuning_type: full}, float32], [{bf16: true}, bfloat16], [{fp16: true}, float16]]}
  train.gradient_checkpointing: {cases: [[{disable_gradient_checkpointing: true}, false], [{}, true]]}
  train.attn_implementation: {cases: [[{flash_attn: fa2}, flash_attention_2], [{flash_attn: fa3}, flash_attention_3], [{flash_attn: disabled}, eager], [{}, sdpa]]}
  train.loss_kernel: {cases: [[{enable_liger_kernel: true}, fused_linear], [{}, stock]]}
  train.fused_layers: {key: enable_liger_kernel}
  train.fused_activation: {cases: [[{enable_liger_kernel: true}, true]], fixed: true}
  train.freeze_vision: {key: freeze_vision_tower}
  train.packing: {key: packing, cases: [[{neat_packing: true}, true], [{stage: pt, packing: null}, true]]}
  train.lora_r: {key: lora_rank, only: adapters}
  train.lora_target_modules: {key: lora_target, list: text, cases: [[{lora_target: all}, [all-linear]]], only: adapters}
  train.lora_modules_to_save: {key: additional_target, list: text, only: adapters}
  train.quant_type: {cases: [[{quantization_bit: 8}, int8], [{quantization_bit: 4, quantization_type: fp4}, fp4], [{quantization_bit: 4}, nf4]], only: adapters}
  train.use_double_quant: {key: double_quantization, only: qlora}
  train.objective: {key: stage, words: {pt: pretrain, rm: reward}, cases: [[{stage: dpo, pref_loss: orpo}, orpo], [{stage: dpo, pref_loss: simpo}, simpo]]}
  train.resume_from_checkpoint: {key: resume_from_checkpoint, cases: [[{overwrite_output_dir: false, resume_from_checkpoint: null}, true]]}
  train.fp8: {key: fp8}
  train.tensor_parallel_size: {key: tensor_model_parallel_size}
  train.pipeline_parallel_size: {key: pipeline_model_parallel_size}
  train.context_parallel_size: {key: context_parallel_size}
  train.expert_parallel_size: {key: expert_model_parallel_size}
  data.path: {key: dataset}
  data.train_on_inputs: {key: train_on_prompt}
  data.max_samples: {key: max_samples}
stops: [[{finetuning_type: full, quantization_bit: "*"}, "quantization_bit: LLaMA-Factory takes it only with adapters"]]
features: [use_unsloth, use_unsloth_gc, use_galore, use_apollo, use_badam, use_adam_mini, use_muon, freeze_trainable_layers,
  finetuning_type=freeze, finetuning_type=oft, quantization_bit=2, quantization_bit=3, quantization_method=hqq, quantization_method=eetq,
  use_kt, use_mca, use_hyper_parallel, use_llama_pro, mixture_of_depths, shift_attn, auto_find_batch_size,
  [{tensor_model_parallel_size: "*"}, its Megatron trainer]]
)yaml";

// Its second design, which USE_V1=1 turns on.
constexpr std::string_view kLlamaFactoryV1Table = R"yaml(
marks: [model+train_dataset, model+cutoff_len, model+dist_config, model+peft_config, model+model_class]
programs: [llamafactory-cli sft, llamafactory-cli dpo, llamafactory-cli rm]
defaults: {micro_batch_size: 1, cutoff_len: 2048, learning_rate: 1.0e-4, num_train_epochs: 3, bf16: true, enable_activation_checkpointing: true, flash_attn: sdpa}
keys:
  model.path: {key: model}
  train.technique: {cases: [[{peft_config.name: lora, quant_config.quantization_bit: 4}, qlora], [{peft_config.name: lora}, lora], [{}, full]], fixed: true}
  train.objective: {cases: [[{$verb: dpo}, dpo], [{$verb: rm}, reward], [{$verb: reward}, reward], [{pref_loss: "*"}, dpo], [{pref_beta: "*"}, dpo]], fixed: true}
  train.per_device_train_batch_size: {key: micro_batch_size}
  train.global_batch_size: {key: global_batch_size}
  train.sequence_length: {key: cutoff_len}
  train.bf16: {key: bf16}
  train.gradient_checkpointing: {key: enable_activation_checkpointing}
  train.attn_implementation: {key: flash_attn}
  train.sharding: {cases: [[{dist_config.name: fsdp2}, full_shard]]}
  train.fsdp_version: {cases: [[{dist_config.name: fsdp2}, 2]], fixed: true}
  train.context_parallel_size: {key: [dist_config.cp_size, cp_size]}
  train.expert_parallel_size: {key: dist_config.ep_size}
  train.lora_r: {key: peft_config.r, only: adapters}
  train.lora_dropout: {key: peft_config.lora_dropout, only: adapters}
  train.lora_target_modules: {key: peft_config.target_modules, words: {all: [all-linear]}, only: adapters}
  train.learning_rate: {key: learning_rate}
  train.num_train_epochs: {key: num_train_epochs}
  train.max_steps: {key: max_steps}
  train.save_steps: {key: save_steps}
  train.output_dir: {key: output_dir}
features: [[{}, LLaMA-Factory's v1 trainer]]
)yaml";

std::string DataSetInfoName(const Json& config) {
  if (config["dataset"].is_null()) return "";
  return JoinPath(TextOr(config["dataset_dir"], "data"), "dataset_info.json");
}

Json LlamaFactoryDataSet(const std::string& name, const Json& entry, const Json& config) {
  Json preparation = Json::Object({{"trainer", "llama-factory"}});
  CopyGivenKeys(
      config,
      "template tool_format default_system mask_history preserve_thinking packing neat_packing "
      "preprocessing_batch_size seed add_tokens add_special_tokens split_special_tokens",
      preparation);
  CopyGivenKeys(entry, "formatting columns tags", preparation);
  if (const Json* thinks = config.Find("enable_thinking"))
    preparation.Set("enable_thinking", thinks->is_null() ? Json("as_written") : *thinks);
  Json data_set = Json::Object({{"path", name}, {"preparation", std::move(preparation)}});
  if (!entry.is_object()) return data_set;
  if (entry["file_name"].is_string()) {
    data_set.Set("path",
                 JoinPath(DirName(DataSetInfoName(config)), entry["file_name"].as_string()));
  }
  if (entry["hf_hub_url"].is_string()) data_set.Set("path", entry["hf_hub_url"]);
  if (config["stage"] == "pt") {
    data_set.Set("template", TextOr(entry["columns"]["prompt"], "instruction"));
    return data_set;
  }
  const std::string_view layout = TextOr(entry["formatting"], "alpaca");
  data_set.Set("format", layout == "alpaca"     ? "alpaca"
                         : layout == "sharegpt" ? "sharegpt"
                                                : "messages");
  CopyFieldNames(entry,
                 {{"instruction", "columns.prompt"},
                  {"input", "columns.query"},
                  {"output", "columns.response"},
                  {"history", "columns.history"},
                  {"messages", "columns.messages"},
                  {"system_prompt", "columns.system"},
                  {"tools", "columns.tools"},
                  {"chosen", "columns.chosen"},
                  {"rejected", "columns.rejected"},
                  {"label", "columns.kto_tag"},
                  {"function_call", "tags.function_tag"},
                  {"role", "tags.role_tag"},
                  {"content", "tags.content_tag"},
                  {"user", "tags.user_tag"},
                  {"assistant", "tags.assistant_tag"},
                  {"system", "tags.system_tag"},
                  {"tool", "tags.observation_tag"}},
                 data_set);
  return data_set;
}

absl::Status DecodeLlamaFactory(const DialectInput& input, Json& settings) {
  const Json& info = input.files[DataSetInfoName(input.config)];
  Json::Array data_sets;
  const Json names = info.is_null() ? Json() : SplitNames(input.config["dataset"]);
  for (const Json& name : names.items()) {
    if (!name.is_string()) continue;
    data_sets.push_back(
        LlamaFactoryDataSet(name.as_string(), info[name.as_string()], input.config));
  }
  PutDataSets(data_sets, settings);
  PutValidationSize(input.config["val_size"], settings);
  return DecodeTrainer(input, settings);
}

std::vector<std::string_view> UnreadLlamaFactoryKeys(const Json& config, const Json& files) {
  std::vector<std::string_view> keys;
  if (TextOr(config["mix_strategy"], "concat") != "concat") keys.emplace_back("mix_strategy");
  if (!config["tokenized_path"].is_null()) keys.emplace_back("tokenized_path");
  const Json names = SplitNames(config["dataset"]);
  const auto is_sampled = [&](const Json& name) {
    return !files[DataSetInfoName(config)][TextOr(name)]["num_samples"].is_null();
  };
  if (std::ranges::any_of(names.items(), is_sampled)) keys.emplace_back("num_samples");
  return keys;
}

absl::StatusOr<Start> StartLlamaFactory(const StartRequest& request) {
  if (request.has_own_command) return Start();
  // This is what llamafactory-cli starts, and what it sets for that.
  return Start{.command = {"torchrun", "-m", "llamafactory.launcher", request.config_path},
               .variables = {{"PYTORCH_CUDA_ALLOC_CONF", "expandable_segments:True"},
                             {"TORCH_NCCL_AVOID_RECORD_STREAMS", "1"}}};
}

void ResumeLlamaFactory(Json& config) {
  config.Erase("resume_from_checkpoint");
  config.Erase("overwrite_output_dir");
}

// It takes any resume_from_checkpoint for a path.
bool EncodeLlamaFactory(const DialectTable& table, std::string_view path, const Json& wanted,
                        Json& config) {
  if (!WantsResume(path, wanted)) return EncodeTrainer(table, path, wanted, config);
  config.Erase("resume_from_checkpoint");
  config.Set("overwrite_output_dir", false);
  return true;
}

absl::StatusOr<Start> StartLlamaFactoryV1(const StartRequest& request) {
  const std::string verb(request.objective == "reward" ? "rm" : request.objective);
  return Start{.command = {"llamafactory-cli", verb, request.config_path},
               .variables = {{"USE_V1", "1"}}};
}

bool LlamaFactoryResumes(const Json& config) { return config["overwrite_output_dir"] != true; }

}  // namespace

const Trainer kLlamaFactory = {.name = "llama-factory",
                               .extension = ".yaml",
                               .table = kLlamaFactoryTable,
                               .other_keys =
                                   "tensor_model_parallel_size pipeline_model_parallel_size "
                                   "context_parallel_size expert_model_parallel_size",
                               .decode = DecodeLlamaFactory,
                               .encode = EncodeLlamaFactory,
                               .data_file = DataSetInfoName,
                               .unread_data_keys = UnreadLlamaFactoryKeys,
                               .validation_key = "eval_dataset",
                               .runtime = &kLlamaFactoryRuntime,
                               .start = StartLlamaFactory,
                               .resumes = LlamaFactoryResumes,
                               .resume = ResumeLlamaFactory};

const Trainer kLlamaFactoryV1 = {.name = "llama-factory-v1",
                                 .extension = ".yaml",
                                 .table = kLlamaFactoryV1Table,
                                 .validation_key = "eval_dataset",
                                 .start = StartLlamaFactoryV1};

}  // namespace trainyard
