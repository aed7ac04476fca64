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

struct Remedy {
  std::vector<std::string> changes;  // As --set takes them.
  double device_bytes = 0, tokens_per_second_per_gpu = 0;
};

// For a job that does not fit: up to five sets of changes that make it fit and hold no needless
// change, the fewest changes first.
std::vector<Remedy> FindRemedies(const Job& job, Estimator& estimator);

}  // namespace trainyard
