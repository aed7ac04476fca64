#pragma once

// Which rows become an example's worked examples.

#include <cstdint>
#include <random>
#include <span>
#include <vector>

#include "lib/base/status.h"
#include "lib/json/json.h"

namespace trainyard {

// Python's random.Random, as far as its sample().
class PythonRandom {
 public:
  explicit PythonRandom(int64_t seed);

  // sample(range(size), count), for a count up to the size, which is below 2^32.
  std::vector<size_t> Sample(size_t size, size_t count);

 private:
  size_t Below(size_t bound);

  std::mt19937 twister_;
};

// The harness's two samplers. Each draw moves the stream on, so examples are asked in order.
class ShotSampler {
 public:
  // Borrows `pool`.
  ShotSampler(std::span<const Json> pool, bool takes_first, int64_t seed)
      : pool_(pool), takes_first_(takes_first), random_(seed) {}

  // Places in the pool. With `own`, none is of a row that equals it.
  absl::StatusOr<std::vector<size_t>> Draw(size_t count, const Json* own);

 private:
  std::span<const Json> pool_;
  bool takes_first_;
  PythonRandom random_;
};

}  // namespace trainyard
