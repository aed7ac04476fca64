#include "lib/loader/job_loaders.h"

#include <algorithm>
#include <set>

#include "lib/arch/hub_cache.h"
#include "lib/arch/models.h"
#include "lib/base/suggest.h"
#include "lib/json/write.h"
#include "lib/loader/processors.h"
#include "lib/loader/recognise.h"
#include "lib/samples/rules.h"
#include "lib/trainers/job_splits.h"
#include "lib/trainers/trainer.h"

namespace trainyard {
namespace {

// ModelZoo's processors take some settings from its model.
void TakeModelSettings(const Job& job, const Processor& processor, Json& config) {
  const Json& source = job.record[kSource.name]["config"];
  const Json& model = source[source["trainer"].is_null() ? "model" : "trainer"];
  const Json& given = model["init"].is_null() ? model : model["init"]["model"];
  const std::pair<std::string_view, const Json&> settings[] = {
      {"disable_nsp", given["disable_nsp"]},
      {"vocab_file", given["vocab_file"]},
      {"label_vocab_file", given["label_vocab_file"]},
      {"include_padding_in_loss", given["include_padding_in_loss"]},
      {"label_dropout_rate", given["label_dropout_rate"]},
      {"num_diffusion_steps", given["num_diffusion_steps"]},
      {"vae_scaling_factor", given["vae"]["scaling_factor"]}};
  for (const auto& [key, value] : settings) {
    const bool applies = config[key].is_null() || value.is_bool();
    if (applies && !value.is_null() && FindField(processor.fields, key) != nullptr)
      config.Set(key, value);
  }
}

// Other files are prepared as the trainer would prepare its first data set, but are read whole.
void TakeTrainersRules(const Job& job, Json& config) {
  const std::vector<DataSet> own = DataSetsOf(job);
  if (own.empty() || own[0].preparation.is_null()) return;
  const Json settings = SampleSettingsOf(job, own[0]);
  for (const auto& [key, value] : settings.members()) {
    if (config[key].is_null() && key != "max_samples" && key != "val_set_size")
      config.Set(key, value);
  }
}

}  // namespace

// Our own processors take from the job what their config leaves open.
Json JobLoaders::WithJobSettings(Json config) const {
  if (config["data_processor"].is_null()) config.Set("data_processor", kRecognisingProcessor);
  const Processor* processor = FindProcessor(TextOr(config["data_processor"])).value_or(nullptr);
  if (processor == nullptr) return config;
  TakeModelSettings(job_, *processor, config);
  for (const auto& [key, value] : overrides_.fields.members()) {
    if (FindField(processor->fields, key) != nullptr) config.Set(key, value);
  }
  // Its split is part of what a loader reads, so that two of one folder are no duplicates.
  if (processor->is_ours && FindField(processor->fields, "split") != nullptr) {
    const bool evaluates = NamesEvaluation(TextOr(config["name"]));
    config.Set("split", evaluates && overrides_.validation_split ? *overrides_.validation_split
                                                                 : SplitOf(config));
  }
  const std::pair<std::string_view, const SettingKey&> inherited[] = {
      {"batch_size", kTrain.batch_size},
      {"max_sequence_length", kTrain.sequence_length},
      {"packing", kTrain.packing},
      {"template", kData.text_template},
      {"format", kData.format},
      {"fields", kData.field_names},
      {"train_on_inputs", kData.train_on_inputs},
      {"chat_template_kwargs", kData.chat_template_kwargs},
      {"chat_template", kModel.chat_template}};
  for (const auto& [key, setting] : inherited) {
    if (processor->is_ours && FindField(processor->fields, key) != nullptr &&
        config[key].is_null() && job_.Has(setting))
      config.Set(key, job_[setting]);
  }
  return config;
}

absl::StatusOr<std::vector<NamedLoader>> JobLoaders::List(bool with_validation) const {
  Json::Array configs = job_[kData.loaders].items();
  const auto add = [&](std::string_view name, const std::vector<SplitOfData>& splits) {
    for (size_t i = 0; i < splits.size(); ++i) {
      Json config = SampleSettingsOf(job_, splits[i].data);
      config.Set("name", i == 0 ? std::string(name) : Cat(name, "-", i + 1));
      config.Set("data_dir", splits[i].data.path);
      if (!splits[i].split.empty()) config.Set("split", splits[i].split);
      configs.push_back(std::move(config));
    }
  };
  if (configs.empty()) {
    add("train", TrainingSplits(job_));
    if (with_validation && !configs.empty()) {
      ASSIGN_OR_RETURN(const std::vector<SplitOfData> held_out, ValidationSplits(files_, job_));
      add("validation", held_out);
    }
  }
  std::vector<NamedLoader> loaders;
  std::vector<std::string> names;
  std::map<uint64_t, std::string> first_with_config;
  for (Json& config : configs) {
    if (!config.is_object())
      return InvalidError(job_.PlaceOf(kData.loaders), ": an entry is ", Describe(config),
                          ", not an object");
    const std::string& name =
        names.emplace_back(TextOr(config["name"], Cat("loaders[", names.size(), "]")));
    if (!overrides_.names.empty() && std::ranges::count(overrides_.names, name) == 0) continue;
    config.Set("name", name);
    if (overrides_.replaces_data) TakeTrainersRules(job_, config);
    config = WithJobSettings(std::move(config));
    Warnings warnings;
    absl::Status status = CheckLoaderConfig(job_.file, config, warnings);
    for (const std::string& warning : warnings)
      overrides_.strict ? status.Update(InvalidError(warning)) : diagnostics_.Warn(warning);
    NamedLoader loader = {name, std::move(config), "", !NamesEvaluation(name)};
    if (!status.ok()) loader.config = status;
    if (status.ok()) {
      Json nameless = *loader.config;
      nameless.Erase("name");
      const auto [first, is_new] = first_with_config.try_emplace(HashJson(nameless), name);
      if (!is_new) loader.duplicate_of = first->second;
    }
    loaders.push_back(std::move(loader));
  }
  for (const std::string& name : overrides_.names) {
    if (std::ranges::count(names, name) == 0)
      return InvalidError(job_.place(), ": loader ", NotOneOf(name, names));
  }
  return loaders;
}

absl::StatusOr<std::vector<NamedLoader>> JobLoaders::ListSome(bool with_validation) const {
  ASSIGN_OR_RETURN(std::vector<NamedLoader> all, List(with_validation));
  if (all.empty())
    return InvalidError(job_.place(),
                        ": the job has neither data.loaders nor data.path; see --data");
  return all;
}

absl::StatusOr<std::shared_ptr<const Tokenizer>> JobLoaders::TokenizerAt(std::string path) {
  if (path.empty()) path = TextOr(overrides_.fields["tokenizer"], job_[kModel.tokenizer]);
  const bool is_named = !path.empty();
  if (!is_named) path = job_[kModel.path];
  if (!path.empty()) {
    const std::string found = LocalOrCached(files_, HubCacheFolder(), path);
    if (!found.empty()) path = found;
  }
  if (!is_named && !files_.IsFolder(path)) return nullptr;
  std::shared_ptr<const Tokenizer>& known = tokenizers_[path];
  if (known != nullptr) return known;
  absl::StatusOr<std::unique_ptr<Tokenizer>> loaded = LoadTokenizer(files_, path);
  if (!is_named && absl::IsNotFound(loaded.status())) return nullptr;
  ASSIGN_OR_RETURN(known, std::move(loaded));
  return known;
}

absl::StatusOr<LoaderPlan> JobLoaders::Open(const NamedLoader& loader, std::vector<Fault>* faults) {
  RETURN_IF_ERROR(loader.config.status());
  const Opening opening = {files_, [this](const std::string& path) { return TokenizerAt(path); },
                           [this](const std::string& message) { Note(message); }, faults};
  absl::StatusOr<LoaderPlan> plan = OpenLoader(*loader.config, opening);
  if (!plan.ok()) return Placed(loader, plan.status());
  plan->report_bad_row = [this, &loader,
                          told = std::set<std::string>()](const absl::Status& problem) mutable {
    constexpr size_t kMostTold = 20;
    if (told.size() > kMostTold || !told.emplace(problem.message()).second) return;
    told.size() <= kMostTold
        ? diagnostics_.Report(Placed(loader, problem))
        : Note(Cat(loader.name, ": more bad rows are not shown; see the verb check"));
  };
  plan->task = overrides_.task;
  plan->tasks = overrides_.tasks;
  if (overrides_.pad_id) plan->pad_id = overrides_.pad_id;
  if (faults == nullptr) return plan;
  if (plan->hold_out.size > 0 && (DataSetsOf(job_).size() > 1 || !UnreadDataKeys(job_).empty())) {
    plan->hold_out = {};
    Note(Cat(loader.name, ": the trainer mixes or filters this data before it holds rows out, so ",
             "those are not checked for leaks"));
  }
  if (const auto size = overrides_.vocab_size
                            ? overrides_.vocab_size
                            : StatedVocabularySize(files_, job_.record[kModel.name]))
    plan->vocab_size = size;
  if (!plan->vocab_size && overrides_.fields["tokenizer"].is_string()) {
    ASSIGN_OR_RETURN(const std::shared_ptr<const Tokenizer> tokenizer, TokenizerAt(""));
    plan->vocab_size = tokenizer->size();
  }
  if (!plan->vocab_size && job_.Has(kModel.path)) {
    Note(Cat(loader.name,
             ": the model has no local config.json, so ids are not held to its vocabulary; give "
             "--vocab-size"));
  }
  return plan;
}

absl::Status JobLoaders::Placed(const NamedLoader& loader, const absl::Status& status) const {
  return has_place_ ? At(Cat(job_.place(), ": ", loader.name), status) : status;
}

void JobLoaders::Note(std::string_view message) const {
  if (!overrides_.quiet) diagnostics_.Note(message);
}

}  // namespace trainyard
