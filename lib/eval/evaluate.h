#pragma once

// One task on one loaded model.

#include <optional>
#include <vector>

#include "lib/base/diagnostics.h"
#include "lib/eval/encoding.h"
#include "lib/eval/predictor.h"
#include "lib/eval/result.h"

namespace trainyard {

// A task with its data read, and tokenised for the model that last used it.
struct LoadedTask {
  Task task;
  std::vector<Example> examples;
  uint64_t fingerprint = 0;
  std::optional<EncodedTask> encoded;
  uint64_t tokens_hash = 0;  // Of `encoded`.
  BadRows unread, refused;   // The second by this model's template or limits.
  std::vector<Example> all;  // While some are refused, and so not among `examples`.

  const std::vector<Example>& all_examples() const { return all.empty() ? examples : all; }
};

absl::StatusOr<LoadedTask> LoadTaskData(FileSystem& files, Task task, Warnings& warnings);

// Tells of each, the first time that it is called for them.
void ReportBadRows(BadRows& bad_rows, Diagnostics& diagnostics);

// Brings `encoded` up to date for this model. It needs no weights.
absl::Status Tokenise(const ModelSpec& config, const TextTools& tools, LoadedTask& loaded);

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
