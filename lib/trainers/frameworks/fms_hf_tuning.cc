// fms-hf-tuning.

#include "absl/strings/escaping.h"

#include "lib/json/write.h"
#include "lib/trainers/frameworks/transformers.h"

namespace trainyard {
namespace {

constexpr std::string_view kFmsTable = R"yaml(
marks: [training_data_path, peft_method, accelerate_launch_args, use_flash_attn, response_template, data_config_path, data_formatter_template]
choices: {peft_method: lora alora pt none None}
like: training-arguments
defaults: {max_seq_length: 4096, use_flash_attn: true, torch_dtype: bfloat16, packing: false, save_strategy: epoch,
  r: 8, lora_dropout: 0.05, optim: adamw_torch, fsdp_config.version: 1}
keys:
  model.tokenizer: {key: tokenizer_name_or_path}
  train.technique: {cases: [[{peft_method: lora, bnb_qlora: [nf4]}, qlora], [{peft_method: lora, bnb_qlora: [fp4]}, qlora], [{peft_method: lora}, lora], [{peft_method: alora}, lora], [{}, full]]}
  train.sequence_length: {key: max_seq_length}
  train.attn_implementation: {cases: [[{use_flash_attn: false}, sdpa], [{}, flash_attention_2]]}
  train.lora_r: {key: r, only: adapters}
  train.lora_target_modules: {key: target_modules, only: adapters}
  train.lora_modules_to_save: {key: modules_to_save, only: adapters}
  train.quant_type: {key: bnb_qlora.0, only: qlora}
  train.use_double_quant: {cases: [[{}, true]], only: qlora}
  train.loss_kernel: {cases: [[{fast_kernels: [true, true, true]}, fused], [{}, stock]]}
  train.fused_layers: {cases: [[{fast_kernels: [true, true, true]}, true], [{}, false]]}
  train.fused_adapters: {cases: [[{fused_lora: "*"}, true]], fixed: true, only: adapters}
  train.resume_from_checkpoint: {key: resume_from_checkpoint, cases: [[{resume_from_checkpoint: "true"}, true], [{resume_from_checkpoint: "false"}, false]]}
  data.path: {key: training_data_path}
  data.template: {key: dataset_text_field}
  cluster.gpus: {key: accelerate_launch_args.num_processes}
  cluster.nodes: {key: accelerate_launch_args.num_machines}
features: [auto_gptq, fast_moe, peft_method=pt]

)yaml";

constexpr ConfigVariable kFmsVariables[] = {{"SFT_TRAINER_CONFIG_JSON_ENV_VAR", false},
                                            {"SFT_TRAINER_CONFIG_JSON_PATH", true}};

absl::Status DecodeFmsHfTuning(const DialectInput& input, Json& settings) {
  SetPath(settings, "train.sharding", "full_shard");  // Its launcher's choice for several GPUs.
  if (const Json& format = input.config["data_formatter_template"]; format.is_string()) {
    SetPath(settings, "data.template",
            ReplaceAll(ReplaceAll(format.as_string(), "{{", "{"), "}}", "}"));
  }
  return DecodeTrainer(input, settings);
}

bool EncodeFmsHfTuning(const DialectTable& table, std::string_view path, const Json& wanted,
                       Json& config) {
  if (const Json& value = GetPath(wanted, path);
      path == "train.resume_from_checkpoint" && value.is_bool())
    return config.Set("resume_from_checkpoint", ToJsonText(value)), true;  // It takes only text.
  return EncodeSharding(table, path, wanted, FsdpKeys::kLauncher, config);
}

// The image's launcher reads accelerate's options, the rank too, from the config alone. So each
// node adds its own; of a repeated key, the last wins. Only the first node rewrites the adapters
// for vLLM.
constexpr const char* kFmsNodeScript = R"sh(config=$(cat "$1") more=
[ "$3" = 0 ] || more=',"lora_post_process_for_vllm":false'
export SFT_TRAINER_CONFIG_JSON_ENV_VAR="$(printf '%s,"accelerate_launch_args":%s%s}' "${config%?}" "$2" "$more" | base64 | tr -d '\n')"
mkdir -p "$4" && exec python /app/accelerate_launch.py)sh";

std::vector<Word> FmsNodeCommand(const StartRequest& request) {
  Json options = request.config["accelerate_launch_args"];
  options.Set("num_machines", request.nodes);
  options.Set("num_processes", request.nodes * request.processes_per_node);
  for (const char* key : {"machine_rank", "main_process_ip", "main_process_port"})
    options.Erase(key);
  std::string text = ToJsonText(options);
  text.pop_back();
  using enum Word::Kind;
  Word arguments(text + R"(,"machine_rank":)", kNodeRank);
  arguments.parts.insert(arguments.parts.end(), {{kText, R"(,"main_process_ip":")"},
                                                 {kMasterAddress},
                                                 {kText, R"(","main_process_port":)"},
                                                 {kMasterPort},
                                                 {kText, "}"}});
  return {"sh",
          "-c",
          kFmsNodeScript,
          "sh",
          request.config_path,
          arguments,
          Word("", kNodeRank),
          std::string(TextOr(request.config["output_dir"]))};
}

// Outside its image, with what that image's accelerate file sets for several processes.
absl::StatusOr<std::vector<Word>> FmsBareCommand(const StartRequest& request) {
  if (request.config["lora_post_process_for_vllm"] == true) {
    return UnsupportedError(
        "only fms-hf-tuning's image does lora_post_process_for_vllm; run it in that, or turn it "
        "off");
  }
  const Json& given = request.config["accelerate_launch_args"];
  Json options = Json::Object();
  if (request.nodes * request.processes_per_node > 1 && given["config_file"].is_null() &&
      given["use_deepspeed"] != true) {
    options = Json::Object({{"use_fsdp", true},
                            {"fsdp_auto_wrap_policy", "TRANSFORMER_BASED_WRAP"},
                            {"fsdp_backward_prefetch", "BACKWARD_PRE"},
                            {"fsdp_state_dict_type", "FULL_STATE_DICT"}});
  }
  for (const auto& [key, value] : given.members()) options.Set(key, value);
  for (const char* key : {"num_machines", "num_processes"}) options.Erase(key);
  std::vector<Word> command = {"accelerate", "launch"};
  for (const auto& [key, value] : options.members()) {
    const bool takes_value = !value.is_bool() || key.starts_with("fsdp_");
    if (takes_value) command.emplace_back(Cat("--", key, "=", TextOr(value, ToJsonText(value))));
    if (!takes_value && value.as_bool()) command.emplace_back(Cat("--", key));
  }
  command.insert(command.end(), {"--module", "tuning.sft_trainer"});
  return command;
}

absl::StatusOr<Start> StartFmsHfTuning(const StartRequest& request) {
  if (request.config["output_dir"].is_null())
    return InvalidError("fms-hf-tuning needs an output_dir");
  const std::string text = ToJsonText(request.config);
  // A secret cannot be filled in once it is inside base64.
  Start start = {.needs_config_file = HasSecretMark(text), .finds_config = true};
  start.variables.push_back(start.needs_config_file
                                ? NamedWord{kFmsVariables[1].name, request.config_path}
                                : NamedWord{kFmsVariables[0].name, absl::Base64Escape(text)});
  if (request.has_own_command) return start;
  start.exit_1_is_final = request.has_image && request.nodes == 1;
  if (!request.has_image) {
    ASSIGN_OR_RETURN(start.command, FmsBareCommand(request));
  } else if (request.nodes == 1) {
    start.command = {"python", "/app/accelerate_launch.py"};
    start.is_images_command = true;
  } else {
    start.command = FmsNodeCommand(request);
    start.needs_config_file = true;
    start.variables.push_back({"SET_NUM_PROCESSES_TO_NUM_GPUS", "False"});
  }
  return start;
}

}  // namespace

const Trainer kFmsHfTuning = {.name = "fms-hf-tuning",
                              .extension = ".json",
                              .table = kFmsTable,
                              .other_keys =
                                  "peft_method quantization_method accelerate_launch_args "
                                  "lora_post_process_for_vllm exp_metadata",
                              .variables = kFmsVariables,
                              .decode = DecodeFmsHfTuning,
                              .encode = EncodeFmsHfTuning,
                              .validation_key = "validation_data_path",
                              .start = StartFmsHfTuning,
                              .resumes = AlwaysResumes};

}  // namespace trainyard
