#include "lib/config/destinations.h"

#include <algorithm>

#include "lib/io/path.h"
#include "lib/trainers/trainer.h"

namespace trainyard {
namespace {

// How the paths of trainers' own keys, and of the trackers' variables, end.
constexpr std::string_view kFolderKeys[] = {".logging_dir", ".tensorboard_dir",
                                            ".TENSORBOARD_LOGGING_DIR"};
constexpr std::string_view kNameKeys[] = {".hub_model_id", ".run_name",     "_run_name",
                                          ".wandb_name",   ".wandb_run_id", "_exp_name",
                                          ".wandb.name",   ".WANDB_NAME",   ".WANDB_RUN_ID"};

bool EndsWithAny(std::string_view path, std::span<const std::string_view> endings) {
  return std::ranges::any_of(endings, [&](std::string_view end) { return path.ends_with(end); });
}

void FindDestinations(const Json& object, const std::string& path,
                      std::vector<std::string>& folders, std::vector<std::string>& names) {
  for (const auto& [key, value] : object.members()) {
    if (!value.is_object() && !value.is_string() && !value.is_int()) continue;
    const std::string own = Cat(path, ".", key);
    if (value.is_object()) {
      FindDestinations(value, own, folders, names);
    } else if (EndsWithAny(own, kFolderKeys)) {
      folders.push_back(own);
    } else if (value != "" && EndsWithAny(own, kNameKeys)) {
      names.push_back(own);
    }
  }
}

// Whether the trainer saves to a folder of its own choice, which would be one for all members.
// T5X has none, and ElasticDL then saves nothing.
bool ChoosesItsFolder(const Json& record) {
  const Trainer* trainer = FindTrainer(kSource.dialect.In(record));
  return trainer != nullptr && trainer != &kT5x && trainer != &kElasticDl &&
         kTrain.output_dir.In(record).empty() &&
         !DialectTables()[trainer->name]["keys"][kTrain.output_dir.path()].is_null();
}

}  // namespace

absl::Status NameMember(const std::string& suffix, const std::vector<Change>& swept, Json& record) {
  const std::string name = Cat(TextOr(record["name"]), suffix);
  record.Set("name", name);
  if (ChoosesItsFolder(record)) SetPath(record, kTrain.output_dir.path(), "trainer_output");
  static const std::vector<std::string> kOurFolders = PathsWith(kDestination);
  std::vector<std::string> folders = kOurFolders, names;
  FindDestinations(kSource.config.JsonIn(record), kSource.config.path(), folders, names);
  FindDestinations(kCluster.env.JsonIn(record), kCluster.env.path(), folders, names);
  const auto differs_already = [&](const std::string& path) {
    return swept.size() == 1 && EndsWithName(path, swept[0].key);
  };
  for (const std::string& path : folders) {
    const std::string folder(TextOr(GetPath(record, path)));
    if (folder.empty() || differs_already(path)) continue;
    if (!StaysInside(name))
      return InvalidError("name: ", Quote(name), " cannot name a folder inside ", path);
    SetPath(record, path, JoinPath(folder, name));
  }
  for (const std::string& path : names) {
    const Json& old = GetPath(record, path);
    if (!differs_already(path))
      SetPath(record, path, Cat(old.is_int() ? Cat(old.as_int()) : old.as_string(), suffix));
  }
  return absl::OkStatus();
}

}  // namespace trainyard
