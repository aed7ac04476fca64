#pragma once

// Other ways to run a job.

#include <string>
#include <vector>

#include "lib/estimate/estimator.h"

namespace trainyard {

struct SearchOptions {
  // Names, or "all". Empty means the job's GPU and each that has a price.
  std::vector<std::string> gpus;
  int64_t max_gpus = 64;  // The job's own count, if that is more.
  int64_t limit = 10;
  bool fastest_first = false;
};

// Estimated jobs that fit and have the job's global batch: for each GPU, count and sharding, the
// fastest batch size and checkpointing. Cheapest first means least USD if every GPU tried has a
// price, and otherwise fewest GPU hours.
absl::StatusOr<std::vector<Job>> SearchSetups(const Job& job, const SearchOptions& options,
                                              Estimator& estimator);

}  // namespace trainyard
