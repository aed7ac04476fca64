#include "lib/eval/metrics/statistic.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "lib/base/random.h"
#include "lib/kernels/parallel.h"

namespace trainyard {
namespace {

Statistic Bootstrap(size_t count, const std::function<double(std::span<const size_t>)>& figure) {
  std::vector<size_t> all(count);
  std::iota(all.begin(), all.end(), 0);
  if (count < 2) return {figure(all)};
  std::vector<double> draws(std::clamp<size_t>(5'000'000 / count, 100, 1000));
  ParallelFor(draws.size(), [&](size_t draw, int) {
    Random random(Random(draw).Next());
    std::vector<size_t> sample(count);
    for (size_t& index : sample) index = random.Below(count);
    draws[draw] = figure(sample);
  });
  std::erase_if(draws, [](double value) { return std::isnan(value); });
  if (draws.size() < 2) return {figure(all)};
  return {figure(all), *MeanOf(draws).standard_error * std::sqrt(draws.size())};
}

}  // namespace

Statistic MeanOf(std::span<const double> values, std::span<const double> weights) {
  const auto weight = [&](size_t i) { return weights.empty() ? 1 : weights[i]; };
  double total = 0, sum = 0, squares = 0;
  for (size_t i = 0; i < values.size(); ++i) {
    total += weight(i);
    sum += weight(i) * values[i];
  }
  const double mean = sum / total, count = static_cast<double>(values.size());
  if (values.size() < 2) return {mean};
  for (size_t i = 0; i < values.size(); ++i) squares += std::pow(weight(i) * (values[i] - mean), 2);
  return {mean, std::sqrt(squares * count / (count - 1)) / total};
}

std::vector<double> SumColumns(std::span<const std::vector<double>> rows) {
  std::vector<double> sums(rows[0].size());
  for (const std::vector<double>& row : rows)
    std::ranges::transform(sums, row, sums.begin(), std::plus());
  return sums;
}

std::vector<size_t> ShuffledPlaces(size_t count, uint64_t seed) {
  std::vector<size_t> places(count);
  std::iota(places.begin(), places.end(), 0);
  Random(Random(seed).Next()).Shuffle(std::span(places));
  return places;
}

Statistic OfSums(std::span<const std::vector<double>> rows,
                 const std::function<double(std::span<const double>)>& figure) {
  return Bootstrap(rows.size(), [&](std::span<const size_t> sample) {
    std::vector<double> sums(rows[0].size());
    for (const size_t index : sample) {
      for (size_t column = 0; column < sums.size(); ++column) sums[column] += rows[index][column];
    }
    return figure(sums);
  });
}

Statistic OfPairs(std::span<const Pair> pairs,
                  const std::function<double(std::span<const Pair>)>& figure) {
  return Bootstrap(pairs.size(), [&](std::span<const size_t> sample) {
    std::vector<Pair> drawn;
    drawn.reserve(sample.size());
    for (const size_t index : sample) drawn.push_back(pairs[index]);
    return figure(drawn);
  });
}

}  // namespace trainyard
