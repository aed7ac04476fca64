#include "lib/eval/compare/paired.h"

#include <boost/math/special_functions/beta.hpp>

#include <algorithm>
#include <cmath>
#include <numbers>

#include "lib/kernels/parallel.h"

namespace trainyard {
namespace {

double IncompleteBeta(double a, double b, double x) {
  namespace policies = boost::math::policies;
  return boost::math::ibeta(a, b, x,
                            policies::policy<policies::domain_error<policies::ignore_error>,
                                             policies::overflow_error<policies::ignore_error>,
                                             policies::evaluation_error<policies::ignore_error>,
                                             policies::promote_double<false>>());
}

// The metric without each example, or without each group of them.
std::vector<double> LeftOutValues(const Tally& tally) {
  const size_t count = tally.terms.size();
  std::vector<double> values;
  if (tally.formula->of_sums != nullptr) {
    const Terms sums = SumColumns(tally.terms);
    Terms rest(sums.size());
    for (const Terms& terms : tally.terms) {
      std::ranges::transform(sums, terms, rest.begin(), std::minus());
      values.push_back(tally.scale * tally.formula->of_sums(rest));
    }
    return values;
  }
  // Groups are dealt from a shuffle, since data is often sorted, or repeats with a period.
  const std::vector<size_t> order = ShuffledPlaces(count, 0);
  const std::vector<Pair> pairs = tally.Pairs();
  values.resize(std::min(count, std::clamp<size_t>(5'000'000 / count, 100, 1000)));
  ParallelFor(values.size(), [&](size_t group, int) {
    std::vector<Pair> rest;
    for (size_t i = 0; i < count; ++i) {
      if (order[i] % values.size() != group) rest.push_back(pairs[i]);
    }
    values[group] = tally.scale * tally.formula->of_pairs(rest, tally.classes);
  });
  return values;
}

// Nullopt unless each example is right or wrong, and all weigh the same.
std::optional<double> McNemarP(const Tally& a, const Tally& b) {
  if (a.formula->name != "mean") return std::nullopt;
  const double weight = a.terms[0][1];
  const auto is_plain = [&](const Terms& terms) {
    return terms[1] == weight && (terms[0] == 0 || terms[0] == weight);
  };
  if (!std::ranges::all_of(a.terms, is_plain) || !std::ranges::all_of(b.terms, is_plain))
    return std::nullopt;
  double gained = 0, lost = 0;
  for (size_t i = 0; i < a.terms.size(); ++i) {
    gained += a.terms[i][0] > b.terms[i][0] ? 1 : 0;
    lost += a.terms[i][0] < b.terms[i][0] ? 1 : 0;
  }
  if (gained == lost) return 1;
  return std::min(1.0, 2 * IncompleteBeta(std::max(gained, lost), std::min(gained, lost) + 1, 0.5));
}

}  // namespace

Difference PairedDifference(const Tally& a, const Tally& b) {
  Difference difference = {a.Value() - b.Value()};
  if (a.terms.size() < 2 || a.formula->name == "all") return difference;
  std::vector<double> left_out = LeftOutValues(a);
  std::ranges::transform(left_out, LeftOutValues(b), left_out.begin(), std::minus());
  const double degrees = static_cast<double>(left_out.size()) - 1;
  const double error = *MeanOf(left_out).standard_error * degrees;
  if (!std::isfinite(error) || !std::isfinite(difference.value)) return difference;
  difference.standard_error = error;
  difference.p_value = McNemarP(a, b);
  if (a.formula->name == "exp_ratio") {  // Its logarithm is far nearer to normal.
    const Formula* ratio = FindFormula("ratio");
    difference.p_value = PairedDifference({a.key, ratio, a.terms}, {b.key, ratio, b.terms}).p_value;
  }
  if (difference.p_value) return difference;
  const double t = difference.value == 0 ? 0 : difference.value / error;
  difference.p_value = IncompleteBeta(degrees / 2, 0.5, degrees / (degrees + t * t));
  return difference;
}

Difference UnpairedDifference(const Statistic& a, const Statistic& b) {
  const double value = a.value - b.value;
  if (!a.standard_error || !b.standard_error || !std::isfinite(value)) return {value};
  const double error = std::hypot(*a.standard_error, *b.standard_error);
  return {value, error, value == 0 ? 1 : std::erfc(std::abs(value) / error / std::numbers::sqrt2)};
}

}  // namespace trainyard
