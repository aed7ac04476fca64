#include "lib/run/run.h"

#include <algorithm>

#include "lib/io/path.h"
#include "lib/run/run_end.h"

namespace trainyard {
namespace {

constexpr int kMaxRunDepth = 3;

void AddRunsBelow(FileSystem& files, const std::string& folder, int depth, Reader reader,
                  const std::set<std::string>& known, std::vector<std::string>& runs) {
  for (const FileInfo& entry : files.ListOrEmpty(folder)) {
    std::string path = JoinPath(folder, entry.name);
    if (!entry.is_folder || entry.name.starts_with('.') || entry.name == "ledger" ||
        known.contains(path))
      continue;
    if (FindWeights(files, path) || HoldsCheckpoints(files, path, reader)) {
      runs.push_back(std::move(path));
    } else if (depth > 1) {
      AddRunsBelow(files, path, depth - 1, reader, known, runs);
    }
  }
}

}  // namespace

absl::Status Run::Refresh() {
  ASSIGN_OR_RETURN(found_, ListCheckpoints(files_, path_, std::exchange(found_, {}), reader_));
  return absl::OkStatus();
}

void Run::Forget(absl::FunctionRef<bool(const Checkpoint&)> is_stale) {
  std::erase_if(found_.finished, is_stale);
}

std::vector<SavedModel> Run::Models(bool with_final) const {
  std::vector<SavedModel> models;
  for (const Checkpoint& checkpoint : finished())
    models.push_back({checkpoint.path, checkpoint.step});
  const auto own = with_final ? FindFinalModel(files_, path_, found_) : std::nullopt;
  if (!own || own->is_copy) return models;
  models.push_back({path_, own->step});
  std::ranges::stable_sort(models, {},
                           [](const SavedModel& model) { return model.step.value_or(INT64_MAX); });
  return models;
}

bool Run::HasEnded() const { return RunHasEnded(files_, path_, found_, reader_); }

bool HoldsCheckpoints(FileSystem& files, const std::string& folder, Reader reader) {
  Run run(files, folder, reader);
  return run.Refresh().ok() && run.has_steps();
}

std::vector<std::string> FindRuns(FileSystem& files, const std::string& folder, Reader reader,
                                  const std::set<std::string>& known) {
  std::vector<std::string> runs;
  AddRunsBelow(files, folder, kMaxRunDepth, reader, known, runs);
  return runs;
}

}  // namespace trainyard
