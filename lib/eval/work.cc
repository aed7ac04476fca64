#include "lib/eval/work.h"

#include <algorithm>

#include "lib/base/suggest.h"
#include "lib/eval/compare/groups.h"
#include "lib/eval/harness/task_files.h"
#include "lib/eval/metrics/metrics.h"
#include "lib/io/path.h"

namespace trainyard {
namespace {

absl::Status AddTaskSet(FileSystem& files, TaskSet set, Diagnostics& diagnostics, TaskWork& load) {
  for (const absl::Status& refusal : set.refused) diagnostics.Report(refusal);
  std::ranges::move(set.groups, std::back_inserter(load.groups));
  load.sets.push_back({set.name});
  for (Task& task : set.tasks) {
    const std::string name = task.name;
    load.sets.back().tasks.push_back(name);
    if (std::ranges::count(load.work, name, &Work::name) > 0)
      return InvalidError(task.file, ": a second task is named ", Quote(name));
    absl::StatusOr<LoadedTask> loaded = LoadTaskData(files, std::move(task), load.notes);
    diagnostics.Report(loaded.status());
    if (!loaded.ok()) continue;
    ReportBadRows(loaded->unread, diagnostics);
    load.work.push_back({load.sets.size() - 1, name, *std::move(loaded)});
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<TaskWork> LoadTasks(FileSystem& files, const EvalRequest& request,
                                   Diagnostics& diagnostics) {
  TaskOptions options = request.task_options;
  if (options.split.empty()) options.split = "test";
  TaskWork load;
  Warnings warnings;
  HarnessFiles harness_files(files);
  for (const std::string& reference : request.tasks) {
    absl::StatusOr<TaskSet> set = LoadTaskSet(files, reference, options, warnings, &harness_files);
    diagnostics.Report(set.ok() ? AddTaskSet(files, *std::move(set), diagnostics, load)
                                : set.status());
  }
  if (request.tasks.empty()) {
    if (options.overrides["data"].is_null())
      return UsageError(
          "say what to evaluate with --task FILE, --data FILE or --exec; or what to show with "
          "--stored DIR");
    const std::string name(Stem(options.overrides["data"].as_string()));
    ASSIGN_OR_RETURN(Task task,
                     MakeTask(Json::Object({{"name", name}}), "--data", "", options, warnings));
    RETURN_IF_ERROR(AddTaskSet(files, {name, {std::move(task)}}, diagnostics, load));
  }
  for (const std::string& warning : warnings) diagnostics.Warn(warning);
  return load;
}

absl::Status CheckHasFields(const TaskWork& load, std::span<const std::string> fields) {
  for (const Work& work : load.work) {
    std::vector<const Json*> rows;
    rows.reserve(work.task.examples.size());
    for (const Example& example : work.task.examples) rows.push_back(&example.row);
    for (const std::string& field : fields) {
      if (const absl::Status lack = CheckField(rows, field); !lack.ok())
        return UsageError(work.name, ": ", lack.message());
    }
  }
  return absl::OkStatus();
}

absl::Status CheckHasMetric(const TaskWork& load, const std::string& metric) {
  if (metric.empty()) return absl::OkStatus();
  std::set<std::string> known;
  for (const Work& work : load.work) {
    if (work.task.examples.empty()) return absl::OkStatus();  // Another program may report any.
    for (const std::string& key : MetricKeys(work.task.task, work.task.examples[0]))
      known.insert(key);
  }
  for (const TaskGroup& group : load.groups) {
    for (const TaskGroup::Mean& mean : group.means) known.insert(mean.key);
  }
  if (known.empty() || known.contains(metric)) return absl::OkStatus();
  return UsageError("--best: ", NotOneOf(metric, known));
}

}  // namespace trainyard
