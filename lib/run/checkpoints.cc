#include "lib/run/checkpoints.h"

#include <algorithm>
#include <set>

#include "lib/base/numbers.h"
#include "lib/base/regex.h"
#include "lib/io/path.h"
#include "lib/json/parse.h"
#include "lib/kernels/parallel.h"
#include "lib/run/other_layouts.h"

namespace trainyard {
namespace {

struct CheckpointName {
  int64_t step;
  bool from_transformers, bare, temporary;
  bool is_foreign;  // As DeepSpeed, Megatron and others name a step.
};

std::optional<CheckpointName> ParseCheckpointName(std::string_view name) {
  static const Regex pattern = *Regex::Compile(
      R"(^(tmp-)?(checkpoint[-_]|global_step_?|iter_|step[-_])?([0-9]+)(\.tmp(?:-[0-9]+)?|\.orbax-checkpoint-tmp.*)?$)");
  static const Regex of_lightning = *Regex::Compile(R"((?<![a-z])step=([0-9]+).*\.ckpt$)");
  if (const auto groups = of_lightning.Groups(name); !groups.empty() && ParseInt(groups[1]))
    return CheckpointName{ParseInt(groups[1]).value_or(0), false, false, false, false};
  const std::vector<std::string_view> parts = pattern.Groups(name);
  const std::optional<int64_t> step = parts.empty() ? std::nullopt : ParseInt(parts[3]);
  if (!step) return std::nullopt;
  const bool temporary = !parts[1].empty() || (parts.size() > 4 && !parts[4].empty());
  return CheckpointName{*step, parts[2] == "checkpoint-", parts[2].empty(), temporary,
                        !parts[2].empty() && !parts[2].starts_with("checkpoint")};
}

absl::Status CheckTransformersFolder(FileSystem& files, const std::string& folder) {
  const std::string adapter_config = JoinPath(folder, "adapter_config.json");
  const std::string config =
      files.IsFile(adapter_config) ? adapter_config : JoinPath(folder, "config.json");
  RETURN_IF_ERROR(TensorStore::Open(files, folder).status());
  // Shards come with no config, and the Trainer writes its state after them.
  if (!FindWeights(files, folder) && HasTrainerState(files, folder)) return absl::OkStatus();
  return ReadJsonFile(files, config).status();
}

absl::Status CheckJaxFolder(FileSystem& files, const std::string& folder) {
  if (!FindWeights(files, folder)) {
    return MissingError(folder, ": has neither a checkpoint file nor a _METADATA file yet");
  }
  const std::string metadata_path = JoinPath(folder, "_CHECKPOINT_METADATA");
  if (!files.IsFile(metadata_path) || files.IsFile(JoinPath(folder, "commit_success.txt"))) {
    return absl::OkStatus();
  }
  ASSIGN_OR_RETURN(const Json metadata, ReadJsonFile(files, metadata_path));
  if (metadata["commit_timestamp_nsecs"].is_null()) {
    return MissingError(folder, ": Orbax has not committed it");
  }
  return absl::OkStatus();
}

absl::Status CheckFinished(FileSystem& files, const std::string& path, const FileInfo& entry,
                           const CheckpointName& name, Reader reader) {
  if (name.temporary) return MissingError(path, ": still has its temporary name");
  const bool needs_no_config = name.from_transformers && reader == Reader::kTensors;
  absl::Status status =
      !entry.is_folder || needs_no_config || name.is_foreign ||
              (!name.from_transformers && !FindWeights(files, path) && HoldsTensors(files, path))
          ? TensorStore::Open(files, path).status()
      : name.from_transformers ? CheckTransformersFolder(files, path)
                               : CheckJaxFolder(files, path);
  if (reader != Reader::kProgram) return status;
  RETURN_IF_ERROR(CheckShardsAreWhole(files, path));
  return status.ok() || MayBeWholeToOthers(files, path) ? absl::OkStatus() : status;
}

// A sweep may number its runs, as Orbax does its steps.
bool IsNumberedStep(FileSystem& files, const std::string& path, const FileInfo& entry) {
  return entry.is_folder && HoldsTensors(files, path) &&
         std::ranges::none_of(files.ListOrEmpty(path), [](const FileInfo& child) {
           return child.is_folder && child.name.starts_with("checkpoint-");
         });
}

}  // namespace

absl::StatusOr<RunCheckpoints> ListCheckpoints(FileSystem& files, std::string_view run,
                                               const RunCheckpoints& earlier, Reader reader) {
  ASSIGN_OR_RETURN(const std::vector<FileInfo> entries, files.List(run));
  const bool is_checkpoint = BaseName(run).starts_with("checkpoint-");
  const auto steps = std::ranges::count_if(
      entries, [](const FileInfo& entry) { return ParseCheckpointName(entry.name).has_value(); });
  std::set<std::string> known;
  for (const Checkpoint& checkpoint : earlier.finished) known.insert(checkpoint.path);
  std::vector<std::optional<UnfinishedCheckpoint>> looks(entries.size());
  const auto look = [&](size_t i, int) {
    const std::optional<CheckpointName> name = ParseCheckpointName(entries[i].name);
    if (!name) return;
    const std::string path = JoinPath(run, entries[i].name);
    const bool is_known = known.contains(path);
    // A checkpoint of transformers' may have DeepSpeed's global_stepN for a part.
    if (name->is_foreign && (is_checkpoint || !entries[i].is_folder)) return;
    const bool needs_weights = name->bare || (name->is_foreign && reader != Reader::kProgram);
    if (!is_known && needs_weights && !IsNumberedStep(files, path, entries[i])) return;
    looks[i] = {path, name->step,
                is_known ? absl::OkStatus() : CheckFinished(files, path, entries[i], *name, reader),
                name->temporary};
    if (!is_known && name->is_foreign)
      looks[i]->why.Update(CheckStepIsTracked(files, path, steps == 1));
  };
  ParallelFor(entries.size(), look, files.UsefulReaders(run));
  RETURN_IF_ERROR(files.outage());
  RunCheckpoints found;
  for (const std::optional<UnfinishedCheckpoint>& one : looks) {
    if (!one) continue;
    one->why.ok() ? found.finished.push_back({one->path, one->step})
                  : found.passed_over.push_back(*one);
  }
  std::ranges::stable_sort(found.finished, {}, &Checkpoint::step);
  std::ranges::stable_sort(found.passed_over, {}, &UnfinishedCheckpoint::step);
  return found;
}

bool IsCheckpoint(FileSystem& files, std::string_view path) {
  return files.IsFile(path) || HoldsTensors(files, path);
}

std::optional<int64_t> StepInName(std::string_view path) {
  if (const auto name = ParseCheckpointName(BaseName(path))) return name->step;
  const auto parent = ParseCheckpointName(BaseName(DirName(path)));
  if (parent && !parent->bare) return parent->step;
  return std::nullopt;
}

std::optional<int64_t> StoredStep(const TensorStore& store) {
  const Tensor* tensor = store.Find("state.step");
  double step = 0;
  if (tensor == nullptr || tensor->count() != 1 || !tensor->ReadDoubles(0, {&step, 1}).ok() ||
      !(step >= 0 && step < 0x1p53)) {
    return std::nullopt;
  }
  return static_cast<int64_t>(step);
}

bool HasTrainerState(FileSystem& files, const std::string& checkpoint) {
  return files.IsFile(JoinPath(checkpoint, "trainer_state.json"));
}

}  // namespace trainyard
