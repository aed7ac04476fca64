#pragma once

// The environment variables by which other tools' launchers pass a job.

#include <string_view>

#include "lib/io/file_system.h"
#include "lib/json/json.h"

namespace trainyard {

struct JobVariable {
  const char* name;
  bool is_path;
  std::string_view dialect;  // Of what it holds, unless that is a job record.
};
// The first that is set wins.
inline constexpr JobVariable kJobVariables[] = {
    {"ESTIMATOR_INPUT_JSON_ENV_VAR", false, "fm-training-estimator"},
    {"ESTIMATOR_INPUT_JSON_PATH", true, "fm-training-estimator"},
    {"SFT_TRAINER_CONFIG_JSON_ENV_VAR", false, "fms-hf-tuning"},
    {"SFT_TRAINER_CONFIG_JSON_PATH", true, "fms-hf-tuning"},
    {"SMDEBUG_CONFIG_FILE_PATH", true, "smdebug"}};

// The `debug` section that smdebug's variables describe, as a partial job.
absl::StatusOr<Json> DebugFromVariables(FileSystem& files);

}  // namespace trainyard
