#include "lib/kernels/statistics.h"

#include "lib/kernels/simd/target.h"

namespace trainyard {
namespace {

template <class D>
hn::Vec<D> LoadFloatsAt(D d, const char* values, size_t index) {
  const char* at = values + sizeof(float) * index;
  // A vector may be loaded from any address. Copying it first would stall the load.
  if constexpr (hn::MaxLanes(D()) >= 4) return hn::LoadU(d, reinterpret_cast<const float*>(at));
  float lanes[hn::MaxLanes(D())];
  hwy::CopyBytes<sizeof lanes>(at, lanes);
  return hn::LoadU(d, lanes);
}

template <class D>
hn::Vec<D> LoadAsDoubles(D d, const char* values, size_t index) {
  return hn::PromoteTo(d, LoadFloatsAt(hn::Rebind<float, D>(), values, index));
}

template <class D>
double TotalOfLanes(D d, hn::Vec<D> vector) {
  return hn::GetLane(hn::SumOfLanes(d, vector));
}

// Adds whole groups of values from `at` on to `sums`, and says where it stopped. A group is kRows
// vectors of doubles, each with sums of its own so that the additions overlap.
template <size_t kRows, class DF, class DD>
size_t AddToSums(DF df, DD dd, const char* values, size_t at, size_t count, FloatSums& sums) {
  const hn::RebindToSigned<DF> di;
  const size_t group = kRows * hn::Lanes(dd);
  hn::Vec<DD> sum[kRows], magnitudes[kRows], squares[kRows];
  for (size_t row = 0; row < kRows; ++row) sum[row] = magnitudes[row] = squares[row] = hn::Zero(dd);
  auto low = hn::Set(df, sums.min), high = hn::Set(df, sums.max);
  auto zeros = hn::Zero(di);
  for (; at + group <= count; at += group) {
#pragma GCC unroll 4
    for (size_t i = 0; i < group; i += hn::Lanes(df)) {
      const auto x = LoadFloatsAt(df, values, at + i);
      low = hn::Min(low, x);
      high = hn::Max(high, x);
      zeros = hn::Sub(zeros, hn::BitCast(di, hn::VecFromMask(df, hn::Eq(x, hn::Zero(df)))));
    }
#pragma GCC unroll 4
    for (size_t row = 0; row < kRows; ++row) {
      const auto x = LoadAsDoubles(dd, values, at + row * hn::Lanes(dd));
      sum[row] = hn::Add(sum[row], x);
      magnitudes[row] = hn::Add(magnitudes[row], hn::Abs(x));
      squares[row] = hn::MulAdd(x, x, squares[row]);
    }
  }
  for (size_t row = 1; row < kRows; ++row) {
    sum[0] = hn::Add(sum[0], sum[row]);
    magnitudes[0] = hn::Add(magnitudes[0], magnitudes[row]);
    squares[0] = hn::Add(squares[0], squares[row]);
  }
  sums.sum += TotalOfLanes(dd, sum[0]);
  sums.sum_of_magnitudes += TotalOfLanes(dd, magnitudes[0]);
  sums.sum_of_squares += TotalOfLanes(dd, squares[0]);
  sums.min = hn::GetLane(hn::MinOfLanes(df, low));
  sums.max = hn::GetLane(hn::MaxOfLanes(df, high));
  sums.zeros += hn::GetLane(hn::SumOfLanes(di, zeros));
  return at;
}

FloatSums SumFloats(const char* values, size_t count) {
  const hn::CappedTag<float, 1> one_float;
  const float first = hn::GetLane(LoadFloatsAt(one_float, values, 0));
  FloatSums sums = {0, 0, 0, first, first, 0};
  const size_t done =
      AddToSums<2>(hn::ScalableTag<float>(), hn::ScalableTag<double>(), values, 0, count, sums);
  AddToSums<1>(one_float, hn::CappedTag<double, 1>(), values, done, count, sums);
  return sums;
}

double SumSquaredDeviations(const char* values, size_t count, double center) {
  const hn::ScalableTag<double> d;
  auto squares = hn::Zero(d);
  size_t at = 0;
  for (; at + hn::Lanes(d) <= count; at += hn::Lanes(d)) {
    const auto deviation = hn::Sub(LoadAsDoubles(d, values, at), hn::Set(d, center));
    squares = hn::MulAdd(deviation, deviation, squares);
  }
  double total = TotalOfLanes(d, squares);
  for (; at < count; ++at) {
    const double deviation =
        hn::GetLane(LoadFloatsAt(hn::CappedTag<float, 1>(), values, at)) - center;
    total += deviation * deviation;
  }
  return total;
}

}  // namespace

template <>
const StatisticsKernels& KernelTable<StatisticsKernels, kTargetIsa>() {
  static constexpr StatisticsKernels kTable = {SumFloats, SumSquaredDeviations};
  return kTable;
}

}  // namespace trainyard
