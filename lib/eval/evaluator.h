#pragma once

#include <list>
#include <set>
#include <string>
#include <vector>

#include "lib/base/diagnostics.h"
#include "lib/eval/harness/group_means.h"
#include "lib/eval/ledger/archive.h"
#include "lib/eval/selection.h"

namespace trainyard {

struct Heat;  // In compare/heat.h.

// Takes requests, and for each checkpoint and task finds the stored result or makes it.
// A checkpoint or task that fails is reported, and the rest go on.
class Evaluator {
 public:
  // Borrows `files` and `diagnostics`. `take` gets each result as it comes.
  Evaluator(FileSystem& files, Diagnostics& diagnostics, ResultTaker take)
      : files_(files), diagnostics_(diagnostics), take_(std::move(take)) {}

  // Evaluates what is there now. Runs that are watched, and have not ended, are kept for Watch.
  // Checkpoints that race are kept for Finish, or for a request of another job or other tasks.
  absl::Status Run(const EvalRequest& request);
  // Looks at each of those once, and pauses if none had news. Says whether any is left.
  bool Watch();
  // Brings the output folder up to date. An error if an interrupt left checkpoints out.
  absl::Status Finish();

 private:
  // The checkpoint in hand.
  struct Subject {
    const EvalRequest& request;
    Pick pick;
    uint64_t weights_version;
    std::unique_ptr<Backend> backend;
  };
  struct Entrant {
    EvalRequest request;
    Pick pick;
    uint64_t weights_version = 0;  // In its first round.
  };

  static ResultLabel LabelOf(const EvalRequest& request, const Pick& pick, const Work& work);

  absl::Status Prepare(const EvalRequest& request);
  void CloseArchive();
  absl::Status PublishChangedCurves();
  CheckpointVisitor VisitorFor(const EvalRequest& request);
  absl::Status LoadWork(const EvalRequest& request);
  absl::Status VisitCheckpoint(const EvalRequest& request, const Pick& pick,
                               const std::string& next);
  absl::Status EvaluateCheckpoint(const EvalRequest& request, const Pick& pick);
  void EvaluateBaseline(const EvalRequest& request);
  absl::StatusOr<Subject> OpenSubject(const EvalRequest& request, const Pick& pick);
  absl::Status CheckUnchanged(const Pick& pick, uint64_t weights_version);
  absl::StatusOr<Archive::Slot> Locate(Subject& subject, Work& work);
  absl::StatusOr<std::optional<Result>> FindStored(Subject& subject, Work& work,
                                                   Archive::Slot& slot);
  absl::Status Obtain(Subject& subject, Work& work, Memo* memo = nullptr);
  absl::Status RecallDeleted(Subject& subject, Work& work, const Archive::Slot& slot);
  void PassOnNotes(Backend& backend);
  absl::Status Give(const ResultLabel& label, const Result& result);
  void NoteOnce(const std::string& note);

  // In evaluator_race.cc.
  void RunRace();
  absl::Status RunLap(Entrant& entrant, size_t place, std::span<Heat* const> heats, bool is_first);
  absl::Status EnterHeat(Subject& subject, size_t place, Heat& heat, bool is_first);
  absl::Status FinishRace(std::span<const Entrant> entrants, size_t place, std::span<Heat> heats);

  FileSystem& files_;
  Diagnostics& diagnostics_;
  ResultTaker take_;
  Json work_source_;  // What load_ was loaded from. Requests that agree on it share the data.
  GroupMeans group_means_;
  TaskWork load_;
  std::unique_ptr<Archive> archive_;  // Null without an output folder.
  std::list<CheckpointFollower> watched_;
  std::vector<Entrant> entrants_;
  // Curves, each with its job and the version of its final model.
  std::set<std::tuple<std::string, std::string, uint64_t>> recalled_;
  std::set<std::string> notes_;
  int64_t lone_checkpoints_ = 0;  // Those named one by one, which shards take in turn.
  int64_t left_ = 0;              // Those that an interrupt kept from their turn.
  bool computed_last_ = false, has_baseline_ = false;
};

}  // namespace trainyard
