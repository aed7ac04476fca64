#include "lib/run/other_layouts.h"

#include <algorithm>

#include "lib/io/path.h"
#include "lib/run/checkpoints.h"
#include "lib/run/model_folder.h"

namespace trainyard {

bool MayBeWholeToOthers(FileSystem& files, const std::string& checkpoint) {
  if (VersionOfModel(files, checkpoint) == 0) return false;
  if (files.IsFile(JoinPath(checkpoint, "_CHECKPOINT_METADATA")))
    return false;  // Orbax's word holds.
  if (HasTrainerState(files, checkpoint) && !FindWeights(files, checkpoint)) return true;
  const absl::Status opened = TensorStore::Open(files, checkpoint).status();
  if (FindWeights(files, checkpoint) || files.IsFile(checkpoint))
    return opened.ok() || absl::IsUnimplemented(opened);
  // The config comes before the weights, and shards before their index.
  return std::ranges::any_of(ListModelFiles(files, checkpoint).value_or(std::vector<FileInfo>()),
                             [&](const FileInfo& file) {
                               const bool is_shard =
                                   DirName(file.name) == checkpoint &&
                                   BaseName(file.name).find("model-0") != std::string_view::npos;
                               return !is_shard && Extension(file.name) != ".json";
                             });
}

absl::Status CheckShardsAreWhole(FileSystem& files, const std::string& checkpoint) {
  // transformers may save whole weights too, and DeepSpeed's state is then only for resuming.
  const bool awaits_latest =
      StepInName(checkpoint) && !files.IsFile(JoinPath(checkpoint, "latest")) &&
      !(HasTrainerState(files, checkpoint) && FindWeights(files, checkpoint));
  std::string_view checked;
  const auto model = ListModelFiles(files, checkpoint).value_or(std::vector<FileInfo>());
  for (const FileInfo& file : model) {
    const std::string_view folder = DirName(file.name);
    if (Extension(file.name) == ".distcp" && std::exchange(checked, folder) != folder &&
        !files.IsFile(JoinPath(folder, ".metadata")))
      return MissingError(folder, ": has .distcp files, but not yet their .metadata");
    if (awaits_latest && BaseName(folder) != BaseName(checkpoint) &&
        BaseName(folder).starts_with("global_step"))
      return MissingError(checkpoint, ": DeepSpeed has not yet written its file \"latest\"");
  }
  return absl::OkStatus();
}

absl::Status CheckStepIsTracked(FileSystem& files, const std::string& checkpoint, bool is_only) {
  for (const char* name : {"latest", "latest_checkpointed_iteration.txt"}) {
    const absl::StatusOr<std::string> text =
        files.ReadFile(JoinPath(DirName(checkpoint), name), 256);
    if (!text.ok()) continue;
    const std::optional<int64_t> last = StepInName(Trim(*text));
    if (!last || StepInName(checkpoint) <= last) return absl::OkStatus();
    return MissingError(checkpoint, ": is past step ", *last, ", which the file ", Quote(name),
                        " gives as the last that is whole");
  }
  const auto is_state = [](const FileInfo& file) { return file.name.ends_with("_states.pt"); };
  if (is_only && std::ranges::any_of(files.ListOrEmpty(checkpoint), is_state))
    return MissingError(checkpoint,
                        ": DeepSpeed has not yet written the file \"latest\" beside it");
  return absl::OkStatus();
}

}  // namespace trainyard
