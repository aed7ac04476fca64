#include "lib/eval/harness/harness_task.h"

#include <algorithm>

#include "lib/base/suggest.h"
#include "lib/eval/harness/task_files.h"
#include "lib/eval/metrics/metrics.h"
#include "lib/io/path.h"
#include "lib/json/paths.h"

namespace trainyard {
namespace {

constexpr int64_t kHarnessShotSeed = 1234, kHarnessNewTokens = 256;
constexpr int64_t kMaxShots = 1000, kMaxRepeats = 1000;

constexpr std::string_view kHarnessKeys[] = {"task",
                                             "task_alias",
                                             "tag",
                                             "group",
                                             "task_list",
                                             "metadata",
                                             "dataset_path",
                                             "dataset_name",
                                             "dataset_kwargs",
                                             "training_split",
                                             "validation_split",
                                             "test_split",
                                             "fewshot_split",
                                             "doc_to_text",
                                             "doc_to_target",
                                             "doc_to_choice",
                                             "description",
                                             "gen_prefix",
                                             "target_delimiter",
                                             "fewshot_delimiter",
                                             "fewshot_config",
                                             "num_fewshot",
                                             "metric_list",
                                             "output_type",
                                             "generation_kwargs",
                                             "repeats",
                                             "filter_list",
                                             "unsafe_code",
                                             "should_decontaminate",
                                             "doc_to_decontamination_query"};
constexpr std::string_view kShotKeys[] = {
    "sampler",       "split",         "samples",    "fewshot_indices",  "doc_to_text",
    "doc_to_target", "doc_to_choice", "gen_prefix", "target_delimiter", "fewshot_delimiter"};
// Keys that the harness knows, and why a value for one is refused.
constexpr std::pair<std::string_view, std::string_view> kRefusedKeys[] = {
    {"class", "needs Python"},
    {"custom_dataset", "needs Python"},
    {"process_docs", "needs Python"},
    {"process_results", "needs Python"},
    {"use_prompt", "needs Python (promptsource)"},
    {"doc_to_image", "needs a model that sees images"},
    {"doc_to_audio", "needs a model that hears"}};

struct OutputType {
  std::string_view name, ours, default_metrics;
};
constexpr OutputType kOutputTypes[] = {
    {"generate_until", "generate", "exact_match"},
    {"loglikelihood", "score", "perplexity acc"},
    {"multiple_choice", "choice", "acc acc_norm"},
    {"loglikelihood_rolling", "perplexity", "word_perplexity byte_perplexity bits_per_byte"}};

struct HarnessMetric {
  std::string_view type, name, aggregation, ours;
};
constexpr HarnessMetric kHarnessMetrics[] = {
    {"choice", "acc", "mean", "accuracy"},
    {"choice", "acc_norm", "mean", "accuracy_norm"},
    {"choice", "acc_bytes", "mean", "accuracy_bytes"},
    {"choice", "acc_mutual_info", "mean", "accuracy_mutual_info"},
    {"choice", "exact_match", "mean", "greedy_accuracy"},
    {"choice", "f1", "f1", "f1_score_with_invalid"},
    {"choice", "mcc", "matthews_corrcoef", "matthews_corrcoef"},
    {"choice", "brier_score", "brier_score", "brier_score"},
    {"score", "acc", "mean", "accuracy"},
    {"score", "perplexity", "perplexity", "target_perplexity"},
    {"perplexity", "word_perplexity", "weighted_perplexity", "word_perplexity"},
    {"perplexity", "byte_perplexity", "weighted_perplexity", "byte_perplexity"},
    {"perplexity", "bits_per_byte", "bits_per_byte", "bits_per_byte"},
    {"generate", "exact_match", "mean", "accuracy"},
    {"generate", "bleu", "bleu", "bleu_13a"},
    {"generate", "chrf", "chrf", "chrf"},
    {"generate", "chrf++", "chrf++", "chrf++"},
    {"generate", "ter", "ter", "ter"}};

const HarnessMetric* FindHarnessMetric(std::string_view type, std::string_view name) {
  for (const HarnessMetric& metric : kHarnessMetrics) {
    if (metric.type == type && metric.name == name) return &metric;
  }
  return nullptr;
}

absl::Status RefusePython(std::string_view key, const Json& value, std::string_view remedy = "") {
  const std::string function = PythonIn(value);
  if (function.empty()) return absl::OkStatus();
  return UnsupportedError(key, ": needs Python (", function, ")", remedy);
}

// Python under one of the `unused` keys does no harm.
absl::Status CheckHarnessKeys(const Json& config, std::span<const std::string_view> known,
                              std::initializer_list<std::string_view> unused) {
  for (const auto& [key, value] : config.members()) {
    if (value.is_null() || std::ranges::count(unused, key) > 0) continue;
    RETURN_IF_ERROR(RefusePython(key, value));
    for (const auto& [refused, why] : kRefusedKeys) {
      if (key == refused) return UnsupportedError(key, ": ", why);
    }
    if (std::ranges::count(known, key) == 0) {
      return InvalidError(Printable(key), ": is not a key of the harness's tasks",
                          DidYouMean(key, known));
    }
  }
  return absl::OkStatus();
}

absl::StatusOr<RowRule> RuleOf(const Json& config, const std::string& key) {
  RowRule rule = {config[key]};
  if (!rule.given.is_string()) return rule;
  ASSIGN_OR_RETURN(rule.jinja,
                   JinjaTemplate::Parse(rule.given.as_string(), key, JinjaStyle::kHarness));
  return rule;
}

absl::StatusOr<RowFormat> FormatOf(const Json& config) {
  RowFormat format = {.before_target = std::string(TextOr(config["target_delimiter"], " ")),
                      .after_target = std::string(TextOr(config["fewshot_delimiter"], "\n\n"))};
  ASSIGN_OR_RETURN(format.text, RuleOf(config, "doc_to_text"));
  ASSIGN_OR_RETURN(format.target, RuleOf(config, "doc_to_target"));
  ASSIGN_OR_RETURN(format.choices, RuleOf(config, "doc_to_choice"));
  ASSIGN_OR_RETURN(format.answer_start, RuleOf(config, "gen_prefix"));
  return format;
}

// A file's own 0 wins over the option, as it does in the harness.
absl::Status ReadShots(const Json& config, const TaskOptions& options, HarnessTask& task,
                       Warnings& warnings) {
  const Json &own = config["num_fewshot"], &asked = options.overrides["num_fewshot"];
  if (own == 0 && IntOr(asked, 0) > 0)
    warnings.push_back(Cat(TextOr(config["task"]), ": its num_fewshot is 0, which stays so"));
  const Json& count = own == 0 || asked.is_null() ? own : asked;
  if (count.is_null() || count == 0) return absl::OkStatus();
  if (IntOr(count, -1) < 0 || count.as_int() > kMaxShots)
    return InvalidError("num_fewshot: expected 0 to ", kMaxShots, ", found ", Describe(count));
  task.shots = count.as_int();
  task.shot_seed = IntOr(options.overrides["seed"], kHarnessShotSeed);

  Json shots = config;
  shots.Set("split", config["fewshot_split"]);
  for (const auto& [key, value] : config["fewshot_config"].members()) shots.Set(key, value);
  const bool has_split = shots["split"].is_string();
  RETURN_IF_ERROR(At("fewshot_config", CheckHarnessKeys(config["fewshot_config"], kShotKeys,
                                                        {has_split ? "samples" : "process_docs"})));
  ASSIGN_OR_RETURN(task.shot_format, At("fewshot_config", FormatOf(shots)));
  const std::string_view sampler = TextOr(shots["sampler"], "default");
  if (sampler != "default" && sampler != "first_n")
    return InvalidError("fewshot_config: sampler: ", Quote(sampler),
                        " is neither default nor first_n");
  task.takes_first_shots = sampler == "first_n";
  task.shots_avoid_own_row = shots["split"] == config["test_split"];
  if (!has_split && shots["samples"].is_array()) {
    task.shot_rows = shots["samples"].items();
    return absl::OkStatus();
  }
  for (const char* key : {"split", "training_split", "validation_split", "test_split"}) {
    if (task.shot_split.empty()) task.shot_split = TextOr(shots[key]);
  }
  return absl::OkStatus();
}

// Gives our names for them.
absl::StatusOr<Json> ReadMetrics(const Json& config, const OutputType& type, Warnings& warnings) {
  constexpr std::string_view kRemedy = "; choose others with --metrics";
  RETURN_IF_ERROR(RefusePython("metric_list", config["metric_list"], kRemedy));
  Json::Array listed = config["metric_list"].items();
  if (listed.empty()) {
    for (const std::string_view name : Split(type.default_metrics, ' '))
      listed.push_back(Json::Object({{"metric", name}}));
  }
  Json names = Json::List();
  for (const Json& entry : listed) {
    const std::string_view name = TextOr(entry["metric"]);
    const HarnessMetric* metric = FindHarnessMetric(type.ours, name);
    if (metric == nullptr || entry["hf_evaluate"] == true) {
      return UnsupportedError("metric_list: ", Quote(name), " of ", type.name,
                              " needs Python (the evaluate library)", kRemedy);
    }
    if (TextOr(entry["aggregation"], metric->aggregation) != metric->aggregation) {
      return UnsupportedError("metric_list: ", name, " is aggregated only by ", metric->aggregation,
                              ", not ", Describe(entry["aggregation"]));
    }
    if (const bool lower = LowerIsBetter(metric->ours); entry["higher_is_better"] == lower) {
      warnings.push_back(Cat(TextOr(config["task"]),
                             ": higher_is_better is not followed; give --best ", metric->ours,
                             lower ? ":max" : ":min"));
    }
    names.Push(metric->ours);
  }
  return names;
}

absl::Status ReadGeneration(const Json& config, Json& settings) {
  const Json& given = config["generation_kwargs"];
  constexpr std::string_view kLimits[] = {"max_gen_toks", "max_new_tokens", "max_tokens",
                                          "max_completion_tokens"};
  constexpr std::string_view kOthers[] = {"until", "do_sample", "temperature", "top_k", "top_p"};
  for (const auto& [key, value] : given.members()) {
    const bool is_idle = (key == "num_beams" || key == "repetition_penalty") && value == 1;
    if (!is_idle && std::ranges::count(kLimits, key) + std::ranges::count(kOthers, key) == 0)
      return UnsupportedError("generation_kwargs: ", Printable(key), " is not supported");
  }
  const Json until =
      given.Find("until") != nullptr ? given["until"] : TextOr(config["fewshot_delimiter"], "\n\n");
  for (const Json& stop : OneOrMany(until)) {
    if (stop != "") settings.Slot("stop").Push(stop);
  }
  const auto* limit =
      std::ranges::find_if(kLimits, [&](std::string_view key) { return !given[key].is_null(); });
  settings.Set("max_new_tokens", limit != std::end(kLimits) ? given[*limit] : kHarnessNewTokens);
  const Json temperature = given["temperature"].is_null() ? 0 : given["temperature"];
  settings.Set("temperature", given["do_sample"] == false ? 0 : temperature);
  if (settings["temperature"] == 0) return absl::OkStatus();
  if (IntOr(given["top_k"], 0) > 0) settings.Set("top_k", given["top_k"]);
  if (!given["top_p"].is_null()) settings.Set("top_p", given["top_p"]);
  return absl::OkStatus();
}

// Gives those of the file's keys that bear on how an output is judged.
absl::StatusOr<Json> ReadJudging(const Json& config, bool generates, HarnessTask& task) {
  Json::Array listed = config["filter_list"].items();
  if (listed.empty()) listed = {Json::Object({{"name", "none"}, {"filter", Json::List()}})};
  for (const Json& entry : listed) {
    ASSIGN_OR_RETURN(FilterChain chain, At("filter_list", FilterChain::Parse(entry)));
    if (!generates && (chain.changes_text() || listed.size() > 1))
      return UnsupportedError("filter_list: needs the output_type generate_until");
    task.filters.push_back(std::move(chain));
  }
  const int64_t repeats = generates ? IntOr(config["repeats"], 1) : 1;
  if (repeats < 1 || repeats > kMaxRepeats)
    return InvalidError("repeats: expected 1 to ", kMaxRepeats, ", found ", repeats);
  task.repeats = repeats;
  Json matching;
  for (const Json& entry : config["metric_list"].items()) {
    if (entry["metric"] == "exact_match") matching = entry;
  }
  ASSIGN_OR_RETURN(task.ignored, At("metric_list",
                                    Ignored::Parse(matching, /*knows_unicode_punctuation=*/false)));
  return Json::Object({{"filter_list", listed}, {"repeats", repeats}, {"exact_match", matching}});
}

// Gives the settings that are under our own keys.
absl::StatusOr<Json> ReadHarnessTask(const Json& config, const TaskOptions& options,
                                     HarnessTask& task, Warnings& warnings) {
  RETURN_IF_ERROR(CheckHarnessKeys(
      config, kHarnessKeys,
      {"metadata", "doc_to_decontamination_query", "fewshot_config", "metric_list"}));
  for (const char* key : {"type", "input", "target"}) {
    if (!options.overrides[key].is_null())
      return InvalidError("--", key, " does not go with a task file of the harness");
  }
  const std::string_view type_name = TextOr(config["output_type"], kOutputTypes[0].name);
  const OutputType* type = std::ranges::find(kOutputTypes, type_name, &OutputType::name);
  if (type == std::end(kOutputTypes)) {
    std::vector<std::string_view> names;
    for (const OutputType& known : kOutputTypes) names.push_back(known.name);
    return InvalidError("output_type: ", NotOneOf(type_name, names));
  }
  for (const char* key : {"task", "dataset_path", "doc_to_target",
                          type->ours == "perplexity" ? "task" : "doc_to_text",
                          type->ours == "choice" ? "doc_to_choice" : "task"}) {
    if (config[key].is_null()) return InvalidError(key, ": is missing");
  }
  if (!config["test_split"].is_string() && !config["validation_split"].is_string())
    return InvalidError("has neither test_split nor validation_split");
  ASSIGN_OR_RETURN(task.format, FormatOf(config));
  ASSIGN_OR_RETURN(task.description, RuleOf(config, "description"));
  if (type->ours != "perplexity") RETURN_IF_ERROR(ReadShots(config, options, task, warnings));

  Json settings = Json::Object(
      {{"name", config["task"]}, {"type", type->ours}, {"data", config["dataset_path"]}});
  if (options.overrides["metrics"].is_null()) {
    ASSIGN_OR_RETURN(settings.Slot("metrics"), ReadMetrics(config, *type, warnings));
  }
  if (type->ours == "generate") RETURN_IF_ERROR(ReadGeneration(config, settings));
  ASSIGN_OR_RETURN(settings.Slot("judging"), ReadJudging(config, type->ours == "generate", task));
  return settings;
}

}  // namespace

absl::StatusOr<Task> MakeHarnessTask(const Json& given, const std::string& file,
                                     const TaskOptions& options, Warnings& warnings) {
  Json config = given;
  if (options.split != "test") config.Set("test_split", options.split);
  auto harness = std::make_shared<HarnessTask>();
  ASSIGN_OR_RETURN(Json settings, At(file, ReadHarnessTask(config, options, *harness, warnings)));
  const std::string split(TextOr(config["test_split"], TextOr(config["validation_split"])));
  ASSIGN_OR_RETURN(harness->dataset, At(file, ParseDatasetName(config)));
  harness->dataset.task_folder = DirName(file);
  harness->dataset.may_fetch = options.fetch;
  harness->dataset.stand_in = TextOr(options.overrides["data"]);
  harness->dataset.stand_in_split = split;

  const Json judging = settings["judging"];
  settings.Erase("judging");
  ForgetLines(settings);  // Which may be those of an included file.
  ASSIGN_OR_RETURN(Task task, MakeTask(std::move(settings), file, "", options, warnings, harness));
  task.split = split;
  for (const char* key : {"input", "target"}) task.settings.Erase(key);
  task.settings.Set("harness", judging);
  return task;
}

std::string ReportedKey(const Task& task, std::string_view metric) {
  const HarnessMetric* found = FindHarnessMetric(TextOr(task["type"]), metric);
  if (found == nullptr || std::ranges::count(task.metrics, found->ours) == 0) return "";
  return std::string(metric == "f1" ? metric : found->ours);
}

std::string FilterSuffix(const HarnessTask& task, size_t filter) {
  return task.filters.size() > 1 ? Cat(",", task.filters[filter].name()) : "";
}

}  // namespace trainyard
