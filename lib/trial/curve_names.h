#pragma once

// What the name of a curve says, whichever trainer and logger gave it.

#include <set>
#include <string>
#include <string_view>

namespace trainyard {

enum class CurveRole : uint8_t {
  kOther,
  kReward,
  kPreference,
  kEntropy,
  kLearningRate,
  kGradientNorm
};
CurveRole RoleOfCurve(std::string_view name);

// The same for "loss", "train/loss" and "train_loss", and for "eval_loss", "eval/loss" and
// "val_loss". Of `neighbours`, the names in the same run, only one gets each common name.
std::string CommonName(const std::string& name, const std::set<std::string>& neighbours);

}  // namespace trainyard
