#pragma once

// For product.cc: one step of a product in each precision. A step takes kParts words of
// each row of the input.

#include "lib/kernels/product_kernels.h"
#include "lib/kernels/simd/math.h"

namespace trainyard {
namespace {

constexpr size_t kPanelWidth = kTileVectors * kLanes;
constexpr hn::Rebind<int16_t, FloatTag> kHalfWords;  // As many lanes as Ints.

HWY_INLINE void StoreHalfWords(Ints values, void* to) {
  hn::StoreU(hn::DemoteTo(kHalfWords, values), kHalfWords, static_cast<int16_t*>(to));
}

struct Float32Step {
  using SumTag = FloatTag;
  static constexpr size_t kWeightBytes = 4, kParts = 1;
  static Floats LoadWeights(const char* at, size_t) {
    return hn::Load(kF, reinterpret_cast<const float*>(at));
  }
  static Floats LoadInput(const float* at) { return Splat(*at); }
  static Floats MulAdd(Floats a, Floats b, Floats sum) { return hn::MulAdd(a, b, sum); }
};

constexpr hn::Rebind<hwy::float16_t, FloatTag> kHalfFloats;

struct Float16Step : Float32Step {
  static constexpr size_t kWeightBytes = 2;
  static Floats LoadWeights(const char* at, size_t) {
    return hn::PromoteTo(kF, hn::LoadU(kHalfFloats, reinterpret_cast<const hwy::float16_t*>(at)));
  }
};

// Each 32-bit lane holds two bfloat16 weights, which are widened in their register.
struct Bfloat16Step : Float32Step {
  static constexpr size_t kParts = 2;
  static Floats LoadWeights(const char* at, size_t part) {
    asm volatile("" : "+r"(at));  // Each part loads anew: no register is free to keep the pairs in.
    const Ints pairs = hn::BitCast(kI, Float32Step::LoadWeights(at, 0));
    return hn::BitCast(kF,
                       part == 0 ? hn::ShiftLeft<16>(pairs) : hn::And(pairs, hn::Set(kI, -65536)));
  }
#if HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_AVX3
  // Kept in order, or the compiler interleaves the two parts and spills the sums.
  static Floats MulAdd(Floats a, Floats b, Floats sum) {
    asm volatile("vfmadd231ps %2, %1, %0" : "+v"(sum.raw) : "v"(a.raw), "v"(b.raw));
    return sum;
  }
#endif
};

// Byte `index` of each lane, with its sign.
HWY_INLINE Ints SignedByte(Ints words, int index) {
  return hn::ShiftRight<24>(hn::ShiftLeftSame(words, 24 - 8 * index));
}

// Each lane of the input holds four unsigned bytes of at most kLargestByte, and each lane of
// weights four signed ones.
struct Int8Step {
  using SumTag = hn::RebindToSigned<FloatTag>;
  static constexpr size_t kWeightBytes = 4, kParts = 1;
  static Ints LoadInput(const float* at) { return hn::BitCast(kI, Splat(*at)); }
  static Ints LoadWeights(const char* at, size_t) {
    return hn::BitCast(kI, Float32Step::LoadWeights(at, 0));
  }
#if HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_AVX3
  static constexpr int32_t kLargestByte = 127;  // So that two products fit in 16 bits.
  static Ints MulAdd(Ints a, Ints b, Ints sum) {
    constexpr uint64_t kFour = 0x0001000100010001;
    alignas(64) static constexpr uint64_t kOnes[] = {kFour, kFour, kFour, kFour,
                                                     kFour, kFour, kFour, kFour};
    // As one unit, or the compiler hoists all the products of a step and spills the sums.
    Ints products;
    asm("vpmaddubsw %3, %2, %1\n\tvpmaddwd %4, %1, %1\n\tvpaddd %1, %0, %0"
        : "+v"(sum.raw), "=&v"(products.raw)
        : "v"(a.raw), "v"(b.raw), "m"(kOnes));
    return sum;
  }
#else
  static constexpr int32_t kLargestByte = 255;
  static Ints MulAdd(Ints a, Ints b, Ints sum) {
    TRAINYARD_UNROLLED
    for (int i = 0; i < 4; ++i)
      sum = hn::Add(sum, hn::Mul(hn::And(SignedByte(a, i), hn::Set(kI, 255)), SignedByte(b, i)));
    return sum;
  }
#endif
};

// Each lane of the input holds two int16 numbers, and each weight is two int8 numbers.
struct Int8PairStep : Int8Step {
  static constexpr size_t kWeightBytes = 2;
#if HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_AVX3
  static Ints LoadWeights(const char* at, size_t) {
    constexpr hn::Repartition<int16_t, FloatTag> kPairs;
    constexpr hn::Rebind<int8_t, decltype(kPairs)> kBytes;
    return hn::BitCast(
        kI, hn::PromoteTo(kPairs, hn::Load(kBytes, reinterpret_cast<const int8_t*>(at))));
  }
  static Ints MulAdd(Ints a, Ints b, Ints sum) {
    Ints products;
    asm("vpmaddwd %3, %2, %1\n\tvpaddd %1, %0, %0"
        : "+v"(sum.raw), "=&v"(products.raw)
        : "v"(a.raw), "v"(b.raw));
    return sum;
  }
#else
  static Ints LoadWeights(const char* at, size_t) {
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
// Not every AVX-512 processor has these, so the compiler must not be told of them.
struct VnniStep : Int8Step {
  static constexpr int32_t kLargestByte = 255;
  static Ints MulAdd(Ints a, Ints b, Ints sum) {
    asm("vpdpbusd %2, %1, %0" : "+v"(sum.raw) : "v"(a.raw), "v"(b.raw));
    return sum;
  }
};
struct VnniPairStep : Int8PairStep {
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

}  // namespace
}  // namespace trainyard
