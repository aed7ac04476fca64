#include "lib/eval/task.h"

#include <algorithm>

#include "lib/base/suggest.h"
#include "lib/eval/metrics/metrics.h"
#include "lib/io/path.h"
#include "lib/job/job.h"

namespace trainyard {
namespace {

using enum FieldType;

constexpr double kMaxTaskTokens = 1 << 20;
constexpr const char* kDecodingKeys[] = {"beams", "temperature", "top_k", "top_p"};

constexpr Field kTaskFields[] = {
    {"name", kText},
    {.name = "type", .type = kText, .choices = "generate score choice perplexity"},
    {"description", kText},
    {"data", kAny},
    {"input", kText},
    {"target", kText, "", R"("{targets}")"},
    {"choices", kTexts},
    {"labels", kTexts},
    {"metrics", kTexts},
    {"weight", kText},
    {"normalize_by_target_length", kBool},
    {.name = "max_input_tokens", .type = kInt, .min = 2, .max = kMaxTaskTokens},
    {.name = "max_new_tokens", .type = kInt, .min = 1, .max = kMaxTaskTokens},
    {.name = "num_examples", .type = kInt, .min = 1},
    {.name = "beams", .type = kInt, .min = 1, .max = 256},
    {.name = "length_penalty", .type = kNumber, .default_json = "0.6", .min = 0, .max = 10},
    {.name = "temperature", .type = kNumber, .min = 0, .max = 1000},
    {.name = "top_k", .type = kInt, .min = 1},
    {.name = "top_p", .type = kNumber, .min = 1e-9, .max = 1},
    {"seed", kInt, "", "0"},
    {"add_bos", kBool},
    {"chat", kBool},
    {"chat_template_kwargs", kObject},
    {"system", kText},
    {"fewshot", kObject},
    {"stop", kTexts},
    {"extract", kText},
    {"training_eval", kBool},
    {.name = "z_loss", .type = kNumber, .default_json = "1e-4", .min = 0, .max = 1e6},
    {.name = "label_smoothing", .type = kNumber, .default_json = "0", .min = 0, .max = 0.999},
    {"loss_normalizing_factor", kAny},
    {.name = "eval_steps", .type = kInt, .min = 1, .max = 1e6},
    {.name = "eval_batch_size", .type = kInt, .default_json = "32", .min = 1, .max = 1e6},
};
constexpr Field kFewshotFields[] = {
    {.name = "n", .type = kInt, .min = 0, .max = 1000, .required = true},
    {"data", kAny},
    {"seed", kInt}};
// In YAML, an unquoted {field} is a map with one empty key.
void RestoreBareSlots(Json& value) {
  if (value.is_array()) std::ranges::for_each(value.mutable_items(), RestoreBareSlots);
  if (value.members().size() != 1 || !value.members()[0].second.is_null()) return;
  const int line = value.line();
  value = Cat("{", value.members()[0].first, "}");
  value.set_line(line);
}

absl::Status ResolveDataPaths(Json& data, const std::string& place, std::string_view folder,
                              const std::string& split, bool may_be_map = true) {
  if (data.is_string()) {
    data = JoinPath(folder, ReplaceAll(data.as_string(), "{split}", split));
    return absl::OkStatus();
  }
  if (!may_be_map || data.members().empty()) {
    return InvalidError(place, ": expected a file, or a map from field names to text files");
  }
  for (auto& [field, path] : data.mutable_members()) {
    RETURN_IF_ERROR(ResolveDataPaths(path, place, folder, split, false));
  }
  return absl::OkStatus();
}

void ChooseTypeAndMetrics(Task& task) {
  constexpr std::string_view kTypes[] = {"generate", "score", "choice", "perplexity"};
  constexpr std::string_view kDefaultMetrics[] = {"accuracy", "loss", "accuracy", "perplexity"};
  for (const std::string& listed : TextsOf(task["metrics"])) {
    for (const std::string_view metric : Split(listed, ','))
      task.metrics.emplace_back(Trim(metric));
  }
  const bool only_scores =
      !task.metrics.empty() && std::ranges::all_of(task.metrics, NeedsScoresOnly);
  const std::string_view implied = !task["choices"].is_null() ? "choice"
                                   : only_scores              ? "score"
                                                              : "generate";
  const size_t index = std::ranges::find(kTypes, TextOr(task["type"], implied)) - kTypes;
  task.type = static_cast<TaskType>(index);
  if (task.metrics.empty()) task.metrics.emplace_back(kDefaultMetrics[index]);
  task.settings.Set("type", kTypes[index]);
  task.settings.Set("metrics", Json::ListOf(task.metrics));
  if (task["input"].is_null()) task.settings.Set("input", "{inputs}");
}

absl::Status CompileTask(Task& task) {
  const FieldPlace place = {task.file};
  const auto at = [&](std::string_view key) { return place.Of(key, task[key]); };
  ASSIGN_OR_RETURN(task.input, At(at("input"), TextTemplate::Parse(task["input"].as_string())));
  ASSIGN_OR_RETURN(task.target, At(at("target"), TextTemplate::Parse(task["target"].as_string())));
  for (const std::string& choice : TextsOf(task["choices"])) {
    ASSIGN_OR_RETURN(task.choices.emplace_back(), At(at("choices"), TextTemplate::Parse(choice)));
  }
  if (task["weight"].is_string()) {
    ASSIGN_OR_RETURN(task.weight,
                     At(at("weight"), TextTemplate::Parse(task["weight"].as_string())));
  }
  if (task["system"].is_string()) {
    if (task["chat"] != true) return InvalidError(at("system"), ": needs chat: true");
    ASSIGN_OR_RETURN(task.system,
                     At(at("system"), TextTemplate::Parse(task["system"].as_string())));
  }
  if (task["chat"] != true && !task["chat_template_kwargs"].is_null())
    return InvalidError(at("chat_template_kwargs"), ": needs chat: true");
  if (task["chat"] == true && task.type == TaskType::kPerplexity)
    return InvalidError(at("chat"), ": needs a type with a target");
  if (task["extract"].is_string()) {
    ASSIGN_OR_RETURN(task.extract,
                     At(at("extract"), GivenRegex::Compile(task["extract"].as_string())));
  }
  task.labels = TextsOf(task["labels"]);
  task.stop = TextsOf(task["stop"]);
  if (std::ranges::count(task.stop, "") > 0) return InvalidError(at("stop"), ": has an empty text");
  if (!task.harness && (task.type == TaskType::kChoice) == task.choices.empty()) {
    return InvalidError(at("choices"), ": goes with the type choice, and only with that");
  }
  const bool samples =
      !task["temperature"].is_null() || !task["top_k"].is_null() || !task["top_p"].is_null();
  if (samples && !task["beams"].is_null()) {
    return InvalidError(at("beams"), ": does not go with temperature, top_k or top_p");
  }
  if (!task.harness && !task["top_k"].is_null() && !task["top_p"].is_null()) {
    return InvalidError(at("top_p"), ": give top_k or top_p, not both");
  }
  const Json& factor = task["loss_normalizing_factor"];
  if (factor.is_number()
          ? !(factor.as_double() > 0)
          : !factor.is_null() && factor != "NUM_REAL_TARGET_TOKENS" &&
                factor != "NUM_TOTAL_TARGET_TOKENS" && factor != "AVERAGE_PER_SEQUENCE") {
    return InvalidError(at("loss_normalizing_factor"), ": expected a positive number, ",
                        "NUM_REAL_TARGET_TOKENS, NUM_TOTAL_TARGET_TOKENS or AVERAGE_PER_SEQUENCE");
  }
  return At(at("metrics"), CheckMetrics(task));
}

}  // namespace

bool ChoosesDecoding(const Json& settings) {
  return std::ranges::any_of(kDecodingKeys,
                             [&](const char* key) { return !settings[key].is_null(); });
}

absl::Status CheckTaskKeys(FieldTable fields, const FieldPlace& place, Json& object,
                           Warnings& warnings) {
  std::vector<std::string_view> names;
  for (const Field& field : fields) names.push_back(field.name);
  for (const auto& [key, value] : object.members()) {
    if (FindField(fields, key) != nullptr) continue;
    return InvalidError(place.Of(key, value), ": is not a key of a task", DidYouMean(key, names));
  }
  return CheckFields(fields, place, object, warnings);
}

absl::Status CheckTaskName(const std::string& name, const std::string& file) {
  if (IsPlainFileName(name) && name.size() <= 150 && name.find('\\') == std::string::npos) {
    return absl::OkStatus();
  }
  return InvalidError(file, ": name: ", Quote(name), " names files, so it may have no slash or ",
                      "control character, no dot at its start, and at most 150 bytes");
}

absl::StatusOr<Task> MakeTask(Json settings, const std::string& file, std::string_view folder,
                              const TaskOptions& options, Warnings& warnings,
                              std::shared_ptr<const HarnessTask> harness) {
  for (const char* key : {"input", "target", "choices", "weight", "system"}) {
    if (Json* value = settings.Find(key)) RestoreBareSlots(*value);
  }
  const FieldPlace place = {file};
  if (settings["data"].is_null() && options.overrides["data"].is_null()) {
    return InvalidError(file, ": data: is missing");
  }
  if (Json* data = settings.Find("data")) {
    RETURN_IF_ERROR(ResolveDataPaths(*data, place.Of("data", *data), folder, options.split));
  }
  for (const char* key : kDecodingKeys) {
    if (ChoosesDecoding(options.overrides)) settings.Erase(key);
  }
  for (const auto& [key, value] : options.overrides.members()) settings.Set(key, value);
  if (const Json* shots = options.overrides.Find("num_fewshot")) {
    settings.Erase("num_fewshot");
    if (!harness) settings.Slot("fewshot").Set("n", *shots);
  }
  RETURN_IF_ERROR(CheckTaskKeys(kTaskFields, place, settings, warnings));
  FillDefaults(kTaskFields, settings);
  if (IntOr(settings["eval_steps"], 1) * settings["eval_batch_size"].as_int() > 100'000'000) {
    return LimitError(file, ": eval_steps times eval_batch_size is over the limit of 10^8");
  }
  if (Json* fewshot = settings.Find("fewshot")) {
    RETURN_IF_ERROR(CheckTaskKeys(kFewshotFields, {file, "fewshot"}, *fewshot, warnings));
    if (Json* data = fewshot->Find("data")) {
      RETURN_IF_ERROR(
          ResolveDataPaths(*data, place.Of("fewshot.data", *data), folder, options.split));
    }
  }
  const std::string name(TextOr(settings["name"]));
  Task task = {.name = name, .file = file, .split = options.split, .settings = std::move(settings)};
  task.harness = std::move(harness);
  RETURN_IF_ERROR(CheckTaskName(task.name, file));
  ChooseTypeAndMetrics(task);
  RETURN_IF_ERROR(CompileTask(task));
  return task;
}

}  // namespace trainyard
