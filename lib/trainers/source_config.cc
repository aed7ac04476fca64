// From a job's settings back to its trainer's own config.

#include <algorithm>

#include "lib/base/shell_word.h"
#include "lib/io/path.h"
#include "lib/json/gin_bindings.h"
#include "lib/json/paths.h"
#include "lib/json/write.h"
#include "lib/json/yaml.h"
#include "lib/trainers/dialect.h"
#include "lib/trainers/flags.h"
#include "lib/trainers/translator.h"

namespace trainyard {
namespace {

void AddDifferences(const std::string& path, const Json& a, const Json& b,
                    std::vector<std::string>& paths) {
  const bool has_settings =
      path.find('.') == std::string::npos || path == "model.config" || path == "data.estimator";
  if (!has_settings) {
    if (a != b) paths.push_back(path);
    return;
  }
  for (const auto& [key, value] : a.members())
    AddDifferences(Cat(path, ".", key), value, b[key], paths);
  for (const auto& [key, value] : b.members()) {
    if (a.Find(key) == nullptr) AddDifferences(Cat(path, ".", key), Json(), value, paths);
  }
}

// The settings on which two records differ. Those that others depend on are first.
std::vector<std::string> Differences(const Json& a, const Json& b) {
  std::vector<std::string> paths;
  for (const Section* section : SettingSections()) {
    AddDifferences(std::string(section->name), a[section->name], b[section->name], paths);
  }
  std::stable_partition(paths.begin(), paths.end(), [](const std::string& path) {
    return path == "train.technique" || path == "train.sharding";
  });
  return paths;
}

// Leaving a setting out says the same as these.
bool IsNeutral(const Json& value) {
  return value.is_null() || value == false || value == "no_shard" || value == "stock" ||
         value == "hf";
}

bool Says(const Json& decoded, const Json& wanted) {
  return decoded == wanted || wanted.is_null() || (decoded.is_null() && IsNeutral(wanted));
}

// Writes each of `paths` that the dialect can express.
void WriteBack(const Translator& translator, const std::vector<std::string>& paths,
               const Json& record, Json& config) {
  for (const std::string& path : paths) {
    Json changed = translator.Encoded(path, record, config);
    if (changed == config) continue;
    const absl::StatusOr<Json> decoded = translator.Decode(changed);
    if (decoded.ok() && Says(GetPath(*decoded, path), GetPath(record, path)))
      config = std::move(changed);
  }
}

// Null unless the record has a config to go with it.
const Trainer* SourceTrainer(const Json& record) {
  return kSource.config.JsonIn(record).is_object() ? FindTrainer(kSource.dialect.In(record))
                                                   : nullptr;
}

// Whether the trainer has to be told of the setting at this path.
bool IsBinding(std::string_view path) {
  const std::vector<std::string_view> parts = Split(path, '.');
  return std::ranges::any_of(
      std::array<const Section*, 3>{&kModel, &kTrain, &kData}, [&](const Section* section) {
        return section->name == parts[0] && (section->FlagsOf(parts[1]) & kDescriptive) == 0;
      });
}

}  // namespace

absl::Status Reconcile(const Json& before, Json& record) {
  const Trainer* trainer = SourceTrainer(record);
  if (trainer == nullptr) return absl::OkStatus();
  for (const Section::Text* version : {&kTrain.trl_version, &kTrain.transformers_version}) {
    if (const Json& given = version->JsonIn(record); given.is_number())
      SetPath(record, version->path(), ToJsonText(given));
  }
  const Translator translator(*trainer, record);
  const std::vector<std::string> changed = Differences(before, record);
  Json config = kSource.config.JsonIn(record);
  WriteBack(translator, changed, record, config);
  if (config == kSource.config.JsonIn(before) && FactsOf(record) == FactsOf(before) &&
      kSource.files.JsonIn(record) == kSource.files.JsonIn(before))
    return absl::OkStatus();
  ASSIGN_OR_RETURN(const Json was,
                   Translator(*trainer, before).Decode(kSource.config.JsonIn(before)));
  ASSIGN_OR_RETURN(Json is, translator.Decode(config));
  if (const Json technique = kTrain.technique.JsonIn(is);
      technique != kTrain.technique.JsonIn(was) && kTrain.quant_type.In(is) != "int8") {
    translator.table().Complete(kTrain.technique.path(), technique, config);
    ASSIGN_OR_RETURN(is, translator.Decode(config));
  }
  for (const std::string& path : Differences(was, is)) {
    const bool set_by_hand = std::ranges::count(changed, path) > 0;
    if (!set_by_hand) SetPath(record, path, GetPath(is, path));
  }
  SetPath(record, "source.config", std::move(config));
  return absl::OkStatus();
}

absl::StatusOr<Json> SourceConfig(const Job& job) {
  const Trainer* trainer = SourceTrainer(job.record);
  if (trainer == nullptr) {
    Json own = job.record;
    KeepOnlySettings(own);
    return own;
  }
  const Translator translator(*trainer, job.record);
  Json config = job[kSource.config];
  ASSIGN_OR_RETURN(Json decoded, At(job.place(), translator.Decode(config)));
  // A record lacks the settings that the release which stored it did not read. Their keys stay.
  std::vector<std::string> paths = Differences(decoded, job.record);
  std::erase_if(paths,
                [&](const std::string& path) { return GetPath(job.record, path).is_null(); });
  WriteBack(translator, paths, job.record, config);
  if (config != job[kSource.config]) {
    ASSIGN_OR_RETURN(decoded, At(job.place(), translator.Decode(config)));
  }
  for (const std::string& path : Differences(decoded, job.record)) {
    const Json& wanted = GetPath(job.record, path);
    if (!IsBinding(path) || Says(GetPath(decoded, path), wanted) ||
        translator.table().Ignores(path, config, decoded)) {
      continue;
    }
    return UnsupportedError(
        job.place(), ": ", path, ": a config of ", trainer->name, " cannot say ", Describe(wanted),
        "; set the trainer's own key instead, as --set source.config.KEY=VALUE");
  }
  return config;
}

std::vector<std::string> SourceFlags(const Job& job, const Json& config) {
  return ConfigAsFlags(
      config, SourceExtension(job) == kFlagsExtension || job[kSource.launch]["dashes"] == true);
}

std::string_view SourceExtension(const Job& job) {
  const Trainer* trainer = TrainerOf(job);
  if (trainer != nullptr && !trainer->extension.empty()) return trainer->extension;
  const std::string_view extension =
      Extension(job.Has(kSource.file) ? job[kSource.file] : job.file);
  return extension == ".yaml" || extension == ".yml" ? ".yaml" : ".json";
}

std::string SourceText(const Job& job, const Json& config) {
  const std::string_view extension = SourceExtension(job);
  if (extension == kFlagsExtension) {
    std::string line;
    for (const std::string& word : SourceFlags(job, config)) line += Cat(" ", ShellWord(word));
    return Cat(Trim(line), "\n");
  }
  return extension == ".gin"    ? ToGinText(config)
         : extension == ".yaml" ? ToYamlText(config, DigitKeys::kIntegers)
                                : ToIndentedJsonText(config);
}

}  // namespace trainyard
