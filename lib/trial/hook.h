#pragma once

// smdebug's hook config: finding a trial through it, and running a command under one.

#include <string>
#include <vector>

#include "lib/trial/target.h"

namespace trainyard {

// The trial's root by the config at `hook_path`; if that is empty, at SMDEBUG_CONFIG_FILE_PATH or
// else where SageMaker puts it.
absl::StatusOr<std::string> TrialOfHook(FileSystem& files, std::string hook_path);

struct Simulation {
  std::string hook_path;  // Empty for smdebug's defaults.
  std::string job_name = "simulated-job";
  bool keep = false;
  std::vector<std::string> command;
};

// Runs the command as SageMaker would, with its configs and output in a new private folder, then
// gives `inspect` the path of what it saved. Unless kept, that folder and nothing else is removed.
// `context` must reach this machine's files.
absl::Status Simulate(Context& context, const Simulation& simulation,
                      const std::function<void(const std::string& path)>& inspect);

}  // namespace trainyard
