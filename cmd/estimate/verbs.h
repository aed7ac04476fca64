#pragma once

#include "lib/cli/job_input.h"
#include "lib/cli/saved_records.h"
#include "lib/estimate/search.h"

namespace trainyard {

struct EstimateOptions {
  JobOptions jobs;
  EstimatorOptions estimator;
  SearchOptions search;
  bool require_fit = false, shows_losers = false;
  std::string left_out;
  std::string chat_template;
  std::string launcher_folder;
};

RecordViews EstimateViews();
absl::Status RunEstimate(Context& context, const EstimateOptions& options);

}  // namespace trainyard
