#include "lib/model/positions.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "lib/kernels/layer_kernels.h"

namespace trainyard {

int RelativeBucket(int64_t distance, bool bidirectional, int buckets, int64_t max_distance) {
  if (bidirectional) buckets /= 2;
  const int first = bidirectional && distance > 0 ? buckets : 0;
  const int64_t apart = bidirectional ? std::abs(distance) : std::max<int64_t>(-distance, 0);
  const int exact = buckets / 2;
  if (apart < exact) return first + static_cast<int>(apart);
  // The margin puts a distance that falls exactly on a boundary in the upper bucket.
  const double share = std::log(static_cast<double>(apart) / exact) /
                       std::log(static_cast<double>(max_distance) / exact);
  return first + std::min(buckets - 1, exact + static_cast<int>(share * (buckets - exact) + 1e-9));
}

void RelativeBias::Cover(size_t length) {
  if (length + kPageTokens <= reach_) return;
  reach_ = std::bit_ceil(length + kPageTokens);
  values_.resize(heads_ * 2 * reach_);
  for (size_t i = 0; i < 2 * reach_; ++i) {
    const int bucket = RelativeBucket(static_cast<int64_t>(i) - static_cast<int64_t>(reach_),
                                      bidirectional_, buckets_, max_distance_);
    for (size_t head = 0; head < heads_; ++head) {
      values_[head * 2 * reach_ + i] = table_[bucket * heads_ + head];
    }
  }
}

void RotaryTurns::Cover(size_t length) {
  for (; length_ < length; ++length_) {
    const auto position = static_cast<float>(length_);
    for (const float frequency : frequencies_)
      values_.push_back(std::cos(position * frequency) * gain_);
    for (const float frequency : frequencies_)
      values_.push_back(std::sin(position * frequency) * gain_);
  }
}

}  // namespace trainyard
