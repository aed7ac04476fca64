#include "lib/kernels/widen.h"

#include "lib/kernels/simd/target.h"

namespace trainyard {
namespace {

template <class D>
auto FromBfloat16Bits(D d, hn::Vec<hn::RebindToUnsigned<D>> bits) {
  return hn::BitCast(d, hn::ShiftLeft<16>(bits));
}

// Highway's own conversion does not keep infinities and NaN on every target.
template <class D>
auto FromFloat16Bits(D d, hn::Vec<hn::RebindToUnsigned<D>> bits) {
  const hn::RebindToUnsigned<D> du;
  const auto magnitude = hn::And(bits, hn::Set(du, 0x7FFF));
  const auto exponent = hn::And(bits, hn::Set(du, 0x7C00));
  const auto shifted = hn::ShiftLeft<13>(magnitude);
  const auto normal = hn::Add(shifted, hn::Set(du, (127 - 15) << 23));
  const auto special = hn::Or(shifted, hn::Set(du, 0x7F800000));
  const auto units = hn::ConvertTo(d, hn::BitCast(hn::RebindToSigned<D>(), magnitude));
  const auto subnormal = hn::BitCast(du, hn::Mul(units, hn::Set(d, 0x1p-24F)));
  auto wide = hn::IfThenElse(hn::Eq(exponent, hn::Zero(du)), subnormal, normal);
  wide = hn::IfThenElse(hn::Eq(exponent, hn::Set(du, 0x7C00)), special, wide);
  return hn::BitCast(d, hn::Or(wide, hn::ShiftLeft<16>(hn::Xor(bits, magnitude))));
}

template <bool kBrain, class D>
size_t WidenVectors(D d, const char* in, size_t at, size_t count, float* out) {
  const hn::Rebind<uint16_t, D> narrow;
  for (; at + hn::Lanes(d) <= count; at += hn::Lanes(d)) {
    uint16_t halves[hn::MaxLanes(D())];
    hwy::CopyBytes<sizeof halves>(in + 2 * at, halves);
    const auto bits = hn::PromoteTo(hn::RebindToUnsigned<D>(), hn::LoadU(narrow, halves));
    hn::StoreU(kBrain ? FromBfloat16Bits(d, bits) : FromFloat16Bits(d, bits), d, out + at);
  }
  return at;
}

template <bool kBrain>
void WidenHalves(const char* in, size_t count, float* out) {
  const size_t done = WidenVectors<kBrain>(hn::ScalableTag<float>(), in, 0, count, out);
  WidenVectors<kBrain>(hn::CappedTag<float, 1>(), in, done, count, out);
}

}  // namespace

template <>
const WidenKernels& KernelTable<WidenKernels, kTargetIsa>() {
  static constexpr WidenKernels kTable = {WidenHalves<true>, WidenHalves<false>};
  return kTable;
}

}  // namespace trainyard
