#pragma once

// smdebug's hook config.

#include <string>

#include "lib/io/file_system.h"
#include "lib/json/json.h"

namespace trainyard {

inline constexpr const char* kHookVariable = "SMDEBUG_CONFIG_FILE_PATH";

absl::StatusOr<Json> ReadHook(FileSystem& files, const std::string& path);

// The trial's root by the config at `hook_path`; if that is empty, at kHookVariable or else where
// SageMaker puts it.
absl::StatusOr<std::string> TrialOfHook(FileSystem& files, std::string hook_path);

}  // namespace trainyard
