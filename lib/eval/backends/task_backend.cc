#include "lib/eval/backends/task_backend.h"

#include "lib/base/hash.h"
#include "lib/base/secrets.h"
#include "lib/eval/backends/memo.h"
#include "lib/eval/backends/tokens_v1.h"
#include "lib/eval/backends/weights_hash.h"
#include "lib/eval/ledger/t5x_files.h"
#include "lib/io/path.h"
#include "lib/json/write.h"

namespace trainyard {
namespace {

class TaskBackend : public Backend {
 public:
  TaskBackend(FileSystem& files, const EvalRequest& request, std::string path,
              std::unique_ptr<OpenCheckpoint> open, PredictorMaker make)
      : files_(files),
        request_(request),
        path_(std::move(path)),
        open_(std::move(open)),
        make_(std::move(make)) {
    notes_ = open_->model_files().TakeNotes();
  }

  std::optional<int64_t> stored_step() const override { return open_->stored_step(); }
  bool ignores_paths() const override { return true; }
  bool is_broken() const override { return is_broken_; }

  absl::Status CheckReady(Work& work) override { return open_->ToolsFor(work.task.task).status(); }

  Question QuestionOf(const Work& work) const override {
    return QuestionOfTask(files_, request_, work, Arithmetic(),
                          request_.precision == "float32" ? "" : request_.precision);
  }

  absl::StatusOr<Basis> BasisOf(Work& work, Ledger& ledger) override {
    if (!weights_) {
      ASSIGN_OR_RETURN(const std::vector<std::string> paths, open_->WeightFiles());
      ASSIGN_OR_RETURN(weights_, HashWeights(files_, paths, ledger.output_folder()));
    }
    LoadedTask& loaded = work.task;
    ASSIGN_OR_RETURN(const TextTools tools, open_->ToolsFor(loaded.task));
    RETURN_IF_ERROR(At(path_, Tokenise(open_->model_files().config(), tools, loaded)));
    const uint64_t measure =
        HashJson(Json::List({kResultRevision, Arithmetic(), HexHash(loaded.fingerprint)}),
                 loaded.tokens_hash);
    const uint64_t task_v1 =
        loaded.fingerprint ^ (tools.chat != nullptr ? tools.chat->fingerprint() : 0);
    const uint64_t model_v1 = HashJson(Json::List({kResultRevision, open_->settings()}), *weights_);
    ASSIGN_OR_RETURN(const DecodingRules rules, RulesOf(loaded.task));
    Json model = Json::List({open_->model_files().settings(), HexHash(*weights_)});
    if (!rules.empty()) model.Push(rules.followed);
    return Basis{HexHash(HashJson(model, measure)), HexHash(*weights_), HexHash(measure),
                 rules.empty() ? HexHash(Hash64(HexHash(task_v1), model_v1)) : ""};
  }

  bool StillHolds(Work& work, const LedgerEntry&, const StoredResult& stored) override {
    return stored.result.summary["precision"] == request_.precision &&
           HasTokensOfVersion1(work.task, open_->tokenizer(), stored.result);
  }

  bool MayHaveMade(Work& work, const LedgerEntry& entry, Ledger& ledger) override {
    // T5X's file may have been cut to a number of examples, but never has more than the task.
    if (entry.key == kT5xKey)
      return CountT5xExamples(ledger, entry) <= std::ssize(work.task.examples);
    const absl::StatusOr<StoredResult> stored = ledger.Read(entry, /*with_examples=*/true);
    return stored.ok() && BasisOf(work, ledger).ok() && StillHolds(work, entry, *stored);
  }

  absl::StatusOr<Result> Evaluate(Work& work, const ResultOptions& wanted,
                                  Diagnostics& diagnostics) override {
    ASSIGN_OR_RETURN(const DecodingRules rules, RulesOf(work.task.task));
    if (!rules.ignored.empty()) notes_.push_back(NoteOfIgnoredRules(rules.ignored));
    if (!predictor_) {
      absl::StatusOr<std::unique_ptr<Predictor>> made = make_(*open_);
      is_broken_ = !made.ok();
      ASSIGN_OR_RETURN(predictor_, std::move(made));
    }
    warnings_ = open_->model_files().TakeNotes();
    const EvaluateOptions options = {Cat(BaseName(path_), " ", work.name),
                                     static_cast<size_t>(request_.batch_size.value_or(INT64_MAX)),
                                     open_->model_files().is_t5x()
                                         ? Tokenizer::DecodeStyle::kMarkUnknown
                                         : Tokenizer::DecodeStyle::kPlain,
                                     wanted.with_examples, &rules};
    RememberingPredictor predictor(*predictor_, wanted.memo);
    ASSIGN_OR_RETURN(const TextTools tools, open_->ToolsFor(work.task.task));
    ASSIGN_OR_RETURN(Result result,
                     At(path_, trainyard::Evaluate(predictor, open_->model_files().config(), tools,
                                                   work.task, options, diagnostics)));
    result.summary.Set("precision", request_.precision);
    return result;
  }

  absl::Status Describe(std::span<const Work> all, const std::string& folder) override {
    Json resolved = open_->settings();
    for (const Work& work : all) resolved.Slot("tasks").Push(work.task.task.settings);
    RETURN_IF_ERROR(files_.PutIfChanged(JoinPath(folder, "eval-config.json"),
                                        HideSecretsInText(ToIndentedJsonText(resolved))));
    // In the run's own folder, config.gin is the trainer's.
    if (!request_.gin.empty() && files_.Canonical(folder) != DirName(files_.Canonical(path_))) {
      RETURN_IF_ERROR(
          files_.PutIfChanged(JoinPath(folder, "config.gin"), HideSecretsInText(request_.gin)));
    }
    return files_.PutIfChanged(JoinPath(folder, "model-info.txt"),
                               ModelInfoText(open_->model_files().store()));
  }

 private:
  // An adapter decodes as its base does.
  absl::StatusOr<DecodingRules> RulesOf(const Task& task) const {
    const ModelFiles& model = open_->model_files();
    if (task.type != TaskType::kGenerate || model.is_t5x()) return DecodingRules();
    return ReadDecodingRules(files_, model.folders().back(), model.config().vocab_size);
  }

  // The settings that the request, and not the checkpoint or the task, decides.
  Json Arithmetic() const {
    const Json& all = open_->settings();
    return Json::List({all["precision"], all["restore_dtype"], all["restore"]});
  }

  FileSystem& files_;
  const EvalRequest& request_;
  std::string path_;
  std::unique_ptr<OpenCheckpoint> open_;
  PredictorMaker make_;
  std::unique_ptr<Predictor> predictor_;
  std::optional<uint64_t> weights_;
  bool is_broken_ = false;
};

}  // namespace

Question QuestionOfTask(FileSystem& files, const EvalRequest& request, const Work& work,
                        const Json& arithmetic, std::string_view way) {
  const Task& task = work.task.task;
  Json options = request.task_options.overrides, data = task["data"];
  options.Erase("data");
  if (data.is_string()) data = files.Canonical(data.as_string());
  for (const auto& [field, path] : task["data"].members())
    data.Set(field, files.Canonical(path.as_string()));
  const Json spelling = Json::List(
      {files.Canonical(task.file), data, task.split, task["num_examples"], options, arithmetic});
  std::string label =
      task.split != "test" && IsPlainFileName(task.split) ? task.split.substr(0, 24) + "-" : "";
  if (task["num_examples"].is_int()) label += Cat("first", task["num_examples"].as_int(), "-");
  if (!way.empty()) label += Cat(way, "-");
  return {HexHash(HashJson(spelling)), HexHash(HashJson(arithmetic, work.task.fingerprint)), label};
}

absl::StatusOr<std::unique_ptr<Backend>> OpenTaskBackend(FileSystem& files,
                                                         const EvalRequest& request,
                                                         const std::string& checkpoint,
                                                         PredictorMaker make) {
  ASSIGN_OR_RETURN(std::unique_ptr<OpenCheckpoint> open,
                   OpenCheckpoint::Open(files, checkpoint, request));
  return std::make_unique<TaskBackend>(files, request, checkpoint, std::move(open),
                                       std::move(make));
}

}  // namespace trainyard
