#pragma once

// A metric as a few numbers for each example and a formula over them. From those it can be worked
// out again for any part of the examples, and compared between models, with no task at hand.

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "lib/eval/metrics/statistic.h"

namespace trainyard {

using Terms = std::vector<double>;

// Exactly one of the two functions is set. `name` is stored, and so never changes.
struct Formula {
  std::string_view name;
  size_t terms;  // For each example.
  double (*of_sums)(std::span<const double> sums) = nullptr;
  double (*of_pairs)(std::span<const Pair> pairs, int classes) = nullptr;
};

// With the terms that each takes:
//   mean                     the value times its weight, and the weight
//   ratio, exp_ratio, bits   a total and its units; the last two are e to the ratio, and over ln 2
//   all                      1 if the example is wrong
//   bleu, chrf, chrf++, ter  BleuCounts, ChrfCounts, TerCounts
//   f1, mean_f1, matthews, pearson, spearman, auc_roc, auc_pr   the members of a Pair
// Null for any other name.
const Formula* FindFormula(std::string_view name);

struct Tally {
  std::string key;  // Under which its value is reported.
  const Formula* formula = nullptr;
  std::vector<Terms> terms;  // At least one example's.
  double scale = 1;
  int classes = 0;  // For mean_f1.

  double Value() const;
  Statistic Measure() const;  // The value with its standard error.
  Tally Part(std::span<const size_t> examples) const;
  std::vector<Pair> Pairs() const;
};

// One result's metrics. It is empty for another program's, and for one that release 0.1 stored.
struct Tallies {
  std::vector<uint64_t> rows;  // For each example, a hash by which it is known in other results.
  std::vector<Tally> metrics;

  bool empty() const { return rows.empty(); }
  const Tally* Find(std::string_view key) const;
};

// The places in `a` and in `b` of the examples that both have, in the order of `a`.
struct SharedExamples {
  SharedExamples(std::span<const uint64_t> a, std::span<const uint64_t> b);
  std::vector<size_t> in_a, in_b;
};

}  // namespace trainyard
