#pragma once

// Tables that depend only on positions. Each is computed once, and grows with the longest sequence.

#include <cstddef>
#include <cstdint>
#include <vector>

namespace trainyard {

// T5's bucket for a key that lies `distance` positions after the query (before it, if negative).
int RelativeBucket(int64_t distance, bool bidirectional, int buckets, int64_t max_distance);

class RelativeBias {
 public:
  // Borrows `table`, which is [buckets][heads].
  RelativeBias(const float* table, size_t heads, bool bidirectional, int buckets,
               int64_t max_distance)
      : table_(table),
        heads_(heads),
        bidirectional_(bidirectional),
        buckets_(buckets),
        max_distance_(max_distance) {}

  void Cover(size_t length);
  // Indexed by key position minus query position, as Attention::bias wants it.
  const float* OfHead(size_t head) const { return &values_[(2 * head + 1) * reach_]; }

 private:
  const float* table_;
  size_t heads_;
  bool bidirectional_;
  int buckets_;
  int64_t max_distance_;
  size_t reach_ = 0;
  std::vector<float> values_;  // [heads][2 × reach_]
};

class RotaryTurns {
 public:
  RotaryTurns(std::vector<float> frequencies, float gain)
      : frequencies_(std::move(frequencies)), gain_(gain) {}

  size_t width() const { return 2 * frequencies_.size(); }
  void Cover(size_t length);
  // Cosines and then sines, as LayerKernels::rotate wants them.
  const float* At(size_t position) const { return &values_[position * 2 * frequencies_.size()]; }

 private:
  std::vector<float> frequencies_;  // In radians per position.
  float gain_;
  std::vector<float> values_;
  size_t length_ = 0;
};

}  // namespace trainyard
