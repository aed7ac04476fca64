#pragma once

// The arithmetic of an adapter's change to one matrix. With `inputs_first`, the matrix is stored as
// [inputs][outputs].

#include <vector>

#include "lib/model/weight_source.h"

namespace trainyard {

// What each output of base + change is multiplied by: 1, or DoRA's magnitude over its length.
absl::StatusOr<std::vector<float>> GainsOf(const Tensor& base, const LowRank& change,
                                           bool inputs_first);

// The changed matrix, laid out as `base` is, and made as it is read. Read it by whole rows.
absl::StatusOr<Tensor> Merged(const Tensor& base, const LowRank& change, bool inputs_first);

}  // namespace trainyard
