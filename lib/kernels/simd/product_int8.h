#pragma once

// For product.cc: rounding weights and activations to whole numbers, and the way back from their
// sums.

#include "lib/kernels/simd/product_steps.h"

namespace trainyard {
namespace {

void NarrowPanel(const float* panel, size_t inputs, const Panels& to, size_t index, float* max_norm,
                 float* max_error) {
  char* out = to.data + index * to.steps * to.step_bytes;
  const size_t step_inputs = InputsPerStep(to.storage);
  Floats worst_norm = hn::Zero(kF), worst_error = hn::Zero(kF);
  for (size_t column = 0; column < kPanelWidth; column += kLanes) {
    const auto load = [&](size_t input) {
      return input < inputs ? hn::Load(kF, panel + input * kPanelWidth + column) : hn::Zero(kF);
    };
    Floats max = Splat(1e-30F), norm = hn::Zero(kF), error = hn::Zero(kF);
    for (size_t input = 0; input < inputs; ++input) max = hn::Max(max, hn::Abs(load(input)));
    const Floats scale = hn::Div(max, Splat(127)), inverse = hn::Div(Splat(127), max);
    Ints sum = hn::Zero(kI);
    for (size_t s = 0; s < to.steps; ++s) {
      Ints word = hn::Zero(kI);
      for (size_t i = step_inputs; i > 0; --i) {
        const Floats weight = load(step_inputs * s + i - 1);
        const Ints level = Nearest(hn::Mul(weight, inverse));
        const Floats lost = hn::NegMulAdd(hn::ConvertTo(kF, level), scale, weight);
        norm = hn::MulAdd(weight, weight, norm);
        error = hn::MulAdd(lost, lost, error);
        sum = hn::Add(sum, level);
        word = hn::Or(hn::ShiftLeft<8>(word), hn::And(level, hn::Set(kI, 255)));
      }
      char* at = out + s * to.step_bytes + step_inputs * column;
      if (step_inputs == 4) {
        hn::StoreU(word, kI, reinterpret_cast<int32_t*>(at));
      } else {
        StoreHalfWords(hn::ShiftRight<16>(hn::ShiftLeft<16>(word)), at);
      }
    }
    hn::StoreU(scale, kF, to.scales + index * kPanelWidth + column);
    hn::StoreU(sum, kI, to.sums + index * kPanelWidth + column);
    worst_norm = hn::Max(worst_norm, norm);
    worst_error = hn::Max(worst_error, error);
  }
  *max_norm = __builtin_sqrtf(Largest(worst_norm));
  *max_error = __builtin_sqrtf(Largest(worst_error));
}

int32_t LargestByte() {
#if HWY_TARGET == HWY_AVX3
  if (__builtin_cpu_supports("avx512vnni")) return VnniStep::kLargestByte;
#endif
  return Int8Step::kLargestByte;
}

// The size up to which bytes are to reach: as small as leaves few enough outliers.
float ReachOfBytes(const float* row, size_t count, float largest) {
  const auto leaves_few = [&](float reach) {
    Ints beyond = hn::Zero(kI);
    for (size_t i = 0; i < count; i += kLanes) {
      const auto is_beyond = hn::Gt(hn::Abs(LoadSome(row + i, count - i)), Splat(reach));
      beyond = hn::Sub(beyond, hn::BitCast(kI, hn::VecFromMask(kF, is_beyond)));
    }
    return static_cast<size_t>(hn::GetLane(hn::SumOfLanes(kI, beyond))) <=
           count / RoundedRow::kInputsPerOutlier;
  };
  float reach = largest;
  while (reach > largest / 4096 && leaves_few(reach / 2)) reach /= 2;
  return reach;
}

constexpr float Larger(float a, float b) { return a > b ? a : b; }

// Of a row whose values are from -`below` to `above`. `rounded.scale` comes in as its least.
void RoundToBytes(const float* row, size_t count, float below, float above, RoundedRow& rounded,
                  float* out) {
  constexpr hn::Rebind<uint8_t, FloatTag> kBytes;
  const float reach = ReachOfBytes(row, count, Larger(above, below));
  above = above < reach ? above : reach;
  below = below < reach ? below : reach;
  const int32_t largest_byte = LargestByte();  // One is spare, for rounding.
  rounded.scale = Larger(rounded.scale, (above + below) / static_cast<float>(largest_byte - 1));
  const Floats inverse = Splat(1 / rounded.scale);
  const Ints zero = Nearest(hn::Mul(Splat(below), inverse));
  rounded.zero = hn::GetLane(zero);
  float* const outliers = out + (count + 3) / 4 + sizeof rounded / 4;
  for (size_t i = 0; i < count; i += kLanes) {
    const Ints wanted = hn::Add(Nearest(hn::Mul(LoadSome(row + i, count - i), inverse)), zero);
    const Ints byte = hn::Min(hn::Max(wanted, hn::Zero(kI)), hn::Set(kI, largest_byte));
    hn::StoreU(hn::DemoteTo(kBytes, byte), kBytes, reinterpret_cast<uint8_t*>(out) + i);
    if (hn::AllTrue(kI, hn::Eq(wanted, byte))) continue;
    int32_t excess[kLanes];
    hn::StoreU(hn::Sub(wanted, byte), kI, excess);
    for (size_t lane = 0; lane < kLanes; ++lane) {
      if (excess[lane] == 0) continue;
      const RoundedRow::Outlier outlier = {static_cast<int32_t>(i + lane), excess[lane]};
      __builtin_memcpy(outliers + 2 * rounded.outliers++, &outlier, sizeof outlier);
    }
  }
}

void RoundRow(Storage storage, const float* row, size_t count, float* out) {
  Floats above = hn::Zero(kF), below = hn::Zero(kF), sizes = hn::Zero(kF);
  for (size_t i = 0; i < count; i += kLanes) {
    const Floats x = LoadSome(row + i, count - i);
    above = hn::Max(above, x);
    below = hn::Max(below, hn::Neg(x));
    sizes = hn::Add(sizes, hn::Abs(x));
  }
  // The sum of the numbers' sizes times 127 must fit in 32 bits, rounding included.
  RoundedRow rounded = {Larger(1e-30F, Total(sizes) / (16e6F - static_cast<float>(count)))};
  if (!(rounded.scale < kInfinity)) {
    rounded.scale = __builtin_nanf("");
  } else if (storage == Storage::kInt8) {
    RoundToBytes(row, count, Largest(below), Largest(above), rounded, out);
  } else {
    rounded.scale = Larger(rounded.scale, Largest(hn::Max(above, below)) / 32767);
    const Floats inverse = Splat(1 / rounded.scale);
    for (size_t i = 0; i < count + count % 2; i += kLanes) {
      StoreHalfWords(Nearest(hn::Mul(LoadSome(row + i, count - i), inverse)),
                     reinterpret_cast<int16_t*>(out) + i);
    }
  }
  const size_t step_inputs = InputsPerStep(storage);
  __builtin_memcpy(out + (count + step_inputs - 1) / step_inputs, &rounded, sizeof rounded);
}

// Turns the sums of one row's numbers over panel `index` into float32 products, in place.
HWY_INLINE void FinishInt8Sums(const float* row, const Panels& weights, size_t index, float* tile) {
  RoundedRow rounded;
  __builtin_memcpy(&rounded, row + weights.steps, sizeof rounded);
  const char* panel = weights.data + index * weights.steps * weights.step_bytes;
  Ints sums[kTileVectors];
  TRAINYARD_UNROLLED
  for (size_t v = 0; v < kTileVectors; ++v) {
    const Ints of_weights = hn::LoadU(kI, weights.sums + index * kPanelWidth + v * kLanes);
    sums[v] = hn::Sub(hn::BitCast(kI, hn::Load(kF, tile + v * kLanes)),
                      hn::Mul(of_weights, hn::Set(kI, rounded.zero)));
  }
  const float* outlier_at = row + weights.steps + sizeof rounded / 4;
  for (int32_t i = 0; i < rounded.outliers; ++i, outlier_at += 2) {
    RoundedRow::Outlier outlier;
    __builtin_memcpy(&outlier, outlier_at, sizeof outlier);
    const auto input = static_cast<size_t>(outlier.input);
    const char* step = panel + input / 4 * kPanelWidth * 4;
    TRAINYARD_UNROLLED
    for (size_t v = 0; v < kTileVectors; ++v) {
      const Ints weight = SignedByte(Int8Step::LoadWeights(step + 4 * v * kLanes, 0), input % 4);
      sums[v] = hn::Add(sums[v], hn::Mul(weight, hn::Set(kI, outlier.excess)));
    }
  }
  TRAINYARD_UNROLLED
  for (size_t v = 0; v < kTileVectors; ++v) {
    const Floats scales = hn::LoadU(kF, weights.scales + index * kPanelWidth + v * kLanes);
    hn::Store(hn::Mul(hn::ConvertTo(kF, sums[v]), hn::Mul(Splat(rounded.scale), scales)), kF,
              tile + v * kLanes);
  }
}

}  // namespace
}  // namespace trainyard
