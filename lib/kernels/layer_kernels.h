#pragma once

// A transformer layer's arithmetic apart from its products. Each call runs on one thread, and a
// row's result does not depend on which rows are computed with it.
// Use them as Dispatch<LayerKernels>().attend(...).

#include <cstddef>

#include "lib/kernels/activation.h"
#include "lib/kernels/rows.h"

namespace trainyard {

// Keys and values are kept in pages of this many positions. Within a page, one head has
//   keys    [head_dim][kPageTokens]
//   values  [kPageTokens][PaddedHeadDim(head_dim)]
//
// A paired head takes half that room: it is stored as one of head_dim / 2, whose 32-bit word i
// holds elements i and i + head_dim / 2 as bfloat16.
inline constexpr size_t kPageTokens = 16, kMaxPairedHeadDim = 256;
constexpr bool CanPairHead(size_t head_dim) {
  return head_dim % 32 == 0 && head_dim <= kMaxPairedHeadDim;
}
[[gnu::always_inline]] constexpr size_t PaddedHeadDim(size_t head_dim) {
  return (head_dim + 15) / 16 * 16;
}

// Floats of scratch space for attending over `key_count` keys.
constexpr size_t AttentionScratchSize(size_t key_count) {
  return 6 * (key_count + 2 * kPageTokens);
}

// One head: out = softmax(scale × queries · keysᵀ + bias) · values.
struct Attention {
  Rows queries, out;          // [count][head_dim]
  const float* const* pages;  // 64-byte aligned, as are the two offsets.
  size_t keys_offset, values_offset;
  size_t key_count;
  size_t first_position = 0;  // Of query 0; the others follow it.
  bool causal = false;
  size_t window = 0;  // If causal and not 0, only keys at a smaller distance are seen.
  float scale = 1;
  // Null, or indexed by key position minus query position, with kPageTokens to spare at each end.
  const float* bias = nullptr;
  float* scratch = nullptr;
  bool paired = false;
  // The queries are those of several heads, all at first_position, and not of one head.
  bool across_heads = false;
  float cap = 0;  // If not 0, a scaled score s becomes cap × tanh(s / cap).
  // Null, or for each head a score that joins the softmax and has no value.
  const float* sinks = nullptr;
};

struct Norm {
  const float *scale = nullptr, *bias = nullptr;  // Both are optional.
  bool subtracts_mean = false;                    // LayerNorm does; RMSNorm does not.
  float epsilon = 0;
};

struct LayerKernels {
  void (*attend)(const Attention& attention);

  // Each row of `in` as the half as many words of a paired head.
  void (*pair)(const Rows& in, const Rows& out);

  // `out` may be `in`.
  void (*normalize)(const Rows& in, const Norm& norm, const Rows& out);

  // Rotary positions, in place: in each row, element i and element i + width/2 turn by an angle.
  // `turns` is [width/2] cosines and then [width/2] sines.
  void (*rotate)(const Rows& heads, const float* turns);

  // values ×= activation(gates)
  void (*gate)(const Rows& values, const Rows& gates, Activation activation);

  // to = (to + factor × from) × scale
  void (*add)(const Rows& from, float factor, const Rows& to, float scale);
};

}  // namespace trainyard
