#include "lib/kernels/transpose.h"

#include <algorithm>
#include <cstring>

namespace trainyard {
namespace {

// Moves a 4 × 4 square from rows of `from` to columns of `to`. The compiler's own vectors do it in
// eight shuffles on any processor.
void TransposeSquare(const float* from, size_t from_stride, float* to, size_t to_stride) {
  using Quad = float __attribute__((vector_size(16)));
  // Rows are aligned only as floats are, so they are copied and never cast.
  const auto row = [&](size_t i) {
    Quad values;
    std::memcpy(&values, from + i * from_stride, sizeof values);
    return values;
  };
  const auto set_column = [&](size_t i, const Quad& values) {
    std::memcpy(to + i * to_stride, &values, sizeof values);
  };
  const Quad a = row(0), b = row(1), c = row(2), d = row(3);
  const Quad ab_low = {a[0], b[0], a[1], b[1]}, ab_high = {a[2], b[2], a[3], b[3]};
  const Quad cd_low = {c[0], d[0], c[1], d[1]}, cd_high = {c[2], d[2], c[3], d[3]};
  set_column(0, Quad{ab_low[0], ab_low[1], cd_low[0], cd_low[1]});
  set_column(1, Quad{ab_low[2], ab_low[3], cd_low[2], cd_low[3]});
  set_column(2, Quad{ab_high[0], ab_high[1], cd_high[0], cd_high[1]});
  set_column(3, Quad{ab_high[2], ab_high[3], cd_high[2], cd_high[3]});
}

}  // namespace

void Transpose(const Rows& from, float* to, size_t to_stride) {
  constexpr size_t kBand = 16;  // Whole cache lines are read and written together.
  const size_t square_rows = from.count / 4 * 4, square_width = from.width / 4 * 4;
  for (size_t band = 0; band < square_rows; band += kBand) {
    for (size_t j = 0; j < square_width; j += 4) {
      for (size_t i = band; i < std::min(band + kBand, square_rows); i += 4) {
        TransposeSquare(from[i] + j, from.stride, to + j * to_stride + i, to_stride);
      }
    }
  }
  for (size_t i = 0; i < from.count; ++i) {
    for (size_t j = i < square_rows ? square_width : 0; j < from.width; ++j) {
      to[j * to_stride + i] = from[i][j];
    }
  }
}

}  // namespace trainyard
