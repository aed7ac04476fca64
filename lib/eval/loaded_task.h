#pragma once

#include <optional>
#include <vector>

#include "lib/base/diagnostics.h"
#include "lib/eval/encoding.h"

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

}  // namespace trainyard
