// Rules on weights, gradients and activations.

#include <algorithm>
#include <cmath>

#include "absl/container/flat_hash_map.h"

#include "lib/base/numbers.h"
#include "lib/formats/checkpoint/strided.h"
#include "lib/trial/rules/rule.h"

namespace trainyard {
namespace {

// LoRA and warm-up begin with weights and gradients at zero, so what clears by now is no fault.
constexpr int64_t kLastStartingStep = 2;

bool IsStarting(const Sighting& seen) { return seen.step() <= kLastStartingStep; }
bool HasFloats(const Item& item) {
  return item.has_numbers() && IsFloat(item.element_type()) && item.count() > 0;
}
bool IsTrainedWeight(const Track& track) { return track.IsIn("weights") && !track.is_evaluation(); }

class VanishingGradient : public Rule {
  using Rule::Rule;

  bool Covers(const Track& track) const override {
    // Softmax ignores the bias of attention keys, so its true gradient is zero.
    static const Regex key_bias = *Regex::Compile(R"((k_proj|key)[./]bias)");
    return track.IsIn("gradients") && !key_bias.FoundIn(track.name);
  }

  absl::Status Observe(const Sighting& seen) override {
    std::optional<double> size = seen.SavedReduction("abs_mean");
    if (!size) size = seen.SavedReduction("abs_max");
    if (const Json* histogram = seen.item->detail;
        seen.item->saved == Saved::kHistogram && (*histogram)["max"].is_number()) {
      size = std::max(std::abs((*histogram)["min"].as_double()),
                      std::abs((*histogram)["max"].as_double()));
    }
    if (HasFloats(*seen.item)) {
      ASSIGN_OR_RETURN(const Statistics s, seen.statistics());
      size = s.finite() == s.count ? static_cast<double>(s.l1 / s.count) : INFINITY;
    }
    if (!size) return absl::OkStatus();
    const double threshold = Number("threshold");
    if (seen.track.role == CurveRole::kGradientNorm && MayBeSkipped(seen, *size < threshold)) {
      has_data_ = true;
      return absl::OkStatus();
    }
    Judge(seen.track, seen.item->step,
          *size < threshold ? Cat("its mean magnitude is ", HumanNumber(*size), ", below ",
                                  HumanNumber(threshold))
                            : "",
          *size == 0 && IsStarting(seen));
    return absl::OkStatus();
  }

  // A step that overflows is skipped, and may be logged with a norm of 0. Under reinforcement
  // learning, so is each whose rewards tie.
  bool MayBeSkipped(const Sighting& seen, bool is_small) {
    constexpr int kMostSkipped = 16;
    int64_t& in_a_row = small_norms_[seen.track.number];
    in_a_row = seen.item->scalar() == 0.0 ? in_a_row + 1 : 0;
    return is_small &&
           (seen.track.traits->has_reward || (in_a_row > 0 && in_a_row <= kMostSkipped));
  }

  std::map<size_t, int64_t> small_norms_;
};

class ExplodingTensor : public Rule {
  using Rule::Rule;

  // Attention masks hold infinities by design, as does the best score so far of Lightning's
  // callbacks.
  bool Covers(const Track& track) const override {
    return track.name.find("mask") == std::string::npos && !track.name.starts_with("callbacks.");
  }

  absl::Status Observe(const Sighting& seen) override {
    const Item& item = *seen.item;
    Statistics s;
    if (HasFloats(item)) {
      ASSIGN_OR_RETURN(s, seen.statistics());
    } else if (item.saved == Saved::kReductions || item.saved == Saved::kHistogram) {
      for (const auto& [name, value] : item.detail->members()) {
        if (!value.is_double() || name.ends_with("prod") || name == "std" || name == "variance")
          continue;
        s.nan += std::isnan(value.as_double()) ? 1 : 0;
        s.inf += std::isinf(value.as_double()) ? 1 : 0;
      }
    } else {
      return absl::OkStatus();
    }
    const uint64_t bad = s.nan + (Flag("only_nan") ? 0 : s.inf);
    const std::string_view what = s.nan > 0 ? "NaN" : "infinite";
    const std::string problem = bad == 0       ? ""
                                : s.count <= 1 ? Cat("it is ", what)
                                               : Cat(bad, " of its ", s.count, " values are ",
                                                     s.inf > 0 && s.nan > 0 ? "not finite" : what);
    Judge(seen.track, item.step, problem, s.count == 1 && MayBeLossScaling(seen, s, bad > 0));
    return absl::OkStatus();
  }

  // Under float16 loss scaling, a step overflows now and then, and several do at the start. Such a
  // step is skipped, and only its gradient norm shows it. transformers logs a NaN loss as 0.
  bool MayBeLossScaling(const Sighting& seen, const Statistics& s, bool is_bad) {
    constexpr int kOverflowsInARow = 2, kOverflowsAtTheStart = 16;
    const auto [at, is_new] = scalars_.try_emplace(seen.track.number);
    Scalar& scalar = at->second;
    if (is_new) scalar = {seen.track.is_loss(), seen.track.IsIn("gradients"), kOverflowsAtTheStart};
    if (scalar.is_loss) loss_is_lost_ = s.zeros + s.nan > 0;
    scalar.overflows_left = is_bad ? scalar.overflows_left - 1 : kOverflowsInARow;
    return scalar.is_norm && !loss_is_lost_ && scalar.overflows_left >= 0;
  }

  struct Scalar {
    bool is_loss = false, is_norm = false;
    int64_t overflows_left = 0;
  };
  absl::flat_hash_map<size_t, Scalar> scalars_;
  bool loss_is_lost_ = false;
};

class AllZero : public Rule {
  using Rule::Rule;

  bool Covers(const Track& track) const override {
    static const Regex often_zero = *Regex::Compile(
        R"((?i)bias|mask|label|running_mean|^optimizer|^opt_state|^state\.param_states)");
    return !often_zero.FoundIn(track.name);
  }

  absl::Status Observe(const Sighting& seen) override {
    const bool chosen = IsGiven("tensor_regex") || IsGiven("collection_names");
    const Item& item = *seen.item;
    if (!item.has_numbers() || item.count() == 0 ||
        (!chosen && (!HasFloats(item) || item.count() == 1)))
      return absl::OkStatus();
    ASSIGN_OR_RETURN(const Statistics s, seen.statistics());
    const double percent = 100.0 * s.zeros / s.count;
    Judge(
        seen.track, item.step,
        percent >= Number("threshold") ? Cat(HumanNumber(percent), "% of its values are zero") : "",
        IsStarting(seen));
    return absl::OkStatus();
  }
};

class TensorVariance : public Rule {
  using Rule::Rule;

  bool Covers(const Track&) const override { return true; }

  absl::Status Observe(const Sighting& seen) override {
    if (!IsGiven("min_threshold") && !IsGiven("max_threshold")) return absl::OkStatus();
    std::optional<double> variance = seen.SavedReduction("variance");
    if (const auto deviation = seen.SavedReduction("std"); deviation && !variance)
      variance = *deviation * *deviation;
    if (HasFloats(*seen.item) && seen.item->count() > 1) {
      ASSIGN_OR_RETURN(const Statistics s, seen.statistics());
      if (s.finite() > 0) variance = s.variance();
    }
    if (!variance) return absl::OkStatus();
    const bool low = IsGiven("min_threshold") && *variance < Number("min_threshold");
    const bool high = IsGiven("max_threshold") && *variance > Number("max_threshold");
    Judge(seen.track, seen.item->step,
          !low && !high
              ? ""
              : Cat("its variance is ", HumanNumber(*variance), low ? ", below " : ", above ",
                    HumanNumber(Number(low ? "min_threshold" : "max_threshold"))));
    return absl::OkStatus();
  }
};

// Compares each value of a weight with one saved earlier.
class ChangeRule : public Rule {
 protected:
  using Rule::Rule;
  virtual absl::Status ObserveChange(const Item& before, const Sighting& seen) = 0;
  virtual int64_t least_steps_apart() const { return 0; }

 private:
  bool Covers(const Track& track) const override { return IsTrainedWeight(track); }

  absl::Status Observe(const Sighting& seen) override {
    if (!seen.item->has_numbers() || seen.item->count() == 0 || !seen.item->step)
      return absl::OkStatus();
    HeldItem& earlier = earlier_[seen.track.number];
    if (earlier != nullptr && seen.step() - earlier->step.value_or(0) < least_steps_apart())
      return absl::OkStatus();
    const HeldItem before = std::exchange(earlier, seen.item);
    return before != nullptr && before->shape == seen.item->shape ? ObserveChange(*before, seen)
                                                                  : absl::OkStatus();
  }

  std::map<size_t, HeldItem> earlier_;
};

class UnchangedTensor : public ChangeRule {
  using ChangeRule::ChangeRule;

  absl::Status ObserveChange(const Item& before, const Sighting& seen) override {
    ASSIGN_OR_RETURN(
        const TensorDifference change,
        Compare(before, *seen.item, {Number("rtol"), Number("atol"), Flag("equal_nan")}));
    auto& [saves, agreeing] = counts_.try_emplace(seen.track.number, 1, 1).first->second;
    agreeing = change.not_close == 0 ? agreeing + 1 : 1;
    if (++saves < Number("num_steps")) return absl::OkStatus();
    Judge(seen.track, seen.item->step,
          agreeing >= Number("num_steps") ? Cat("its last ", agreeing, " saved values are the same")
                                          : "",
          IsStarting(seen));
    return absl::OkStatus();
  }

  std::map<size_t, std::pair<int, int>> counts_;  // Values saved, and how many of the last agree.
};

class WeightUpdateRatio : public ChangeRule {
  using ChangeRule::ChangeRule;

  int64_t least_steps_apart() const override { return static_cast<int64_t>(Number("num_steps")); }

  absl::Status ObserveChange(const Item& before, const Sighting& seen) override {
    ASSIGN_OR_RETURN(const TensorDifference change, Compare(before, *seen.item));
    // Any update is large beside weights that start at zero.
    if (change.squares_before == 0 || change.not_finite > 0) return absl::OkStatus();
    const double ratio =
        std::sqrt(change.squares) / (std::sqrt(change.squares_before) + Number("epsilon"));
    const bool small = ratio<Number("small_threshold"), large = ratio> Number("large_threshold");
    Judge(seen.track, seen.item->step,
          !small && !large
              ? ""
              : Cat("since step ", before.step.value_or(0), " it changed by ", HumanNumber(ratio),
                    " times its size, ", small ? "below " : "above ",
                    HumanNumber(Number(small ? "small_threshold" : "large_threshold"))),
          small && IsStarting(seen));
    return absl::OkStatus();
  }
};

// Counts, for each unit of a layer, the samples on which it is useful.
class UnitRule : public Rule {
 public:
  using Rule::Rule;

  void Settle(const RunState& state) override {
    constexpr uint64_t kFewestSamples = 4;
    for (auto& [number, layer] : layers_) {
      if (state.is_final && !layer.judged && layer.samples >= kFewestSamples) JudgeLayer(layer);
    }
    Rule::Settle(state);
  }

 private:
  struct Layer {
    const Track* track = nullptr;
    std::optional<int64_t> step;
    std::vector<uint64_t> useful;  // By unit.
    uint64_t samples = 0;
    bool judged = false;
  };

  // The open interval in which a value is useful.
  virtual std::pair<double, double> UsefulRange(const Track& track) const = 0;
  virtual std::string_view fault() const = 0;

  absl::Status Observe(const Sighting& seen) override {
    constexpr uint64_t kEnoughSamples = 16, kMaxUnits = 1 << 24;
    const Item& item = *seen.item;
    if (!HasFloats(item) || !item.shape || item.shape->empty()) return absl::OkStatus();
    // Channels come second in images; otherwise units come last.
    const size_t axis = item.shape->size() >= 4 ? 1 : item.shape->size() - 1;
    const uint64_t units = (*item.shape)[axis], stride = RowMajorStrides(*item.shape)[axis];
    if (units > kMaxUnits) return absl::OkStatus();
    Layer& layer = layers_[seen.track.number];
    if (layer.useful.size() != units) layer = {&seen.track, {}, std::vector<uint64_t>(units)};
    const std::pair<double, double> range = UsefulRange(seen.track);
    RETURN_IF_ERROR(ForEachBlock(item, [&](uint64_t at, std::span<const double> values) {
      for (const double x : values)
        layer.useful[at++ / stride % units] += x <= range.first || x >= range.second ? 0 : 1;
    }));
    layer.step = item.step;
    if ((layer.samples += item.count() / units) >= kEnoughSamples) JudgeLayer(layer);
    return absl::OkStatus();
  }

  void JudgeLayer(Layer& layer) {
    const double least = Number("threshold_inactivity") / 100 * layer.samples;
    const auto idle =
        std::ranges::count_if(layer.useful, [&](uint64_t count) { return count < least; });
    const bool fires = 100.0 * idle / layer.useful.size() > Number("threshold_layer");
    Judge(*layer.track, layer.step,
          fires ? Cat(idle, " of its ", layer.useful.size(), " units are ", fault()) : "");
    layer = {layer.track, {}, std::vector<uint64_t>(layer.useful.size()), 0, true};
  }

  std::map<size_t, Layer> layers_;
};

class DeadRelu : public UnitRule {
  using UnitRule::UnitRule;
  bool Covers(const Track& track) const override {
    static const Regex pattern = *Regex::Compile(R"((?i)^(?!gradient).*relu[._]?\d*_output)");
    return pattern.FoundIn(track.name);
  }
  std::pair<double, double> UsefulRange(const Track&) const override { return {0, NAN}; }
  std::string_view fault() const override { return "almost never active"; }
};

class SaturatedActivation : public UnitRule {
  using UnitRule::UnitRule;
  bool Covers(const Track& track) const override {
    static const Regex pattern =
        *Regex::Compile(R"((?i)^(?!gradient).*(tanh|sigmoid)[._]?\d*_input)");
    return pattern.FoundIn(track.name);
  }
  std::pair<double, double> UsefulRange(const Track& track) const override {
    const std::string key = Lower(track.name).find("sigmoid") != std::string::npos
                                ? "threshold_sigmoid"
                                : "threshold_tanh";
    return {Number(key + "_min"), Number(key + "_max")};
  }
  std::string_view fault() const override { return "almost always saturated"; }
};

}  // namespace

std::vector<RuleKind> TensorRules() {
  using enum FieldType;
  const Field inactivity = {"threshold_inactivity", kNumber, "", "1", "", 0, 100};
  const Field layer = {"threshold_layer", kNumber, "", "50", "", 0, 100};
  return {{"vanishing_gradient",
           {{"threshold", kNumber, "", "1e-7", "", 0}},
           MakeRule<VanishingGradient>,
           "see that the loss depends on these weights, and that float16 has loss scaling"},
          {"exploding_tensor",
           {{"only_nan", kBool, "", "false"}},
           MakeRule<ExplodingTensor>,
           "go back to a checkpoint from before, with bfloat16 in place of float16 or a lower "
           "learning rate",
           Gravity::kFatal},
          {"all_zero",
           {{"threshold", kNumber, "", "100", "", 0, 100}},
           MakeRule<AllZero>,
           "see that it is trained, and that it was gathered from all ranks before it was saved"},
          {"unchanged_tensor",
           {{"num_steps", kInt, "", "3", "", 2},
            {"rtol", kNumber, "", "1e-5", "", 0},
            {"atol", kNumber, "", "1e-8", "", 0},
            {"equal_nan", kBool, "", "false"}},
           MakeRule<UnchangedTensor>,
           "unless it is meant to be frozen, see that the optimizer has it",
           Gravity::kWeights},
          {"tensor_variance",
           {{"min_threshold", kNumber}, {"max_threshold", kNumber}},
           MakeRule<TensorVariance>,
           "look at its initialisation and at the norms before it"},
          {"weight_update_ratio",
           {{"large_threshold", kNumber, "", "10"},
            {"small_threshold", kNumber, "", "1e-8"},
            {"epsilon", kNumber, "", "1e-9", "", 0},
            {"num_steps", kInt, "", "0", "", 0, 1e15}},
           MakeRule<WeightUpdateRatio>,
           "if it is too large lower the learning rate, and if too small raise it",
           Gravity::kWeights},
          {"dead_relu",
           {inactivity, layer},
           MakeRule<DeadRelu>,
           "lower the learning rate, or use a leaky or smooth activation"},
          {"saturated_activation",
           {inactivity,
            layer,
            {"threshold_tanh_min", kNumber, "", "-9.4999"},
            {"threshold_tanh_max", kNumber, "", "9.4999"},
            {"threshold_sigmoid_min", kNumber, "", "-23"},
            {"threshold_sigmoid_max", kNumber, "", "16.99999"}},
           MakeRule<SaturatedActivation>,
           "normalise its input, or start from smaller weights"}};
}

}  // namespace trainyard
