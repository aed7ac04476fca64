#include "lib/eval/selection.h"

#include <algorithm>
#include <set>

#include "lib/base/random.h"
#include "lib/base/stopwatch.h"
#include "lib/formats/checkpoints.h"
#include "lib/io/signals.h"

namespace trainyard {
namespace {

constexpr double kPollSeconds = 1;

class RunFollower {
 public:
  RunFollower(Context& context, const EvalRequest& request, const std::string& run,
              const CheckpointVisitor& visit)
      : context_(context),
        request_(request),
        run_(run),
        visit_(visit),
        takes_all_(request.mode == "all" || (request.mode.empty() && request.watch)) {}

  absl::Status Follow() {
    Stopwatch idle;
    while (true) {
      const bool is_last_look = !request_.watch || RunHasEnded(context_.files(), run_, found_);
      absl::StatusOr<RunCheckpoints> found = ListCheckpoints(context_.files(), run_, found_);
      if (found.ok()) {
        found_ = *std::move(found);
      } else if (is_last_look ||
                 !absl::IsNotFound(found.status())) {  // The trainer may not have begun.
        return found.status();
      }
      const bool had_news = VisitNewOnes();
      if (had_news) idle = Stopwatch();
      const double left = request_.idle_timeout_seconds.value_or(1e18) - idle.seconds();
      if (is_last_look || (left <= 0 && !had_news) || Interrupted() || context_.stopped()) break;
      RETURN_IF_ERROR(context_.out().Flush());
      if (!had_news) SleepSeconds(std::min(kPollSeconds, left));
    }
    return Conclude();
  }

 private:
  // Shares are dealt in turn. A live run's old checkpoints vanish, which would shift the turns, so
  // under watch a checkpoint's step alone decides.
  bool IsOurs(int64_t step) const {
    const auto count = static_cast<uint64_t>(request_.shard.count);
    if (request_.watch)
      return Random(step).Next() % count == static_cast<uint64_t>(request_.shard.index);
    if (!takes_all_) return request_.shard.index == 0;
    const auto is_earlier = [&](const auto& other) { return other.step < step; };
    const int64_t turn = std::ranges::count_if(found_.finished, is_earlier) +
                         std::ranges::count_if(found_.passed_over, is_earlier);
    return turn % request_.shard.count == request_.shard.index;
  }

  bool VisitNewOnes() {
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
      visit_(ours[i], i + 1 < ours.size() ? ours[i + 1] : "");
    }
    return any_new;
  }

  // One that is not whole although a later one is, is damaged. The newest may still be on its way.
  absl::Status Conclude() {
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

  Context& context_;
  const EvalRequest& request_;
  const std::string& run_;
  const CheckpointVisitor& visit_;
  bool takes_all_;
  RunCheckpoints found_;
  std::set<std::string> seen_;
};

}  // namespace

bool NamesOneCheckpoint(FileSystem& files, const EvalRequest& request, const std::string& path) {
  if (!IsCheckpoint(files, path)) return false;
  if (request.mode == "specific" || (request.mode.empty() && !request.watch) || StepInName(path))
    return true;
  // transformers leaves the final model in the run's own folder.
  const absl::StatusOr<RunCheckpoints> inside = ListCheckpoints(files, path);
  return !inside.ok() || (inside->finished.empty() && inside->passed_over.empty());
}

absl::Status ForEachCheckpoint(Context& context, const EvalRequest& request, const std::string& run,
                               const CheckpointVisitor& visit) {
  if (request.mode == "specific") {
    RETURN_IF_ERROR(context.files().Stat(run).status());
    return MissingError(run,
                        ": holds no weights itself; for a run's folder use --mode all or latest");
  }
  return RunFollower(context, request, run, visit).Follow();
}

}  // namespace trainyard
