#pragma once

// From a harness task's rows to examples, and from what a model wrote to answers.

#include <string>
#include <vector>

#include "lib/eval/examples.h"
#include "lib/eval/metrics/metrics.h"

namespace trainyard {

// As ReadExamples, for a task whose `harness` is set.
absl::StatusOr<std::vector<Example>> ReadHarnessExamples(FileSystem& files, const Task& task,
                                                         Warnings& warnings, BadRows& bad_rows);

// What each of the task's filters makes of `outputs`, of which there is one for each repeat.
absl::StatusOr<std::vector<FilteredAnswer>> FilterOutputs(const Task& task, const Example& example,
                                                          const std::vector<std::string>& outputs);

}  // namespace trainyard
