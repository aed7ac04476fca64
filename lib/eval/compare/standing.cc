#include "lib/eval/compare/standing.h"

#include <cmath>

#include "lib/eval/metrics/metrics.h"

namespace trainyard {
namespace {

Statistic StatisticIn(const Result& result, std::string_view metric) {
  const Json& error = result.summary["standard_errors"][metric];
  return {NumberOr(result.summary["metrics"][metric], NAN),
          error.is_number() ? std::optional(error.as_double()) : std::nullopt};
}

}  // namespace

Goal Goal::Parse(std::string_view text) {
  if (!text.ends_with(":min") && !text.ends_with(":max"))
    return {std::string(text), LowerIsBetter(text)};
  return {std::string(text.substr(0, text.size() - 4)), text.ends_with(":min")};
}

double Goal::MeritOf(const Result& result) const {
  return sign() * StatisticIn(result, metric).value;
}

bool WinsTie(const Result& result, const Result& against) {
  return StatisticIn(result, "loss").value < StatisticIn(against, "loss").value;
}

std::optional<Comparison> Compare(const Result& result, const Result& against,
                                  std::string_view metric) {
  if (result.summary["metrics"][metric].is_null() || against.summary["metrics"][metric].is_null())
    return std::nullopt;
  const Tally *ours = result.tallies.Find(metric), *theirs = against.tallies.Find(metric);
  if (ours == nullptr || theirs == nullptr || ours->formula != theirs->formula) {
    const Statistic a = StatisticIn(result, metric), b = StatisticIn(against, metric);
    return Comparison{a.value, b.value, UnpairedDifference(a, b)};
  }
  const SharedExamples shared(result.tallies.rows, against.tallies.rows);
  if (shared.in_a.empty()) return std::nullopt;
  const Tally a = ours->Part(shared.in_a), b = theirs->Part(shared.in_b);
  Comparison found = {a.Value(), b.Value(), PairedDifference(a, b), shared.in_a.size()};
  const auto units = [](const Terms& terms) { return terms[1]; };
  found.counts_other_tokens = (metric == "loss" || metric == "perplexity") &&
                              !std::ranges::equal(a.terms, b.terms, {}, units, units);
  if (found.counts_other_tokens) found.difference.p_value.reset();
  return found;
}

std::optional<bool> IsSurelyWorse(const Result& result, const Result& leader, const Goal& goal,
                                  double level) {
  const std::optional<Comparison> found = Compare(result, leader, goal.metric);
  if (!found || !found->difference.p_value) return std::nullopt;
  return goal.sign() * found->difference.value < 0 && *found->difference.p_value < level;
}

}  // namespace trainyard
