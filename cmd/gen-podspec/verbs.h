#pragma once

#include "lib/cli/job_input.h"
#include "lib/cli/saved_records.h"
#include "lib/launch/generate.h"

namespace trainyard {

struct GenPodspecOptions {
  JobOptions jobs;
  PodspecOptions podspec;
  std::string target;
  std::vector<std::string> patch_files, gpu_files;
  bool force = false, list_flags = false;
};

RecordViews LaunchViews();
absl::Status RunGenPodspec(Context& context, GenPodspecOptions& options);

}  // namespace trainyard
