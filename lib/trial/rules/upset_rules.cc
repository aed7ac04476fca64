// Rules on what upsets a run. Each judges every point by those before it alone, so a finished run
// gets the findings that it would have got while it was followed.

#include <algorithm>

#include "lib/base/numbers.h"
#include "lib/trial/rules/curve.h"

namespace trainyard {
namespace {

// Gives each new point of each training curve to Examine, with a `State` of that curve's own.
template <typename State>
class PointRule : public CurveRule {
 public:
  using CurveRule::CurveRule;

  void Settle(const RunState&) override {
    for (auto& [number, curve] : curves_) {
      if (curve.track->is_loss() && !IsTrainingSignal(curve)) continue;
      auto& [state, examined] = states_[number];
      for (; examined < curve.size(); ++examined) {
        size_t since = examined;
        std::string problem = Examine(curve, examined, state, since);
        if (examined >= curve.judged)
          Judge(*curve.track, {curve.steps[since], curve.steps[examined]}, std::move(problem));
      }
      curve.judged = curve.size();
    }
  }

  void Rewind(const Track& track, int64_t step) override {
    CurveRule::Rewind(track, step);
    states_.erase(track.number);
  }

 private:
  // The problem at point `at`, if any. It may set `since` to the point where that began.
  virtual std::string Examine(const ScalarCurve& curve, size_t at, State& state, size_t& since) = 0;

  std::map<size_t, std::pair<State, size_t>> states_;
};

// A loss's noise grows with it, so the loss is kept as a logarithm. One near zero jumps about by
// many times its size, so a share of the first loss is added to each.
template <typename State>
class LogLossRule : public PointRule<State> {
 protected:
  using PointRule<State>::PointRule;
  static constexpr double kShareOfFirst = 0.05;

  double Loss(const ScalarCurve& curve, double kept) const {
    const double first = firsts_.at(curve.track->number);
    return (first > 0 ? first * (std::exp(kept) - kShareOfFirst) : -first * kept);
  }
  // Whether a rise is the percentage asked for, and no trifle beside the first loss.
  bool IsLarge(const ScalarCurve& curve, double from, double to) const {
    if (to - from < 0.01) return false;
    const double before = Loss(curve, from), rise = Loss(curve, to) - before;
    return rise > least_rise_ * std::abs(before) &&
           rise > least_rise_ / 5 * std::abs(firsts_.at(curve.track->number));
  }

 private:
  std::optional<double> Kept(const Track& track, double value) override {
    if (value == 0) return std::nullopt;
    const double first = firsts_.emplace(track.number, value).first->second;
    return first > 0 ? std::log(std::max(0.0, value / first) + kShareOfFirst) : value / -first;
  }

  const double least_rise_ = this->Number("increase_percent") / 100;
  std::map<size_t, double> firsts_;
};

class LossDiverged : public LogLossRule<Setback> {
  using LogLossRule::LogLossRule;

  std::string Examine(const ScalarCurve& curve, size_t at, Setback& setback,
                      size_t& since) override {
    std::optional<Setback::Found> found = setback.At(
        curve, at + 1, [&](double best, double level) { return IsLarge(curve, best, level); });
    if (!found) found = FromTheStart(curve, at + 1);
    if (!found) return BeforeTheFirstPoint(curve, at, since);
    since = found->since;
    return Cat("it rose from ", HumanNumber(Loss(curve, found->best)), " around step ",
               curve.steps[found->best_at], " to ", HumanNumber(Loss(curve, found->now)));
  }

  // A run can blow up before it has any level of its own.
  std::optional<Setback::Found> FromTheStart(const ScalarCurve& curve, size_t count) const {
    constexpr size_t kRecent = 3, kEarly = 40;
    if (count <= kRecent + 1 || count > kEarly) return std::nullopt;
    const double start = std::min(curve.values[0], curve.Between(0, 2).mean);
    const auto recent = std::span(curve.values).first(count).last(kRecent);
    const double now = curve.Between(count - kRecent, count).mean;
    if (std::ranges::min(recent) - start < std::log(2) || !IsLarge(curve, start, now) ||
        now - start < 3.5 * curve.Noise(count))
      return std::nullopt;
    size_t since = count - kRecent;
    while (since > 1 && curve.values[since - 1] - start > std::log(2) / 2) --since;
    return Setback::Found{start, now, 0, since};
  }

  // With no warm-up it can blow up before the first point, and then only falls. But the loss is
  // many times the entropy, which is what the model expects it to be. A model that merely meets new
  // data is wrong too, and grows less sure; this one grows surer.
  std::string BeforeTheFirstPoint(const ScalarCurve& curve, size_t at, size_t& since) const {
    constexpr size_t kEarly = 4;
    const RunTraits& traits = *curve.track->traits;
    // The loss of a preference is no cross entropy.
    if (at < 2 || at > kEarly || traits.has_preferences) return "";
    const ScalarCurve &rates = *traits.rates, &entropies = *traits.entropies;
    const size_t count = entropies.CountUpTo(curve.steps[at]);
    if (count != at + 1 || rates.size() < 2 || rates.values[1] > rates.values[0]) return "";
    const double loss = Loss(curve, curve.Between(at - 1, at + 1).mean),
                 entropy = entropies.Between(at - 1, count).mean;
    if (loss < 10 * entropy || loss < 5 || loss < 0.75 * Loss(curve, curve.values[0]) ||
        entropy > 2 * entropies.values[0] / 3)
      return "";
    since = 0;
    return Cat("it is ", HumanNumber(loss), " while the entropy has fallen to ",
               HumanNumber(entropy), ", so the first steps made the model sure of wrong answers");
  }
};

// The state is the largest jump so far that was no spike.
class LossSpike : public LogLossRule<double> {
  using LogLossRule::LogLossRule;

  std::string Examine(const ScalarCurve& curve, size_t at, double& largest, size_t&) override {
    constexpr size_t kFewestBefore = 10, kForLevel = 5;
    if (at < kForLevel) return "";
    const double value = curve.values[at];
    if (value <= curve.values[at - 1]) return "";
    const auto before = std::span(curve.values).first(at);
    const double level = Quantile(before.last(kForLevel), 0.5), jump = value - level;
    const auto stands_out = [&] {
      // The noise of a level of few points adds to that of the point.
      // As a loss falls, its noise may grow in proportion to it, so the latest counts too.
      const double noise = std::max(curve.Noise(at), curve.Noise(at, 20));
      if (jump <= 1.25 * Number("threshold") * noise) return false;
      const auto window = before.last(std::min<size_t>(at, Number("window")));
      return jump > 1.5 * largest || IsLarge(curve, std::ranges::max(window), value - jump / 4);
    };
    if (at < kFewestBefore || !IsLarge(curve, level, value) || !stands_out()) {
      largest = std::max(largest, jump);
      return "";
    }
    return Cat("it jumped to ", HumanNumber(Loss(curve, value)), " from a median of ",
               HumanNumber(Loss(curve, level)));
  }
};

struct Zeros {
  size_t in_a_row = 0, most_before = 0;
};

class ZeroLoss : public PointRule<Zeros> {
  using PointRule::PointRule;
  std::optional<double> Kept(const Track&, double value) override { return value; }

  // A batch with no labels has a loss of 0 now and then, and a loss near 0 is rounded to it.
  std::string Examine(const ScalarCurve& curve, size_t at, Zeros& zeros, size_t& since) override {
    constexpr double kFarFromZero = 0.005;
    if (curve.values[at] != 0) {
      zeros = {0, std::max(zeros.most_before, zeros.in_a_row)};
      return "";
    }
    since = at - zeros.in_a_row++;
    if (zeros.in_a_row < Number("num_steps") * static_cast<double>(1 + zeros.most_before))
      return "";
    if (since == 0) return "it has been exactly 0 from the start";
    const double before =
        Quantile(std::span(curve.values).first(since).last(std::min<size_t>(since, 8)), 0.25);
    return before < kFarFromZero
               ? ""
               : Cat("it fell from ", HumanNumber(curve.values[since - 1]), " to exactly 0");
  }
};

struct UsualNorm {
  double value = 0;
  size_t count = 0;  // Of the points when it was worked out.
};

class RunawayGradient : public PointRule<UsualNorm> {
  using PointRule::PointRule;
  bool Covers(const Track& track) const override { return track.role == CurveRole::kGradientNorm; }

  std::string Examine(const ScalarCurve& curve, size_t at, UsualNorm& usual,
                      size_t& since) override {
    constexpr size_t kRecent = 4, kFewestBefore = 8;
    if (at < kRecent + kFewestBefore) return "";
    const std::span<const double> all = curve.values;
    if (at > usual.count + usual.count / 10) usual = {Quantile(all.first(at / 2), 0.75), at};
    const double factor = Number("factor");
    if (std::ranges::min(all.first(at + 1).last(kRecent)) <= factor * usual.value) return "";
    for (size_t back = 0; back < 1000 && since > 0; ++back, --since) {
      if (all[since - 1] <= std::sqrt(factor) * usual.value) break;
    }
    return Cat("it grew to ", HumanNumber(all[at]), " from a usual ", HumanNumber(usual.value));
  }
};

struct RewardState {
  Setback setback = Setback(-1);
};

class RewardCollapse : public PointRule<RewardState> {
  using PointRule::PointRule;
  bool Covers(const Track& track) const override {
    return track.role == CurveRole::kReward && !track.is_evaluation();
  }
  std::optional<double> Kept(const Track&, double value) override { return value; }

  // A reward has no natural zero, so a fall is measured against what had been gained too.
  std::string Examine(const ScalarCurve& curve, size_t at, RewardState& state,
                      size_t& since) override {
    const double start = curve.Between(0, std::min<size_t>(at + 1, 8)).mean;
    const auto found = state.setback.At(curve, at + 1, [&](double best, double level) {
      return best - level > least_fall_ * std::max(std::abs(best), best - start);
    });
    if (!found) return "";
    since = found->since;
    return Cat("it fell from ", HumanNumber(found->best), " around step ",
               curve.steps[found->best_at], " to ", HumanNumber(found->now));
  }

  const double least_fall_ = Number("decrease_percent") / 100;
};

// The state is the last point at which the entropy was half of what it began with.
class EntropyCollapse : public PointRule<size_t> {
  using PointRule::PointRule;
  bool Covers(const Track& track) const override {
    return track.role == CurveRole::kEntropy && !track.is_evaluation();
  }
  std::optional<double> Kept(const Track&, double value) override { return value; }

  // A policy that masters its task grows sure of itself too, but the reward rises meanwhile.
  std::string Examine(const ScalarCurve& curve, size_t at, size_t& half, size_t& since) override {
    constexpr size_t kWidth = 5;
    const RunTraits& traits = *curve.track->traits;
    if (at < 2 * kWidth || !IsJudged(traits)) return "";
    const double start = curve.Between(0, kWidth).mean,
                 now = curve.Between(at + 1 - kWidth, at + 1).mean;
    if (now > start / 2) half = at - kWidth / 2;
    if (start <= 0 || now > Number("threshold_percent") / 100 * start) return "";
    const ScalarCurve& rewards = *traits.rewards;
    const size_t begin = rewards.CountUpTo(curve.steps[half]),
                 end = rewards.CountUpTo(curve.steps[at]);
    if (begin > 0 && end > begin) {
      const Stretch before = rewards.Between(begin * 2 / 3, begin),
                    after = rewards.Between((begin + end) / 2, end);
      const bool is_abrupt = at - half < half && now < start / 50 &&
                             after.mean - before.mean < 0.15 * std::abs(before.mean);
      if (after.mean - before.mean > 2 * std::hypot(before.error(), after.error()) && !is_abrupt)
        return "";
    }
    since = half;
    return Cat("it fell from ", HumanNumber(start), " to ", HumanNumber(now));
  }

  bool IsJudged(const RunTraits& traits) const {
    return traits.has_reward || IsGiven("tensor_regex");
  }
};

}  // namespace

std::vector<RuleKind> UpsetRules() {
  using enum FieldType;
  const Field increase = {"increase_percent", kNumber, "", "20", "", 0};
  return {
      {.name = "loss_spike",
       .parameters = {{"window", kInt, "", "50", "", 5, 10000},
                      {"threshold", kNumber, "", "5", "", 0},
                      increase},
       .make = MakeRule<LossSpike>,
       .advice = "look at the batch of that step; if spikes recur, lower the learning rate or clip "
                 "gradients harder",
       .gravity = Gravity::kPassing},
      {.name = "loss_diverged",
       .parameters = {increase},
       .make = MakeRule<LossDiverged>,
       .advice = "go back to a checkpoint from before, with a lower learning rate or a longer "
                 "warm-up",
       .gravity = Gravity::kCause},
      {.name = "zero_loss",
       .parameters = {{"num_steps", kInt, "", "4", "", 1}},
       .make = MakeRule<ZeroLoss>,
       .advice = "transformers logs a NaN loss as 0, so look for NaN in the weights; if there is "
                 "none, see that not every label is masked or cut off",
       .gravity = Gravity::kCause},
      {.name = "runaway_gradient",
       .parameters = {{"factor", kNumber, "", "20", "", 1}},
       .make = MakeRule<RunawayGradient>,
       .advice = "go back to a checkpoint from before, with a lower learning rate or more weight "
                 "decay",
       .gravity = Gravity::kSymptom},
      {.name = "reward_collapse",
       .parameters = {{"decrease_percent", kNumber, "", "20", "", 0}},
       .make = MakeRule<RewardCollapse>,
       .advice = "read some completions, then go back to a checkpoint from before, with a lower "
                 "learning rate or a larger KL penalty",
       .gravity = Gravity::kCause},
      {.name = "entropy_collapse",
       .parameters = {{"threshold_percent", kNumber, "", "5", "", 0, 100}},
       .make = MakeRule<EntropyCollapse>,
       .advice = "the policy has stopped exploring; lower the learning rate, or raise the "
                 "temperature or the KL penalty",
       .gravity = Gravity::kSymptom}};
}

}  // namespace trainyard
