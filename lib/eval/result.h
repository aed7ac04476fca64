#pragma once

#include <vector>

#include "lib/json/json.h"

namespace trainyard {

// One checkpoint's result on one task.
struct Result {
  Json summary;  // The fields of a `metrics` record.
  // The fields of each `example` record, and under "t5x" what only T5X's files show.
  std::vector<Json> examples;
};

}  // namespace trainyard
