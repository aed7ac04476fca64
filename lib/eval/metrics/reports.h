#pragma once

// How each metric gets its terms from the answers. metrics.cc has the table of their names.

#include <span>
#include <string>
#include <vector>

#include "lib/eval/metrics/metrics.h"
#include "lib/kernels/parallel.h"

namespace trainyard {

// One task's answers, and the values reported so far.
struct MetricSheet {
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

bool IsRight(const Task& task, const Example& example, const Answer& answer);

// Adds the values of the metric with this name. One function may serve several names.
using MetricReport = void(MetricSheet& sheet, const std::string& name);
MetricReport ReportAccuracy, ReportAllMatch, ReportRerankedAccuracy, ReportGreedyAccuracy,
    ReportBrier, ReportQuestionAnswering, ReportBleu, ReportChrf, ReportEditRate, ReportRouge,
    ReportBinaryF1, ReportMulticlassF1, ReportMatthews, ReportCorrelation, ReportAreaUnderCurves,
    ReportRankClassification, ReportLikelihood;

}  // namespace trainyard
