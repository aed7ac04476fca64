#pragma once

// What the rules on scalar curves share. A healthy language model's loss moves by a tenth from one
// step to the next, so they compare means over many steps, and allow for the noise of those means.

#include <cmath>
#include <span>

#include "lib/trial/rules/rule.h"

namespace trainyard {

struct Stretch {
  double mean, variance, count;
  double error() const { return std::sqrt(variance / count); }  // Of the mean.
};

class ScalarCurve {
 public:
  void Add(int64_t step, double value);
  void DropFrom(int64_t step);
  size_t size() const { return values.size(); }
  size_t CountUpTo(int64_t step) const;
  Stretch Between(size_t begin, size_t end) const;
  // The deviation of one point, from the jumps between the last `most` neighbours before `end`. A
  // trend or a spike hardly moves it. It errs high where points are few.
  double Noise(size_t end, size_t most = 100) const;

  const Track* track = nullptr;
  bool is_evaluation = false;
  std::vector<int64_t> steps;
  std::vector<double> values;
  size_t judged = 0;  // How many points the rule has dealt with.

 private:
  std::vector<long double> sums_ = {0}, squares_ = {0};
};

double Quantile(std::span<const double> values, double share);

// Gathers the finite scalars of the tracks that it watches. As it is, those are the losses.
class CurveRule : public Rule {
 public:
  using Rule::Rule;
  void Rewind(const Track& track, int64_t step) override;

 protected:
  bool Covers(const Track& track) const override;
  // What is kept of a value, if anything. transformers logs a NaN loss as 0.
  virtual std::optional<double> Kept(const Track&, double value) {
    return value != 0 ? std::optional(value) : std::nullopt;
  }
  // Under reinforcement learning the loss says nothing of progress.
  bool IsSignal(const ScalarCurve& curve) const {
    return !curve.track->traits->has_reward || IsGiven("tensor_regex");
  }
  bool IsTrainingSignal(const ScalarCurve& curve) const {
    return IsSignal(curve) && (!curve.is_evaluation || IsGiven("tensor_regex"));
  }

  std::map<size_t, ScalarCurve> curves_;  // By track.

 private:
  absl::Status Observe(const Sighting& seen) override;
};

// Follows a curve point by point, and tells when its recent level has left its best one.
class Setback {
 public:
  struct Found {
    double best, now;  // Means.
    size_t best_at, since;
  };

  // `sign` is 1 if lower is better, and else -1.
  explicit Setback(double sign = 1) : sign_(sign) {}

  // Of the first `count` points, which never falls from call to call. `is_large(best, level)` says
  // whether a level is too far from the best.
  std::optional<Found> At(const ScalarCurve& curve, size_t count,
                          absl::FunctionRef<bool(double, double)> is_large);

 private:
  static constexpr size_t kWidths[] = {4, 12, 36, 108};
  struct Best {
    size_t next_end = 0, end = 0;
    double mean = 0;
  };
  double sign_;
  Best best_[std::size(kWidths)];
  std::optional<Found> last_;
};

}  // namespace trainyard
