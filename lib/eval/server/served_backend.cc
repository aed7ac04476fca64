// The backends that run our tasks on a server: one that is running, or one that we start.

#include <algorithm>

#include "lib/arch/hub_cache.h"
#include "lib/base/hash.h"
#include "lib/base/secrets.h"
#include "lib/base/suggest.h"
#include "lib/eval/backends/command_files.h"
#include "lib/eval/backends/memo.h"
#include "lib/eval/backends/task_backend.h"
#include "lib/eval/backends/weights_hash.h"
#include "lib/eval/server/served_files.h"
#include "lib/eval/server/served_predictor.h"
#include "lib/eval/server/server_process.h"
#include "lib/io/path.h"
#include "lib/json/write.h"
#include "lib/run/model_folder.h"
#include "lib/run/other_layouts.h"
#include "lib/run/run_end.h"

namespace trainyard {
namespace {

// With no name: the only one, or else the only one that was loaded from `path`.
absl::StatusOr<ServedModel> ChooseServedModel(ServerClient& client, std::string_view name,
                                              std::string_view path) {
  ASSIGN_OR_RETURN(const std::vector<ServedModel> models, client.ListModels());
  std::vector<std::string> ids;
  std::vector<ServedModel> fitting;
  for (const ServedModel& model : models) {
    ids.push_back(Printable(model.id));
    if (name.empty() ? models.size() == 1 || (!path.empty() && model.root == path)
                     : model.id == name)
      fitting.push_back(model);
  }
  if (fitting.size() == 1) return fitting[0];
  if (!name.empty()) return InvalidError(client.url(), ": the model ", NotOneOf(name, ids));
  return InvalidError(client.url(), ": serves ", Join(ids, ", "), "; choose with --served-model");
}

std::string_view SoleServedName(const EvalRequest& request) {
  return request.server.models.empty() ? std::string_view() : request.server.models[0];
}

class ServedBackend : public Backend {
 public:
  ServedBackend(FileSystem& files, const EvalRequest& request, std::string name)
      : files_(files), request_(request), name_(std::move(name)) {}

  absl::Status OpenRunning() {
    const std::string& given = request_.server.folder;
    ASSIGN_OR_RETURN(client_, ServerClient::Create(request_.server.url, /*is_own=*/false));
    ASSIGN_OR_RETURN(
        ServedModel model,
        ChooseServedModel(*client_, name_ == given ? SoleServedName(request_) : name_, given));
    if (name_ == given && StepOfCheckpoint(files_, given) && SoleServedName(request_).empty() &&
        Cat(model.root, "/ ", model.id, "/").find(Cat(BaseName(given), "/")) == std::string::npos) {
      warnings_.push_back(Cat(given, ": gets the result of the server's ", Quote(model.id),
                              "; if that is this checkpoint, say so with --served-model"));
    }
    std::string path = given;
    if (path.empty() && request_.tokenizer.empty() && !model.root.empty() && !IsUrl(model.root)) {
      path = LocalOrCached(files_, HubCacheFolder(), model.root);
      if (!files_.IsFolder(path)) path.clear();
    }
    ASSIGN_OR_RETURN(own_,
                     At(name_, ServedFiles::Open(files_, request_, path, model.max_positions)));
    return Meet(std::move(model));
  }

  // Its server is started only once a result has to be made.
  absl::Status OpenCheckpoint() {
    RETURN_IF_ERROR(files_.Stat(name_).status());
    RETURN_IF_ERROR(CheckShardsAreWhole(files_, name_));
    ASSIGN_OR_RETURN(own_, At(name_, ServedFiles::Open(files_, request_, name_, 0)));
    return absl::OkStatus();
  }

  bool ignores_paths() const override { return !is_running(); }
  bool is_broken() const override { return is_broken_ || (client_ && client_->has_given_up()); }
  bool StillHolds(Work&, const LedgerEntry&, const StoredResult&) override { return false; }
  bool MayHaveMade(Work&, const LedgerEntry&, Ledger&) override { return false; }

  absl::Status CheckReady(Work& work) override { return own_->ToolsFor(work.task.task).status(); }

  Question QuestionOf(const Work& work) const override {
    return QuestionOfTask(files_, request_, work, Server(), "served");
  }

  absl::StatusOr<Basis> BasisOf(Work& work, Ledger& ledger) override {
    LoadedTask& loaded = work.task;
    ASSIGN_OR_RETURN(const TextTools tools, own_->ToolsFor(loaded.task));
    ASSIGN_OR_RETURN(const DecodingRules rules, own_->RulesOf(loaded.task));
    RETURN_IF_ERROR(At(name_, Tokenise(own_->outline(), tools, loaded)));
    if (!weights_) RETURN_IF_ERROR(HashFiles(ledger.output_folder()));
    const uint64_t measure = HashJson(
        Json::List({kResultRevision, Server(), HexHash(program_), HexHash(loaded.fingerprint)}),
        loaded.tokens_hash);
    const Json model =
        Json::List({HexHash(*weights_), rules.followed, Json::ListOf(own_->outline().end_tokens)});
    return Basis{HexHash(HashJson(model, measure)), HexHash(*weights_), HexHash(measure)};
  }

  absl::StatusOr<Result> Evaluate(Work& work, const ResultOptions& wanted,
                                  Diagnostics& diagnostics) override {
    const Task& task = work.task.task;
    if (task.type == TaskType::kGenerate && task["beams"].is_int())
      return UnsupportedError(task.file, ": beams: a server does not run T5X's beam search");
    if (task["training_eval"] == true)
      return UnsupportedError(task.file,
                              ": training_eval: a server does not give the logits for it");
    ASSIGN_OR_RETURN(const TextTools tools, own_->ToolsFor(task));
    ASSIGN_OR_RETURN(DecodingRules rules, own_->RulesOf(task));
    if (!predictor_) {
      const absl::Status started = At(name_, StartServer());
      is_broken_ = !started.ok();
      RETURN_IF_ERROR(started);
    }
    for (std::string& key : predictor_->RulesNotFollowed(rules))
      rules.ignored.push_back(std::move(key));
    if (!rules.ignored.empty()) notes_.push_back(NoteOfIgnoredRules(rules.ignored));
    if (task.type == TaskType::kPerplexity && work.task.encoded &&
        work.task.encoded->requests.size() > work.task.examples.size()) {
      notes_.push_back(
          Cat(work.name,
              ": a server's windows may be shorter than ours, which changes the "
              "result; to compare the two, give both the same small enough --max-input-tokens"));
    }
    const EvaluateOptions options = {
        .label = Cat(BaseName(name_), " ", work.name),
        .max_examples_at_once = static_cast<size_t>(request_.batch_size.value_or(INT64_MAX)),
        .with_examples = wanted.with_examples,
        .rules = &rules};
    RememberingPredictor predictor(*predictor_, wanted.memo);
    ASSIGN_OR_RETURN(Result result,
                     At(name_, trainyard::Evaluate(predictor, own_->outline(), tools, work.task,
                                                   options, diagnostics)));
    result.summary.Set("served_model", predictor_->model().id);
    return result;
  }

 private:
  bool is_running() const { return !request_.server.url.empty(); }

  // Its address and its key may change, and still the same thing is asked.
  Json Server() const {
    if (is_running()) return "server";
    return Json::List({Json::ListOf(HideSecretsInWords(request_.exec)), SoleServedName(request_)});
  }

  absl::Status Meet(ServedModel model) {
    predictor_.emplace(*client_, std::move(model), own_->tokenizer());
    ASSIGN_OR_RETURN(const uint64_t heard, predictor_->Probe());
    if (is_running())
      weights_ = HashJson(Json::List({predictor_->model().id, predictor_->model().root}), heard);
    return absl::OkStatus();
  }

  absl::Status StartServer() {
    ASSIGN_OR_RETURN(process_, ServerProcess::Start(SubstituteItem(request_.exec, name_)));
    ASSIGN_OR_RETURN(client_, ServerClient::Create(process_->url(), /*is_own=*/true));
    RETURN_IF_ERROR(process_->AwaitReady(*client_, request_.server.timeout_seconds));
    ASSIGN_OR_RETURN(ServedModel model,
                     ChooseServedModel(*client_, SoleServedName(request_), name_));
    return Meet(std::move(model));
  }

  absl::Status HashFiles(const std::string& output_folder) {
    const auto hash = [&](std::span<const FileInfo> found) -> absl::StatusOr<uint64_t> {
      std::vector<std::string> paths;
      for (const FileInfo& file : found) paths.push_back(file.name);
      return HashWeights(files_, paths, output_folder);
    };
    ASSIGN_OR_RETURN(program_, hash(NamedFiles(files_, request_.exec)));
    ASSIGN_OR_RETURN(std::vector<FileInfo> model, ListModelFiles(files_, name_));
    for (FileInfo& file : NamedFiles(files_, SubstituteItem(request_.exec, name_))) {
      if (std::ranges::count(model, file.name, &FileInfo::name) == 0)
        model.push_back(std::move(file));
    }
    ASSIGN_OR_RETURN(weights_, hash(model));
    return absl::OkStatus();
  }

  FileSystem& files_;
  const EvalRequest& request_;
  std::string name_;
  std::unique_ptr<ServedFiles> own_;
  std::unique_ptr<ServerProcess> process_;
  std::unique_ptr<ServerClient> client_;
  std::optional<ServedPredictor> predictor_;
  std::optional<uint64_t> weights_;
  uint64_t program_ = 0;
  bool is_broken_ = false;
};

absl::StatusOr<std::unique_ptr<Backend>> OpenServed(FileSystem& files, const EvalRequest& request,
                                                    const std::string& name) {
  auto backend = std::make_unique<ServedBackend>(files, request, name);
  RETURN_IF_ERROR(request.server.url.empty() ? backend->OpenCheckpoint() : backend->OpenRunning());
  return backend;
}

// A model goes by its name on the server, unless it is the only one and its folder was given.
absl::StatusOr<std::vector<Pick>> PickServedModels(FileSystem& files, const EvalRequest& request) {
  const std::string& folder = request.server.folder;
  std::vector<std::string> names = request.is_baseline ? request.paths : request.server.models;
  if (!folder.empty()) RETURN_IF_ERROR(files.Stat(folder).status());
  if (!folder.empty() && !request.is_baseline && names.size() <= 1)
    return std::vector<Pick>{
        {folder, RunOfCheckpoint(files, folder), StepOfCheckpoint(files, folder)}};
  if (names.empty()) {
    ASSIGN_OR_RETURN(const auto client, ServerClient::Create(request.server.url, /*is_own=*/false));
    ASSIGN_OR_RETURN(const ServedModel model, ChooseServedModel(*client, "", ""));
    names = {model.id};
  }
  std::vector<Pick> picks;
  for (const std::string& name : names) {
    const std::string run = ReplaceAll(StepInName(name) ? DirName(name) : name, "://", "/");
    picks.push_back({.path = name, .run = run, .step = StepInName(name), .is_path = false});
  }
  return picks;
}

}  // namespace

const BackendKind kRunningServer = {Reader::kProgram, LoadTasks, OpenServed, PickServedModels};
const BackendKind kOwnServer = {Reader::kProgram, LoadTasks, OpenServed};

}  // namespace trainyard
