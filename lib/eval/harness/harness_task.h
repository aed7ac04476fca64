#pragma once

// A task of lm-evaluation-harness, as of its release 0.4.13.

#include <optional>
#include <string>
#include <vector>

#include "lib/eval/harness/dataset.h"
#include "lib/eval/harness/filters.h"
#include "lib/eval/task.h"
#include "lib/text/jinja/jinja.h"

namespace trainyard {

// A key such as doc_to_text: the name of a field, a template, or a plain value.
struct RowRule {
  Json given;
  std::optional<JinjaTemplate> jinja;  // If that is text.
};

// How a row is written. Worked examples may have their own.
struct RowFormat {
  RowRule text, target, choices, answer_start;
  std::string before_target, after_target;
};

// What our own keys cannot say of such a task.
struct HarnessTask {
  DatasetName dataset;
  RowFormat format, shot_format;
  RowRule description;

  size_t shots = 0;
  std::string shot_split;  // Empty if the rows are `shot_rows`.
  Json::Array shot_rows;
  bool takes_first_shots = false, shots_avoid_own_row = false;
  int64_t shot_seed = 0;

  size_t repeats = 1;
  std::vector<FilterChain> filters;  // At least one.
  Ignored ignored;                   // By exact_match.
};

// From a file's keys, with its includes and any group's changes merged in.
absl::StatusOr<Task> MakeHarnessTask(const Json& config, const std::string& file,
                                     const TaskOptions& options, Warnings& warnings);

// The key under which `task` reports what the harness calls `metric`, before any filter's name.
// Empty if it does not report it.
std::string ReportedKey(const Task& task, std::string_view metric);

// What follows each key of a filter's metrics: nothing if the task has no other filter.
std::string FilterSuffix(const HarnessTask& task, size_t filter);

}  // namespace trainyard
