#include "lib/trial/target.h"

#include <algorithm>
#include <list>

#include "absl/time/clock.h"

#include "lib/base/suggest.h"
#include "lib/io/signals.h"
#include "lib/run/follower.h"

namespace trainyard {
namespace {

constexpr double kLeastPollSeconds = 0.2;

class TargetFollower : public RunFollower {
 public:
  TargetFollower(FileSystem& files, Diagnostics& diagnostics, const Target& target,
                 const FollowOptions& options, std::unique_ptr<Consumer> consumer)
      : RunFollower(diagnostics, options.follow, options.idle_timeout_seconds),
        sources_(files, diagnostics, target),
        consumer_(std::move(consumer)),
        follows_(options.follow) {}

  bool wants_more() const { return consumer_->wants_more(); }
  void Finish() {
    if (!has_failed() && !diagnostics_.stopped()) diagnostics_.Report(consumer_->Finish(sources_));
  }

 private:
  bool HasEnded() const override { return sources_.HasEnded(); }

  absl::Status Refresh(bool& has_ended) override {
    absl::Status status = sources_.Refresh(!has_ended);
    is_missing_ = follows_ && absl::IsNotFound(status);
    if (is_missing_ && has_timeout()) return absl::OkStatus();
    if (!is_missing_ || !sources_.all().empty()) return status;
    return MissingError(status.message(),
                        "; to wait for a run that has yet to start, give --idle-timeout");
  }

  absl::StatusOr<Visit> Take(bool) override {
    if (is_missing_) return Visit();
    RETURN_IF_ERROR(consumer_->Take(sources_));
    return Visit{std::ranges::any_of(sources_.all(),
                                     [](const auto& source) { return source->page_count() > 0; })};
  }

  Sources sources_;
  std::unique_ptr<Consumer> consumer_;
  bool follows_, is_missing_ = false;
};

}  // namespace

absl::Status Sources::Find() {
  const std::string& path = target_.path;
  ASSIGN_OR_RETURN(const FileInfo info, files_.Stat(path));
  Survey survey = {files_, diagnostics_,         path,          target_.selection, sources_,
                   known_, target_.wants_curves, info.is_folder};
  survey.is_one_step = info.is_folder && StepInName(path) && HoldsTensors(files_, path);
  if (!info.is_folder) {
    ASSIGN_OR_RETURN(const std::unique_ptr<File> file, files_.Open(path));
    ASSIGN_OR_RETURN(survey.head, file->ReadRange(0, std::min<uint64_t>(512, file->size_bytes())));
  } else if (!survey.is_one_step) {
    ASSIGN_OR_RETURN(survey.logs, FindLogs(files_, path));
  }
  for (const SourceKind& kind : kSourceKinds) {
    survey.is_named = std::ranges::count(target_.source_kinds, kind.name) > 0;
    survey.is_wanted = survey.is_named || target_.source_kinds.empty();
    if (survey.is_folder || !survey.is_claimed) RETURN_IF_ERROR(kind.find(survey));
  }
  return absl::OkStatus();
}

absl::Status Sources::CheckCollections() const {
  std::set<std::string> known;
  for (const auto& source : sources_) {
    for (const Collection& collection : source->collections()) known.insert(collection.name);
  }
  for (const std::string& name : target_.selection.collections) {
    if (!known.contains(name))
      return InvalidError(target_.path, ": collection ", NotOneOf(name, known));
  }
  return absl::OkStatus();
}

absl::Status Sources::Refresh(bool live) {
  const std::string& path = target_.path;
  if (files_.IsFile(path + ".index")) return TensorStore::Open(files_, path).status();
  look_seconds_ = static_cast<double>(absl::GetCurrentTimeNanos()) / 1e9;
  RETURN_IF_ERROR(Find());
  for (const auto& source : sources_) diagnostics_.Report(source->Refresh(live));
  if (live) return files_.IsFolder(path) ? run_.Refresh() : absl::OkStatus();
  if (!sources_.empty()) return CheckCollections();
  if (!target_.source_kinds.empty())
    return InvalidError(path, ": holds no ", Join(target_.source_kinds, " or "));
  if (files_.ListOrEmpty(path).empty()) return InvalidError(path, ": the folder is empty");
  return InvalidError(
      path,
      ": holds no smdebug trial, event files, trainer_state.json, tracker's files or weights");
}

bool Sources::HasEnded() const {
  const auto has_ended = [](const auto& source) { return source->has_ended(); };
  return run_.HasEnded() || (!sources_.empty() && std::ranges::all_of(sources_, has_ended));
}

absl::Status Sources::NothingSelected() const {
  if (has_reported()) return absl::OkStatus();
  const Selection& wanted = target_.selection;
  const bool selects_all = wanted.has_every_place() && wanted.names.empty() &&
                           wanted.runs.empty() && wanted.collections.empty() &&
                           wanted.exact.empty();
  return InvalidError(
      target_.path, selects_all ? ": nothing is saved there"
                                : ": nothing that is saved matches; see the verbs list and steps");
}

void Consume(FileSystem& files, Diagnostics& diagnostics, const std::vector<Target>& targets,
             const FollowOptions& options,
             const std::function<std::unique_ptr<Consumer>(const Target&)>& new_consumer) {
  std::list<TargetFollower> followers;
  std::vector<RunFollower*> live;
  for (const Target& target : targets) {
    if (diagnostics.stopped()) return;
    TargetFollower& one =
        followers.emplace_back(files, diagnostics, target, options, new_consumer(target));
    if (options.follow) {
      live.push_back(&one);
    } else {
      one.Look();
      one.Finish();
      followers.clear();
    }
  }
  if (options.follow) CatchInterrupts();
  while (const std::optional<double> pause = RunFollower::LookAtAll(live, kLeastPollSeconds)) {
    options.before_pause();
    if (!std::ranges::all_of(followers, &TargetFollower::wants_more)) break;
    SleepSeconds(*pause);
  }
  for (TargetFollower& one : followers) one.Finish();
}

absl::Status ForEachSelected(Sources& sources,
                             const std::function<absl::Status(const HeldItem&)>& take) {
  bool any = false;
  for (const auto& source : sources.all()) {
    RETURN_IF_ERROR(source->ForEachItem(Depth::kValues, [&](const HeldItem& item) {
      any = true;
      return take(item);
    }));
  }
  return any ? absl::OkStatus() : sources.NothingSelected();
}

}  // namespace trainyard
