#include "lib/trial/settings.h"

#include <algorithm>

#include "lib/formats/checkpoint/pytorch.h"
#include "lib/io/path.h"
#include "lib/job/job_secrets.h"
#include "lib/json/parse.h"
#include "lib/json/python_literal.h"
#include "lib/json/yaml.h"

namespace trainyard {
namespace {

using FlatSettings = std::map<std::string, Json>;

void AddFlat(const Json& object, const std::string& prefix, FlatSettings& flat) {
  for (const auto& [key, value] : object.members()) {
    if (value.members().empty()) {
      Json& kept = flat[prefix + key] = value;
      HideSecretsOfSetting(key, kept);
      // PEFT keeps these as sets, and saves them in an order that changes from run to run.
      if ((key == "target_modules" || key == "exclude_modules") && kept.is_array())
        std::ranges::sort(kept.mutable_items(), {}, [](const Json& name) { return TextOr(name); });
    } else {
      AddFlat(value, Cat(prefix, key, "."), flat);
    }
  }
}

// A pickled object. Of its attributes, plain data and enumerations are settings.
Json TrainingArguments(FileSystem& files, const std::string& path) {
  absl::StatusOr<std::unique_ptr<File>> file = files.Open(path);
  if (!file.ok()) return {};
  const absl::StatusOr<TorchArchive> archive = OpenTorchArchive(*std::move(file));
  if (!archive.ok() || archive->pickle.root->state == nullptr) return {};
  Json::Members members;
  for (const auto& [key, node] : archive->pickle.root->state->entries) {
    absl::StatusOr<Json> value = PickleToJson(*node);
    if (!value.ok() && node->items.size() == 1) value = PickleToJson(*node->items[0]);
    if (value.ok() && !key->text.starts_with('_'))
      members.emplace_back(key->text, *std::move(value));
  }
  return Json::ObjectOfLast(std::move(members));
}

FlatSettings SettingsInFolder(FileSystem& files, Diagnostics& diagnostics,
                              const std::string& path) {
  FlatSettings flat;
  if (!files.IsFolder(path)) return flat;
  Run run(files, path, Reader::kTensors);
  run.Refresh().IgnoreError();
  std::vector<std::string> folders = {path};
  if (!run.finished().empty() && run.finished().back().path != path)
    folders.insert(folders.begin(), run.finished().back().path);
  for (const std::string& folder : folders) {
    for (const char* name : {"config.json", "adapter_config.json", "hparams.yaml"}) {
      if (!files.IsFile(JoinPath(folder, name))) continue;
      const absl::StatusOr<Json> read = ReadYamlFile(files, JoinPath(folder, name));
      if (!read.ok()) diagnostics.Warn(Cat(read.status().message(), "; its settings are left out"));
      AddFlat(read.value_or(Json()), "", flat);
    }
    AddFlat(TrainingArguments(files, JoinPath(folder, "training_args.bin")), "", flat);
  }
  return flat;
}

}  // namespace

absl::Status SettingsReader::Take(const Sources& sources) {
  for (const auto& source : sources.all()) {
    if (source->has_large_pages()) continue;
    for (const auto& [run, settings] : source->Settings()) AddFlat(settings, "", by_run_[run]);
    RETURN_IF_ERROR(source->ForEachItem(Depth::kValues, [&](const HeldItem& item) {
      if (item->saved == Saved::kHyperparameters)
        AddFlat(*item->detail, "", by_run_[std::string(item->run)]);
      // transformers logs these as JSON.
      if (item->saved == Saved::kText &&
          (item->name == "args/text_summary" || item->name == "model_config/text_summary")) {
        const Json& text = item->detail->items().empty() ? *item->detail : item->detail->items()[0];
        AddFlat(ParseJson(TextOr(text), "").value_or(Json()), "", by_run_[std::string(item->run)]);
      }
      return absl::OkStatus();
    }));
  }
  return absl::OkStatus();
}

std::vector<RunSettings> SettingsReader::Finish(FileSystem& files, Diagnostics& diagnostics,
                                                const Target& target) const {
  const FlatSettings own = SettingsInFolder(files, diagnostics, target.path);
  std::vector<RunSettings> runs;
  for (const auto& [run, values] : by_run_) runs.push_back({&target, run, values});
  if (runs.empty() && !own.empty()) runs.push_back({&target});
  for (RunSettings& run : runs) run.values.insert(own.begin(), own.end());
  return runs;
}

std::set<std::string> NamesToShow(const std::vector<RunSettings>& runs) {
  // MLflow keeps each as Python's text for it.
  const auto meaning = [](const Json& value) {
    return value.is_string() ? ParsePythonLiteral(value.as_string()).value_or(value) : value;
  };
  std::set<std::string> names;
  for (const RunSettings& run : runs) {
    for (const auto& [name, value] : run.values) names.insert(name);
  }
  std::erase_if(names, [&](const std::string& name) {
    const auto of = [&](const RunSettings& run) {
      return run.values.contains(name) ? meaning(run.values.at(name)) : Json();
    };
    const Json first = of(runs[0]);
    return runs.size() > 1 &&
           std::ranges::all_of(runs, [&](const RunSettings& run) { return of(run) == first; });
  });
  return names;
}

}  // namespace trainyard
