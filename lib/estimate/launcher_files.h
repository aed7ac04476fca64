#pragma once

#include <string>

#include "lib/io/file_system.h"
#include "lib/json/json.h"

namespace trainyard {

// Writes {memory,time,tps}_METHOD.json and output.txt, as fm-training-estimator's launcher does.
absl::Status WriteLauncherFiles(FileSystem& files, const std::string& folder, const Json& estimate);

}  // namespace trainyard
