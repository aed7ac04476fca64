#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "lib/base/status.h"
#include "lib/eval/metrics/tally.h"
#include "lib/json/json.h"

namespace trainyard {

// One checkpoint's result on one task.
struct Result {
  Json summary;  // The fields of a `metrics` record.
  // The fields of each `example` record, and under "t5x" what only T5X's files show.
  std::vector<Json> examples;
  Tallies tallies;  // Of a stored result, they come with its examples.
};

// Whose result it is, and where it came from.
struct ResultLabel {
  enum Origin { kMade, kStored, kDeleted };  // The last is stored too, but its checkpoint is gone.

  std::string checkpoint;
  std::optional<int64_t> step;
  std::string task;
  std::string job, curve;  // Either may be empty. `curve` is the file that has this point.
  Origin origin = kMade;
  std::string run;
  bool is_baseline = false;  // It is only there to be compared with.
};

using ResultTaker = std::function<absl::Status(const ResultLabel&, const Result&)>;

}  // namespace trainyard
