#include "lib/kernels/widen.h"

#include <cmath>
#include <cstdint>
#include <cstring>
#include <vector>

#include "tests/support/each_isa.h"

namespace trainyard {
namespace {

// IEEE 754's definition, for a 16-bit format with this many fraction bits.
double HalfByDefinition(int bits, int fraction_bits) {
  const int top = (1 << (15 - fraction_bits)) - 1, exponent = (bits & 0x7FFF) >> fraction_bits;
  const double fraction = std::ldexp(bits & ((1 << fraction_bits) - 1), -fraction_bits);
  const double magnitude = exponent == top ? (fraction == 0 ? INFINITY : NAN)
                           : exponent == 0 ? std::ldexp(fraction, 1 - top / 2)
                                           : std::ldexp(1 + fraction, exponent - top / 2);
  return bits >= 0x8000 ? -magnitude : magnitude;
}

TEST_CASE("every 16-bit float widens exactly", "[kernels]") {
  constexpr int kCount = 65536 + 3;  // So that there is a tail.
  std::vector<char> bytes(1 + 2 * kCount);
  for (int i = 0; i < kCount; ++i) std::memcpy(&bytes[1 + 2 * i], &i, 2);
  OnEachIsa([&] {
    const WidenKernels& kernels = Dispatch<WidenKernels>();
    for (const int fraction_bits : {7, 10}) {
      std::vector<float> out(kCount);
      (fraction_bits == 7 ? kernels.bfloat16 : kernels.float16)(&bytes[1], kCount, out.data());
      int wrong = 0;
      for (int i = 0; i < kCount; ++i) {
        const double want = HalfByDefinition(i & 0xFFFF, fraction_bits);
        wrong += std::isnan(want) ? !std::isnan(out[i]) : out[i] != want;
      }
      CHECK(wrong == 0);
    }
  });
}

}  // namespace
}  // namespace trainyard
