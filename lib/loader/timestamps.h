#pragma once

#include "lib/loader/plan.h"

namespace trainyard {

// The datasets library has Arrow guess the types of a JSON file. A field that is an ISO 8601 date
// in every row comes out as a datetime, and a trainer then fails, or learns Python's spelling of
// it. Adds a fault for each such field that holds a sample's text, going by the first file of each
// part.
void FindTimestampFields(FileSystem& files, const LoaderPlan& plan, std::vector<Fault>& faults);

}  // namespace trainyard
