#pragma once

// Which checkpoints a request means, now and as a live run adds more.

#include <functional>
#include <set>
#include <string>

#include "lib/base/stopwatch.h"
#include "lib/cli/context.h"
#include "lib/eval/request.h"
#include "lib/formats/checkpoints.h"

namespace trainyard {

// `next` is the checkpoint that will follow, if that is known already, so it can be read ahead.
using CheckpointVisitor = std::function<void(const std::string& path, const std::string& next)>;

// Whether `path` stands for itself, and not for a run's checkpoints.
bool NamesOneCheckpoint(FileSystem& files, const EvalRequest& request, const std::string& path);

// If `path` is taken itself by default, though it is also a run.
void NoteCheckpointsInside(Context& context, const EvalRequest& request, const std::string& path);

// Visits this shard's checkpoints of a run, in step order and each once. Damaged checkpoints are
// reported to the context, and the rest go on. Finding none is reported too.
class RunFollower {
 public:
  // Borrows `context`.
  RunFollower(Context& context, EvalRequest request, std::string run);

  const EvalRequest& request() const { return request_; }
  bool is_done() const { return is_done_; }

  // Visits those that are new, and says whether there were any. One look is all, except with
  // `watch`: then it is done once the run ends, nothing has come for the idle timeout, or the user
  // interrupts.
  bool Look(const CheckpointVisitor& visit);

  // The runs of a sweep may take turns, so one that has given nothing waits while others have news.
  void ExtendWaitForStart() {
    if (seen_.empty()) idle_ = Stopwatch();
  }

 private:
  absl::Status Refresh(bool is_last_look);
  bool IsOurs(int64_t step) const;
  bool VisitNewOnes(const CheckpointVisitor& visit);
  absl::Status Conclude();

  Context& context_;
  EvalRequest request_;
  std::string run_;
  bool takes_all_, is_done_ = false, said_waiting_ = false;
  RunCheckpoints found_;
  std::set<std::string> seen_;
  Stopwatch idle_;
};

}  // namespace trainyard
