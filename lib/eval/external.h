#pragma once

#include <string>
#include <vector>

#include "lib/base/status.h"
#include "lib/eval/result.h"

namespace trainyard {

// Runs another evaluator, with each "{}" of `command` replaced by `checkpoint`. The last thing it
// prints is a JSON object of metric names and numbers; what it prints before that is dropped.
absl::StatusOr<Result> EvaluateExternally(const std::vector<std::string>& command,
                                          const std::string& checkpoint);

}  // namespace trainyard
