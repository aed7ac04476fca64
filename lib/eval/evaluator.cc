#include "lib/eval/evaluator.h"

#include <algorithm>
#include <thread>

#include "lib/io/signals.h"
#include "lib/run/model_folder.h"
#include "lib/run/run_end.h"

namespace trainyard {
namespace {

constexpr double kPollSeconds = 1;

void PrefetchWeights(FileSystem& files, const std::string& path) {
  const absl::StatusOr<TensorStore> store = TensorStore::Open(files, path);
  if (!store.ok()) return;
  for (const std::string& file : store->BackingFiles().value_or(std::vector<std::string>())) {
    if (file.find("/state.") == std::string::npos) files.Prefetch(file);  // T5X's optimizer.
  }
}

uint64_t VersionOfWeights(FileSystem& files, const std::string& path) {
  const std::optional<std::string> weights = files.IsFile(path) ? path : FindWeights(files, path);
  return weights ? files.Stat(*weights).value_or(FileInfo()).version : 0;
}

// Requests that agree on it share their tasks and data.
Json SourceOfWork(const EvalRequest& request) {
  const TaskOptions& options = request.task_options;
  return Json::List({Json::ListOf(request.tasks), options.overrides,
                     options.split.empty() ? "test" : options.split});
}

}  // namespace

ResultLabel Evaluator::LabelOf(const EvalRequest& request, const Pick& pick, const Work& work) {
  return {.checkpoint = pick.path,
          .step = pick.step,
          .task = work.name,
          .job = request.job,
          .run = pick.run,
          .is_baseline = request.is_baseline};
}

absl::Status Evaluator::Run(const EvalRequest& request) {
  if (request.fallback_to_scratch && !request.fallback_seed) {
    return UsageError("fallback_to_scratch needs a seed: --fallback-init-rng N");
  }
  if (!entrants_.empty() && (request.job != entrants_[0].request.job ||
                             request.output_folder != entrants_[0].request.output_folder ||
                             SourceOfWork(request) != work_source_))
    RunRace();
  RETURN_IF_ERROR(Prepare(request));
  if (load_.work.empty()) return absl::OkStatus();  // Why has been reported.
  if (request.backend->pick != nullptr) {
    ASSIGN_OR_RETURN(const std::vector<Pick> picks, request.backend->pick(files_, request));
    for (const Pick& pick : picks) diagnostics_.Report(VisitCheckpoint(request, pick, ""));
    return absl::OkStatus();
  }
  for (size_t i = 0; i < request.paths.size() && !diagnostics_.stopped(); ++i) {
    const std::string& path = request.paths[i];
    if (!NamesOneCheckpoint(files_, request, path)) {
      watched_.emplace_back(files_, diagnostics_, request, path, VisitorFor(request)).Look();
      if (watched_.back().is_done()) watched_.pop_back();
    } else if (lone_checkpoints_++ % request.shard.count == request.shard.index) {
      NoteCheckpointsInside(files_, diagnostics_, request, path);
      const std::string& next =
          i + 1 < request.paths.size() ? request.paths[i + 1] : request.upcoming;
      diagnostics_.Report(VisitCheckpoint(
          request, {path, RunOfCheckpoint(files_, path), StepOfCheckpoint(files_, path)},
          request.shard.count == 1 ? next : ""));
    }
  }
  return absl::OkStatus();
}

bool Evaluator::Watch() {
  std::vector<RunFollower*> runs;
  for (CheckpointFollower& run : watched_) runs.push_back(&run);
  const std::optional<double> pause = RunFollower::LookAtAll(runs, kPollSeconds);
  watched_.remove_if(std::mem_fn(&RunFollower::is_done));
  diagnostics_.Report(PublishChangedCurves());
  if (pause) SleepSeconds(*pause);
  return pause.has_value();
}

absl::Status Evaluator::Finish() {
  RunRace();
  diagnostics_.Report(PublishChangedCurves());
  if (left_ == 0) return absl::OkStatus();
  return InvalidError("interrupted with ", left_, left_ == 1 ? " checkpoint" : " checkpoints",
                      " not evaluated");
}

CheckpointVisitor Evaluator::VisitorFor(const EvalRequest& request) {
  const auto check_ready = [this, request](const std::string& path) -> absl::Status {
    RETURN_IF_ERROR(Prepare(request));
    ASSIGN_OR_RETURN(const std::unique_ptr<Backend> backend,
                     request.backend->open(files_, request, path));
    for (Work& work : load_.work) RETURN_IF_ERROR(backend->CheckReady(work));
    return absl::OkStatus();
  };
  const auto visit = [this, request](const Pick& pick, const std::string& next) {
    const absl::Status ready = Prepare(request);
    const absl::Status status = ready.ok() ? VisitCheckpoint(request, pick, next) : ready;
    if (absl::IsAborted(status) && request.watch) return false;
    diagnostics_.Report(status);
    return true;
  };
  return {check_ready, visit};
}

// Loads the tasks and opens the ledger, unless those of the last request will do.
absl::Status Evaluator::Prepare(const EvalRequest& request) {
  RETURN_IF_ERROR(LoadWork(request));
  if (archive_ && archive_->output_folder() == request.output_folder) return absl::OkStatus();
  CloseArchive();
  if (request.output_folder.empty()) return absl::OkStatus();
  ASSIGN_OR_RETURN(archive_, Archive::Open(files_, request.output_folder, load_.sets));
  return absl::OkStatus();
}

void Evaluator::CloseArchive() {
  diagnostics_.Report(PublishChangedCurves());
  archive_.reset();
}

absl::Status Evaluator::PublishChangedCurves() {
  return archive_ ? archive_->PublishChangedCurves() : absl::OkStatus();
}

absl::Status Evaluator::LoadWork(const EvalRequest& request) {
  const Json source = SourceOfWork(request);
  if (source == work_source_) return absl::OkStatus();
  work_source_ = source;
  CloseArchive();  // T5X may have left results of the new tasks.
  load_ = {};
  has_baseline_ = false;
  const size_t failures = diagnostics_.report_count();
  ASSIGN_OR_RETURN(load_, request.backend->load_work(files_, request, diagnostics_));
  for (const std::string& note : load_.notes) NoteOnce(note);
  RETURN_IF_ERROR(CheckHasFields(load_, request.fields));
  // A task that could not be loaded may be the one that has the metric.
  if (diagnostics_.report_count() > failures) return absl::OkStatus();
  return CheckHasMetric(load_, request.wanted_metric);
}

absl::Status Evaluator::VisitCheckpoint(const EvalRequest& request, const Pick& pick,
                                        const std::string& next) {
  if (load_.work.empty()) return absl::OkStatus();
  if (Interrupted()) {
    ++left_;
    return absl::OkStatus();
  }
  if (!request.race.empty()) {
    entrants_.push_back({request, pick});
    return absl::OkStatus();
  }
  // Results that are stored need no weights, so with a ledger we read ahead only once one was not.
  std::jthread reader;
  if (!next.empty() && (!archive_ || computed_last_))
    reader = std::jthread(PrefetchWeights, std::ref(files_), next);
  computed_last_ = false;
  const absl::Status status = EvaluateCheckpoint(request, pick);
  const bool vanished =
      !status.ok() && pick.is_path && absl::IsNotFound(files_.Stat(pick.path).status());
  EvaluateBaseline(request);
  if (archive_ && archive_->is_due()) diagnostics_.Report(PublishChangedCurves());
  return vanished ? MissingError(pick.path, ": was deleted before it could be evaluated") : status;
}

// It comes after the first checkpoint, whose run should have the first place in the output folder.
void Evaluator::EvaluateBaseline(const EvalRequest& request) {
  if (request.baseline.empty() || std::exchange(has_baseline_, true)) return;
  EvalRequest own = request;
  own.paths = {request.baseline};
  own.is_baseline = true;
  own.mode = own.race = own.upcoming = "";
  own.watch = false;
  own.idle_timeout_seconds.reset();
  own.shard = {};
  const int64_t turn = lone_checkpoints_;
  diagnostics_.Report(Run(own));
  lone_checkpoints_ = turn;
}

absl::StatusOr<Evaluator::Subject> Evaluator::OpenSubject(const EvalRequest& request,
                                                          const Pick& pick) {
  Subject subject = {request, pick, pick.is_path ? VersionOfWeights(files_, pick.path) : 0};
  ASSIGN_OR_RETURN(subject.backend, request.backend->open(files_, request, pick.path));
  if (subject.backend->stored_step()) subject.pick.step = subject.backend->stored_step();
  return subject;
}

absl::Status Evaluator::CheckUnchanged(const Pick& pick, uint64_t weights_version) {
  const uint64_t version = weights_version == 0 ? 0 : VersionOfWeights(files_, pick.path);
  if (version == 0 || version == weights_version) return absl::OkStatus();
  return absl::AbortedError(Cat(pick.path, ": was saved again while it was evaluated"));
}

absl::Status Evaluator::EvaluateCheckpoint(const EvalRequest& request, const Pick& pick) {
  ASSIGN_OR_RETURN(Subject subject, OpenSubject(request, pick));
  for (size_t i = 0; i < load_.work.size() && !diagnostics_.stopped(); ++i) {
    absl::Status status = Obtain(subject, load_.work[i]);
    PassOnNotes(*subject.backend);
    if (subject.backend->is_broken() || absl::IsAborted(status)) return status;
    diagnostics_.Report(status);
  }
  return absl::OkStatus();
}

absl::StatusOr<Archive::Slot> Evaluator::Locate(Subject& subject, Work& work) {
  const auto open = [&](const std::string& path) {
    return subject.request.backend->open(files_, subject.request, path);
  };
  ASSIGN_OR_RETURN(Archive::Slot slot,
                   archive_->Locate(subject.pick, work, *subject.backend, open));
  if (slot.curve.is_new && !slot.curve.suffix.empty()) {
    NoteOnce(Cat(
        work.name,
        ": the earlier results were made with other data or options, so these are kept apart, as ",
        slot.curve.name()));
  }
  return slot;
}

absl::StatusOr<std::optional<Result>> Evaluator::FindStored(Subject& subject, Work& work,
                                                            Archive::Slot& slot) {
  const EvalRequest& request = subject.request;
  ASSIGN_OR_RETURN(
      std::optional<Result> result,
      archive_->Find(slot, work, *subject.backend, request.with_examples || request.wants_tallies));
  if (result && request.needs_tallies && result->tallies.empty() && !work.task.examples.empty())
    result.reset();
  return result;
}

absl::Status Evaluator::Obtain(Subject& subject, Work& work, Memo* memo) {
  const EvalRequest& request = subject.request;
  const Pick& pick = subject.pick;
  ResultLabel label = LabelOf(request, pick, work);
  std::optional<Archive::Slot> slot;
  std::optional<Result> result;
  if (archive_) {
    ASSIGN_OR_RETURN(slot, Locate(subject, work));
    label.curve = MetricsPath(slot->curve);
    if (pick.is_of_all) RETURN_IF_ERROR(RecallDeleted(subject, work, *slot));
    ASSIGN_OR_RETURN(result, FindStored(subject, work, *slot));
  }
  const bool cached = result.has_value();
  absl::Status kept;  // A result that cannot be stored is still shown.
  if (!cached) {
    computed_last_ = true;
    absl::StatusOr<Result> made =
        subject.backend->Evaluate(work, {request.with_examples || archive_, memo}, diagnostics_);
    RETURN_IF_ERROR(CheckUnchanged(pick, subject.weights_version));
    ASSIGN_OR_RETURN(result, std::move(made));
    if (slot) kept = archive_->Add(*slot, *result);
    if (slot) kept.Update(subject.backend->Describe(load_.work, slot->curve.folder));
  }
  if (slot && kept.ok()) kept = archive_->Publish(*slot, work);
  const Json& truncated = result->summary["truncated"];
  if (truncated.is_int() && truncated != 0) {
    NoteOnce(Cat(work.name, ": ", truncated.as_int(), " of ", work.task.examples.size(),
                 " examples were cut to fit max_input_tokens, max_new_tokens or the model"));
  }
  if (const int64_t lost = IntOr(result->summary["unwritable"], 0); lost > 0) {
    NoteOnce(Cat(work.name, ": the vocabulary cannot write ", lost, " of ",
                 work.task.examples.size(), " targets, so no answer can equal them"));
  }
  if (cached) label.origin = ResultLabel::kStored;
  RETURN_IF_ERROR(Give(label, *result));
  return kept;
}

// Gives the results of the checkpoints that the trainer has since deleted: once for each curve, and
// again if the final model is saved over.
absl::Status Evaluator::RecallDeleted(Subject& subject, Work& work, const Archive::Slot& slot) {
  const std::string file = MetricsPath(slot.curve);
  const uint64_t final_model = VersionOfWeights(files_, subject.pick.run);
  if (!recalled_.emplace(file, subject.request.job, final_model).second) return absl::OkStatus();
  ASSIGN_OR_RETURN(const auto deleted, archive_->FindDeleted(slot, work, *subject.backend,
                                                             subject.request.wants_tallies));
  for (const Archive::Deleted& one : deleted) {
    if (!one.is_comparable) {
      NoteOnce(Cat(file,
                   ": has points of deleted checkpoints that were measured in another way; --best "
                   "passes them over"));
    } else {
      RETURN_IF_ERROR(
          Give({one.path, one.step, work.name, subject.request.job, "", ResultLabel::kDeleted},
               one.result));
    }
  }
  return absl::OkStatus();
}

void Evaluator::PassOnNotes(Backend& backend) {
  for (const std::string& note : backend.TakeNotes()) NoteOnce(note);
  for (const std::string& warning : backend.TakeWarnings()) diagnostics_.Warn(warning);
}

// Then the result of each group that it completes.
absl::Status Evaluator::Give(const ResultLabel& label, const Result& result) {
  RETURN_IF_ERROR(take_(label, result));
  for (const auto& [whole, means] : group_means_.Add(load_.groups, label, result)) {
    RETURN_IF_ERROR(take_(whole, means));
    if (!archive_) continue;
    const TaskGroup& group = *std::ranges::find(load_.groups, whole.task, &TaskGroup::name);
    diagnostics_.Report(archive_->AddGroup(group, whole.run));
  }
  return absl::OkStatus();
}

void Evaluator::NoteOnce(const std::string& note) {
  if (notes_.insert(note).second) diagnostics_.Note(note);
}

}  // namespace trainyard
