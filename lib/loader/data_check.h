#pragma once

// Reads every sample of a job's loaders, on all threads, and says what would stall or break a run.

#include <functional>
#include <string>

#include "absl/container/flat_hash_set.h"

#include "lib/loader/plan.h"

namespace trainyard {

class DataChecker {
 public:
  using Sink = std::function<absl::Status(const Fault&)>;

  // Gives `report` each fault in the data's order, and returns the fields of the `dataset` record.
  // Samples of a plan that is not for training are also looked for in those checked before it.
  absl::StatusOr<Json> Check(const LoaderPlan& plan, bool is_training, const Sink& report);

 private:
  absl::flat_hash_set<uint64_t> training_hashes_;
};

}  // namespace trainyard
