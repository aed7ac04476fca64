#include "lib/eval/metrics/reports.h"

#include <algorithm>
#include <cmath>

#include "lib/base/numbers.h"
#include "lib/base/utf8.h"
#include "lib/eval/metrics/bleu.h"
#include "lib/eval/metrics/chrf.h"
#include "lib/eval/metrics/rouge.h"
#include "lib/eval/metrics/ter.h"
#include "lib/eval/metrics/words.h"

namespace trainyard {
namespace {

bool IsRightChoice(const Example& example, int64_t choice) {
  return choice == example.label || std::ranges::count(example.more_labels, choice) > 0;
}

std::vector<Terms> ClassPairs(const MetricSheet& sheet) {
  return sheet.Map([](const Example& e, const Answer& a) {
    return Terms{static_cast<double>(e.label), static_cast<double>(a.predicted_label), e.weight};
  });
}

// 0 if the examples have different numbers of choices.
int ClassCount(const MetricSheet& sheet) {
  const size_t count = sheet.examples[0].choices.size();
  if (count == 0) return static_cast<int>(sheet.task.labels.size());
  const bool alike = std::ranges::all_of(
      sheet.examples, [&](const Example& e) { return e.choices.size() == count; });
  return alike ? static_cast<int>(count) : 0;
}

bool ExpectClasses(MetricSheet& sheet, const std::string& metric, bool holds,
                   std::string_view wanted) {
  if (!holds)
    sheet.status.Update(InvalidError(sheet.task.file, ": metrics: ", metric, " needs ", wanted));
  return holds;
}

// Text that is no number counts as -1.
std::vector<Terms> NumberPairs(const MetricSheet& sheet) {
  const auto number = [](std::string_view text) {
    const double value = ParseDouble(Trim(text)).value_or(-1);
    return std::isfinite(value) ? value : -1;
  };
  return sheet.Map([&](const Example& e, const Answer& a) {
    return Terms{number(e.references[0]), number(a.prediction), 1};
  });
}

// The second choice's lead over the first orders examples as its softmax does.
std::vector<Terms> LeadPairs(const MetricSheet& sheet) {
  return sheet.Map([&](const Example& e, const Answer& a) {
    return Terms{static_cast<double>(e.label),
                 RankingScore(sheet.task, a.scores[1]) - RankingScore(sheet.task, a.scores[0]),
                 e.weight};
  });
}

// As lm-evaluation-harness counts them: white space at either end makes an empty word.
double CountLooseWords(std::string_view text) {
  return static_cast<double>(SplitWords(Cat("x", text, "x")).size());
}

}  // namespace

bool IsRight(const Task& task, const Example& example, const Answer& answer) {
  if (task.type == TaskType::kChoice) return IsRightChoice(example, answer.predicted_label);
  if (!answer.filtered.empty()) return answer.filtered[0].matches;
  if (task.type == TaskType::kGenerate)
    return std::ranges::count(example.references, answer.prediction) > 0;
  return answer.scores[0].likeliest == answer.scores[0].tokens;
}

void ReportAccuracy(MetricSheet& sheet, const std::string& key) {
  sheet.ReportMean(key,
                   [&](const Example& e, const Answer& a) { return IsRight(sheet.task, e, a); });
}

void ReportAllMatch(MetricSheet& sheet, const std::string&) {
  sheet.Report("exact_match", "all", sheet.Map([&](const Example& e, const Answer& a) {
    return Terms{IsRight(sheet.task, e, a) ? 0.0 : 1.0};
  }));
}

// With the choices ranked by their score per character, per byte, or over that with no input.
void ReportRerankedAccuracy(MetricSheet& sheet, const std::string& key) {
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

void ReportGreedyAccuracy(MetricSheet& sheet, const std::string& key) {
  sheet.ReportMean(key, [](const Example& example, const Answer& answer) {
    for (int64_t i = 0; i < std::ssize(answer.scores); ++i) {
      const Score& score = answer.scores[i];
      if (IsRightChoice(example, i) && score.likeliest == score.tokens) return true;
    }
    return false;
  });
}

void ReportBrier(MetricSheet& sheet, const std::string& key) {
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

void ReportQuestionAnswering(MetricSheet& sheet, const std::string& metric) {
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

void ReportBleu(MetricSheet& sheet, const std::string& key) {
  const BleuTokenizer tokenizer =
      key == "bleu" ? BleuTokenizer::kInternational : BleuTokenizer::k13a;
  const auto counts = sheet.Map([&](const Example& e, const Answer& a) {
    return BleuCounts(a.prediction, e.references, tokenizer);
  });
  sheet.Report(key, "bleu", counts, 1);
}

void ReportChrf(MetricSheet& sheet, const std::string& key) {
  const auto counts = sheet.Map([&](const Example& e, const Answer& a) {
    return ChrfCounts(a.prediction, e.references, key == "chrf++" ? 2 : 0);
  });
  sheet.Report(key, key, counts, 1);
}

void ReportEditRate(MetricSheet& sheet, const std::string& key) {
  const auto counts = sheet.Map(
      [](const Example& e, const Answer& a) { return TerCounts(a.prediction, e.references); });
  sheet.Report(key, key, counts, 1);
}

void ReportRouge(MetricSheet& sheet, const std::string&) {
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

void ReportBinaryF1(MetricSheet& sheet, const std::string& metric) {
  if (!ExpectClasses(sheet, metric, ClassCount(sheet) == 2, "two classes")) return;
  std::vector<Terms> pairs = ClassPairs(sheet);
  for (Terms& pair : pairs) {
    if (pair[1] < 0) pair[1] = 1 - pair[0];
  }
  sheet.Report("f1", "f1", std::move(pairs));
}

void ReportMulticlassF1(MetricSheet& sheet, const std::string& metric) {
  const int classes = ClassCount(sheet);
  if (!ExpectClasses(sheet, metric, classes > 0, "the same number of choices in each example"))
    return;
  sheet.Report(Cat("mean_", classes, "class_f1"), "mean_f1", ClassPairs(sheet), 100, classes);
}

void ReportMatthews(MetricSheet& sheet, const std::string& key) {
  sheet.Report(key, "matthews", ClassPairs(sheet));
}

void ReportCorrelation(MetricSheet& sheet, const std::string& key) {
  sheet.Report(key, key == "pearson_corrcoef" ? "pearson" : "spearman", NumberPairs(sheet));
}

void ReportAreaUnderCurves(MetricSheet& sheet, const std::string& metric) {
  const bool ranks = sheet.task.type == TaskType::kChoice;
  if (ranks && !ExpectClasses(sheet, metric, ClassCount(sheet) == 2, "two choices")) return;
  const std::vector<Terms> pairs = ranks ? LeadPairs(sheet) : NumberPairs(sheet);
  const double scale = metric == "auc" ? 1 : 100;
  sheet.Report("auc-roc", "auc_roc", pairs, scale);
  sheet.Report("auc-pr", "auc_pr", pairs, scale);
}

void ReportRankClassification(MetricSheet& sheet, const std::string& metric) {
  ReportAccuracy(sheet, "accuracy");
  if (ClassCount(sheet) > 2) ReportMulticlassF1(sheet, metric);
  if (ClassCount(sheet) != 2) return;
  ReportBinaryF1(sheet, metric);
  ReportAreaUnderCurves(sheet, metric);
}

// The metrics that are a function of a total over another total.
void ReportLikelihood(MetricSheet& sheet, const std::string& key) {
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

}  // namespace trainyard
