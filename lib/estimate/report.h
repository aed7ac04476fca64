#pragma once

// Estimates as people read them.

#include <string>

#include "lib/estimate/search.h"

namespace trainyard {

// The table's view of any record that `estimate` prints.
Json EstimateTableRow(const Json& record);

// For an estimated job that does not fit: its memory as bars, and the remedies.
std::string ExplainMisfit(const Job& job, const std::vector<Remedy>& remedies);

// One line that says why --require-fit holds a job back.
std::string MisfitReason(const Job& job);

// Writes {memory,time,tps}_METHOD.json and output.txt, as fm-training-estimator's launcher does.
absl::Status WriteLauncherFiles(FileSystem& files, const std::string& folder, const Json& estimate);

}  // namespace trainyard
