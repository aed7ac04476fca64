#pragma once

#include <cstddef>

namespace trainyard {

// Sums are kept in double precision, in which the square of a float32 is exact.
struct FloatSums {
  double sum, sum_of_magnitudes, sum_of_squares;
  float min, max;
  size_t zeros;
};

struct StatisticsKernels {
  // One pass over `count` float32 values at any alignment; 0 < count < 2^31. If any is NaN or
  // infinite then so is sum_of_magnitudes, and the other fields mean nothing.
  FloatSums (*sums)(const char* values, size_t count);
  // The sum of (value - center)^2.
  double (*squared_deviations)(const char* values, size_t count, double center);
};

}  // namespace trainyard
