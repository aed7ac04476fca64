#pragma once

// Vector helpers for the files of this folder.

#include "lib/kernels/simd/target.h"

namespace trainyard {
namespace {

using FloatTag = hn::ScalableTag<float>;
using Floats = hn::Vec<FloatTag>;
constexpr FloatTag kF;
constexpr hn::RebindToSigned<FloatTag> kI;
using Ints = hn::Vec<decltype(kI)>;
constexpr size_t kLanes = hn::MaxLanes(kF);
constexpr float kInfinity = __builtin_inff();

// A register tile is kTileRows by kTileVectors, which leaves room for one step's operands.
#if HWY_TARGET == HWY_SCALAR
constexpr size_t kTileRows = 4, kTileVectors = 8;
#elif HWY_TARGET == HWY_AVX2
constexpr size_t kTileRows = 6, kTileVectors = 2;
#else
constexpr size_t kTileRows = 6, kTileVectors = 4;
#endif

#define TRAINYARD_UNROLLED _Pragma("GCC unroll 8")

template <size_t kValue>
struct Count {
  static constexpr size_t kIs = kValue;
};

// Calls body(Count<rows>()), for `rows` from 1 to kTileRows.
template <size_t kRows = kTileRows, typename Body>
HWY_INLINE void WithRowCount(size_t rows, const Body& body) {
  if constexpr (kRows > 1) {
    if (rows < kRows) return WithRowCount<kRows - 1>(rows, body);
  }
  body(Count<kRows>());
}

constexpr size_t Smaller(size_t a, size_t b) { return a < b ? a : b; }
HWY_INLINE Floats Splat(float value) { return hn::Set(kF, value); }
HWY_INLINE float Total(Floats v) { return hn::GetLane(hn::SumOfLanes(kF, v)); }
HWY_INLINE float Largest(Floats v) { return hn::GetLane(hn::MaxOfLanes(kF, v)); }

// Loads up to a vector from the `left` values that remain; the other lanes get `fill`.
HWY_INLINE Floats LoadSome(const float* from, size_t left, float fill = 0) {
  if (HWY_LIKELY(left >= kLanes)) return hn::LoadU(kF, from);
  float lanes[kLanes];
  for (size_t i = 0; i < kLanes; ++i) lanes[i] = i < left ? from[i] : fill;
  return hn::LoadU(kF, lanes);
}

HWY_INLINE void StoreSome(Floats v, float* to, size_t left) {
  if (HWY_LIKELY(left >= kLanes)) return hn::StoreU(v, kF, to);
  float lanes[kLanes];
  hn::StoreU(v, kF, lanes);
  __builtin_memcpy(to, lanes, left * sizeof(float));
}

// Rounds to the nearest integer, for magnitudes below 2^22.
HWY_INLINE Ints Nearest(Floats x) {
  const Floats shifter = Splat(0x1.8p23F);
  return hn::Sub(hn::BitCast(kI, hn::Add(x, shifter)), hn::BitCast(kI, shifter));
}

// e^x within 2e-7 relative for x up to 80, where it levels off. Below -80 it is exactly 0, which
// keeps slow denormal numbers out of what follows.
HWY_INLINE Floats Exp(Floats x) {
  const Floats clamped = hn::Min(hn::Max(x, Splat(-80)), Splat(80));
  const Ints n = Nearest(hn::Mul(clamped, Splat(1.44269504F)));
  const Floats whole = hn::ConvertTo(kF, n);
  // ln 2 in two parts, the first of which multiplies exactly.
  Floats r = hn::NegMulAdd(whole, Splat(0.693359375F), clamped);
  r = hn::NegMulAdd(whole, Splat(-2.12194440e-4F), r);
  Floats series = Splat(1.0F / 5040);
  constexpr float kTaylor[] = {1.0F / 720, 1.0F / 120, 1.0F / 24, 1.0F / 6, 0.5F, 1, 1};
  TRAINYARD_UNROLLED
  for (const float coefficient : kTaylor) series = hn::MulAdd(series, r, Splat(coefficient));
  const Floats power = hn::BitCast(kF, hn::ShiftLeft<23>(hn::Add(n, hn::Set(kI, 127))));
  return hn::IfThenZeroElse(hn::Lt(x, Splat(-80)), hn::Mul(series, power));
}

// The nearest bfloat16, ties to even, as a signed 16-bit pattern.
HWY_INLINE Ints ToBfloat16(Floats x) {
  const Ints bits = hn::BitCast(kI, x);
  const Ints odd = hn::And(hn::ShiftRight<16>(bits), hn::Set(kI, 1));
  return hn::ShiftRight<16>(hn::Add(bits, hn::Add(odd, hn::Set(kI, 0x7FFF))));
}

HWY_INLINE Floats PairBfloat16(Floats low, Floats high) {
  return hn::BitCast(kF, hn::Or(hn::And(ToBfloat16(low), hn::Set(kI, 0xFFFF)),
                                hn::ShiftLeft<16>(ToBfloat16(high))));
}

}  // namespace
}  // namespace trainyard
