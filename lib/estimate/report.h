#pragma once

// Estimates as people read them.

#include <span>
#include <string>

#include "lib/estimate/remedies.h"

namespace trainyard {

// The table's view of any record that `estimate` prints.
Json EstimateTableRow(const Json& record);

// Records of kind "part": what is live at the peak, and where a step's time goes. Largest first.
std::vector<Json> PartRecords(const Job& job, const Prediction& prediction);
// The same as bars, with each stage's peak.
std::string DrawParts(const Job& job, const Setup& setup, const Prediction& prediction);
// As much of that as the records of one job hold.
std::string DrawPartRecords(std::span<const Json> parts);

// For an estimated job that does not fit: its memory as bars, and the remedies.
std::string ExplainMisfit(const Job& job, const std::vector<Remedy>& remedies);

// One line that says why --require-fit holds a job back.
std::string MisfitReason(const Job& job);

}  // namespace trainyard
