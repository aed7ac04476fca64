#pragma once

// The arithmetic of linear attention, which carries a state from each position to the next. Each
// call runs on one thread, and takes its rows in order.

#include "lib/kernels/rows.h"

namespace trainyard {

// One head. With S its state, for each position in turn:
//   S ×= decay;  S += key ⊗ write × (value − key · S);  out = query · S
struct DeltaRule {
  Rows queries, keys;            // [positions][K]
  Rows values, out;              // [positions][V]
  const float *decays, *writes;  // For each position.
  float* state;                  // DeltaStateSize floats, 64-byte aligned, and at first zero.
};

inline constexpr size_t kStateColumns = 64;
constexpr size_t DeltaStateSize(size_t key_width, size_t value_width) {
  return key_width * ((value_width + kStateColumns - 1) / kStateColumns * kStateColumns);
}

struct RecurrentKernels {
  // In place: each channel becomes SiLU of a weighted sum of its last `weights.count` values. Those
  // before the first row are in `history`, oldest first, which has one row less than `weights`.
  void (*convolve)(const Rows& channels, const Rows& weights, const Rows& history);

  void (*apply_delta_rule)(const DeltaRule& rule);
};

}  // namespace trainyard
