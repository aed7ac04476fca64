#include "lib/eval/metrics/metrics.h"

#include <algorithm>
#include <cmath>

#include "lib/base/numbers.h"
#include "lib/base/suggest.h"
#include "lib/base/utf8.h"
#include "lib/eval/metrics/bleu.h"
#include "lib/eval/metrics/chrf.h"
#include "lib/eval/metrics/rouge.h"
#include "lib/eval/metrics/ter.h"
#include "lib/eval/metrics/words.h"
#include "lib/json/write.h"
#include "lib/kernels/parallel.h"

namespace trainyard {
namespace {

// One task's answers, and the values reported so far.
struct Sheet {
  // A value from each example and its answer.
  template <typename Each>
  auto Map(const Each& each) const {
    std::vector<decltype(each(examples[0], answers[0]))> values(examples.size());
    ParallelForRanges(examples.size(), 64, [&](size_t first, size_t count) {
      for (size_t i = first; i < first + count; ++i) values[i] = each(examples[i], answers[i]);
    });
    return values;
  }

  // `formula` is the name of one, and says what the terms are.
  void Report(const std::string& name, std::string_view formula, std::vector<Terms> terms,
              double scale = 100, int classes = 0) {
    const std::string key = name + suffix;
    Tally tally = {key, FindFormula(formula), std::move(terms), scale, classes};
    const Statistic statistic = tally.Measure();
    if (out.values[key].is_null()) {
      out.tallies.metrics.push_back(std::move(tally));
    } else if (out.values[key] != Json(statistic.value)) {
      status.Update(InvalidError(task.file, ": metrics: two of them report ", Quote(key)));
    }
    out.values.Set(key, statistic.value);
    if (statistic.standard_error) out.standard_errors.Set(key, statistic.standard_error);
  }

  // The weighted mean of each(example, answer), as a percentage.
  template <typename Each>
  void ReportMean(const std::string& key, const Each& each, double scale = 100) {
    Report(key, "mean", Map([&](const Example& e, const Answer& a) {
             return Terms{e.weight * static_cast<double>(each(e, a)), e.weight};
           }),
           scale);
  }

  const Task& task;
  std::span<const Example> examples;
  std::span<const Answer> answers;
  MetricValues out;
  absl::Status status;
  std::string suffix;  // Of the filter whose answers these are.
};

const Score& ScoreOfTarget(const Example& example, const Answer& answer) {
  return answer.scores[example.choices.empty() ? 0 : example.label];
}

bool IsRightChoice(const Example& example, int64_t choice) {
  return choice == example.label || std::ranges::count(example.more_labels, choice) > 0;
}

bool IsRight(const Task& task, const Example& example, const Answer& answer) {
  if (task.type == TaskType::kChoice) return IsRightChoice(example, answer.predicted_label);
  if (!answer.filtered.empty()) return answer.filtered[0].matches;
  if (task.type == TaskType::kGenerate)
    return std::ranges::count(example.references, answer.prediction) > 0;
  return answer.scores[0].likeliest == answer.scores[0].tokens;
}

void Accuracy(Sheet& sheet, const std::string& key) {
  sheet.ReportMean(key,
                   [&](const Example& e, const Answer& a) { return IsRight(sheet.task, e, a); });
}

void AllMatch(Sheet& sheet, const std::string&) {
  sheet.Report("exact_match", "all", sheet.Map([&](const Example& e, const Answer& a) {
    return Terms{IsRight(sheet.task, e, a) ? 0.0 : 1.0};
  }));
}

// With the choices ranked by their score per character, per byte, or over that with no input.
void RerankedAccuracy(Sheet& sheet, const std::string& key) {
  sheet.ReportMean(key, [&](const Example& example, const Answer& answer) {
    std::vector<double> ranks;
    for (size_t i = 0; i < example.choices.size(); ++i) {
      const std::string& choice = example.choices[i];
      const size_t units = key == "accuracy_bytes" ? choice.size() : CountUtf8Chars(choice);
      const double score = answer.scores[i].log_probability;
      ranks.push_back(key == "accuracy_mutual_info" ? score - answer.scores_alone[i].log_probability
                      : units == 0                  ? -INFINITY
                                                    : score / static_cast<double>(units));
    }
    return IsRightChoice(example, std::ranges::max_element(ranks) - ranks.begin());
  });
}

void GreedyAccuracy(Sheet& sheet, const std::string& key) {
  sheet.ReportMean(key, [](const Example& example, const Answer& answer) {
    for (int64_t i = 0; i < std::ssize(answer.scores); ++i) {
      const Score& score = answer.scores[i];
      if (IsRightChoice(example, i) && score.likeliest == score.tokens) return true;
    }
    return false;
  });
}

void Brier(Sheet& sheet, const std::string& key) {
  const auto squared_error = [](const Example& example, const Answer& answer) {
    const double most =
        std::ranges::max(answer.scores, {}, &Score::log_probability).log_probability;
    double total = 0, squares = 0;
    for (const Score& score : answer.scores) {
      total += std::exp(score.log_probability - most);
      squares += std::exp(2 * (score.log_probability - most));
    }
    const double right = std::exp(ScoreOfTarget(example, answer).log_probability - most) / total;
    return squares / (total * total) - 2 * right + 1;
  };
  sheet.ReportMean(key, squared_error, 1);
}

void QuestionAnswering(Sheet& sheet, const std::string& metric) {
  const AnswerStyle style = metric == "squad" ? AnswerStyle::kSquad : AnswerStyle::kTriviaQa;
  for (const bool exact : {true, false}) {
    sheet.ReportMean(exact ? "em" : "f1", [&](const Example& example, const Answer& answer) {
      const Words predicted = AnswerWords(answer.prediction, style);
      double best = 0;
      for (const std::string& reference : example.references) {
        const Words wanted = AnswerWords(reference, style);
        const int overlap = CountOverlap(CountNgrams(predicted, 1), CountNgrams(wanted, 1));
        best = std::max<double>(
            best, exact ? predicted == wanted : FScore(overlap, predicted.size(), wanted.size()));
      }
      return best;
    });
  }
}

void Bleu(Sheet& sheet, const std::string& key) {
  const BleuTokenizer tokenizer =
      key == "bleu" ? BleuTokenizer::kInternational : BleuTokenizer::k13a;
  const auto counts = sheet.Map([&](const Example& e, const Answer& a) {
    return BleuCounts(a.prediction, e.references, tokenizer);
  });
  sheet.Report(key, "bleu", counts, 1);
}

void Chrf(Sheet& sheet, const std::string& key) {
  const auto counts = sheet.Map([&](const Example& e, const Answer& a) {
    return ChrfCounts(a.prediction, e.references, key == "chrf++" ? 2 : 0);
  });
  sheet.Report(key, key, counts, 1);
}

void EditRate(Sheet& sheet, const std::string& key) {
  const auto counts = sheet.Map(
      [](const Example& e, const Answer& a) { return TerCounts(a.prediction, e.references); });
  sheet.Report(key, key, counts, 1);
}

void Rouge(Sheet& sheet, const std::string&) {
  const auto best = sheet.Map([](const Example& example, const Answer& answer) {
    std::array<double, 3> most = {};
    for (const std::string& reference : example.references) {
      std::ranges::transform(most, RougeScores(answer.prediction, reference), most.begin(),
                             std::ranges::max);
    }
    return most;
  });
  constexpr const char* kKeys[] = {"rouge1", "rouge2", "rougeLsum"};
  for (size_t k = 0; k < 3; ++k) {
    sheet.ReportMean(kKeys[k], [&](const Example& e, const Answer&) {
      return best[&e - sheet.examples.data()][k];
    });
  }
}

std::vector<Terms> ClassPairs(const Sheet& sheet) {
  return sheet.Map([](const Example& e, const Answer& a) {
    return Terms{static_cast<double>(e.label), static_cast<double>(a.predicted_label), e.weight};
  });
}

// 0 if the examples have different numbers of choices.
int ClassCount(const Sheet& sheet) {
  const size_t count = sheet.examples[0].choices.size();
  if (count == 0) return static_cast<int>(sheet.task.labels.size());
  const bool alike = std::ranges::all_of(
      sheet.examples, [&](const Example& e) { return e.choices.size() == count; });
  return alike ? static_cast<int>(count) : 0;
}

bool ExpectClasses(Sheet& sheet, const std::string& metric, bool holds, std::string_view wanted) {
  if (!holds)
    sheet.status.Update(InvalidError(sheet.task.file, ": metrics: ", metric, " needs ", wanted));
  return holds;
}

void BinaryF1(Sheet& sheet, const std::string& metric) {
  if (!ExpectClasses(sheet, metric, ClassCount(sheet) == 2, "two classes")) return;
  std::vector<Terms> pairs = ClassPairs(sheet);
  for (Terms& pair : pairs) {
    if (pair[1] < 0) pair[1] = 1 - pair[0];
  }
  sheet.Report("f1", "f1", std::move(pairs));
}

void MulticlassF1(Sheet& sheet, const std::string& metric) {
  const int classes = ClassCount(sheet);
  if (!ExpectClasses(sheet, metric, classes > 0, "the same number of choices in each example"))
    return;
  sheet.Report(Cat("mean_", classes, "class_f1"), "mean_f1", ClassPairs(sheet), 100, classes);
}

void Matthews(Sheet& sheet, const std::string& key) {
  sheet.Report(key, "matthews", ClassPairs(sheet));
}

// Text that is no number counts as -1.
std::vector<Terms> NumberPairs(const Sheet& sheet) {
  const auto number = [](std::string_view text) {
    const double value = ParseDouble(Trim(text)).value_or(-1);
    return std::isfinite(value) ? value : -1;
  };
  return sheet.Map([&](const Example& e, const Answer& a) {
    return Terms{number(e.references[0]), number(a.prediction), 1};
  });
}

void Correlation(Sheet& sheet, const std::string& key) {
  sheet.Report(key, key == "pearson_corrcoef" ? "pearson" : "spearman", NumberPairs(sheet));
}

// The second choice's lead over the first orders examples as its softmax does.
std::vector<Terms> LeadPairs(const Sheet& sheet) {
  return sheet.Map([&](const Example& e, const Answer& a) {
    return Terms{static_cast<double>(e.label),
                 RankingScore(sheet.task, a.scores[1]) - RankingScore(sheet.task, a.scores[0]),
                 e.weight};
  });
}

void AreaUnderCurves(Sheet& sheet, const std::string& metric) {
  const bool ranks = sheet.task.type == TaskType::kChoice;
  if (ranks && !ExpectClasses(sheet, metric, ClassCount(sheet) == 2, "two choices")) return;
  const std::vector<Terms> pairs = ranks ? LeadPairs(sheet) : NumberPairs(sheet);
  const double scale = metric == "auc" ? 1 : 100;
  sheet.Report("auc-roc", "auc_roc", pairs, scale);
  sheet.Report("auc-pr", "auc_pr", pairs, scale);
}

void RankClassification(Sheet& sheet, const std::string& metric) {
  Accuracy(sheet, "accuracy");
  if (ClassCount(sheet) > 2) MulticlassF1(sheet, metric);
  if (ClassCount(sheet) != 2) return;
  BinaryF1(sheet, metric);
  AreaUnderCurves(sheet, metric);
}

// As lm-evaluation-harness counts them: white space at either end makes an empty word.
double CountLooseWords(std::string_view text) {
  return static_cast<double>(SplitWords(Cat("x", text, "x")).size());
}

// The metrics that are a function of a total over another total.
void Likelihood(Sheet& sheet, const std::string& key) {
  const auto rows = sheet.Map([&](const Example& example, const Answer& answer) {
    const Score& score = ScoreOfTarget(example, answer);
    const std::string text = example.references.empty()
                                 ? example.input
                                 : example.earlier_answers.value_or("") + example.references[0];
    const double units = key == "target_perplexity" ? 1
                         : key == "word_perplexity" ? CountLooseWords(text)
                         : key.find("byte") != std::string::npos
                             ? static_cast<double>(text.size())
                             : static_cast<double>(score.tokens);
    const double total = key == "token_accuracy" ? 100.0 * score.likeliest : -score.log_probability;
    return Terms{example.weight * total, example.weight * units};
  });
  sheet.Report(key,
               key.ends_with("perplexity") ? "exp_ratio"
               : key == "bits_per_byte"    ? "bits"
                                           : "ratio",
               rows, 1);
}

enum class Needs { kAnswers, kText, kClasses, kChoices, kScores };

struct Metric {
  std::string_view name;
  Needs needs;
  void (*report)(Sheet&, const std::string& name);
};

constexpr Metric kMetrics[] = {
    {"accuracy", Needs::kAnswers, Accuracy},
    {"sequence_accuracy", Needs::kAnswers, Accuracy},
    {"all_match", Needs::kAnswers, AllMatch},
    {"squad", Needs::kText, QuestionAnswering},
    {"trivia_qa", Needs::kText, QuestionAnswering},
    {"bleu", Needs::kText, Bleu},
    {"bleu_13a", Needs::kText, Bleu},
    {"chrf", Needs::kText, Chrf},
    {"chrf++", Needs::kText, Chrf},
    {"ter", Needs::kText, EditRate},
    {"rouge", Needs::kText, Rouge},
    {"rouge_mean", Needs::kText, Rouge},
    {"pearson_corrcoef", Needs::kText, Correlation},
    {"spearman_corrcoef", Needs::kText, Correlation},
    {"auc", Needs::kText, AreaUnderCurves},
    {"f1_score_with_invalid", Needs::kClasses, BinaryF1},
    {"mean_multiclass_f1", Needs::kClasses, MulticlassF1},
    {"matthews_corrcoef", Needs::kClasses, Matthews},
    {"rank_classification", Needs::kChoices, RankClassification},
    {"accuracy_norm", Needs::kChoices, RerankedAccuracy},
    {"accuracy_bytes", Needs::kChoices, RerankedAccuracy},
    {"accuracy_mutual_info", Needs::kChoices, RerankedAccuracy},
    {"greedy_accuracy", Needs::kChoices, GreedyAccuracy},
    {"brier_score", Needs::kChoices, Brier},
    {"loss", Needs::kScores, Likelihood},
    {"perplexity", Needs::kScores, Likelihood},
    {"target_perplexity", Needs::kScores, Likelihood},
    {"token_accuracy", Needs::kScores, Likelihood},
    {"word_perplexity", Needs::kScores, Likelihood},
    {"byte_perplexity", Needs::kScores, Likelihood},
    {"bits_per_byte", Needs::kScores, Likelihood},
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
std::vector<uint64_t> RowHashes(const Sheet& sheet) {
  std::vector<uint64_t> rows =
      sheet.Map([](const Example& e, const Answer&) { return HashJson(e.row); });
  absl::flat_hash_map<uint64_t, uint64_t> turns;
  for (uint64_t& row : rows) row += turns[row]++;
  return rows;
}

std::vector<bool> RightAnswers(const Sheet& sheet) {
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
  Sheet sheet = {task, examples, answers};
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

bool LowerIsBetter(std::string_view key) {
  static const Regex falling = *Regex::Compile(
      "(?i)(^|[^a-z])(loss|perplexity|ppl|bits|bpb|bpc|nll|error|err|wer|cer|ter|mse|rmse|mae|"
      "brier)($|[^"
      "a-z])");
  return falling.FoundIn(key);
}

double RankingScore(const Task& task, const Score& score) {
  const bool per_token = BoolOr(task["normalize_by_target_length"], false) && score.tokens > 0;
  return score.log_probability / (per_token ? static_cast<double>(score.tokens) : 1);
}

}  // namespace trainyard
