#pragma once

// The table of metrics. trainyard-task(5) defines each.

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "lib/eval/examples.h"
#include "lib/eval/metrics/tally.h"
#include "lib/eval/scoring.h"

namespace trainyard {

// What one of a harness task's filters made of the model's output.
struct FilteredAnswer {
  std::string suffix;  // For the keys of its metrics.
  std::string prediction;
  bool matches = false;  // One of the references, apart from what the task ignores.
};

// What the model made of one example.
struct Answer {
  std::string prediction;           // As it is compared with the target.
  int predicted_label = -1;         // Among the choices or the labels; -1 if it is none of them.
  std::vector<Score> scores;        // Of each choice, or of the target alone; empty if not scored.
  std::vector<Score> scores_alone;  // Of each choice with no input, if NeedsChoicesAlone.
  std::vector<FilteredAnswer> filtered;
};

struct MetricValues {
  Json values = Json::Object(), standard_errors = Json::Object();
  Tallies tallies;
  // Whether each answer is right: by the first metric that says so, such as accuracy, or else by
  // being the target. Empty under `perplexity`.
  std::vector<bool> right;
};

// An error, naming no place, if one of the task's metrics is unknown or does not suit the task.
absl::Status CheckMetrics(const Task& task);

// Whether a metric looks at the target's log-probability alone, as `loss` does.
bool NeedsScoresOnly(std::string_view metric);
bool NeedsScores(const Task& task);
bool NeedsChoicesAlone(const Task& task);
bool HasRougeOfOtherScripts(const Task& task, std::span<const Example> examples);

absl::StatusOr<MetricValues> ComputeMetrics(const Task& task, std::span<const Example> examples,
                                            std::span<const Answer> answers);

// The keys that ComputeMetrics will give, known before any model has answered.
std::vector<std::string> MetricKeys(const Task& task, const Example& example);

// By the name of a reported value, ours or another program's: losses, perplexities and errors fall.
bool LowerIsBetter(std::string_view key);

// Of the right choice, or of the only target.
const Score& ScoreOfTarget(const Example& example, const Answer& answer);

// A choice's score as the task ranks it.
double RankingScore(const Task& task, const Score& score);

}  // namespace trainyard
