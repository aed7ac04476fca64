#pragma once

#include "lib/kernels/activation.h"
#include "lib/kernels/simd/math.h"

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
    case Activation::kSigmoid:
      return TimesSigmoid(Splat(1), x);
    default:
      return x;
  }
}

// limit × tanh(x / limit). A NaN stays one.
HWY_INLINE Floats Capped(Floats x, float limit) {
  const Floats share = TimesSigmoid(Splat(2 * limit), hn::Mul(x, Splat(2 / limit)));
  return hn::Add(hn::Sub(share, Splat(limit)), hn::Sub(x, x));
}

}  // namespace
}  // namespace trainyard
