#pragma once

#include <cmath>
#include <vector>

#include "lib/base/random.h"
#include "lib/kernels/matrix.h"
#include "lib/kernels/parallel.h"

namespace trainyard {

// A matrix of seeded values from -size to size.
struct RandomMatrix {
  RandomMatrix(size_t count, size_t width, uint64_t seed, double size = 1)
      : rows(storage.Reshape(count, width)) {
    Random random(seed);
    for (size_t r = 0; r < count; ++r) {
      for (size_t c = 0; c < width; ++c)
        rows[r][c] = static_cast<float>(size * (2 * random.Uniform() - 1));
    }
  }
  Matrix storage;
  Rows rows;
};

inline double PlainDot(const float* a, const float* b, size_t count) {
  double sum = 0;
  for (size_t i = 0; i < count; ++i) sum += double{a[i]} * b[i];
  return sum;
}

// The largest difference from want(row, column); NaN counts as infinite.
template <typename Want>
double WorstError(const Rows& got, const Want& want) {
  double worst = 0;
  for (size_t r = 0; r < got.count; ++r) {
    for (size_t c = 0; c < got.width; ++c) {
      const double error = std::abs(got[r][c] - want(r, c));
      worst = std::isnan(error) ? INFINITY : std::max(worst, error);
    }
  }
  return worst;
}

// Uses this many threads until it goes out of scope.
struct ThreadsInUse {
  explicit ThreadsInUse(int threads) { SetThreadCount(threads); }
  ~ThreadsInUse() { SetThreadCount(before); }
  int before = ThreadCount();
};

}  // namespace trainyard
