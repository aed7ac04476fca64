// axolotl.

#include <algorithm>

#include "lib/trainers/frameworks/transformers.h"

namespace trainyard {
namespace {

constexpr std::string_view kAxolotlTable = R"yaml(
marks: [base_model]
programs: [axolotl train, axolotl.cli.train]
choices: {adapter: lora qlora llama-adapter mora mixlora, bf16: auto true false}
defaults: {sequence_len: 512, micro_batch_size: 1, gradient_accumulation_steps: 1, num_epochs: 1,
  optimizer: adamw_torch_fused, gradient_checkpointing: false, sample_packing: false, lora_dropout: 0.0,
  output_dir: ./model-out, save_total_limit: 4, bf16: auto, load_in_8bit: false, trust_remote_code: false,
  trl.use_vllm: false, vllm.gpu_memory_utilization: 0.3}
defaults_if: [[{save_steps: null}, {save_strategy: epoch}]]
keys:
  model.path: {key: base_model}
  model.tokenizer: {key: tokenizer_config}
  train.technique:
    cases: [[{adapter: qlora, load_in_4bit: true}, qlora], [{adapter: qlora}, qlora], [{adapter: lora, load_in_4bit: true}, qlora],
      [{adapter: lora}, lora], [{adapter: mora}, lora], [{adapter: mixlora}, lora], [{}, full]]
    clears: {qlora: [load_in_8bit], full: [load_in_8bit, load_in_4bit]}
    needs:  # It has no default for these.
      lora: &adapters {lora_r: 8, lora_alpha: 16, lora_target_linear|lora_target_modules|lora_target_parameters: true}
      qlora: {<<: *adapters, load_in_4bit: true}
  train.per_device_train_batch_size: {key: micro_batch_size}
  train.gradient_accumulation_steps: {key: gradient_accumulation_steps}
  train.sequence_length: {key: sequence_len}
  train.packing: {key: sample_packing}
  train.sequence_fill: {cases: [[{sample_packing: true}, null], [{pad_to_sequence_len: true}, padded]], fixed: true}
  train.torch_dtype:
    cases: [[{bf16: true}, bfloat16], [{bfloat16: true}, bfloat16], [{fp16: true}, float16], [{bf16: auto}, bfloat16], [{float16: true}, float16],
      [{load_in_8bit: true}, float16], [{bf16: false}, float32]]
  train.bf16: {cases: [[{bf16: true}, true], [{bf16: false}, false], [{fp16: true}, false], [{}, true]]}
  train.fp16: {key: fp16, cases: [[{bf16: true, fp16: true}, false]]}
  train.gradient_checkpointing: {key: gradient_checkpointing, cases: [[{gradient_checkpointing: offload}, true], [{gradient_checkpointing: offload_disk}, true], [{fsdp_config.activation_checkpointing: true}, true]]}
  train.optim: {key: optimizer}
  train.attn_implementation: {key: attn_implementation, cases: [[{flash_attention: true}, flash_attention_2], [{sdp_attention: true}, sdpa], [{xformers_attention: true}, xformers], [{flex_attention: true}, flex_attention], [{eager_attention: true}, eager]]}
  train.loss_kernel:
    cases: [[{liger_fused_linear_cross_entropy: true}, fused_linear], [{cut_cross_entropy: true}, fused_linear], [{liger_cross_entropy: true}, fused],
      [{chunked_cross_entropy: true}, chunked], [{}, stock]]
  train.fused_layers: {key: liger_rms_norm}
  train.fused_activation: {cases: [[{liger_glu_activation: true}, true], [{liger_swiglu: true}, true]], fixed: true}
  # It switches its own kernels on unless it is told about any of them.
  train.fused_adapters:
    only: adapters
    key: lora_mlp_kernel
    cases: [[{lora_mlp_kernel: null, lora_qkv_kernel: null, lora_o_kernel: null, lora_embedding_kernel: null, rl: null, load_in_8bit: false, trust_remote_code: false}, true]]
  train.use_dora: {key: peft_use_dora, only: adapters}
  train.lora_target_parameters: {key: lora_target_parameters, only: adapters}
  train.quantize_experts: {key: quantize_moe_experts, only: adapters}
  train.sync_each_batch: {key: accelerator_config.gradient_accumulation_kwargs.sync_each_batch}
  train.tf32: {key: tf32, words: {auto: null}}
  train.warmup_steps: {key: warmup_steps}
  train.image_size: {key: image_size}
  train.per_device_eval_batch_size: {key: eval_batch_size}
  train.beta: {key: [trl.beta, rl_beta]}
  train.generation_memory_fraction:
    {key: vllm.gpu_memory_utilization, cases: [[{trl.use_vllm: false}, null], [{trl.vllm_enable_sleep_mode: true}, 0], [{trl.vllm_mode: server}, 0], [{trl.vllm_mode: null}, 0]]}
  train.lora_r: {key: lora_r, only: adapters}
  train.lora_dropout: {key: lora_dropout, only: adapters}
  train.lora_target_modules: {key: lora_target_modules, cases: [[{lora_target_linear: true}, [all-linear]]], only: adapters}
  train.lora_modules_to_save: {key: lora_modules_to_save, only: adapters}
  train.quant_type: {cases: [[{load_in_8bit: true}, int8], [{bnb_config_kwargs.bnb_4bit_quant_type: fp4}, fp4], [{load_in_4bit: true}, nf4]], only: adapters}
  train.use_double_quant: {cases: [[{bnb_config_kwargs.bnb_4bit_use_double_quant: false}, false], [{}, true]], only: qlora}
  train.learning_rate: {key: learning_rate}
  train.num_train_epochs: {key: num_epochs}
  train.max_steps: {key: max_steps}
  train.save_strategy: {key: save_strategy, cases: [[{saves_per_epoch: 1}, epoch]]}
  train.save_steps: {key: save_steps}
  train.output_dir: {key: output_dir}
  train.resume_from_checkpoint: {key: [resume_from_checkpoint, auto_resume_from_checkpoints]}
  train.objective:
    key: rl
    cases: [[{reward_model: true}, reward], [{process_reward_model: true}, reward], [{kd_trainer: true}, distill], [{pretraining_dataset: "*"}, pretrain]]
  train.num_generations: {key: trl.num_generations}
  train.torch_compile: {key: torch_compile, cases: [[{torch_compile: auto}, true]]}
  train.fp8: {key: fp8}
  train.activation_offloading: {key: activation_offloading, cases: [[{gradient_checkpointing: offload}, true], [{activation_offloading: legacy}, true], [{activation_offloading: disk}, true]]}
  train.tensor_parallel_size: {key: tensor_parallel_size}
  train.context_parallel_size: {key: [context_parallel_size, sequence_parallel_degree]}
  train.expert_parallel_size: {key: expert_parallel_size}
  data.path: {key: datasets.0.path}
  data.train_on_inputs: {key: train_on_inputs}
stops: [[{batch_size: "*", gradient_accumulation_steps: "*"}, "batch_size: axolotl takes it or gradient_accumulation_steps, not both"],
  [{fsdp_config: "*", optimizer: adamw_8bit}, "optimizer: with FSDP, axolotl takes adamw_torch_8bit in its place"],
  [{fsdp_config: "*", optimizer: adamw_bnb_8bit}, "optimizer: with FSDP, axolotl takes adamw_torch_8bit in its place"],
  [{fsdp_config: "*", load_in_4bit: true, rl: dpo}, &quantised "fsdp_config: axolotl takes it with quantised weights only for other objectives; use DeepSpeed"],
  [{fsdp_config: "*", load_in_4bit: true, rl: kto}, *quantised], [{fsdp_config: "*", load_in_4bit: true, rl: orpo}, *quantised],
  [{fsdp_config: "*", load_in_4bit: true, rl: ipo}, *quantised], [{fsdp_config: "*", load_in_8bit: true, rl: dpo}, *quantised],
  [{fsdp_config: "*", load_in_8bit: true, rl: kto}, *quantised], [{fsdp_config: "*", load_in_8bit: true, rl: orpo}, *quantised],
  [{fsdp_config: "*", load_in_8bit: true, rl: ipo}, *quantised]]
features: [unfrozen_parameters, relora_steps, lisa_n_layers, tiled_mlp,
  peft_layers_to_transform, qat, batch_size, adapter=llama-adapter, adapter=mora, adapter=mixlora, relora,
  lora_rank_pattern, peft_layer_replication, layer_offloading, selective_checkpointing,
  model_quantization_config, nonexpert_quantization, ple_cpu_offload, use_onebitllms, diffusion, diffusion_lm, spectrum_top_fraction, deepcompile,
  llmcompressor, hatchery, auto_find_batch_size, optim_target_modules]

)yaml";

Json AxolotlPreparation(const Json& entry, const Json& config) {
  Json preparation = Json::Object({{"trainer", "axolotl"}});
  CopyGivenKeys(config,
                "excess_length_strategy min_sample_len eot_tokens special_tokens tokens "
                "tokenizer_legacy seed "
                "shuffle_merged_datasets curriculum_sampling pad_to_sequence_len "
                "pad_to_multiple_of multipack_real_batches "
                "sample_packing_sequentially sample_packing_bin_size sample_packing_group_size "
                "pretraining_sample_concatenation streaming_multipack_buffer_size",
                preparation);
  CopyGivenKeys(
      entry,
      "type roles roles_to_train train_on_eos train_on_eot message_property_mappings "
      "message_field_training "
      "message_field_training_detail template_thinking_key split_thinking drop_system_message",
      preparation);
  // Unless attention can keep a row's samples apart, a packed batch keeps its rows.
  const auto attends_so = [&](const char* kind) {
    return TextOr(config["attn_implementation"]).find(kind) != std::string_view::npos ||
           config[Cat(kind, "_attention")] == true;
  };
  if (config["sample_packing"] == true && config["multipack_real_batches"].is_null())
    preparation.Set(
        "multipack_real_batches",
        std::ranges::none_of(std::array{"flash", "flex", "xformers", "sage"}, attends_so));
  // An entry's own Jinja counts only beside its own `chat_template: jinja`.
  const Json& chooser = entry["chat_template"].is_null() ? config : entry;
  CopyGivenKeys(chooser, "chat_template_jinja", preparation);
  if (chooser["chat_template"].is_string())
    preparation.Set("chat_template_name", chooser["chat_template"]);
  return preparation;
}

Json AxolotlDataSet(const Json& entry, const Json& config) {
  const std::string_view type = entry["type"].is_object() ? "alpaca" : TextOr(entry["type"]);
  Json data_set = Json::Object();
  if (type == "completion" || type == "pretrain") {
    data_set.Set("template", TextOr(entry["field"], TextOr(entry["text_column"], "text")));
  } else if (type.starts_with("alpaca")) {
    data_set.Set("format", "alpaca");
  } else if (type.starts_with("sharegpt")) {
    data_set.Set("format", "sharegpt");
  } else if (type == "chat_template") {
    data_set.Set("format", "messages");
  }
  CopyFieldNames(entry,
                 {{"messages", "field_messages"},
                  {"chosen", "field_chosen"},
                  {"rejected", "field_rejected"},
                  {"role", "message_field_role"},
                  {"content", "message_field_content"},
                  {"role", "message_property_mappings.role"},
                  {"content", "message_property_mappings.content"},
                  {"user", "roles.user.0"},
                  {"assistant", "roles.assistant.0"},
                  {"system", "roles.system.0"},
                  {"tool", "roles.tool.0"},
                  {"instruction", "type.field_instruction"},
                  {"input", "type.field_input"},
                  {"output", "type.field_output"},
                  {"system_prompt", "type.field_system"}},
                 data_set);
  if (const std::string_view split = TextOr(entry["split"], "train"); split != "train") {
    data_set.Set("note", Cat("all of train is counted, though the split is ", Quote(split)));
  }
  data_set.Set("preparation", AxolotlPreparation(entry, config));
  return data_set;
}

absl::Status DecodeAxolotl(const DialectInput& input, Json& settings) {
  Json::Array data_sets;
  const Json& streamed = input.config["pretraining_dataset"];
  Json::Array entries = (streamed.is_null() ? input.config["datasets"] : streamed).items();
  if (streamed.is_string()) entries = {Json::Object({{"path", streamed}})};
  for (Json& entry : entries) {
    if (!streamed.is_null() && entry["type"].is_null()) entry.Set("type", "pretrain");
    const Json& listed = entry["data_files"];
    const std::string_view home = TextOr(entry["path"]);
    // With data_files, the path may be just the name of their format.
    const bool is_format = IsBuilderName(home);
    for (const Json& file : AsList(listed)) {
      const std::string path(is_format || entry["ds_type"].is_string() ? TextOr(file, home) : home);
      if (path.empty() ||
          (!data_sets.empty() && listed.is_array() && data_sets.back()["path"] == path)) {
        continue;
      }
      data_sets.push_back(Json::Object({{"path", path}}));
      Overlay(data_sets.back(), AxolotlDataSet(entry, input.config));
    }
  }
  PutDataSets(data_sets, settings);
  if (streamed.is_null() && input.config["test_datasets"].is_null())
    PutValidationSize(input.config["val_set_size"], settings);
  if (input.config["chat_template_kwargs"].is_object())
    SetPath(settings, "data.chat_template_kwargs", input.config["chat_template_kwargs"]);
  const Json& config = input.config;
  const bool evaluates =
      (NumberOr(config["val_set_size"], 0) > 0 || !config["test_datasets"].items().empty()) &&
      config["eval_strategy"] != "no" && config["eval_strategy"] != false;
  if (!evaluates || config["eval_batch_size"].is_null())
    SetPath(settings, kTrain.eval_batch_size.path(),
            evaluates ? kTrain.batch_size.JsonIn(settings) : Json());
  if (!kTrain.image_size.JsonIn(settings).is_int())
    SetPath(settings, kTrain.image_size.path(), Json());
  const auto is_cut = [](const Json& plugin) {
    return TextOr(plugin).ends_with(".CutCrossEntropyPlugin");
  };
  if (std::ranges::any_of(input.config["plugins"].items(), is_cut) &&
      input.config["cut_cross_entropy"] != false) {
    SetPath(settings, "train.loss_kernel", "fused_linear");
  }
  return DecodeSharding(input, FsdpKeys::kAsAxolotl, settings);
}

void ResumeAxolotl(Json& config) {
  config.Erase("resume_from_checkpoint");
  config.Set("auto_resume_from_checkpoints", true);
}

bool EncodeAxolotl(const DialectTable& table, std::string_view path, const Json& wanted,
                   Json& config) {
  const LossKernel loss = kTrain.loss_kernel.In(wanted);
  const bool fused_loss = loss == LossKernel::kFused || loss == LossKernel::kFusedLinear;
  if ((path == "train.loss_kernel" && fused_loss) ||
      (path == "train.fused_layers" && kTrain.fused_layers.In(wanted))) {
    const Json plugin =
        "axolotl.integrations.liger.LigerPlugin";  // Its keys do nothing without it.
    if (std::ranges::count(config["plugins"].items(), plugin) == 0)
      config.Slot("plugins").Push(plugin);
  }
  if (path == "train.save_steps") config.Erase("saves_per_epoch");  // It refuses both at once.
  if (path == "train.attn_implementation") {  // The switches for it are deprecated.
    for (const char* kind : {"flash", "sdp", "xformers", "flex", "eager"})
      config.Erase(Cat(kind, "_attention"));
    SetPath(config, "attn_implementation", GetPath(wanted, path));
    return true;
  }
  if (WantsResume(path, wanted)) return ResumeAxolotl(config), true;
  return EncodeSharding(table, path, wanted, FsdpKeys::kAsAxolotl, config);
}

std::vector<std::string_view> UnreadAxolotlKeys(const Json& config, const Json&) {
  std::vector<std::string_view> keys;
  for (const std::string_view key : {"dataset_exact_deduplication", "added_tokens_overrides",
                                     "dataset_shard_num", "tokenizer_use_mistral_common"}) {
    if (!config[key].is_null() && config[key] != false) keys.push_back(key);
  }
  for (const std::string_view key : {"shards", "weight"}) {
    const auto has_it = [&](const Json& entry) { return !entry[key].is_null(); };
    if (std::ranges::any_of(config["datasets"].items(), has_it)) keys.push_back(key);
  }
  return keys;
}

absl::StatusOr<Start> StartAxolotl(const StartRequest& request) {
  return Start{.command = {"axolotl", "train", request.config_path}};
}

}  // namespace

const Trainer kAxolotl = {.name = "axolotl",
                          .extension = ".yaml",
                          .table = kAxolotlTable,
                          .other_keys = "debug fsdp_config.version",
                          .decode = DecodeAxolotl,
                          .encode = EncodeAxolotl,
                          .unread_data_keys = UnreadAxolotlKeys,
                          .validation_key = "test_datasets",
                          .runtime = &kAxolotlRuntime,
                          .start = StartAxolotl,
                          .resume = ResumeAxolotl};

}  // namespace trainyard
