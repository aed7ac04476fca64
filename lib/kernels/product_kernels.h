#pragma once

// The per-instruction-set half of matmul.h and output_layer.h.

#include <cstddef>
#include <cstdint>

#include "lib/kernels/activation.h"
#include "lib/kernels/rows.h"

namespace trainyard {

// How exact a product is asked to be.
enum class Precision {
  kFloat32,
  // Weights are rounded to bfloat16, and so are activations where the processor multiplies such
  // numbers itself. Sums are float32.
  kBfloat16,
  kInt8,  // int8 weights, scaled per output; activations as a RoundedRow; exact sums.
};

// How weights are kept. Widening the first four gives the bits that float32 weights would. kInt8
// takes its input as bytes, and kInt8Pairs, which is slower and nearer, as 16-bit numbers.
enum class Storage { kFloat32, kBfloat16, kFloat16, kMxfp4, kInt8, kInt8Pairs };
[[gnu::always_inline]] constexpr bool IsInt8(Storage storage) { return storage >= Storage::kInt8; }

// MXFP4 has four bits for each weight, the first of a byte's two in its low half, and for each
// block of 32 inputs a byte that holds 127 plus the exponent of their scale.
inline constexpr size_t kMxfp4Block = 32;

// What becomes of each sum s = input · weight + bias.
struct Epilogue {
  enum Kind {
    kStore,     // out = activation(s)
    kGate,      // out = activation(s of the gate) × s of its partner
    kAdd,       // out += scale × s
    kPanelMax,  // out[panel] = the largest s of that panel
    // With g a gate's s, cut off at `limit`, and p its partner's, kept within ± `limit`:
    // out = g × sigmoid(scale × g) × (p + 1)
    kClampedGate,
    kCap,  // out = limit × tanh(s / limit)
  };
  Kind kind = kStore;
  Activation activation = Activation::kNone;
  float scale = 1, limit = 0;

  [[gnu::always_inline]] bool gates() const { return kind == kGate || kind == kClampedGate; }
};

// Packed weights are a row of panels, each for `panel_width` outputs. A panel is a list of steps,
// and a step holds each output's weights for this many inputs. An MXFP4 step is four rows of 32-bit
// words, and then the scales.
[[gnu::always_inline]] constexpr size_t InputsPerStep(Storage storage) {
  if (storage == Storage::kMxfp4) return kMxfp4Block;
  if (storage == Storage::kInt8) return 4;
  return storage == Storage::kBfloat16 || storage == Storage::kInt8Pairs ? 2 : 1;
}

// int8 weights take a row of the input as whole numbers, a word for each step, followed by this and
// its outliers. A value is `scale` × (its number - `zero` + any outlier's `excess`). So the few
// large activations of a transformer keep their bits, and do not coarsen the others.
struct RoundedRow {
  struct Outlier {
    int32_t input, excess;
  };
  static constexpr size_t kInputsPerOutlier = 128;  // At least.

  float scale;
  int32_t zero, outliers, unused;  // Four words, which no store of a vector of bytes passes.

  // The room for it all, in 32-bit words.
  [[gnu::always_inline]] static constexpr size_t Words(size_t steps) {
    return steps + 16 + 2 * (4 * steps / kInputsPerOutlier);
  }
};

struct Panels {
  Storage storage = Storage::kFloat32;
  bool narrows_input = false;  // Whether the input comes from narrow_row, or for int8 round_row.
  char* data = nullptr;
  size_t steps = 0, step_bytes = 0;
  float* bias = nullptr;    // For each packed column.
  float* scales = nullptr;  // The same; int8 only,
  int32_t* sums = nullptr;  // as is the sum of each column's weights.
};

inline constexpr size_t kMaxBlockRows = 192;

// One thread's share of a product.
struct ProductBlock {
  Panels weights;
  size_t first_panel, panel_count;
  Rows input;  // At most kMaxBlockRows.
  Rows out;    // Column 0 belongs to first_panel.
  Epilogue epilogue;
  // If not null, each sum goes on over these float32 weights and `more_input`, and is then
  // multiplied by their `scales`.
  const Panels* more = nullptr;
  Rows more_input;
};

struct RowSummary {
  float max;
  float sum;
  float sum_of_exp;  // Of each value minus the largest.
};

struct ProductKernels {
  size_t panel_width;  // At most 64.
  void (*multiply)(const ProductBlock& block);

  bool (*multiplies_bfloat16)();

  // Converts `count` numbers to bfloat16 or float16. `out` needs room for 16 more.
  void (*narrow_row)(Storage storage, const float* row, size_t count, void* out);
  // For weights in int8; see RoundedRow.
  void (*round_row)(Storage storage, const float* row, size_t count, float* out);
  // One panel as float32: [inputs][panel_width].
  void (*widen_panel)(const Panels& from, size_t index, float* out);
  // Rounds one float32 panel of `inputs` steps to int8. It also gives, over the panel's outputs,
  // the largest Euclidean norm of the weights and of their rounding errors.
  void (*narrow_panel)(const float* panel, size_t inputs, const Panels& to, size_t index,
                       float* max_norm, float* max_error);

  RowSummary (*summarize)(const float* values, size_t count, bool with_sum_of_exp);

  // Does nothing but multiply-adds in registers, and returns how many operations that was.
  double (*spin)(size_t rounds);
};

}  // namespace trainyard
