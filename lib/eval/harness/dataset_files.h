#pragma once

// Which files hold a split of a data set, by the rules of the datasets library.

#include <string>
#include <vector>

#include "lib/eval/harness/dataset.h"

namespace trainyard {

inline constexpr size_t kMaxDatasetFiles = 200'000;  // That one search may list.

// At least one, in order. A hub's id is looked for as a folder, in the cache of datasets, in that
// of huggingface_hub, and last, if it may be fetched, on the hub.
absl::StatusOr<std::vector<std::string>> FindDatasetFiles(FileSystem& files,
                                                          const DatasetName& name,
                                                          const std::string& split);

}  // namespace trainyard
