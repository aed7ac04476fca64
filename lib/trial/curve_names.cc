#include "lib/trial/curve_names.h"

#include <algorithm>
#include <span>

#include "lib/base/regex.h"

namespace trainyard {

CurveRole RoleOfCurve(std::string_view name) {
  // DPO's rewards/chosen and a reward model's mean_reward are no reward of a policy.
  static const std::pair<CurveRole, Regex> patterns[] = {
      {CurveRole::kReward,
       *Regex::Compile(R"((?i)(^|/|^train_|^eval_)(reward|rlhf_reward|reward[_/]mean|ep_rew_mean|)"
                       R"(episod(e_reward(_mean)?|ic_return))$|critic/(rewards|score)/mean$)")},
      {CurveRole::kPreference, *Regex::Compile(R"((?i)rewards[_/](chosen|rejected)$)")},
      {CurveRole::kEntropy, *Regex::Compile(R"((?i)(^|[/_])entropy(_avg)?$(?<!cross_entropy))")},
      {CurveRole::kLearningRate,
       *Regex::Compile(R"((?i)(^|[/_])(learning[-_ ]rate|lr)$|^lr-\w+$)")},
      {CurveRole::kGradientNorm,
       *Regex::Compile(R"((?i)(^|[/_ ])grad(ient)?s?[-_ /]?(2\.0_)?norm(_total)?$)")}};
  for (const auto& [role, pattern] : patterns) {
    if (pattern.FoundIn(name)) return role;
  }
  return CurveRole::kOther;
}

std::string CommonName(const std::string& name, const std::set<std::string>& neighbours) {
  // Of each kind, the first that a run has gets the common name.
  static const std::vector<std::vector<std::string>> kinds = {
      {"eval/", "eval_", "val/", "val_", "valid/", "valid_", "validation/", "validation_"},
      {"", "train/", "train_", "training/", "training_"}};
  for (const std::vector<std::string>& prefixes : kinds) {
    for (size_t i = 0; i < prefixes.size(); ++i) {
      if (prefixes[i].empty() || !name.starts_with(prefixes[i])) continue;
      const std::string bare = name.substr(prefixes[i].size());
      const bool is_taken = std::ranges::any_of(
          std::span(prefixes).first(i),
          [&](const std::string& prefix) { return neighbours.contains(prefix + bare); });
      return is_taken ? name : prefixes[0] + bare;
    }
  }
  return name;
}

}  // namespace trainyard
