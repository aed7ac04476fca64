#pragma once

// For product.cc: one step of a product in each precision, and the conversions to the narrow ones.

#include "lib/kernels/product_kernels.h"
#include "lib/kernels/simd/math.h"

namespace trainyard {
namespace {

constexpr size_t kPanelWidth = kTileVectors * kLanes;
constexpr hn::Rebind<int16_t, FloatTag> kHalfWords;  // As many lanes as Ints.

struct Float32Step {
  using SumTag = FloatTag;
  static constexpr size_t kWeightBytes = 4;
  static Floats LoadWeights(const char* at) {
    return hn::Load(kF, reinterpret_cast<const float*>(at));
  }
  static Floats LoadInput(const float* at) { return Splat(*at); }
  static Floats MulAdd(Floats a, Floats b, Floats sum) { return hn::MulAdd(a, b, sum); }
};

// Each 32-bit lane holds two bfloat16 numbers.
struct Bfloat16Step : Float32Step {
  static Floats Low(Floats pair) {
    return hn::BitCast(kF, hn::ShiftLeft<16>(hn::BitCast(kI, pair)));
  }
  static Floats High(Floats pair) { return hn::And(pair, hn::BitCast(kF, hn::Set(kI, -65536))); }
  static Floats MulAdd(Floats a, Floats b, Floats sum) {
    return hn::MulAdd(Low(a), Low(b), hn::MulAdd(High(a), High(b), sum));
  }
};

// Each lane of the input holds two int16 numbers, and each weight is two int8 numbers.
struct Int8Step {
  using SumTag = hn::RebindToSigned<FloatTag>;
  static constexpr size_t kWeightBytes = 2;
  static Ints LoadInput(const float* at) { return hn::BitCast(kI, Splat(*at)); }
#if HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_AVX3
  static Ints LoadWeights(const char* at) {
    constexpr hn::Repartition<int16_t, FloatTag> kPairs;
    constexpr hn::Rebind<int8_t, decltype(kPairs)> kBytes;
    return hn::BitCast(
        kI, hn::PromoteTo(kPairs, hn::Load(kBytes, reinterpret_cast<const int8_t*>(at))));
  }
  static Ints MulAdd(Ints a, Ints b, Ints sum) {
    // As one unit, or the compiler hoists all the products of a step and spills the sums.
    Ints products;
    asm("vpmaddwd %3, %2, %1\n\tvpaddd %1, %0, %0"
        : "+v"(sum.raw), "=&v"(products.raw)
        : "v"(a.raw), "v"(b.raw));
    return sum;
  }
#else
  static Ints LoadWeights(const char* at) {
    return hn::PromoteTo(kI, hn::LoadU(kHalfWords, reinterpret_cast<const int16_t*>(at)));
  }
  static Ints MulAdd(Ints a, Ints b, Ints sum) {
    const Ints low =
        hn::Mul(hn::ShiftRight<16>(hn::ShiftLeft<16>(a)), hn::ShiftRight<24>(hn::ShiftLeft<24>(b)));
    return hn::Add(sum, hn::Add(low, hn::Mul(hn::ShiftRight<16>(a), hn::ShiftRight<8>(b))));
  }
#endif
};

#if HWY_TARGET == HWY_AVX3
// Not every AVX-512 processor has these two, so the compiler must not be told of them.
struct VnniStep : Int8Step {
  static Ints MulAdd(Ints a, Ints b, Ints sum) {
    asm("vpdpwssd %2, %1, %0" : "+v"(sum.raw) : "v"(a.raw), "v"(b.raw));
    return sum;
  }
};
struct NativeBfloat16Step : Float32Step {
  static Floats MulAdd(Floats a, Floats b, Floats sum) {
    asm("vdpbf16ps %2, %1, %0" : "+v"(sum.raw) : "v"(a.raw), "v"(b.raw));
    return sum;
  }
};
#endif

HWY_INLINE void StoreHalfWords(Ints values, void* to) {
  hn::StoreU(hn::DemoteTo(kHalfWords, values), kHalfWords, static_cast<int16_t*>(to));
}

float NarrowRow(Precision precision, const float* row, size_t count, void* out) {
  float scale = 1;
  if (precision == Precision::kInt8) {
    Floats max = hn::Zero(kF), sum = hn::Zero(kF);
    for (size_t i = 0; i < count; i += kLanes) {
      const Floats size = hn::Abs(LoadSome(row + i, count - i));
      max = hn::Max(max, size);
      sum = hn::Add(sum, size);
    }
    // Each value must fit 16 bits, and their sum times 127 must fit 32, rounding included.
    const float for_sum = Total(sum) / (16e6F - static_cast<float>(count));
    scale = Largest(max) / 32767 > for_sum ? Largest(max) / 32767 : for_sum;
    if (scale < 1e-30F) scale = 1e-30F;
  }
  const Floats inverse = Splat(1 / scale);
  for (size_t i = 0; i < count + count % 2; i += kLanes) {
    const Floats x = LoadSome(row + i, count - i);
    StoreHalfWords(precision == Precision::kInt8 ? Nearest(hn::Mul(x, inverse)) : ToBfloat16(x),
                   static_cast<int16_t*>(out) + i);
  }
  return scale;
}

void NarrowPanel(const float* panel, size_t inputs, const Panels& to, size_t index, float* max_norm,
                 float* max_error) {
  char* out = to.data + index * to.steps * to.step_bytes;
  Floats worst_norm = hn::Zero(kF), worst_error = hn::Zero(kF);
  for (size_t column = 0; column < kPanelWidth; column += kLanes) {
    const auto load = [&](size_t input) {
      return input < inputs ? hn::Load(kF, panel + input * kPanelWidth + column) : hn::Zero(kF);
    };
    if (to.precision == Precision::kBfloat16) {
      for (size_t s = 0; s < to.steps; ++s) {
        hn::Store(PairBfloat16(load(2 * s), load(2 * s + 1)), kF,
                  reinterpret_cast<float*>(out + s * to.step_bytes) + column);
      }
      continue;
    }
    Floats max = Splat(1e-30F), norm = hn::Zero(kF), error = hn::Zero(kF);
    for (size_t input = 0; input < inputs; ++input) max = hn::Max(max, hn::Abs(load(input)));
    const Floats scale = hn::Div(max, Splat(127)), inverse = hn::Div(Splat(127), max);
    hn::StoreU(scale, kF, to.scales + index * kPanelWidth + column);
    const auto round = [&](Floats weight) {
      const Ints level = Nearest(hn::Mul(weight, inverse));
      const Floats lost = hn::NegMulAdd(hn::ConvertTo(kF, level), scale, weight);
      norm = hn::MulAdd(weight, weight, norm);
      error = hn::MulAdd(lost, lost, error);
      return level;
    };
    for (size_t s = 0; s < to.steps; ++s) {
      const Ints low = hn::And(round(load(2 * s)), hn::Set(kI, 0xFF));
      StoreHalfWords(hn::Or(low, hn::ShiftLeft<8>(round(load(2 * s + 1)))),
                     out + s * to.step_bytes + 2 * column);
    }
    worst_norm = hn::Max(worst_norm, norm);
    worst_error = hn::Max(worst_error, error);
  }
  *max_norm = __builtin_sqrtf(Largest(worst_norm));
  *max_error = __builtin_sqrtf(Largest(worst_error));
}

}  // namespace
}  // namespace trainyard
