#pragma once

// Results beside each other: their differences, and which is the best.

#include <span>

#include "lib/eval/compare/paired.h"
#include "lib/eval/result.h"

namespace trainyard {

// The chance that we allow of calling the truly best model worse than another.
inline constexpr double kDoubt = 0.05;

// A metric, and which way is better.
struct Goal {
  // From NAME, NAME:min or NAME:max.
  static Goal Parse(std::string_view text);

  // The higher the better. NaN if the result lacks the metric.
  double MeritOf(const Result& result) const;
  double sign() const { return lower_is_better ? -1 : 1; }

  std::string metric;
  bool lower_is_better = false;
};

// Which of two results of equal merit to prefer: the one with the lower loss, if both have one.
bool WinsTie(const Result& result, const Result& against);

struct Comparison {
  double value, against_value;
  Difference difference;
  size_t paired_examples = 0;  // 0 if either result has no tallies.
  // The metric is for each token, and the two cut the same texts into other tokens. There is then
  // no p-value.
  bool counts_other_tokens = false;
};

// On the examples that both have. Without tallies, by the values and errors of their summaries.
// Nullopt if either lacks the metric, or they share no example.
std::optional<Comparison> Compare(const Result& result, const Result& against,
                                  std::string_view metric);

inline constexpr std::string_view kOtherTokensAdvice =
    "these models score other tokens, so their losses for each token cannot be compared; use "
    "bits_per_byte";

// Whether `result` is worse, with a p-value below `level`. Nullopt if there is no test to tell.
std::optional<bool> IsSurelyWorse(const Result& result, const Result& leader, const Goal& goal,
                                  double level);

}  // namespace trainyard
