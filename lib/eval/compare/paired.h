#pragma once

// Whether two models differ on a metric, by their answers to the same examples.

#include <optional>

#include "lib/eval/metrics/tally.h"

namespace trainyard {

struct Difference {
  double value = 0;  // The first's, less the second's.
  // Neither is known for a single example, or for a metric that has no error.
  std::optional<double> standard_error, p_value;  // The latter is two-sided.
};

// Both have the same formula, and the same examples in the same order.
//
// The error is the jackknife's, which leaves each example out of both at once; for a plain mean
// that is the deviation of the differences over the root of their count. A metric that is no
// function of sums leaves out one of 100 to 1,000 groups. The p-value is Student's, except that
// examples that are each right or wrong, and weigh the same, get McNemar's exact test. A
// perplexity has the p-value of its logarithm.
Difference PairedDifference(const Tally& a, const Tally& b);

// From their standard errors alone, as if each had been given examples of its own.
Difference UnpairedDifference(const Statistic& a, const Statistic& b);

}  // namespace trainyard
