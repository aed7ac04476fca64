// The targets that the operands, or the records on standard input, select.

#include "cmd/read-tensors/verbs.h"
#include "lib/cli/path_input.h"
#include "lib/formats/checkpoint/tensor_store.h"
#include "lib/run/logs.h"

namespace trainyard {
namespace {

absl::Status AddTargetOf(const Json& record, const Target& base, std::vector<Target>& targets) {
  Target target = base;
  target.job = TextOr(record["job"]);
  const Json& kind = record["kind"];
  if (kind != "job") {
    target.path = TextOr(record["path"]);
  } else {
    target.job = TextOr(record["name"]);
    for (const Json* path :
         {&kDebug.path.JsonIn(record), &kDebug.hook.JsonIn(record)["LocalPath"],
          &kTrain.output_dir.JsonIn(record), &kDebug.tensorboard_path.JsonIn(record)}) {
      if (target.path.empty()) target.path = TextOr(*path);
    }
    if (target.path.empty())
      return InvalidError("the job has neither debug.path nor train.output_dir");
  }
  // The tensors of one path are read together.
  const bool joins = kind == "tensor" && !targets.empty() && targets.back().path == target.path &&
                     !targets.back().selection.exact.empty();
  if (!joins) targets.push_back(std::move(target));
  if (kind == "tensor")
    targets.back().selection.exact.emplace(TextOr(record["run"]), TextOr(record["name"]));
  return absl::OkStatus();
}

// The runs in a folder that has nothing of its own, as a sweep's has not. Logs are found at any
// depth, so a folder with those is read as it is.
std::vector<std::string> RunsInside(FileSystem& files, const std::string& folder) {
  if (!files.IsFolder(folder) || HoldsTensors(files, folder) || IsSmdebugTrial(files, folder) ||
      HoldsCheckpoints(files, folder, Reader::kTensors) || FindTrainerState(files, folder))
    return {};
  std::vector<std::string> runs = FindRuns(files, folder, Reader::kTensors);
  if (runs.empty()) return {};
  const absl::StatusOr<LogFiles> logs = FindLogs(files, folder);
  if (!logs.ok() || !logs->events.empty() || !logs->trials.empty() || logs->has_training_curves())
    return {};
  return runs;
}

}  // namespace

absl::StatusOr<std::vector<Target>> ReadTargets(Context& context, const Target& base) {
  std::vector<Target> targets;
  RETURN_IF_ERROR(ForEachPathInput(context, [&](const Job& input) {
    const std::vector<std::string> runs =
        input.record["kind"] == "path"
            ? RunsInside(context.files(), input.record["path"].as_string())
            : std::vector<std::string>();
    if (runs.empty()) return At(input.place(), AddTargetOf(input.record, base, targets));
    if (std::ranges::count(context.arguments().given, "follow") > 0)
      context.Note(
          Cat(input.place(),
              ": a run that starts later is not followed; pipe in the jobs to wait for each"));
    for (const std::string& run : runs) targets.emplace_back(base).path = run;
    return absl::OkStatus();
  }));
  return targets;
}

absl::Status WriteFor(Context& context, const Target& target, Json record) {
  if (!target.job.empty()) record.Set("job", target.job);
  return context.out().Write(record);
}

}  // namespace trainyard
