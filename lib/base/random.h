#pragma once

#include <cstdint>
#include <span>
#include <utility>

namespace trainyard {

// SplitMix64. Unlike the distributions of <random>, it gives the same numbers with every compiler.
class Random {
 public:
  explicit Random(uint64_t seed) : state_(seed) {}

  uint64_t Next() {
    uint64_t bits = state_ += 0x9E3779B97F4A7C15;
    bits = (bits ^ (bits >> 30)) * 0xBF58476D1CE4E5B9;
    bits = (bits ^ (bits >> 27)) * 0x94D049BB133111EB;
    return bits ^ (bits >> 31);
  }

  // In [0, bound).
  uint64_t Below(uint64_t bound) { return (static_cast<__uint128_t>(Next()) * bound) >> 64; }

  // In [0, 1).
  double Uniform() { return static_cast<double>(Next() >> 11) * 0x1p-53; }

  template <typename T>
  void Shuffle(std::span<T> items) {
    for (size_t size = items.size(); size > 1; --size)
      std::swap(items[size - 1], items[Below(size)]);
  }

 private:
  uint64_t state_;
};

}  // namespace trainyard
