#include "lib/eval/metrics/metrics.h"

#include <algorithm>

#include "lib/base/suggest.h"
#include "lib/eval/harness/harness_task.h"
#include "lib/eval/metrics/reports.h"
#include "lib/eval/metrics/rouge.h"
#include "lib/json/write.h"

namespace trainyard {
namespace {

enum class Needs { kAnswers, kText, kClasses, kChoices, kScores };

struct Metric {
  std::string_view name;
  Needs needs;
  MetricReport* report;
};

constexpr Metric kMetrics[] = {
    {"accuracy", Needs::kAnswers, ReportAccuracy},
    {"sequence_accuracy", Needs::kAnswers, ReportAccuracy},
    {"all_match", Needs::kAnswers, ReportAllMatch},
    {"squad", Needs::kText, ReportQuestionAnswering},
    {"trivia_qa", Needs::kText, ReportQuestionAnswering},
    {"bleu", Needs::kText, ReportBleu},
    {"bleu_13a", Needs::kText, ReportBleu},
    {"chrf", Needs::kText, ReportChrf},
    {"chrf++", Needs::kText, ReportChrf},
    {"ter", Needs::kText, ReportEditRate},
    {"rouge", Needs::kText, ReportRouge},
    {"rouge_mean", Needs::kText, ReportRouge},
    {"pearson_corrcoef", Needs::kText, ReportCorrelation},
    {"spearman_corrcoef", Needs::kText, ReportCorrelation},
    {"auc", Needs::kText, ReportAreaUnderCurves},
    {"f1_score_with_invalid", Needs::kClasses, ReportBinaryF1},
    {"mean_multiclass_f1", Needs::kClasses, ReportMulticlassF1},
    {"matthews_corrcoef", Needs::kClasses, ReportMatthews},
    {"rank_classification", Needs::kChoices, ReportRankClassification},
    {"accuracy_norm", Needs::kChoices, ReportRerankedAccuracy},
    {"accuracy_bytes", Needs::kChoices, ReportRerankedAccuracy},
    {"accuracy_mutual_info", Needs::kChoices, ReportRerankedAccuracy},
    {"greedy_accuracy", Needs::kChoices, ReportGreedyAccuracy},
    {"brier_score", Needs::kChoices, ReportBrier},
    {"loss", Needs::kScores, ReportLikelihood},
    {"perplexity", Needs::kScores, ReportLikelihood},
    {"target_perplexity", Needs::kScores, ReportLikelihood},
    {"token_accuracy", Needs::kScores, ReportLikelihood},
    {"word_perplexity", Needs::kScores, ReportLikelihood},
    {"byte_perplexity", Needs::kScores, ReportLikelihood},
    {"bits_per_byte", Needs::kScores, ReportLikelihood},
};

const Metric* FindMetric(std::string_view name) {
  const Metric* found = std::ranges::find(kMetrics, name, &Metric::name);
  return found != std::end(kMetrics) ? found : nullptr;
}

// What the task lacks for a metric; empty if nothing.
std::string_view Lack(const Task& task, Needs needs) {
  const bool chooses = task.type == TaskType::kChoice, generates = task.type == TaskType::kGenerate;
  if (needs == Needs::kAnswers && task.type == TaskType::kPerplexity) return "a type with a target";
  if (needs == Needs::kText && !chooses && !generates) return "the type generate or choice";
  if (needs == Needs::kClasses && !chooses && (!generates || task.labels.empty())) {
    return "the type choice, or generate with labels";
  }
  return needs == Needs::kChoices && !chooses ? "the type choice" : "";
}

// Rows that are alike are told apart by their turn.
std::vector<uint64_t> RowHashes(const MetricSheet& sheet) {
  std::vector<uint64_t> rows =
      sheet.Map([](const Example& e, const Answer&) { return HashJson(e.row); });
  absl::flat_hash_map<uint64_t, uint64_t> turns;
  for (uint64_t& row : rows) row += turns[row]++;
  return rows;
}

std::vector<bool> RightAnswers(const MetricSheet& sheet) {
  if (sheet.task.type == TaskType::kPerplexity) return {};
  const std::vector<Tally>& all = sheet.out.tallies.metrics;
  const auto judge = std::ranges::find_if(all, [](const Tally& tally) {
    return tally.formula->name == "mean" &&
           (tally.key == "em" || tally.key.starts_with("exact_match") ||
            tally.key.find("accuracy") != std::string::npos);
  });
  std::vector<bool> right(sheet.examples.size());
  for (size_t i = 0; i < right.size(); ++i) {
    right[i] = judge != all.end() && judge->terms[i][1] != 0
                   ? judge->terms[i][0] == judge->terms[i][1]
                   : IsRight(sheet.task, sheet.examples[i], sheet.answers[i]);
  }
  return right;
}

}  // namespace

absl::Status CheckMetrics(const Task& task) {
  for (const std::string& name : task.metrics) {
    const Metric* metric = FindMetric(name);
    if (metric == nullptr) {
      std::vector<std::string_view> names;
      for (const Metric& known : kMetrics) names.push_back(known.name);
      return InvalidError(NotOneOf(name, names));
    }
    const std::string_view lack = Lack(task, metric->needs);
    if (!lack.empty()) return InvalidError(name, " needs ", lack);
  }
  return absl::OkStatus();
}

bool NeedsScoresOnly(std::string_view metric) {
  return FindMetric(metric) != nullptr && FindMetric(metric)->needs == Needs::kScores;
}

bool NeedsScores(const Task& task) {
  return task.type != TaskType::kGenerate || BoolOr(task["training_eval"], false) ||
         std::ranges::any_of(task.metrics, NeedsScoresOnly);
}

bool NeedsChoicesAlone(const Task& task) {
  return std::ranges::count(task.metrics, "accuracy_mutual_info") > 0;
}

bool HasRougeOfOtherScripts(const Task& task, std::span<const Example> examples) {
  const auto is_rouge = [](const std::string& name) { return name.starts_with("rouge"); };
  return std::ranges::any_of(task.metrics, is_rouge) &&
         std::ranges::any_of(examples, [](const Example& example) {
           return std::ranges::any_of(example.references, HasOtherScript);
         });
}

absl::StatusOr<MetricValues> ComputeMetrics(const Task& task, std::span<const Example> examples,
                                            std::span<const Answer> answers) {
  MetricSheet sheet = {task, examples, answers};
  const auto report = [&] {
    for (const std::string& name : task.metrics) FindMetric(name)->report(sheet, name);
  };
  if (answers[0].filtered.empty()) report();
  for (size_t filter = 0; filter < answers[0].filtered.size(); ++filter) {
    std::vector<Answer> under_filter(answers.begin(), answers.end());
    for (Answer& answer : under_filter) {
      answer.filtered = {answer.filtered[filter]};
      answer.prediction = answer.filtered[0].prediction;
    }
    sheet.answers = under_filter;
    sheet.suffix = under_filter[0].filtered[0].suffix;
    report();
    sheet.answers = answers;
  }
  RETURN_IF_ERROR(sheet.status);
  sheet.out.tallies.rows = RowHashes(sheet);
  sheet.out.right = RightAnswers(sheet);
  return std::move(sheet.out);
}

std::vector<std::string> MetricKeys(const Task& task, const Example& example) {
  const std::vector<Score> scores(std::max<size_t>(example.choices.size(), 1), {.tokens = 1});
  Answer answer = {.predicted_label = 0, .scores = scores, .scores_alone = scores};
  const bool filters = task.harness && task.type == TaskType::kGenerate;
  for (size_t i = 0; filters && i < task.harness->filters.size(); ++i)
    answer.filtered.push_back({FilterSuffix(*task.harness, i)});
  const MetricValues made =
      ComputeMetrics(task, {&example, 1}, {&answer, 1}).value_or(MetricValues());
  std::vector<std::string> keys;
  for (const auto& [key, value] : made.values.members()) keys.push_back(key);
  return keys;
}

bool LowerIsBetter(std::string_view key) {
  static const Regex falling = *Regex::Compile(
      "(?i)(^|[^a-z])(loss|perplexity|ppl|bits|bpb|bpc|nll|error|err|wer|cer|ter|mse|rmse|mae|"
      "brier)($|[^a-z])");
  return falling.FoundIn(key);
}

const Score& ScoreOfTarget(const Example& example, const Answer& answer) {
  return answer.scores[example.choices.empty() ? 0 : example.label];
}

double RankingScore(const Task& task, const Score& score) {
  const bool per_token = BoolOr(task["normalize_by_target_length"], false) && score.tokens > 0;
  return score.log_probability / (per_token ? static_cast<double>(score.tokens) : 1);
}

}  // namespace trainyard
