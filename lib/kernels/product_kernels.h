#pragma once

// The per-instruction-set half of matmul.h and output_layer.h.

#include <cstddef>
#include <cstdint>

#include "lib/kernels/rows.h"

namespace trainyard {

// How weights are kept, and so how a product is computed.
enum class Precision {
  kFloat32,
  kBfloat16,  // Weights and activations are rounded to bfloat16; sums are float32.
  kInt8,      // int8 weights, scaled per output; int16 activations, scaled per row; exact sums.
};

enum class Activation { kNone, kRelu, kGeluTanh, kGeluErf, kSilu };

// What becomes of each sum s = input · weight + bias.
struct Epilogue {
  enum Kind {
    kStore,     // out = activation(s)
    kGate,      // out = activation(s of the gate) × s of its partner
    kAdd,       // out += scale × s
    kPanelMax,  // out[panel] = the largest s of that panel
  };
  Kind kind = kStore;
  Activation activation = Activation::kNone;
  float scale = 1;
};

// Packed weights are a row of panels, each for `panel_width` outputs. A panel is a list of steps,
// and a step holds each output's weight for one input (float32) or two (bfloat16, int8).
struct Panels {
  Precision precision = Precision::kFloat32;
  char* data = nullptr;
  size_t steps = 0, step_bytes = 0;
  float* bias = nullptr;    // For each packed column.
  float* scales = nullptr;  // The same; int8 only.
};

inline constexpr size_t kMaxBlockRows = 192;

// One thread's share of a product.
struct ProductBlock {
  Panels weights;
  size_t first_panel, panel_count;
  Rows input;               // At most kMaxBlockRows, with one 32-bit word for each step.
  const float* row_scales;  // int8 only.
  Rows out;                 // Column 0 belongs to first_panel.
  Epilogue epilogue;
};

struct RowSummary {
  float max;
  float sum;
  float sum_of_exp;  // Of each value minus the largest.
};

struct ProductKernels {
  size_t panel_width;  // At most 64.
  void (*multiply)(const ProductBlock& block);

  // Converts `count` activations to the 16-bit pairs of a narrow precision; returns their scale.
  float (*narrow_row)(Precision precision, const float* row, size_t count, void* out);
  // Converts one float32 panel of `inputs` steps. For int8 it also gives, over the panel's outputs,
  // the largest Euclidean norm of the weights and of their rounding errors.
  void (*narrow_panel)(const float* panel, size_t inputs, const Panels& to, size_t index,
                       float* max_norm, float* max_error);

  RowSummary (*summarize)(const float* values, size_t count, bool with_sum_of_exp);

  // Does nothing but multiply-adds in registers, and returns how many operations that was.
  double (*spin)(size_t rounds);
};

}  // namespace trainyard
