#pragma once

// One task on one loaded model.

#include <string>

#include "lib/base/diagnostics.h"
#include "lib/eval/loaded_task.h"
#include "lib/eval/predictor.h"
#include "lib/eval/result.h"

namespace trainyard {

struct EvaluateOptions {
  std::string label;  // For the progress bar.
  size_t max_examples_at_once = SIZE_MAX;
  Tokenizer::DecodeStyle style = Tokenizer::DecodeStyle::kPlain;
  bool with_examples = false;
  const DecodingRules* rules = nullptr;
};

// The summary lacks what only the caller knows: the checkpoint, its step and the precision.
absl::StatusOr<Result> Evaluate(Predictor& model, const ModelSpec& config, const TextTools& tools,
                                LoadedTask& loaded, const EvaluateOptions& options,
                                Diagnostics& diagnostics);

}  // namespace trainyard
