#pragma once

#include <optional>

#include "lib/io/line_reader.h"
#include "lib/json/json.h"

namespace trainyard {

// The value on the next line that is not blank; nullopt at the end. An error names its line and
// costs only that line: call again for the rest.
absl::StatusOr<std::optional<Json>> NextJsonLine(LineReader& lines);

}  // namespace trainyard
