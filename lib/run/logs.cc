#include "lib/run/logs.h"

#include <algorithm>
#include <set>

#include "lib/base/numbers.h"
#include "lib/base/regex.h"
#include "lib/io/path.h"
#include "lib/json/parse.h"
#include "lib/run/checkpoints.h"

namespace trainyard {
namespace {

constexpr int kMaxLogDepth = 32;
constexpr size_t kMaxRepeatedFolders = 2000;

struct FoldersSeen {
  std::set<std::string> ancestors, all;
  size_t repeats = 0;  // Links to links can reach a folder in any number of ways.
};

bool HasStepColumn(FileSystem& files, const std::string& path) {
  static const Regex header = *Regex::Compile(R"(^(\x{FEFF}|[^\n]*[,;\t])?"?step"?[,;\t\r\n])");
  const absl::StatusOr<std::unique_ptr<File>> file = files.Open(path);
  return file.ok() && header.FoundIn((*file)->ReadHead(1 << 16).value_or(""));
}

absl::Status WalkForLogs(FileSystem& files, const std::string& folder, const std::string& run,
                         int depth, FoldersSeen& seen, LogFiles& found) {
  if (depth > kMaxLogDepth)
    return LimitError(folder, ": folders nest over ", kMaxLogDepth, " deep");
  if (IsSmdebugTrial(files, folder)) {
    found.trials.push_back(folder);
    return absl::OkStatus();
  }
  const auto [self, is_new] = seen.ancestors.insert(files.Canonical(folder));
  if (!is_new) return absl::OkStatus();  // A link back up.
  if (!seen.all.insert(*self).second && ++seen.repeats > kMaxRepeatedFolders) {
    return LimitError(folder, ": links lead to the same folders over ", kMaxRepeatedFolders,
                      " times");
  }
  ASSIGN_OR_RETURN(const std::vector<FileInfo> entries, files.List(folder));
  const auto has = [&](std::string_view name) {
    return std::ranges::count(entries, name, &FileInfo::name) > 0;
  };
  const bool is_mlflow_run =
      has("meta.yaml") && has("metrics") && BaseName(DirName(folder)) != "models";
  if (is_mlflow_run) found.mlflow.push_back({run, folder, {.is_folder = true}});
  for (const FileInfo& entry : entries) {
    const std::string path = JoinPath(folder, entry.name);
    const LogFiles::EventFile file = {run.empty() ? "." : run, path, entry};
    if (is_mlflow_run && entry.name != "artifacts") continue;
    if (!entry.is_folder) {
      if (entry.name.find("tfevents") != std::string::npos && !entry.name.ends_with(".tmp"))
        found.events.push_back(file);
      if (entry.name.ends_with(".wandb") && BaseName(run) != "latest-run")
        found.wandb.push_back(file);
      if (entry.name == "mlflow.db") found.mlflow.push_back(file);
      if (entry.name == "metrics.csv" && HasStepColumn(files, path)) found.csv.push_back(file);
    } else if (!entry.name.starts_with("checkpoint") || !StepInName(path)) {
      const absl::Status status =
          WalkForLogs(files, path, JoinPath(run, entry.name), depth + 1, seen, found);
      if (!absl::IsNotFound(status)) RETURN_IF_ERROR(status);  // It may just have been deleted.
    }
  }
  seen.ancestors.erase(self);
  return absl::OkStatus();
}

}  // namespace

bool LogFiles::has_training_curves() const {
  static const Regex of_evaluator = *Regex::Compile("(^|/)(inference|training)_eval(/|$)");
  return !std::ranges::all_of(events,
                              [](const EventFile& file) { return of_evaluator.FoundIn(file.run); });
}

absl::StatusOr<LogFiles> FindLogs(FileSystem& files, const std::string& folder) {
  LogFiles found;
  FoldersSeen seen;
  RETURN_IF_ERROR(WalkForLogs(files, folder, "", 0, seen, found));
  std::ranges::stable_sort(found.events, {}, &LogFiles::EventFile::run);
  std::ranges::stable_sort(found.wandb, {}, [](const auto& file) { return BaseName(file.path); });
  std::ranges::stable_sort(found.csv, NaturalLess, &LogFiles::EventFile::run);
  return found;
}

bool IsSmdebugTrial(FileSystem& files, std::string_view folder) {
  if (files.IsFolder(JoinPath(folder, "collections/000000000"))) return true;
  const auto numbered = [&](std::string_view name, size_t digits) {
    const absl::StatusOr<std::vector<FileInfo>> entries = files.List(JoinPath(folder, name));
    return entries.ok() && std::ranges::any_of(*entries, [&](const FileInfo& entry) {
             return entry.is_folder && entry.name.size() == digits && ParseInt(entry.name);
           });
  };
  return numbered("index", 9) || numbered("events", 12);
}

std::optional<std::string> FindTrainerState(FileSystem& files, std::string_view folder) {
  std::vector<FileInfo> entries = files.ListOrEmpty(folder);
  std::erase_if(entries,
                [](const FileInfo& entry) { return !entry.name.starts_with("checkpoint-"); });
  std::ranges::sort(entries, NaturalLess, &FileInfo::name);
  const std::string own = JoinPath(folder, "trainer_state.json");
  for (; !entries.empty(); entries.pop_back()) {
    const std::string checkpoint = JoinPath(folder, entries.back().name);
    const std::string path = JoinPath(checkpoint, "trainer_state.json");
    if (!files.IsFile(path)) continue;
    // The folder's own is the newer, unless the run has been resumed since.
    const Json own_step = ReadJsonFile(files, own).value_or(Json())["global_step"];
    return own_step.is_int() && own_step.as_int() >= StepInName(checkpoint).value_or(0) ? own
                                                                                        : path;
  }
  return files.IsFile(own) ? std::optional(own) : std::nullopt;
}

}  // namespace trainyard
