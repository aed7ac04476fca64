#pragma once

// An output folder: its ledger, its curves, and T5X's files that show them.

#include <map>
#include <memory>
#include <optional>
#include <set>

#include "lib/eval/ledger/t5x_files.h"
#include "lib/run/model_folder.h"

namespace trainyard {

class Archive {
 public:
  // Where one checkpoint's result on one task goes.
  struct Slot {
    Pick pick;
    Curve curve;
    Basis basis;
    std::optional<LedgerEntry> entry;  // Once it is found or added, if it is the curve's point.
  };
  struct Deleted {
    std::string path;
    int64_t step;
    Result result;
    bool is_comparable;
  };
  using Opener = absl::FunctionRef<absl::StatusOr<std::unique_ptr<Backend>>(const std::string&)>;

  // Borrows `files`. Takes over what T5X left of these tasks, and clears what a kill left.
  static absl::StatusOr<std::unique_ptr<Archive>> Open(FileSystem& files, const std::string& folder,
                                                       std::vector<TaskNames> sets);

  const std::string& output_folder() const { return ledger_.output_folder(); }

  // `open` gives the backend of another checkpoint, by which a run that has moved is known.
  absl::StatusOr<Slot> Locate(const Pick& pick, Work& work, Backend& backend, Opener open);

  // The stored result, if all that it rests on is unchanged. It becomes the curve's point.
  absl::StatusOr<std::optional<Result>> Find(Slot& slot, Work& work, Backend& backend,
                                             bool with_examples);
  absl::Status Add(Slot& slot, const Result& result);

  // Records which of the run's curves make up the group, if each of its tasks has been located.
  absl::Status AddGroup(const TaskGroup& group, const std::string& run);

  // The curve's points whose checkpoints are gone, and whether each was measured as the slot's is.
  absl::StatusOr<std::vector<Deleted>> FindDeleted(const Slot& slot, Work& work, Backend& backend,
                                                   bool with_tallies);

  // Writes the result's own files. Those of its whole curve wait for PublishChangedCurves, which
  // costs more as curves grow: call that when it is due, and before a pause.
  absl::Status Publish(const Slot& slot, const Work& work);
  absl::Status PublishChangedCurves();
  bool is_due() const { return pacer_.is_due(); }

 private:
  // One run's curves for a set of tasks.
  struct View {
    std::vector<Curve> curves;
    bool has_changed = false;
  };

  Archive(FileSystem& files, const std::string& folder, std::vector<TaskNames> sets)
      : ledger_(files, folder), curves_(ledger_), sets_(std::move(sets)) {}
  absl::StatusOr<bool> Answers(const LedgerEntry& entry, const Slot& slot, Work& work,
                               Backend& backend);
  absl::StatusOr<bool> HoldsStill(const LedgerEntry& entry, Work& work, Backend& backend);

  Ledger ledger_;
  Curves curves_;
  std::vector<TaskNames> sets_;
  std::map<std::pair<size_t, std::string>, View> views_;                // By set and folder.
  std::map<std::pair<std::string, std::string>, std::string> located_;  // Ids, by run and task.
  Pacer pacer_;
};

}  // namespace trainyard
