#pragma once

// Reads every sample of a job's loaders, on all threads, and says what would stall or break a run.

#include <functional>
#include <map>
#include <string>

#include "absl/container/flat_hash_set.h"

#include "lib/base/diagnostics.h"
#include "lib/loader/plan.h"

namespace trainyard {

struct DataSummary {
  int64_t samples = 0, tokens = 0, pad_tokens = 0, loss_tokens = 0, duplicates = 0, shards = 0;
  // How many samples have each length, without padding and rounded up to a power of two.
  std::map<int64_t, int64_t> lengths;
};

class DataChecker {
 public:
  using Sink = std::function<absl::Status(const Fault&)>;

  // Gives `report` each fault in the data's order, and last the leaks among held-out rows.
  // Samples of a plan that is not for training are also looked for in those checked before it.
  absl::StatusOr<DataSummary> Check(const LoaderPlan& plan, bool is_training, const Sink& report,
                                    Diagnostics& diagnostics);

 private:
  absl::flat_hash_set<uint64_t> training_hashes_;
};

}  // namespace trainyard
