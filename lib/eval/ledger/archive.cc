#include "lib/eval/ledger/archive.h"

#include <algorithm>

#include "lib/eval/ledger/stored_groups.h"
#include "lib/io/path.h"
#include "lib/io/staged_file.h"
#include "lib/run/checkpoints.h"
#include "lib/run/run_end.h"

namespace trainyard {
namespace {

void ClearStagedFilesBelow(FileSystem& files, const std::string& folder, int depth) {
  RemoveAbandonedStagedFiles(folder);
  if (depth == 0) return;
  for (const FileInfo& entry : files.ListOrEmpty(folder)) {
    if (entry.is_folder) ClearStagedFilesBelow(files, JoinPath(folder, entry.name), depth - 1);
  }
}

// A run that is extended saves its new final model over the old. Step 0 stands for an unknown one.
bool HoldsFinalModel(FileSystem& files, const std::string& run, int64_t step) {
  return IsCheckpoint(files, run) &&
         (step == 0 || StepOfCheckpoint(files, run).value_or(step) == step);
}

}  // namespace

absl::StatusOr<std::unique_ptr<Archive>> Archive::Open(FileSystem& files, const std::string& folder,
                                                       std::vector<TaskNames> sets) {
  if (!IsUrl(folder)) {
    RemoveAbandonedStagedFiles(folder);
    for (const char* part : {"ledger", "inference_eval", "training_eval", "runs"})
      ClearStagedFilesBelow(files, JoinPath(folder, part), 3);
  }
  std::unique_ptr<Archive> archive(new Archive(files, folder, std::move(sets)));
  for (const TaskNames& names : archive->sets_)
    RETURN_IF_ERROR(ImportT5xResults(archive->ledger_, names));
  return archive;
}

absl::StatusOr<Archive::Slot> Archive::Locate(const Pick& pick, Work& work, Backend& backend,
                                              Opener open) {
  const auto basis_of = [&](const std::string& path) -> std::optional<Basis> {
    const absl::StatusOr<std::unique_ptr<Backend>> other = open(path);
    if (!other.ok()) return std::nullopt;
    const absl::StatusOr<Basis> basis = (*other)->BasisOf(work, ledger_);
    return basis.ok() ? std::optional(*basis) : std::nullopt;
  };
  const auto is_alike = [&](const LedgerEntry& entry) {
    return backend.MayHaveMade(work, entry, ledger_);
  };
  RETURN_IF_ERROR(backend.CheckReady(work));
  ASSIGN_OR_RETURN(Curve curve,
                   curves_.Of(pick.run, work.name, backend.QuestionOf(work), {basis_of, is_alike}));
  ASSIGN_OR_RETURN(Basis basis, backend.BasisOf(work, ledger_));
  located_[{pick.run, work.name}] = curve.id;
  return Slot{pick, std::move(curve), std::move(basis)};
}

absl::Status Archive::AddGroup(const TaskGroup& group, const std::string& run) {
  StoredGroup stored = {group};
  for (const std::string& task : group.tasks) {
    const auto id = located_.find({run, task});
    if (id == located_.end()) return absl::OkStatus();
    stored.curve_of_task[task] = id->second;
  }
  return WriteStoredGroup(ledger_, stored);
}

absl::StatusOr<bool> Archive::HoldsStill(const LedgerEntry& entry, Work& work, Backend& backend) {
  ASSIGN_OR_RETURN(const StoredResult stored, ledger_.Read(entry, /*with_examples=*/true));
  return backend.StillHolds(work, entry, stored);
}

absl::StatusOr<bool> Archive::Answers(const LedgerEntry& entry, const Slot& slot, Work& work,
                                      Backend& backend) {
  if (!slot.curve.Holds(entry) && !backend.ignores_paths()) return false;
  if (!entry.curve.empty()) return entry.key == slot.basis.key;
  return entry.key == slot.basis.key_v1 ? HoldsStill(entry, work, backend) : false;
}

absl::StatusOr<std::optional<Result>> Archive::Find(Slot& slot, Work& work, Backend& backend,
                                                    bool with_examples) {
  const int64_t step = slot.pick.step.value_or(0);
  const bool is_final_model = !StepInName(slot.pick.path);
  ASSIGN_OR_RETURN(std::vector<LedgerEntry> entries, ledger_.AtStep(work.name, step));
  std::optional<LedgerEntry> point;
  for (const LedgerEntry& entry : entries) {
    if (slot.curve.Holds(entry)) point = entry;
  }
  bool yields =
      false;  // Where a checkpoint and the final model share a step, the curve has the last.
  if (point) {
    ASSIGN_OR_RETURN(const StoredResult stored, ledger_.Read(*point, with_examples));
    ASSIGN_OR_RETURN(const bool answers, Answers(*point, slot, work, backend));
    // Like T5X, we go by its list only when taking every step.
    if (answers || (point->key == kT5xKey && slot.pick.is_of_all && !stored.checkpoint.empty())) {
      slot.entry = point;
      return stored.result;
    }
    yields = !is_final_model && !stored.checkpoint.empty() && !StepInName(stored.checkpoint);
  }
  if (is_final_model && step != 0) {  // Version 1 has it at step 0.
    ASSIGN_OR_RETURN(const std::vector<LedgerEntry> unnumbered, ledger_.AtStep(work.name, 0));
    entries.insert(entries.begin(), unnumbered.begin(), unnumbered.end());
  }
  for (auto newest = entries.rbegin(); newest != entries.rend(); ++newest) {
    const LedgerEntry& entry = *newest;
    ASSIGN_OR_RETURN(const bool answers, Answers(entry, slot, work, backend));
    if (!answers) continue;
    ASSIGN_OR_RETURN(const StoredResult stored, ledger_.Read(entry, /*with_examples=*/true));
    if (!yields) RETURN_IF_ERROR(Add(slot, stored.result));
    return stored.result;
  }
  return std::nullopt;
}

absl::Status Archive::Add(Slot& slot, const Result& result) {
  ASSIGN_OR_RETURN(
      slot.entry,
      ledger_.Add({slot.curve.task, slot.pick.step.value_or(0), 0, slot.basis.key, slot.curve.id},
                  {slot.pick.path, result, slot.basis.weights, slot.basis.measure}));
  return absl::OkStatus();
}

absl::StatusOr<std::vector<Archive::Deleted>> Archive::FindDeleted(const Slot& slot, Work& work,
                                                                   Backend& backend,
                                                                   bool with_tallies) {
  std::vector<Deleted> deleted;
  for (const LedgerEntry& entry : slot.curve.Points(ledger_)) {
    // A damaged one is reported when the curve is written.
    const StoredResult stored =
        ledger_.Read(entry, /*with_examples=*/false).value_or(StoredResult());
    const std::string path = CheckpointInRun(slot.pick.run, stored.checkpoint);
    const bool is_final_model = !stored.checkpoint.empty() && path == slot.pick.run;
    if (is_final_model ? HoldsFinalModel(ledger_.files(), path, entry.step)
                       : !absl::IsNotFound(ledger_.files().Stat(path).status()))
      continue;
    bool is_comparable = entry.key == kT5xKey || stored.measure == slot.basis.measure;
    if (!is_comparable && entry.curve.empty()) {
      ASSIGN_OR_RETURN(is_comparable, HoldsStill(entry, work, backend));
    }
    Result result = with_tallies
                        ? ledger_.Read(entry, /*with_examples=*/true).value_or(stored).result
                        : stored.result;
    result.examples = {};
    deleted.push_back({path, entry.step, std::move(result), is_comparable});
  }
  return deleted;
}

absl::Status Archive::Publish(const Slot& slot, const Work& work) {
  if (!slot.entry) return absl::OkStatus();
  View& view = views_[{work.set, slot.curve.folder}];
  auto same = std::ranges::find(view.curves, work.name, &Curve::task);
  if (same != view.curves.end() && same->name() != slot.curve.name()) {
    RETURN_IF_ERROR(PublishChangedCurves());  // Another job asks another question of this run.
    view.curves.clear();
    same = view.curves.end();
  }
  if (same == view.curves.end()) view.curves.push_back(slot.curve);
  view.has_changed = true;
  return PublishResult(ledger_, slot.curve, *slot.entry);
}

absl::Status Archive::PublishChangedCurves() {
  const Pacer::Turn turn(pacer_);
  absl::Status status;
  for (auto& [key, view] : views_) {
    if (std::exchange(view.has_changed, false))
      status.Update(PublishCurves(ledger_, sets_[key.first], view.curves));
  }
  return status;
}

}  // namespace trainyard
