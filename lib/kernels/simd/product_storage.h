#pragma once

// For product.cc: conversions between float32 and the narrower floating-point forms.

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

void NarrowRow(Storage storage, const float* row, size_t count, void* out) {
  for (size_t i = 0; i < count + count % 2; i += kLanes) {
    const Floats x = LoadSome(row + i, count - i);
    hn::StoreU(storage == Storage::kFloat16 ? hn::BitCast(kHalfWords, hn::DemoteTo(kHalfFloats, x))
                                            : hn::DemoteTo(kHalfWords, ToBfloat16(x)),
               kHalfWords, static_cast<int16_t*>(out) + i);
  }
}

}  // namespace
}  // namespace trainyard
