#pragma once

#include <string>
#include <vector>

#include "lib/estimate/estimator.h"

namespace trainyard {

struct Remedy {
  std::vector<std::string> changes;  // As --set takes them.
  double device_bytes = 0, tokens_per_second_per_gpu = 0;
};

// For a job that does not fit: up to five sets of changes that make it fit and hold no needless
// change, the fewest changes first.
std::vector<Remedy> FindRemedies(const Job& job, Estimator& estimator);

}  // namespace trainyard
