// The backend that lets another program evaluate.

#include <algorithm>
#include <cmath>

#include "lib/base/hash.h"
#include "lib/base/secrets.h"
#include "lib/base/stopwatch.h"
#include "lib/eval/backends/backend.h"
#include "lib/eval/backends/command_files.h"
#include "lib/eval/backends/weights_hash.h"
#include "lib/formats/checkpoint/tensor_store.h"
#include "lib/io/path.h"
#include "lib/io/subprocess.h"
#include "lib/json/parse.h"
#include "lib/json/write.h"
#include "lib/run/model_folder.h"
#include "lib/run/other_layouts.h"

namespace trainyard {
namespace {

constexpr size_t kKeptOutputBytes = 256 << 10;

// The object may be spread over lines. It is the last one that starts a line.
absl::StatusOr<Json> MetricsAtEnd(std::string_view output) {
  output = Trim(output);
  size_t start = output.size();
  do {
    start = start == 0 ? std::string_view::npos : output.rfind('{', start - 1);
  } while (start != std::string_view::npos && start > 0 && output[start - 1] != '\n' &&
           output[start - 1] != '\r');
  const absl::StatusOr<Json> metrics =
      ParseJson(start == std::string_view::npos ? "" : output.substr(start), "");
  if (!metrics.ok() || metrics->members().empty()) {
    return InvalidError("its output ends with ",
                        Quote(HideSecretsInText(output.substr(output.rfind('\n') + 1))),
                        ", not with a JSON object of metrics");
  }
  for (const auto& [name, value] : metrics->members()) {
    if (value.is_number() || value == "NaN" || value == "Infinity" || value == "-Infinity")
      continue;
    return InvalidError("its metric ", Quote(name), " is not a number");
  }
  return *metrics;
}

// A file that was moved into place keeps the time at which it was written.
int64_t LastChangeNs(const FileInfo& file) { return std::max(file.modified_ns, file.changed_ns); }

// Whether it has a {} that does not stand for the checkpoint.
bool KeepsBraces(const std::vector<std::string>& command) {
  return std::ranges::any_of(SubstituteItem(command, ""), [](const std::string& word) {
    return word.find("{}") != std::string::npos;
  });
}

class External : public Backend {
 public:
  External(FileSystem& files, const EvalRequest& request, std::string path)
      : files_(files),
        given_(request.exec),
        path_(std::move(path)),
        command_(SubstituteItem(given_, path_)) {}

  bool ignores_paths() const override { return false; }

  // A token that is renewed asks nothing new.
  Question QuestionOf(const Work&) const override {
    const std::string words = HexHash(HashJson(Json::ListOf(HideSecretsInWords(given_))));
    return {words, words};
  }

  absl::StatusOr<Basis> BasisOf(Work& work, Ledger& ledger) override {
    const std::string& output_folder = ledger.output_folder();
    named_ = NamedFiles(files_, given_);
    ASSIGN_OR_RETURN(const std::vector<FileInfo> model, ListModelFiles(files_, path_));
    std::vector<FileInfo> reached = NamedFiles(files_, command_);  // With {}/NAME.
    std::erase_if(reached, [&](const FileInfo& file) {
      return std::ranges::count(named_, file.name, &FileInfo::name) +
                 std::ranges::count(model, file.name, &FileInfo::name) >
             0;
    });
    last_change_ns_ = 0;
    ASSIGN_OR_RETURN(const uint64_t program, Hash(named_, output_folder));
    ASSIGN_OR_RETURN(const uint64_t weights, Hash(model, output_folder));
    ASSIGN_OR_RETURN(const uint64_t others, Hash(reached, output_folder));
    const uint64_t measure = HashJson(Json::ListOf(given_), program);
    Basis basis = {HexHash(Hash64(HexHash(weights) + HexHash(others), measure)), HexHash(weights),
                   HexHash(measure)};
    // That key needs a second reading of the weights. In its time every {} was replaced, so the
    // same words with one that is kept were another command.
    if (!ledger.HasVersion1(work.name) || KeepsBraces(given_)) return basis;
    const absl::StatusOr<TensorStore> store = TensorStore::Open(files_, path_);
    if (!store.ok()) return basis;
    ASSIGN_OR_RETURN(const std::vector<std::string> paths, store->BackingFiles());
    ASSIGN_OR_RETURN(const uint64_t weights_v1, HashWeights(files_, paths, output_folder));
    basis.key_v1 = HexHash(Hash64(
        HexHash(0), HashJson(Json::List({kResultRevision, Json::ListOf(given_)}), weights_v1)));
    return basis;
  }

  // Its key has only the command's words and the weights, so the files' times must vouch for them.
  bool StillHolds(Work&, const LedgerEntry& entry, const StoredResult& stored) override {
    const bool is_own = BaseName(stored.checkpoint) == BaseName(path_);
    const auto is_newer = [&](const FileInfo& file) { return LastChangeNs(file) > entry.time_ns; };
    return std::ranges::none_of(named_, is_newer) && (!is_own || last_change_ns_ <= entry.time_ns);
  }

  // Without the weights, nothing shows which command made a result of version 1.
  bool MayHaveMade(Work&, const LedgerEntry& entry, Ledger&) override {
    return entry.key == kT5xKey;
  }

  absl::StatusOr<Result> Evaluate(Work&, const ResultOptions&, Diagnostics&) override {
    absl::StatusOr<Result> result = At(path_, RunProgram());
    for (const FileInfo& file : named_) {
      if (files_.Stat(file.name).value_or(FileInfo()).version == file.version) continue;
      notes_.push_back(
          Cat(file.name,
              ": changed while the command that names it ran, so its results may be made again"));
    }
    return result;
  }

 private:
  absl::StatusOr<uint64_t> Hash(std::span<const FileInfo> found, const std::string& output_folder) {
    std::vector<std::string> paths;
    for (const FileInfo& file : found) {
      paths.push_back(file.name);
      last_change_ns_ = std::max(last_change_ns_, LastChangeNs(file));
    }
    return paths.empty() ? 0 : HashWeights(files_, paths, output_folder);
  }

  absl::StatusOr<Result> RunProgram() const {
    const Stopwatch watch;
    ASSIGN_OR_RETURN(const std::unique_ptr<Subprocess> process, Subprocess::Start(command_));
    ASSIGN_OR_RETURN(const std::string output, process->ReadEndOfOutput(kKeptOutputBytes));
    RETURN_IF_ERROR(process->Wait());
    ASSIGN_OR_RETURN(Json metrics, At(given_[0], MetricsAtEnd(output)));
    return Result{Json::Object({{"seconds", std::round(watch.seconds() * 1e4) / 1e4},
                                {"metrics", std::move(metrics)},
                                {"standard_errors", Json::Object()}})};
  }

  FileSystem& files_;
  const std::vector<std::string>& given_;
  std::string path_;
  std::vector<std::string> command_;
  std::vector<FileInfo> named_;
  int64_t last_change_ns_ = 0;
};

absl::StatusOr<TaskWork> WorkOfProgram(FileSystem&, const EvalRequest& request, Diagnostics&) {
  if (KeepsBraces(request.exec) && SubstituteItem(request.exec, "") == request.exec) {
    return UsageError(
        "--exec: no {} there stands for the checkpoint; give a script its name as in sh -c 'CMD "
        "\"$1\"' sh {}");
  }
  const std::string name =
      request.exec_name.empty() ? std::string(Stem(request.exec[0])) : request.exec_name;
  RETURN_IF_ERROR(CheckTaskName(name, "--name"));
  return TaskWork{{{name, {name}}}, {{0, name}}};
}

absl::StatusOr<std::unique_ptr<Backend>> OpenExternal(FileSystem& files, const EvalRequest& request,
                                                      const std::string& checkpoint) {
  RETURN_IF_ERROR(files.Stat(checkpoint).status());
  RETURN_IF_ERROR(CheckShardsAreWhole(files, checkpoint));
  return std::make_unique<External>(files, request, checkpoint);
}

}  // namespace

const BackendKind kAnotherProgram = {Reader::kProgram, WorkOfProgram, OpenExternal};

}  // namespace trainyard
