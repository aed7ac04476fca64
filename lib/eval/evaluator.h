#pragma once

#include <list>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "lib/cli/context.h"
#include "lib/eval/evaluate.h"
#include "lib/eval/open_checkpoint.h"
#include "lib/eval/report.h"
#include "lib/eval/selection.h"
#include "lib/eval/t5x_files.h"

namespace trainyard {

// Takes requests, and for each checkpoint and task finds the stored result or makes it.
// A checkpoint or task that fails is reported to the context, and the rest go on.
class Evaluator {
 public:
  // Borrows both.
  Evaluator(Context& context, Report& report) : context_(context), report_(report) {}

  // Evaluates what is there now. Runs that are watched, and have not ended, are kept for Watch.
  absl::Status Run(const EvalRequest& request);
  // Looks at each of those once, and pauses if none had news. Says whether any is left.
  bool Watch();

 private:
  // A task, or another program standing in for one.
  struct Work {
    size_t set;  // Its index in sets_.
    std::string name;
    std::optional<LoadedTask> task;
  };
  struct Subject;

  absl::Status Prepare(const EvalRequest& request);
  bool Look(RunFollower& run);
  absl::Status LoadWork(const EvalRequest& request);
  absl::Status AddWork(TaskSet set);
  void VisitCheckpoint(const EvalRequest& request, const std::string& path,
                       const std::string& next);
  absl::Status EvaluateCheckpoint(const EvalRequest& request, const std::string& path);
  absl::Status PublishChangedCurves();
  absl::Status Identify(Subject& subject);
  absl::Status Obtain(Subject& subject, Work& work);
  absl::StatusOr<std::optional<LedgerEntry>> FindStored(Subject& subject, const Work& work,
                                                        const std::string& key);
  absl::StatusOr<Result> Compute(Subject& subject, Work& work);
  absl::Status DescribeModel(Subject& subject);
  void NoteOnce(const std::string& note);

  Context& context_;
  Report& report_;
  Json work_source_;  // What work_ was loaded from. Requests that agree on it share the data.
  std::vector<TaskNames> sets_;
  std::vector<Work> work_;
  std::optional<Ledger> ledger_;
  std::map<size_t, size_t> published_at_;  // For each set, the ledger's added_count then.
  std::set<size_t> stored_sets_;           // Those with a result stored for the checkpoint in hand.
  std::list<RunFollower> watched_;
  std::map<std::pair<std::string, int64_t>, std::string> owners_;  // Of each output folder's steps.
  std::set<std::string> notes_;
  int64_t lone_checkpoints_ = 0;  // Those named one by one, which shards take in turn.
  bool computed_last_ = false;
};

}  // namespace trainyard
