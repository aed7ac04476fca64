#include "lib/eval/evaluator.h"

#include <algorithm>
#include <thread>

#include "lib/base/hash.h"
#include "lib/eval/external.h"
#include "lib/eval/weights_hash.h"
#include "lib/formats/checkpoints.h"
#include "lib/io/path.h"
#include "lib/io/signals.h"
#include "lib/json/write.h"

namespace trainyard {
namespace {

// Part of every ledger key. Raise it when a fix changes results, so that they are made again.
constexpr int kResultRevision = 1;
constexpr double kPollSeconds = 1;

void PrefetchWeights(FileSystem& files, const std::string& path) {
  const absl::StatusOr<TensorStore> store = TensorStore::Open(files, path);
  if (!store.ok()) return;
  for (const std::string& file : store->BackingFiles().value_or(std::vector<std::string>())) {
    if (file.find("/state.") == std::string::npos) files.Prefetch(file);  // T5X's optimizer.
  }
}

}  // namespace

// The checkpoint in hand.
struct Evaluator::Subject {
  const EvalRequest& request;
  const std::string& path;
  std::unique_ptr<OpenCheckpoint> open;  // Null for another evaluator's.
  std::optional<int64_t> step;
  uint64_t key = 0;  // Of its weights and settings, if there is a ledger.
  bool unloadable = false;
};

absl::Status Evaluator::Run(const EvalRequest& request) {
  if (request.fallback_to_scratch && !request.fallback_seed) {
    return UsageError("fallback_to_scratch needs a seed: --fallback-init-rng N");
  }
  RETURN_IF_ERROR(Prepare(request));
  for (size_t i = 0; i < request.paths.size() && !context_.stopped() && !Interrupted(); ++i) {
    const std::string& path = request.paths[i];
    if (!NamesOneCheckpoint(context_.files(), request, path)) {
      Look(watched_.emplace_back(context_, request, path));
      if (watched_.back().is_done()) watched_.pop_back();
    } else if (lone_checkpoints_++ % request.shard.count == request.shard.index) {
      NoteCheckpointsInside(context_, request, path);
      VisitCheckpoint(
          request, path,
          i + 1 < request.paths.size() && request.shard.count == 1 ? request.paths[i + 1] : "");
    }
  }
  return absl::OkStatus();
}

bool Evaluator::Watch() {
  bool had_news = false;
  double pause = kPollSeconds;
  for (RunFollower& run : watched_) {
    if (Look(run)) {
      had_news = true;
      for (RunFollower& other : watched_) other.ExtendWaitForStart();
    }
    pause = std::min(pause, run.request().idle_timeout_seconds.value_or(pause));
  }
  watched_.remove_if([](const RunFollower& run) { return run.is_done(); });
  if (!had_news && !watched_.empty()) SleepSeconds(pause);
  return !watched_.empty();
}

bool Evaluator::Look(RunFollower& run) {
  return run.Look([&](const std::string& path, const std::string& next) {
    const absl::Status ready = Prepare(run.request());
    ready.ok() ? VisitCheckpoint(run.request(), path, next) : context_.Report(ready);
  });
}

// Loads the tasks and opens the ledger, unless those of the last request will do.
absl::Status Evaluator::Prepare(const EvalRequest& request) {
  RETURN_IF_ERROR(LoadWork(request));
  if (ledger_ && ledger_->output_folder() == request.output_folder) return absl::OkStatus();
  ledger_.reset();
  published_at_.clear();
  if (request.output_folder.empty()) return absl::OkStatus();
  Ledger ledger(context_.files(), request.output_folder);
  for (const TaskNames& names : sets_) RETURN_IF_ERROR(ImportT5xResults(ledger, names));
  ledger_.emplace(std::move(ledger));
  return absl::OkStatus();
}

absl::Status Evaluator::LoadWork(const EvalRequest& request) {
  TaskOptions options = request.task_options;
  if (options.split.empty()) options.split = "test";
  const Json source = Json::List({Json::ListOf(request.tasks), options.overrides, options.split});
  if (source == work_source_) return absl::OkStatus();
  work_source_ = source;
  ledger_.reset();  // T5X may have left results of the new tasks.
  sets_.clear();
  work_.clear();
  if (!request.exec.empty()) {
    if (!request.tasks.empty()) return UsageError("--exec takes the place of --task");
    const std::string name =
        request.exec_name.empty() ? std::string(Stem(request.exec[0])) : request.exec_name;
    RETURN_IF_ERROR(CheckTaskName(name, "--name"));
    sets_ = {{name, {name}}};
    work_.push_back({0, name});
    return absl::OkStatus();
  }
  Warnings warnings;
  for (const std::string& reference : request.tasks) {
    absl::StatusOr<TaskSet> set = LoadTaskSet(context_.files(), reference, options, warnings);
    context_.Report(set.ok() ? AddWork(*std::move(set)) : set.status());
  }
  if (request.tasks.empty()) {
    if (options.overrides["data"].is_null()) {
      return UsageError("say what to evaluate with --task FILE, --data FILE or --exec");
    }
    const std::string name(Stem(options.overrides["data"].as_string()));
    ASSIGN_OR_RETURN(Task task,
                     MakeTask(Json::Object({{"name", name}}), "--data", "", options, warnings));
    RETURN_IF_ERROR(AddWork({name, {std::move(task)}}));
  }
  for (const std::string& warning : warnings) context_.Warn(warning);
  return absl::OkStatus();
}

absl::Status Evaluator::AddWork(TaskSet set) {
  sets_.push_back({set.name});
  for (Task& task : set.tasks) {
    const std::string name = task.name;
    sets_.back().tasks.push_back(name);
    if (std::ranges::count(work_, name, &Work::name) > 0) {
      return InvalidError(task.file, ": a second task is named ", Quote(name));
    }
    Warnings warnings;
    absl::StatusOr<LoadedTask> loaded = LoadTaskData(context_.files(), std::move(task), warnings);
    for (const std::string& warning : warnings) NoteOnce(warning);
    context_.Report(loaded.status());
    if (loaded.ok()) work_.push_back({sets_.size() - 1, name, *std::move(loaded)});
  }
  return absl::OkStatus();
}

void Evaluator::VisitCheckpoint(const EvalRequest& request, const std::string& path,
                                const std::string& next) {
  if (work_.empty()) return;
  // Results that are stored need no weights, so with a ledger we read ahead only once one was not.
  std::jthread reader;
  if (!next.empty() && (!ledger_ || computed_last_))
    reader = std::jthread(PrefetchWeights, std::ref(context_.files()), next);
  computed_last_ = false;
  const absl::Status status = EvaluateCheckpoint(request, path);
  const bool vanished = !status.ok() && absl::IsNotFound(context_.files().Stat(path).status());
  context_.Report(vanished ? MissingError(path, ": was deleted before it could be evaluated")
                           : status);
  context_.Report(PublishChangedCurves());
}

absl::Status Evaluator::PublishChangedCurves() {
  for (const size_t set : std::exchange(stored_sets_, {})) {
    if (published_at_.contains(set) && published_at_[set] == ledger_->added_count()) continue;
    RETURN_IF_ERROR(PublishCurves(*ledger_, sets_[set]));
    published_at_[set] = ledger_->added_count();
  }
  return absl::OkStatus();
}

absl::Status Evaluator::EvaluateCheckpoint(const EvalRequest& request, const std::string& path) {
  Subject subject = {request, path, nullptr, StepInName(path)};
  if (request.exec.empty()) {
    ASSIGN_OR_RETURN(subject.open, OpenCheckpoint::Open(context_.files(), path, request));
    subject.step = subject.open->step();
    for (const std::string& note : subject.open->model_files().TakeNotes()) NoteOnce(note);
  }
  if (ledger_) RETURN_IF_ERROR(Identify(subject));
  for (size_t i = 0; i < work_.size() && !context_.stopped(); ++i) {
    absl::Status status = Obtain(subject, work_[i]);
    if (subject.unloadable) return status;
    context_.Report(status);
  }
  return absl::OkStatus();
}

absl::Status Evaluator::Identify(Subject& subject) {
  FileSystem& files = context_.files();
  const std::string canonical = files.Canonical(subject.path);
  const std::string& owner =
      owners_.try_emplace({ledger_->output_folder(), subject.step.value_or(0)}, canonical)
          .first->second;
  if (owner != canonical) {
    return InvalidError(subject.path, ": has the same step as ", owner,
                        ", and would replace its files in ", ledger_->output_folder(),
                        "; give each run its own output folder");
  }
  std::vector<std::string> weights;
  if (subject.open != nullptr) {
    ASSIGN_OR_RETURN(weights, subject.open->WeightFiles());
  } else {
    ASSIGN_OR_RETURN(const TensorStore store, TensorStore::Open(files, subject.path));
    ASSIGN_OR_RETURN(weights, store.BackingFiles());
  }
  ASSIGN_OR_RETURN(const uint64_t hash, HashWeights(files, weights, ledger_->output_folder()));
  const Json settings =
      subject.open != nullptr ? subject.open->settings() : Json::ListOf(subject.request.exec);
  subject.key = HashJson(Json::List({kResultRevision, settings}), hash);
  return absl::OkStatus();
}

absl::Status Evaluator::Obtain(Subject& subject, Work& work) {
  const EvalRequest& request = subject.request;
  uint64_t task_key = 0;
  if (work.task) {
    ASSIGN_OR_RETURN(const TextTools tools, subject.open->ToolsFor(work.task->task));
    task_key = work.task->fingerprint ^ (tools.chat != nullptr ? tools.chat->fingerprint() : 0);
  }
  const std::string key = HexHash(Hash64(HexHash(task_key), subject.key));
  std::optional<LedgerEntry> entry;
  if (ledger_) {
    ASSIGN_OR_RETURN(entry, FindStored(subject, work, key));
  }
  const bool cached = entry.has_value();
  StoredResult stored = {subject.path};
  if (cached) {
    ASSIGN_OR_RETURN(stored, ledger_->Read(*entry, request.with_examples));
  } else {
    ASSIGN_OR_RETURN(stored.result, Compute(subject, work));
  }
  const ResultLabel label = {subject.path, subject.step, work.name, request.job};
  // A result that cannot be stored is still shown.
  absl::Status kept;
  if (ledger_) {
    const absl::StatusOr<LedgerEntry> added =
        cached ? *entry : ledger_->Add(work.name, subject.step.value_or(0), key, stored);
    kept = added.ok() ? PublishResult(*ledger_, *added) : added.status();
    if (kept.ok()) stored_sets_.insert(work.set);
  }
  const Json& truncated = stored.result.summary["truncated"];
  if (truncated.is_int() && truncated != 0) {
    NoteOnce(Cat(work.name, ": ", truncated.as_int(), " of ", work.task->examples.size(),
                 " examples were cut to fit max_input_tokens, max_new_tokens or the model"));
  }
  RETURN_IF_ERROR(report_.Add(label, stored.result, cached, request.with_examples));
  return kept;
}

absl::StatusOr<std::optional<LedgerEntry>> Evaluator::FindStored(Subject& subject, const Work& work,
                                                                 const std::string& key) {
  ASSIGN_OR_RETURN(std::vector<LedgerEntry> entries, ledger_->List(work.name));
  std::erase_if(entries,
                [&](const LedgerEntry& entry) { return entry.step != subject.step.value_or(0); });
  if (entries.empty()) return std::nullopt;
  if (entries.back().key == key) return entries.back();
  if (entries.back().key == kT5xKey) {  // Like T5X, we go by its list only when taking every step.
    if (subject.request.mode != "all" && !subject.request.watch) return std::nullopt;
    ASSIGN_OR_RETURN(const StoredResult stored,
                     ledger_->Read(entries.back(), /*with_examples=*/false));
    return stored.checkpoint.empty() ? std::nullopt : std::optional(entries.back());
  }
  // An earlier result applies again, and so becomes the newest.
  const auto earlier = std::ranges::find(entries, key, &LedgerEntry::key);
  if (earlier == entries.end()) return std::nullopt;
  ASSIGN_OR_RETURN(const StoredResult stored, ledger_->Read(*earlier, /*with_examples=*/true));
  return ledger_->Add(work.name, earlier->step, key, stored);
}

absl::StatusOr<Result> Evaluator::Compute(Subject& subject, Work& work) {
  const EvalRequest& request = subject.request;
  computed_last_ = true;
  if (!work.task) return At(subject.path, EvaluateExternally(request.exec, subject.path));
  const absl::StatusOr<Transformer*> model = subject.open->transformer();
  subject.unloadable = !model.ok();
  RETURN_IF_ERROR(model.status());
  for (const std::string& note : subject.open->model_files().TakeNotes()) context_.Warn(note);
  if (ledger_) RETURN_IF_ERROR(DescribeModel(subject));
  const EvaluateOptions options = {Cat(BaseName(subject.path), " ", work.name),
                                   static_cast<size_t>(request.batch_size.value_or(INT64_MAX)),
                                   subject.open->model_files().is_t5x()
                                       ? Tokenizer::DecodeStyle::kMarkUnknown
                                       : Tokenizer::DecodeStyle::kPlain,
                                   request.with_examples || ledger_.has_value()};
  ASSIGN_OR_RETURN(const TextTools tools, subject.open->ToolsFor(work.task->task));
  ASSIGN_OR_RETURN(Result result, At(subject.path, Evaluate(**model, tools, *work.task, options)));
  result.summary.Set("precision", request.precision);
  return result;
}

absl::Status Evaluator::DescribeModel(Subject& subject) {
  FileSystem& files = context_.files();
  const std::string& folder = ledger_->output_folder();
  Json resolved = subject.open->settings();
  for (const Work& work : work_) resolved.Slot("tasks").Push(work.task->task.settings);
  RETURN_IF_ERROR(
      files.PutIfChanged(JoinPath(folder, "eval-config.json"), ToIndentedJsonText(resolved)));
  // In the run's own folder, config.gin is the trainer's.
  if (!subject.request.gin.empty() &&
      files.Canonical(folder) != DirName(files.Canonical(subject.path))) {
    RETURN_IF_ERROR(files.PutIfChanged(JoinPath(folder, "config.gin"), subject.request.gin));
  }
  return files.PutIfChanged(JoinPath(folder, "model-info.txt"),
                            ModelInfoText(subject.open->model_files().store()));
}

void Evaluator::NoteOnce(const std::string& note) {
  if (notes_.insert(note).second) context_.Note(note);
}

}  // namespace trainyard
