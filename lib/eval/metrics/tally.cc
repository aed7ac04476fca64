#include "lib/eval/metrics/tally.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "absl/container/flat_hash_map.h"

#include "lib/eval/metrics/bleu.h"
#include "lib/eval/metrics/chrf.h"
#include "lib/eval/metrics/ter.h"

namespace trainyard {
namespace {

double RatioOfSums(std::span<const double> sums) { return sums[0] / sums[1]; }

template <double (*kFigure)(std::span<const Pair>)>
double WithoutClasses(std::span<const Pair> pairs, int) {
  return kFigure(pairs);
}

constexpr Formula kFormulas[] = {
    {"mean", 2, RatioOfSums},
    {"ratio", 2, RatioOfSums},
    {"exp_ratio", 2, [](std::span<const double> sums) { return std::exp(RatioOfSums(sums)); }},
    {"bits", 2, [](std::span<const double> sums) { return RatioOfSums(sums) / std::numbers::ln2; }},
    {"all", 1, [](std::span<const double> sums) { return sums[0] == 0 ? 1.0 : 0.0; }},
    {"bleu", 10, BleuOfCounts},
    {"chrf", 18, ChrfOfCounts},
    {"chrf++", 24, ChrfOfCounts},
    {"ter", 2, TerOfCounts},
    {"f1", 3, nullptr, [](std::span<const Pair> pairs, int) { return ClassF1(pairs, 1); }},
    {"mean_f1", 3, nullptr, MeanClassF1},
    {"matthews", 3, nullptr, WithoutClasses<MatthewsCorrelation>},
    {"pearson", 3, nullptr, WithoutClasses<PearsonCorrelation>},
    {"spearman", 3, nullptr, WithoutClasses<SpearmanCorrelation>},
    {"auc_roc", 3, nullptr, WithoutClasses<AreaUnderRoc>},
    {"auc_pr", 3, nullptr, WithoutClasses<AveragePrecision>},
};

Statistic Unscaled(const Tally& tally) {
  const Formula& formula = *tally.formula;
  if (formula.of_pairs != nullptr) {
    return OfPairs(tally.Pairs(), [&](std::span<const Pair> drawn) {
      return formula.of_pairs(drawn, tally.classes);
    });
  }
  if (formula.name == "all") return {formula.of_sums(SumColumns(tally.terms))};
  if (formula.name != "mean") return OfSums(tally.terms, formula.of_sums);
  std::vector<double> values, weights;
  for (const Terms& terms : tally.terms) {
    values.push_back(terms[1] == 0 ? 0 : terms[0] / terms[1]);
    weights.push_back(terms[1]);
  }
  return {RatioOfSums(SumColumns(tally.terms)), MeanOf(values, weights).standard_error};
}

}  // namespace

const Formula* FindFormula(std::string_view name) {
  const Formula* found = std::ranges::find(kFormulas, name, &Formula::name);
  return found != std::end(kFormulas) ? found : nullptr;
}

double Tally::Value() const {
  return scale * (formula->of_sums != nullptr ? formula->of_sums(SumColumns(terms))
                                              : formula->of_pairs(Pairs(), classes));
}

Statistic Tally::Measure() const {
  Statistic statistic = Unscaled(*this);
  statistic.value *= scale;
  if (statistic.standard_error) *statistic.standard_error *= scale;
  return statistic;
}

Tally Tally::Part(std::span<const size_t> examples) const {
  Tally part = {key, formula, {}, scale, classes};
  for (const size_t example : examples) part.terms.push_back(terms[example]);
  return part;
}

std::vector<Pair> Tally::Pairs() const {
  std::vector<Pair> pairs;
  pairs.reserve(terms.size());
  for (const Terms& one : terms) pairs.push_back({one[0], one[1], one[2]});
  return pairs;
}

const Tally* Tallies::Find(std::string_view key) const {
  const auto found = std::ranges::find(metrics, key, &Tally::key);
  return found != metrics.end() ? &*found : nullptr;
}

SharedExamples::SharedExamples(std::span<const uint64_t> a, std::span<const uint64_t> b) {
  absl::flat_hash_map<uint64_t, size_t> places;
  for (size_t i = 0; i < b.size(); ++i) places.emplace(b[i], i);
  for (size_t i = 0; i < a.size(); ++i) {
    const auto place = places.find(a[i]);
    if (place == places.end()) continue;
    in_a.push_back(i);
    in_b.push_back(place->second);
  }
}

}  // namespace trainyard
