#pragma once

// For product.cc: conversions between float32 and the narrow forms of weights and activations.

#include "lib/kernels/simd/product_steps.h"

namespace trainyard {
namespace {

// The low four bits of each lane: a sign, and one of 0, 0.5, 1, 1.5, 2, 3, 4 and 6.
HWY_INLINE Floats FromFloat4(Ints code) {
  const Ints size = hn::And(code, hn::Set(kI, 7));
  const Ints sign = hn::ShiftLeft<31>(hn::ShiftRight<3>(code));
  const Floats value =
      hn::IfThenElse(hn::RebindMask(kF, hn::Lt(size, hn::Set(kI, 2))),
                     hn::Mul(hn::ConvertTo(kF, size), Splat(0.5F)),
                     hn::BitCast(kF, hn::ShiftLeft<22>(hn::Add(size, hn::Set(kI, 252)))));
  return hn::Or(value, hn::BitCast(kF, sign));
}

// Writes `steps` steps, from `at` on, as [inputs][kPanelWidth]. Not for int8.
void WidenSteps(const Panels& from, const char* at, size_t steps, float* out) {
  const auto words = [&](size_t index) {
    return hn::LoadU(kI, reinterpret_cast<const int32_t*>(at) + index);
  };
  const Storage storage = from.storage;
  const size_t step_bytes = from.step_bytes;
  for (; steps > 0; --steps, at += step_bytes, out += InputsPerStep(storage) * kPanelWidth) {
    for (size_t c = 0; c < kPanelWidth; c += kLanes) {
      const auto store = [&](size_t input, Floats values) {
        hn::Store(values, kF, out + input * kPanelWidth + c);
      };
      if (storage == Storage::kFloat32) {
        store(0, hn::BitCast(kF, words(c)));
      } else if (storage == Storage::kBfloat16) {
        for (size_t part = 0; part < 2; ++part)
          store(part, Bfloat16Step::LoadWeights(at + 4 * c, part));
      } else if (storage == Storage::kFloat16) {
        store(0, Float16Step::LoadWeights(at + 2 * c, 0));
      } else {
        const auto* exponents = reinterpret_cast<const uint8_t*>(at) + 16 * kPanelWidth + c;
        const Floats scale =
            hn::BitCast(kF, hn::ShiftLeft<23>(hn::PromoteTo(
                                kI, hn::LoadU(hn::Rebind<uint8_t, FloatTag>(), exponents))));
        for (size_t word = 0; word < 4; ++word) {
          Ints codes = words(word * kPanelWidth + c);
          TRAINYARD_UNROLLED
          for (size_t i = 0; i < 8; ++i, codes = hn::ShiftRight<4>(codes))
            store(8 * word + i, hn::Mul(FromFloat4(codes), scale));
        }
      }
    }
  }
}

void WidenPanel(const Panels& from, size_t index, float* out) {
  WidenSteps(from, from.data + index * from.steps * from.step_bytes, from.steps, out);
}

HWY_INLINE void StoreHalfWords(Ints values, void* to) {
  hn::StoreU(hn::DemoteTo(kHalfWords, values), kHalfWords, static_cast<int16_t*>(to));
}

float NarrowRow(Storage storage, const float* row, size_t count, void* out) {
  float scale = 1;
  if (storage == Storage::kInt8) {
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
    int16_t* to = static_cast<int16_t*>(out) + i;
    if (storage == Storage::kFloat16) {
      hn::StoreU(hn::BitCast(kHalfWords, hn::DemoteTo(kHalfFloats, x)), kHalfWords, to);
    } else {
      StoreHalfWords(storage == Storage::kInt8 ? Nearest(hn::Mul(x, inverse)) : ToBfloat16(x), to);
    }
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
