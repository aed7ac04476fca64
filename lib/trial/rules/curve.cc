#include "lib/trial/rules/curve.h"

#include <algorithm>

namespace trainyard {

void ScalarCurve::Add(int64_t step, double value) {
  steps.push_back(step);
  values.push_back(value);
  const long double shifted = value - values[0];
  sums_.push_back(sums_.back() + shifted);
  squares_.push_back(squares_.back() + shifted * shifted);
}

void ScalarCurve::DropFrom(int64_t step) {
  const size_t kept = std::ranges::lower_bound(steps, step) - steps.begin();
  steps.resize(kept);
  values.resize(kept);
  sums_.resize(kept + 1);
  squares_.resize(kept + 1);
  judged = std::min(judged, kept);
}

size_t ScalarCurve::CountUpTo(int64_t step) const {
  return std::ranges::upper_bound(steps, step) - steps.begin();
}

Stretch ScalarCurve::Between(size_t begin, size_t end) const {
  const long double count = end - begin, sum = sums_[end] - sums_[begin];
  const long double deviations =
      std::max(0.0L, squares_[end] - squares_[begin] - sum * sum / count);
  return {static_cast<double>(values[0] + sum / count),
          static_cast<double>(deviations / std::max(1.0L, count - 1)), static_cast<double>(count)};
}

double ScalarCurve::Noise(size_t end, size_t most) const {
  std::vector<double> jumps;
  for (size_t i = end - std::min<size_t>(end - 1, most); i < end; ++i)
    jumps.push_back(std::abs(values[i] - values[i - 1]));
  // Of normal noise, 70% of the jumps are under 1.466 deviations.
  return jumps.empty() ? INFINITY : Quantile(jumps, 0.7) / 1.466 * (1 + 4.0 / jumps.size());
}

double Quantile(std::span<const double> values, double share) {
  std::vector<double> copy(values.begin(), values.end());
  double* at = copy.data() + static_cast<size_t>(share * static_cast<double>(copy.size()));
  std::nth_element(copy.data(), at, copy.data() + copy.size());
  return *at;
}

void CurveRule::Rewind(const Track& track, int64_t step) {
  Rule::Rewind(track, step);
  if (const auto at = curves_.find(track.number); at != curves_.end()) at->second.DropFrom(step);
}

bool CurveRule::Covers(const Track& track) const {
  // transformers ends with the whole run's mean; the others are parts that need not fall.
  static const Regex no_curve =
      *Regex::Compile(R"((?i)train/train_loss$|aux|z[-_]?loss|balanc|per_all_target)");
  return track.is_loss() && !no_curve.FoundIn(track.name);
}

absl::Status CurveRule::Observe(const Sighting& seen) {
  std::optional<double> value = seen.item->scalar();
  if (!value) value = seen.SavedReduction("mean");
  if (!value || !seen.item->step || !std::isfinite(*value)) return absl::OkStatus();
  value = Kept(seen.track, *value);
  if (!value) return absl::OkStatus();
  ScalarCurve& curve = curves_[seen.track.number];
  if (curve.track == nullptr) {
    curve.track = &seen.track;
    curve.is_evaluation = seen.track.is_evaluation();
  }
  if (curve.size() == 0 || seen.step() > curve.steps.back()) curve.Add(seen.step(), *value);
  return absl::OkStatus();
}

std::optional<Setback::Found> Setback::At(const ScalarCurve& curve, size_t count,
                                          absl::FunctionRef<bool(double, double)> is_large) {
  constexpr double kDeviations = 4.5;
  for (size_t i = 0; i < std::size(kWidths) && count >= 2 * kWidths[i]; ++i) {
    const size_t width = kWidths[i];
    Best& best = best_[i];
    for (best.next_end = std::max(best.next_end, width); best.next_end + width <= count;
         ++best.next_end) {
      const double mean = curve.Between(best.next_end - width, best.next_end).mean;
      if (best.end == 0 || sign_ * mean < sign_ * best.mean)
        best = {best.next_end, best.next_end, mean};
    }
    const double now = curve.Between(count - width, count).mean;
    if (!is_large(best.mean, now)) continue;
    if (last_) return last_;  // It has not come back yet.
    const double noise = std::max(curve.Noise(count), curve.Noise(best.end + width));
    const double least = now - sign_ * kDeviations * noise * std::sqrt(2.0 / width);
    if (!is_large(best.mean, 2 * least - best.mean)) continue;  // Half of it must be sure.
    const auto is_off = [&](size_t at) {
      return sign_ * (curve.values[at] - best.mean) > sign_ * (now - best.mean) / 4;
    };
    size_t since = count;
    while (since > best.end && is_off(since - 1)) --since;
    if (count - since < kWidths[0]) continue;  // A spike can move a mean.
    return last_ = Found{best.mean, now, best.end - width / 2 - 1, since};
  }
  return last_ = std::nullopt;
}

}  // namespace trainyard
