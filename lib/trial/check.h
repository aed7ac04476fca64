#pragma once

// The verb `check`.

#include <string>
#include <vector>

#include "lib/trial/rule.h"
#include "lib/trial/target.h"

namespace trainyard {

struct ChosenRule {
  RuleKind kind;
  RuleSettings settings;
};

// Each text is NAME[:KEY=VALUE,...], in snake case or as SageMaker spells it. With none, all the
// rules but those that run on request. Errors are UsageErrors.
absl::StatusOr<std::vector<ChosenRule>> ChooseRules(const std::vector<std::string>& texts);

struct CheckOptions {
  std::vector<ChosenRule> rules;
  bool following = false, keep_going = false;
};
std::unique_ptr<Consumer> NewChecker(Context& context, const Target& target,
                                     const CheckOptions& options);

}  // namespace trainyard
