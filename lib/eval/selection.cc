#include "lib/eval/selection.h"

#include <algorithm>

#include "lib/base/random.h"
#include "lib/formats/run_end.h"
#include "lib/io/signals.h"

namespace trainyard {
bool NamesOneCheckpoint(FileSystem& files, const EvalRequest& request, const std::string& path) {
  if (!IsCheckpoint(files, path)) return false;
  if (request.mode == "specific" || (request.mode.empty() && !request.watch) || StepInName(path))
    return true;
  // transformers leaves the final model in the run's own folder.
  const absl::StatusOr<RunCheckpoints> inside = ListCheckpoints(files, path);
  return !inside.ok() || (inside->finished.empty() && inside->passed_over.empty());
}

void NoteCheckpointsInside(Context& context, const EvalRequest& request, const std::string& path) {
  if (!request.mode.empty() || StepInName(path)) return;
  const size_t count =
      ListCheckpoints(context.files(), path).value_or(RunCheckpoints()).finished.size();
  if (count == 0) return;
  context.Note(Cat(path, ": taking the final model, not its ", count,
                   " checkpoints; --mode all takes each"));
}

RunFollower::RunFollower(Context& context, EvalRequest request, std::string run)
    : context_(context),
      request_(std::move(request)),
      run_(std::move(run)),
      takes_all_(request_.mode == "all" || (request_.mode.empty() && request_.watch)) {}

bool RunFollower::Look(const CheckpointVisitor& visit) {
  const bool is_last_look = !request_.watch || RunHasEnded(context_.files(), run_, found_);
  if (const absl::Status status = Refresh(is_last_look); !status.ok()) {
    is_done_ = true;
    context_.Report(status);
    return false;
  }
  const bool had_news = VisitNewOnes(visit);
  if (had_news) idle_ = Stopwatch();
  const bool is_idle = !had_news && idle_.seconds() >= request_.idle_timeout_seconds.value_or(1e18);
  is_done_ = is_last_look || is_idle || Interrupted() || context_.stopped();
  if (is_done_) context_.Report(Conclude());
  return had_news;
}

absl::Status RunFollower::Refresh(bool is_last_look) {
  if (request_.mode == "specific") {
    RETURN_IF_ERROR(context_.files().Stat(run_).status());
    return MissingError(run_,
                        ": holds no weights itself; for a run's folder use --mode all or latest");
  }
  absl::StatusOr<RunCheckpoints> found = ListCheckpoints(context_.files(), run_, found_);
  if (!is_last_look && absl::IsNotFound(found.status())) {  // The trainer may not have begun.
    if (!request_.idle_timeout_seconds && !std::exchange(said_waiting_, true)) {
      context_.Note(Cat(run_, ": does not exist yet; waiting for it"));
    }
    return absl::OkStatus();
  }
  ASSIGN_OR_RETURN(found_, std::move(found));
  return absl::OkStatus();
}

// Shares are dealt in turn. A live run's old checkpoints vanish, which would shift the turns, so
// under watch a checkpoint's step alone decides.
bool RunFollower::IsOurs(int64_t step) const {
  const auto count = static_cast<uint64_t>(request_.shard.count);
  if (request_.watch)
    return Random(step).Next() % count == static_cast<uint64_t>(request_.shard.index);
  if (!takes_all_) return request_.shard.index == 0;
  const auto is_earlier = [&](const auto& other) { return other.step < step; };
  const int64_t turn = std::ranges::count_if(found_.finished, is_earlier) +
                       std::ranges::count_if(found_.passed_over, is_earlier);
  return turn % request_.shard.count == request_.shard.index;
}

bool RunFollower::VisitNewOnes(const CheckpointVisitor& visit) {
  std::span<const Checkpoint> wanted = found_.finished;
  if (!takes_all_ && wanted.size() > 1) {
    if (request_.mode.empty()) {
      context_.Note(Cat(run_, ": taking the latest of ", wanted.size(),
                        " checkpoints; --mode all takes each"));
    }
    wanted = wanted.last(1);
  }
  bool any_new = false;
  std::vector<std::string> ours;
  for (const Checkpoint& checkpoint : wanted) {
    if (!seen_.insert(checkpoint.path).second) continue;
    any_new = true;
    if (IsOurs(checkpoint.step)) ours.push_back(checkpoint.path);
  }
  for (size_t i = 0; i < ours.size() && !context_.stopped() && !Interrupted(); ++i) {
    visit(ours[i], i + 1 < ours.size() ? ours[i + 1] : "");
  }
  return any_new;
}

// One that is not whole although a later one is, is damaged. The newest may still be on its way.
absl::Status RunFollower::Conclude() {
  const int64_t last_step = found_.finished.empty() ? -1 : found_.finished.back().step;
  for (const UnfinishedCheckpoint& unfinished : found_.passed_over) {
    if (seen_.contains(unfinished.path) || !IsOurs(unfinished.step)) continue;
    if (unfinished.step < last_step && !unfinished.has_temporary_name) {
      if (takes_all_) context_.Report(unfinished.why);
    } else if (!seen_.empty()) {
      context_.Warn(Cat("passed over as unfinished: ", unfinished.why.message()));
    }
  }
  if (!seen_.empty()) return absl::OkStatus();
  if (!found_.passed_over.empty()) return found_.passed_over.back().why;
  return MissingError(
      run_,
      ": holds no checkpoint: neither weights, nor folders named checkpoint-N or checkpoint_N");
}

}  // namespace trainyard
