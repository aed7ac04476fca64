#pragma once

// What a request asks of each checkpoint.

#include <string>
#include <vector>

#include "lib/eval/evaluate.h"
#include "lib/eval/request.h"

namespace trainyard {

// A mixture or a lone task: the unit that T5X keeps an eval.NAME.ckpt for.
struct TaskNames {
  std::string name;
  std::vector<std::string> tasks;
};

struct Work {
  size_t set;  // Which mixture or lone task it came from.
  std::string name;
  LoadedTask task;  // Empty where another program stands in for one.
};

struct TaskWork {
  std::vector<TaskNames> sets;
  std::vector<Work> work;
  Warnings notes;  // On the data.
  std::vector<TaskGroup> groups;
};

// The request's tasks with their data. One that cannot be loaded is reported, and left out.
absl::StatusOr<TaskWork> LoadTasks(FileSystem& files, const EvalRequest& request,
                                   Diagnostics& diagnostics);

// Usage errors for what an option names and the tasks lack, so that no work is done in vain.
absl::Status CheckHasFields(const TaskWork& load, std::span<const std::string> fields);
absl::Status CheckHasMetric(const TaskWork& load, const std::string& metric);

}  // namespace trainyard
