#pragma once

// From a file or a name of the harness to its tasks, through any groups and tags.

#include <string>

#include "lib/eval/harness/task_files.h"
#include "lib/eval/task.h"

namespace trainyard {

// Adds to `set`, and names it if it has no name yet. A task of a group or a tag that cannot be run
// goes to its `refused`.
absl::Status AddHarnessFile(HarnessFiles& files, const std::string& path,
                            const TaskOptions& options, Warnings& warnings, TaskSet& set);

// The same for a task, group or tag below a folder of the search path. False if there is none.
absl::StatusOr<bool> AddHarnessName(HarnessFiles& files, const std::string& name,
                                    const TaskOptions& options, Warnings& warnings, TaskSet& set);

}  // namespace trainyard
