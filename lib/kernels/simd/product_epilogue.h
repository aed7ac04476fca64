#pragma once

// For product.cc: from a finished tile of sums to the output.

#include "lib/kernels/product_kernels.h"
#include "lib/kernels/simd/math.h"
#include "lib/kernels/simd/product_steps.h"

namespace trainyard {
namespace {

// x × sigmoid(y)
HWY_INLINE Floats TimesSigmoid(Floats x, Floats y) {
  return hn::Div(x, hn::Add(Splat(1), Exp(hn::Neg(y))));
}

// x × Φ(x), by formula 7.1.26 of Abramowitz and Stegun.
HWY_INLINE Floats ExactGelu(Floats x) {
  const Floats z = hn::Mul(hn::Abs(x), Splat(0.70710678F));
  const Floats t = hn::Div(Splat(1), hn::MulAdd(z, Splat(0.3275911F), Splat(1)));
  Floats series = Splat(1.061405429F);
  constexpr float kTerms[] = {-1.453152027F, 1.421413741F, -0.284496736F, 0.254829592F, 0};
  for (const float term : kTerms) series = hn::MulAdd(series, t, Splat(term));
  const Floats tail = hn::Mul(hn::Mul(series, Splat(0.5F)), Exp(hn::Neg(hn::Mul(z, z))));
  return hn::Mul(x, hn::IfThenElse(hn::Lt(x, hn::Zero(kF)), tail, hn::Sub(Splat(1), tail)));
}

HWY_INLINE Floats Activate(Activation activation, Floats x) {
  switch (activation) {
    case Activation::kRelu:
      return hn::IfThenZeroElse(hn::Lt(x, hn::Zero(kF)), x);  // Unlike Max, this keeps a NaN.
    case Activation::kGeluTanh:                               // (1 + tanh u) / 2 is sigmoid 2u.
      return TimesSigmoid(
          x, hn::Mul(x, hn::MulAdd(hn::Mul(x, x), Splat(0.0713548163F), Splat(1.5957691216F))));
    case Activation::kGeluErf:
      return ExactGelu(x);
    case Activation::kSilu:
      return TimesSigmoid(x, x);
    default:
      return x;
  }
}

// `panel` and `first_row` count from the start of the block.
void FinishTile(const ProductBlock& block, size_t panel, size_t first_row, size_t rows,
                const float* tile) {
  const Epilogue epilogue = block.epilogue;
  const size_t packed_column = (block.first_panel + panel) * kPanelWidth;
  const float* bias = block.weights.bias + packed_column;
  const bool is_int8 = block.weights.precision == Precision::kInt8;
  const float* scales = is_int8 ? block.weights.scales + packed_column : nullptr;
  for (size_t row = first_row; row < first_row + rows; ++row, tile += kPanelWidth) {
    const Floats row_scale = Splat(is_int8 ? block.row_scales[row] : 1);
    const auto sum = [&](size_t column) {
      Floats value = hn::Load(kF, tile + column);
      if (is_int8) {
        value = hn::Mul(hn::ConvertTo(kF, hn::BitCast(kI, value)),
                        hn::Mul(row_scale, hn::Load(kF, scales + column)));
      }
      return hn::Add(value, hn::Load(kF, bias + column));
    };
    float* out = block.out[row];
    if (epilogue.kind == Epilogue::kStore) {
      out += panel * kPanelWidth;
      for (size_t c = 0; c < kPanelWidth; c += kLanes) {
        hn::StoreU(Activate(epilogue.activation, sum(c)), kF, out + c);
      }
    } else if (epilogue.kind == Epilogue::kGate) {
      constexpr size_t kHalf = kPanelWidth / 2;
      out += panel * kHalf;
      for (size_t c = 0; c < kHalf; c += kLanes) {
        hn::StoreU(hn::Mul(Activate(epilogue.activation, sum(c)), sum(kHalf + c)), kF, out + c);
      }
    } else if (epilogue.kind == Epilogue::kAdd) {
      out += panel * kPanelWidth;
      for (size_t c = 0; c < kPanelWidth; c += kLanes) {
        hn::StoreU(hn::MulAdd(sum(c), Splat(epilogue.scale), hn::LoadU(kF, out + c)), kF, out + c);
      }
    } else {
      Floats max = sum(0);
      for (size_t c = kLanes; c < kPanelWidth; c += kLanes) max = hn::Max(max, sum(c));
      out[panel] = Largest(max);
    }
  }
}

}  // namespace
}  // namespace trainyard
