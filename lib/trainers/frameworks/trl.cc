// TRL, and the projects whose scripts use its configs: alignment-handbook and open-r1.

#include "lib/trainers/frameworks/transformers.h"

namespace trainyard {
namespace {

// The objective is the script's, which a launch line or the job names. Otherwise the keys tell.
constexpr std::string_view kTrlTable = R"yaml(
marks: [use_peft, packing, max_length, dataset_text_field, dataset_mixture, dataset_mixer, chat_template, assistant_only_loss, completion_only_loss,
  padding_free, beta, loss_type, num_generations, reward_funcs, max_completion_length, teacher_model_name_or_path,
  desirable_weight, center_rewards_coefficient, precompute_ref_log_probs]
programs: [trl sft, trl dpo, trl kto, trl reward, trl grpo, trl rloo, trl distillation]
config_flag: --config
like: training-arguments
defaults: {dtype: float32, bf16: null, gradient_checkpointing: true, max_length: 1024, lora_r: 16, lora_dropout: 0.05, learning_rate: 1.0e-6}
defaults_if:
  - [{$trl_version: <0.22}, {gradient_checkpointing: false}]
  - [{$objective: sft}, {learning_rate: 2.0e-5}]
  - [{$objective: reward}, {learning_rate: 1.0e-4}]
  - [{$objective: grpo}, {max_length: null, num_generations: 8, max_completion_length: 512, vllm_mode: colocate, vllm_gpu_memory_utilization: 0.3}]
  - [{$objective: rloo}, {max_length: null, num_generations: 2, beta: 0.05, max_completion_length: 512, vllm_mode: colocate, vllm_gpu_memory_utilization: 0.3}]
  - [{$objective: distill}, {max_length: null}]
stops: [[{max_length: "*", max_seq_length: "*"}, "max_seq_length: it is the old name of max_length; give one"]]
keys:
  train.objective:
    fixed: true
    needs: {dpo: {beta: 0.1}, kto: {desirable_weight: 1.0}, grpo: {num_generations: 8}}
    cases: [[{$verb: sft}, sft], [{$verb: dpo}, dpo], [{$verb: kto}, kto], [{$verb: orpo}, orpo], [{$verb: cpo}, cpo], [{$verb: ppo}, ppo], [{$verb: gkd}, distill],
      [{$verb: reward}, reward], [{$verb: grpo}, grpo],
      [{$verb: rloo}, rloo], [{$verb: distill}, distill], [{$verb: distillation}, distill], [{teacher_model_name_or_path: "*"}, distill],
      [{normalize_advantages: "*"}, rloo], [{reward_clip_range: "*"}, rloo], [{num_generations: "*"}, grpo], [{reward_funcs: "*"}, grpo],
      [{reward_model_name_or_path: "*"}, grpo], [{use_vllm: "*"}, grpo], [{desirable_weight: "*"}, kto], [{undesirable_weight: "*"}, kto],
      [{loss_type: kto}, kto], [{center_rewards_coefficient: "*"}, reward], [{lora_task_type: SEQ_CLS}, reward],
      [{loss_type: nll}, sft], [{loss_type: dft}, sft], [{loss_type: chunked_nll}, sft],
      [{beta: "*"}, dpo], [{loss_type: "*"}, dpo], [{precompute_ref_log_probs: "*"}, dpo], [{max_prompt_length: "*"}, dpo],
      [{max_completion_length: "*"}, grpo], [{}, sft]]
  train.bf16: {key: bf16, cases: [[{bf16: null, fp16: true}, false], [{bf16: null}, true]]}
  # It takes the log-probabilities in tiles, and never has all the logits.
  train.loss_kernel:
    cases: [[{use_liger_kernel: true}, fused_linear], [{$trl_version: <1.7}, stock], [{$objective: sft}, fused_linear], [{$trl_version: <1.20}, stock],
      [{$objective: dpo}, fused_linear], [{$objective: kto}, fused_linear], [{$objective: grpo}, fused_linear], [{$objective: rloo}, fused_linear],
      [{$objective: distill}, fused_linear], [{}, stock]]
  train.beta: {key: beta}
  train.generation_memory_fraction:
    {key: vllm_gpu_memory_utilization, only: use_vllm, cases: [[{use_vllm: false}, null], [{vllm_mode: server}, 0], [{vllm_enable_sleep_mode: true}, 0]]}
  model.teacher.path: {key: teacher_model_name_or_path}
  train.num_generations: {key: num_generations}
  train.prompt_length: {key: max_prompt_length, if_given: true}
  train.precompute_reference: {key: precompute_ref_log_probs}
  data.path: {key: [dataset_name, datasets.0.path]}
)yaml";

// Those of alignment-handbook's and open-r1's scripts, and the variables that its parser sets.
constexpr std::string_view kTrlOtherKeys =
    "env dataset_mixture dataset_mixer dataset_splits dataset_configs chat_template system_prompt "
    "dataset_prompt_column benchmarks callbacks hub_model_revision overwrite_hub_revision "
    "push_to_hub_revision wandb_entity wandb_project wandb_run_group preprocessing_num_workers";

void DecodeTrlData(const Json& config, Json& settings) {
  Json::Array data_sets;
  for (const Json& entry : config["datasets"].items()) {
    const Json& files =
        entry["data_files"].is_object() ? entry["data_files"]["train"] : entry["data_files"];
    const std::string_view home = TextOr(entry["path"]);
    const bool is_format = IsBuilderName(home);
    const Json none;
    for (const Json& file : AsList(is_format ? files : none)) {
      if (!TextOr(file, home).empty())
        data_sets.push_back(Json::Object({{"path", TextOr(file, home)}}));
    }
  }
  PutDataSets(data_sets, settings);
  PutValidationSize(config["test_split_size"], settings);
  Json preparation = Json::Object({{"trainer", "trl"}});
  CopyGivenKeys(
      config,
      "assistant_only_loss completion_only_loss packing_strategy truncation_mode padding_free "
      "pad_to_multiple_of eos_token pad_token chat_template chat_template_path",
      preparation);
  if (config.Find("pad_to_multiple_of") == nullptr &&
      kTrain.num_generations.JsonIn(settings).is_null())
    preparation.Set("pad_to_multiple_of", "auto");
  SetPath(settings, "data.preparation", std::move(preparation));
  if (config["chat_template_kwargs"].is_object())
    SetPath(settings, "data.chat_template_kwargs", config["chat_template_kwargs"]);
  if (config["dataset_prompt_column"].is_string())
    SetPath(settings, "data.fields.prompt", config["dataset_prompt_column"]);
}

std::vector<std::string_view> UnreadTrlKeys(const Json& config, const Json&) {
  std::vector<std::string_view> keys;
  for (const std::string_view key : {"dataset_mixture", "dataset_mixer", "system_prompt"}) {
    if (!config[key].is_null()) keys.push_back(key);
  }
  if (!GetPath(config, "datasets.0.fraction").is_null()) keys.emplace_back("fraction");
  return keys;
}

absl::Status DecodeTrl(const DialectInput& input, Json& settings) {
  const Json& config = input.config;
  const Json& completion = input.table.Get(config, "max_completion_length");
  if (const Json* limit = config.Find("max_length"); limit != nullptr && limit->is_null())
    SetPath(settings, "train.sequence_length", Json());  // Nothing is cut.
  if (kTrain.sequence_length.JsonIn(settings).is_null() && completion.is_int()) {
    SetPath(settings, "train.sequence_length",
            std::min<int64_t>(completion.as_int(), INT32_MAX) +
                std::min<int64_t>(IntOr(config["max_prompt_length"], 0), INT32_MAX));
  }
  DecodeTrlData(config, settings);
  return DecodeTrainer(input, settings);
}

// A key of the objective's own, at its default, so that the config reads back as that.
bool EncodeTrl(const DialectTable& table, std::string_view path, const Json& wanted, Json& config) {
  if (path == "train.objective") table.Complete(path, GetPath(wanted, path), config);
  return EncodeTrainer(table, path, wanted, config);
}

absl::StatusOr<Start> StartTrl(const StartRequest& request) {
  if (request.has_own_command) return Start();
  const std::string verb(request.objective == "distill" ? "distillation" : request.objective);
  if (kTrlTable.find("trl " + verb) == std::string_view::npos)
    return UnsupportedError("TRL has no command for ", verb, "; set cluster.command");
  return Start{.command = {"trl", verb, "--config", request.config_path}};
}

}  // namespace

const Trainer kTrl = {.name = "trl",
                      .table = kTrlTable,
                      .other_keys = kTrlOtherKeys,
                      .decode = DecodeTrl,
                      .encode = EncodeTrl,
                      .unread_data_keys = UnreadTrlKeys,
                      .runtime = &kTrlRuntime,
                      .start = StartTrl,
                      .resume = ResumeTransformers};

}  // namespace trainyard
