#include "lib/trainers/dialect.h"

#include "lib/base/suggest.h"
#include "lib/io/path.h"
#include "lib/json/paths.h"
#include "lib/json/yaml.h"
#include "lib/trainers/sharding.h"
#include "lib/trainers/translator.h"

namespace trainyard {
namespace {

std::string FindSideFile(FileSystem& files, const std::string& name, std::string_view config_file) {
  if (files.IsFile(name)) return name;
  std::string folder(DirName(files.Canonical(config_file)));
  for (int level = 0; level < 4; ++level, folder = std::string(DirName(folder))) {
    if (files.IsFile(JoinPath(folder, name))) return JoinPath(folder, name);
  }
  return "";
}

absl::Status ReadSideFile(FileSystem& files, const Json& name, std::string_view file, Json& found,
                          Warnings& warnings) {
  if (!name.is_string() || name == "" || found.Find(name.as_string()) != nullptr)
    return absl::OkStatus();
  const std::string path = FindSideFile(files, name.as_string(), file);
  if (path.empty()) {
    warnings.push_back(Cat(
        FieldPlace{file, ""}.Of(Quote(name.as_string()), name),
        ": is not on this machine, so its settings are unknown; run from the trainer's folder"));
    return absl::OkStatus();
  }
  files.KeepInput(path);
  ASSIGN_OR_RETURN(Json content, ReadYamlFile(files, path));
  ForgetLines(content);
  const Json inner = content["deepspeed_config"]["deepspeed_config_file"];
  found.Set(name.as_string(), std::move(content));
  return found.members().size() > 8 ? absl::OkStatus()
                                    : ReadSideFile(files, inner, file, found, warnings);
}

}  // namespace

std::vector<std::string> DialectNames() {
  std::vector<std::string> names = {std::string(kOwnDialect)};
  for (const Trainer* trainer : AllTrainers()) {
    if (trainer != &kElasticDl) names.emplace_back(trainer->name);
  }
  return names;
}

absl::StatusOr<std::vector<Json>> DecodeConfig(FileSystem& files, std::string_view dialect,
                                               Json config, std::string_view file,
                                               Warnings& warnings, Json launch) {
  const std::string place = config.line() > 0 ? Cat(file, ":", config.line()) : std::string(file);
  RETURN_IF_ERROR(At(place, RefuseUnreadTrainer(dialect)));
  const Trainer* trainer = FindTrainer(dialect);
  if (trainer == nullptr) return InvalidError("dialect: ", NotOneOf(dialect, DialectNames()));
  const DialectTable table(DialectTables()[dialect], trainer->locate);
  const KnownKeys* known = KnownKeys::Of(dialect);
  if (known != nullptr || trainer->locate == nullptr || trainer->split != nullptr)
    table.WarnOfUnknownKeys(known, config, file, warnings);
  const Json cluster = launch[kCluster.name];
  launch.Erase(kCluster.name);
  std::vector<Json> configs = {std::move(config)}, records;
  if (trainer->split != nullptr) {
    ASSIGN_OR_RETURN(configs, At(place, trainer->split(std::move(configs.front()))));
  }
  for (Json& one : configs) {
    Json side_files;
    for (const std::string_view key : kSideFileKeys)
      RETURN_IF_ERROR(ReadSideFile(files, table.Get(one, key), file, side_files, warnings));
    const Json& options = launch["options"];
    for (const Json* name : {&one["deepspeed_config"]["deepspeed_config_file"],
                             &options["config_file"], &options["deepspeed_config_file"]}) {
      RETURN_IF_ERROR(ReadSideFile(files, *name, file, side_files, warnings));
    }
    // Without it, the data is as any other that is not on this machine.
    if (trainer->data_file != nullptr) {
      Warnings unused;
      RETURN_IF_ERROR(ReadSideFile(files, trainer->data_file(one), file, side_files, unused));
    }
    Json origin = Json::Object();
    Json& source = origin.Slot(kSource.name);
    source = Json::Object({{"dialect", dialect}, {"file", file}});
    source.Set("config", std::move(one));
    if (!side_files.is_null()) source.Set("files", std::move(side_files));
    if (!launch.is_null()) source.Set("launch", launch);
    ASSIGN_OR_RETURN(Json record, At(place, Translator(*trainer, origin).Decode(source["config"])));
    if (!cluster.is_null()) Overlay(record.Slot(kCluster.name), cluster);
    record.Set(kSource.name, std::move(source));
    records.push_back(std::move(record));
  }
  return records;
}

}  // namespace trainyard
