#pragma once

#include "lib/estimate/estimator.h"

namespace trainyard {

// The `estimate` of a record, as estimate(1) describes it: the prediction, the time and cost that
// follow from it, and how far to trust it.
Json EstimateSection(const Job& job, Plan plan, const Prediction& prediction);

}  // namespace trainyard
