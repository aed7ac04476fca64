#pragma once

#include <cstdint>
#include <vector>

#include "absl/functional/function_ref.h"

#include "lib/trial/item.h"

namespace trainyard {

// Of some numbers. All but the counts are over the finite ones.
struct Statistics {
  uint64_t count = 0, nan = 0, inf = 0, zeros = 0;
  // Wide enough for every 64-bit integer, and for the square of any double.
  long double min = 0, max = 0, sum = 0, l1 = 0, squares = 0, product = 1;
  long double squared_deviations = 0;  // From the mean.

  uint64_t finite() const { return count - nan - inf; }
  double mean() const { return static_cast<double>(sum / finite()); }
  long double variance() const { return squared_deviations / finite(); }
  void Merge(const Statistics& other);
};

struct StatisticsOptions {
  bool absolute = false;  // Of the magnitudes.
  bool product = false;
};

// These take an item that has_numbers(), and read it a block at a time on all threads. Results do
// not depend on the number of threads.
absl::StatusOr<Statistics> ComputeStatistics(const Item& item, StatisticsOptions options = {});

// Counts of the finite values between equally spaced `edges`; the last bin is closed, as in NumPy.
absl::StatusOr<std::vector<int64_t>> CountInBins(const Item& item,
                                                 const std::vector<double>& edges);

// How a tensor differs from another of the same shape.
struct TensorDifference {
  uint64_t changed = 0;     // Elements that are not equal. NaN equals NaN.
  uint64_t not_close = 0;   // By NumPy's isclose.
  uint64_t not_finite = 0;  // Changed elements that are not finite on both sides.
  double largest = 0, squares = 0, squares_before = 0;  // Of the finite changes and values.
};
struct Closeness {
  double relative = 0, absolute = 0;
  bool equal_nan = true;
};
absl::StatusOr<TensorDifference> Compare(const Item& before, const Item& after,
                                         Closeness closeness = {});

// Calls visit(first, values) for each block in order, on this thread.
absl::Status ForEachBlock(const Item& item,
                          absl::FunctionRef<void(uint64_t, std::span<const double>)> visit);

}  // namespace trainyard
