#pragma once

// A figure over a task's examples, with its standard error.

#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <vector>

#include "lib/eval/metrics/agreement.h"

namespace trainyard {

struct Statistic {
  double value;
  std::optional<double> standard_error;  // None for a single example.
};

// The error is the sample deviation over the square root of the count. `weights` may be empty.
Statistic MeanOf(std::span<const double> values, std::span<const double> weights = {});

std::vector<double> SumColumns(std::span<const std::vector<double>> rows);

// The numbers below `count`, in an order that only the seed decides.
std::vector<size_t> ShuffledPlaces(size_t count, uint64_t seed);

// These two take the error from 1,000 seeded resamplings of the examples, or fewer, down to 100,
// for more than 5,000 examples.
Statistic OfSums(std::span<const std::vector<double>> rows,
                 const std::function<double(std::span<const double> column_sums)>& figure);
Statistic OfPairs(std::span<const Pair> pairs,
                  const std::function<double(std::span<const Pair>)>& figure);

}  // namespace trainyard
