#include "lib/kernels/statistics.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <string>
#include <vector>

#include "lib/base/random.h"
#include "lib/kernels/crc32c.h"
#include "tests/support/each_isa.h"

namespace trainyard {
namespace {

TEST_CASE("float sums equal a plain double-precision loop", "[kernels]") {
  Random random(1);
  for (const size_t count : {1, 7, 16, 33, 1003}) {
    std::vector<float> values(count);
    for (float& x : values) x = random.Below(5) == 0 ? -0.0F : random.Uniform() * 200 - 90;
    double sum = 0, magnitudes = 0, squares = 0, deviations = 0;
    for (const double x : values) {
      sum += x;
      magnitudes += std::abs(x);
      squares += x * x;
      deviations += (x - 3) * (x - 3);
    }
    std::vector<char> unaligned(1 + 4 * count);
    std::memcpy(&unaligned[1], values.data(), 4 * count);
    OnEachIsa([&] {
      const StatisticsKernels& kernels = Dispatch<StatisticsKernels>();
      const FloatSums got = kernels.sums(&unaligned[1], count);
      CHECK(std::abs(got.sum - sum) <= 1e-14 * magnitudes);
      CHECK(std::abs(got.sum_of_magnitudes - magnitudes) <= 1e-14 * magnitudes);
      CHECK(std::abs(got.sum_of_squares - squares) <= 1e-14 * squares);
      CHECK(got.min == *std::min_element(values.begin(), values.end()));
      CHECK(got.max == *std::max_element(values.begin(), values.end()));
      CHECK(got.zeros == static_cast<size_t>(std::count(values.begin(), values.end(), 0.0F)));
      CHECK(std::abs(kernels.squared_deviations(&unaligned[1], count, 3) - deviations) <=
            1e-14 * deviations);
    });
  }
}

TEST_CASE("a NaN or an infinity anywhere shows in the sum of magnitudes", "[kernels]") {
  OnEachIsa([] {
    for (size_t at = 0; at < 37; ++at) {
      std::vector<float> values(37, 3e38F);
      values[at] = at % 2 == 0 ? NAN : -INFINITY;
      const char* bytes = reinterpret_cast<const char*>(values.data());
      CHECK_FALSE(std::isfinite(Dispatch<StatisticsKernels>().sums(bytes, 37).sum_of_magnitudes));
    }
  });
}

TEST_CASE("CRC-32C gives the check value and the values of RFC 3720", "[kernels]") {
  OnEachIsa([] {
    const auto crc = [](const std::string& bytes) {
      return Dispatch<Crc32cKernels>().checksum(bytes.data(), bytes.size());
    };
    CHECK(crc("") == 0);
    CHECK(crc("123456789") == 0xE3069283);
    CHECK(crc(std::string(32, '\0')) == 0x8A9136AA);
    CHECK(crc(std::string(32, '\xFF')) == 0x62A8AB43);
  });
}

}  // namespace
}  // namespace trainyard
