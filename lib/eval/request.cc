#include "lib/eval/request.h"

#include "lib/eval/gin_settings.h"
#include "lib/json/paths.h"
#include "lib/samples/rules.h"
#include "lib/trainers/trainer.h"

namespace trainyard {
namespace {

// An option that was given wins over the job's setting.
template <typename Option, typename T>
void Fill(Option& option, const Job& job, const Setting<T>& setting) {
  if (option == Option()) option = job[setting];
}

}  // namespace

LoadOptions EvalRequest::load_options() const {
  return {precision == "int8"   ? Precision::kInt8
          : precision == "bf16" ? Precision::kBfloat16
                                : Precision::kFloat32,
          DtypeNamed(restore_dtype)};
}

absl::StatusOr<std::vector<RestoreOptions::Rule>> ParseAssignmentMap(const Json& pairs) {
  std::vector<RestoreOptions::Rule> rules;
  for (const Json& pair : pairs.items()) {
    const Json::Array& parts = pair.items();
    if (parts.size() != 2 || !parts[0].is_string() ||
        !(parts[1].is_string() || parts[1].is_null())) {
      return InvalidError("assignment_map: each rule is a pattern, and a replacement or null");
    }
    rules.push_back({parts[0].as_string()});
    if (parts[1].is_string()) rules.back().replacement = parts[1].as_string();
  }
  return rules;
}

absl::Status ApplyJob(const Job& job, EvalRequest& request) {
  Fill(request.paths, job, kEval.checkpoints);
  if (request.paths.empty() && job.Has(kTrain.output_dir)) {
    request.paths = {std::string(job[kTrain.output_dir])};
  }
  if (request.paths.empty())
    return InvalidError(job.place(), ": has neither eval.checkpoints nor train.output_dir");
  if (request.task_options.overrides["data"].is_null()) Fill(request.tasks, job, kEval.tasks);
  Fill(request.mode, job, kEval.mode);
  Fill(request.output_folder, job, kEval.output_dir);
  Fill(request.task_options.split, job, kEval.split);
  Fill(request.restore_dtype, job, kEval.restore_dtype);
  if (request.tokenizer.empty()) request.tokenizer_is_from_gin = TrainerOf(job) == &kT5x;
  Fill(request.tokenizer, job, kModel.tokenizer);
  Fill(request.chat_template, job, kModel.chat_template);
  request.chat_template_kwargs = job[kData.chat_template_kwargs];
  const std::vector<DataSet> data = DataSetsOf(job);
  if (!data.empty() && !data[0].preparation.is_null()) {
    const Json settings = SampleSettingsOf(job, data[0]);
    if (TextOr(settings["objective"], "sft") == "sft") request.sample_settings = settings;
  }
  Fill(request.batch_size, job, kEval.batch_size);
  Fill(request.extra_ids, job, kEval.extra_ids);
  Fill(request.open.base_hint, job, kModel.path);
  if (request.open.config.is_null()) request.open.config = job[kModel.config];
  request.fallback_to_scratch |= job[kEval.fallback_to_scratch];
  if (TrainerOf(job) == &kT5x) RETURN_IF_ERROR(ApplyGinSettings(job, request));
  Json& overrides = request.task_options.overrides;
  if (!ChoosesDecoding(overrides) && job.Has(kEval.beams)) overrides.Set("beams", job[kEval.beams]);
  for (const SettingKey& key : std::initializer_list<SettingKey>{
           kEval.num_examples, kEval.max_input_tokens, kEval.max_new_tokens, kEval.z_loss,
           kEval.label_smoothing, kEval.loss_normalizing_factor}) {
    if (overrides[key.name].is_null() && job.Has(key)) overrides.Set(key.name, job[key]);
  }
  ForgetLines(overrides);
  if (!request.open.restore.assignment_map.empty()) return absl::OkStatus();
  ASSIGN_OR_RETURN(request.open.restore.assignment_map,
                   At(job.place(), ParseAssignmentMap(job[kEval.assignment_map])));
  return absl::OkStatus();
}

}  // namespace trainyard
