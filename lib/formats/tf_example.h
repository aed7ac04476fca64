#pragma once

#include <string_view>

#include "lib/base/status.h"
#include "lib/json/json.h"

namespace trainyard {

// A tf.Example as a row. Numeric features are lists; a bytes feature of one item is a text.
// The error names no place.
absl::StatusOr<Json> ParseTfExample(std::string_view payload);

}  // namespace trainyard
