#include "lib/model/model_files.h"

#include <algorithm>

#include "lib/arch/hub_cache.h"
#include "lib/arch/models.h"
#include "lib/io/path.h"
#include "lib/io/store/hub_files.h"
#include "lib/json/parse.h"
#include "lib/json/paths.h"
#include "lib/json/write.h"
#include "lib/model/lora.h"
#include "lib/model/t5x_layout.h"
#include "lib/model/transformers_layout.h"

namespace trainyard {
namespace {

constexpr std::string_view kAdapterConfig = "adapter_config.json";

std::string AdapterIn(FileSystem& files, const std::string& folder) {
  if (!files.IsFolder(folder) || !files.IsFile(JoinPath(folder, kAdapterConfig))) return "";
  for (const char* name : {"adapter_model.safetensors", "adapter_model.bin"}) {
    if (files.IsFile(JoinPath(folder, name))) return JoinPath(folder, name);
  }
  return "";
}

absl::StatusOr<std::string> BaseOfAdapter(FileSystem& files, const std::string& folder,
                                          const Json& adapter_config, const OpenOptions& options) {
  const bool is_given = !options.base_model.empty();
  if (IsUrl(options.base_model)) return options.base_model;
  const std::string named = is_given
                                ? options.base_model
                                : std::string(TextOr(adapter_config["base_model_name_or_path"]));
  // A local file does not send us to the network.
  const std::string usable = IsUrl(named) && !IsUrl(folder) ? "" : named;
  for (const bool may_fetch : {false, options.fetch}) {
    for (const std::string& name : {usable, is_given ? "" : options.base_hint}) {
      ASSIGN_OR_RETURN(std::string base, FindModelFolder(files, name, true, may_fetch));
      if (!base.empty()) return base;
    }
  }
  return MissingError(folder, ": is an adapter for ", Quote(named), ", whose weights are ",
                      IsHubId(named)
                          ? "in no folder here or in the hub cache; get them with --fetch, or "
                          : "in no folder here; ",
                      "name its base with --base-model");
}

// Once every weight has been found, tells of unused rules of an assignment map.
class CheckedWeights : public WeightSource {
 public:
  CheckedWeights(std::unique_ptr<WeightSource> layout, const Restorer& restorer)
      : layout_(std::move(layout)), restorer_(restorer) {}
  absl::StatusOr<Weight> Find(const TensorSpec& spec) override { return layout_->Find(spec); }
  absl::Status Finish() override {
    RETURN_IF_ERROR(layout_->Finish());
    return restorer_.CheckRulesWereUsed();
  }

 private:
  std::unique_ptr<WeightSource> layout_;
  const Restorer& restorer_;
};

}  // namespace

absl::StatusOr<std::string> FindModelFolder(FileSystem& files, const std::string& name,
                                            bool needs_weights, bool may_fetch) {
  if (name.empty() || files.Stat(name).ok()) return name;
  if (!IsHubId(name)) return "";
  const auto cached = [&] {
    const std::string folder = FindInHubCache(files, HubCacheFolder(), name);
    return !folder.empty() && (!needs_weights || TensorStore::Open(files, folder).ok()) ? folder
                                                                                        : "";
  };
  if (may_fetch && cached().empty()) {
    ASSIGN_OR_RETURN(const std::unique_ptr<HubFiles> hub, HubFiles::Create());
    RETURN_IF_ERROR(FetchModel(*hub, files, HubCacheFolder(), name, needs_weights));
  }
  return cached();
}

std::string FolderOfCheckpoint(FileSystem& files, const std::string& path) {
  return files.IsFolder(path) ? path : std::string(DirName(path));
}

absl::StatusOr<ModelFiles> ModelFiles::Open(FileSystem& files, const std::string& path,
                                            const OpenOptions& options) {
  ASSIGN_OR_RETURN(TensorStore store, TensorStore::Open(files, path));
  ModelFiles model(path, std::move(store));
  model.restore_ = options.restore;
  model.kept_ = options.kept;
  const std::string folder = FolderOfCheckpoint(files, path);
  model.folders_ = {folder};
  const bool is_adapter = std::ranges::any_of(model.store_.tensors(), [](const Tensor& tensor) {
    return tensor.name.find("base_model.model.") != std::string::npos;
  });
  const bool has_config = files.IsFile(ConfigFileIn(folder));
  if (is_adapter || (!has_config && files.IsFile(JoinPath(folder, kAdapterConfig)))) {
    RETURN_IF_ERROR(model.OpenBase(files, options));
  } else if (const std::string beside = AdapterIn(files, path); !beside.empty()) {
    // As in transformers, the adapter applies to the weights beside it.
    OpenOptions over_folder = options;
    if (options.base_model.empty()) over_folder.base_model = path;
    model.notes_.push_back(Cat(path,
                               ": holds whole weights and an adapter, which is applied; "
                               "if it has been merged, name the weights' file"));
    ASSIGN_OR_RETURN(model.store_, TensorStore::Open(files, beside));
    RETURN_IF_ERROR(model.OpenBase(files, over_folder));
  } else if (!has_config && !model.is_t5x() && options.config["model_type"].is_null()) {
    RETURN_IF_ERROR(model.FindConfig(files, options));
  }
  RETURN_IF_ERROR(model.ReadConfig(files, model.folders_.back(), options.config));
  if (model.adapter_) {
    ModelSpec& spec = model.config_;
    spec.vocab_size = VocabularyOfAdapter(*model.adapter_, spec).value_or(spec.vocab_size);
  }
  return model;
}

absl::Status ModelFiles::OpenBase(FileSystem& files, const OpenOptions& options) {
  const std::string folder = folders_.front();
  if (std::ranges::all_of(store_.tensors(), [](const Tensor& each) { return each.count() == 0; })) {
    return InvalidError(path_,
                        ": the adapter holds no weights; was it saved under ZeRO 3 or FSDP "
                        "without gathering them?");
  }
  ASSIGN_OR_RETURN(Json config, ReadJsonFile(files, JoinPath(folder, kAdapterConfig)));
  ASSIGN_OR_RETURN(const std::string base, BaseOfAdapter(files, folder, config, options));
  settings_.Set("adapter", std::move(config));
  adapter_ = std::move(store_);
  ASSIGN_OR_RETURN(store_, TensorStore::Open(files, base));
  folders_.push_back(FolderOfCheckpoint(files, base));
  if (!restore_.assignment_map.empty() || restore_.fallback_seed) return absl::OkStatus();
  ASSIGN_OR_RETURN(const std::vector<std::string> paths, store_.BackingFiles());
  for (const std::string& path : paths) {
    ASSIGN_OR_RETURN(const FileInfo info, files.Stat(path));
    base_version_ +=
        Cat(path, " ", info.size_bytes, " ", info.modified_ns, " ", info.version, "\n");
  }
  return absl::OkStatus();
}

// FSDP and ZeRO save their shards without a config. One may lie in a folder above them.
absl::Status ModelFiles::FindConfig(FileSystem& files, const OpenOptions& options) {
  const std::string above(DirName(files.Canonical(folders_.front())));
  const std::vector<std::string> places = options.base_model.empty()
                                              ? std::vector{above, options.base_hint}
                                              : std::vector{options.base_model};
  for (const std::string& place : places) {
    ASSIGN_OR_RETURN(const std::string folder, FindModelFolder(files, place, false, options.fetch));
    if (folder.empty() || !files.IsFile(ConfigFileIn(folder))) continue;
    if (options.base_model.empty())
      notes_.push_back(Cat("weights that have no config.json get that of ", place));
    folders_.push_back(folder);
    return absl::OkStatus();
  }
  return MissingError(options.base_model.empty() ? path_ : options.base_model,
                      ": has no config.json; name the model that was trained with --base-model");
}

// What is kept of another model is let go before this one is read.
std::shared_ptr<MatrixStore> ModelFiles::BaseMatrices(const LoadOptions& options) {
  const std::string identity = Cat(base_version_, ToJsonText(settings_["config"]), " ",
                                   config_.vocab_size, " ", static_cast<int>(options.precision),
                                   " ", DtypeName(options.round_to.value_or(Dtype::kFloat32)));
  if (kept_->identity == identity) return kept_->matrices;
  auto fresh = std::make_shared<MatrixStore>();
  *kept_ = base_version_.empty() ? KeptBase() : KeptBase{identity, fresh};
  return fresh;
}

absl::Status ModelFiles::ReadConfig(FileSystem& files, const std::string& folder,
                                    const Json& overrides) {
  Json config = Json::Object();
  std::string name = ConfigFileIn(folder);
  if (is_t5x()) {
    name = path_;
    ASSIGN_OR_RETURN(config, ConfigFromT5xShapes(store_));
    std::vector<std::string> assumed;
    if (overrides["feed_forward_proj"].is_null()) {
      assumed.push_back(Cat("feed_forward_proj ", config["feed_forward_proj"].as_string()));
    }
    if (overrides["relative_attention_max_distance"].is_null()) {
      assumed.emplace_back("relative_attention_max_distance 128");
    }
    if (!assumed.empty()) notes_.push_back(Cat("assuming T5's stock ", Join(assumed, " and ")));
  } else if (files.IsFile(name) || overrides["model_type"].is_null()) {
    ASSIGN_OR_RETURN(config, ReadConfigFile(files, name));
  }
  if (!is_t5x()) RETURN_IF_ERROR(AddGenerationTokens(files, folder, config));
  Json laid_over = overrides;
  ForgetLines(laid_over);
  if (is_t5x()) laid_over.Erase("model_type");  // The shapes know better: gin calls umT5 a T5.
  if (laid_over.is_object()) Overlay(config, laid_over);
  ASSIGN_OR_RETURN(config_, ParseRunnableSpec(config, name));
  settings_.Set("config", std::move(config));
  return absl::OkStatus();
}

absl::StatusOr<std::unique_ptr<Model>> ModelFiles::Load(const LoadOptions& options) {
  ASSIGN_OR_RETURN(Restorer restorer, Restorer::Create(store_, restore_, is_t5x() ? '/' : '.'));
  std::unique_ptr<WeightSource> weights = std::make_unique<CheckedWeights>(
      is_t5x() ? T5xWeights(store_, restorer, config_)
               : TransformersWeights(restorer, config_, restore_.assignment_map.empty()),
      restorer);
  if (adapter_) {
    ASSIGN_OR_RETURN(weights, WithLora(std::move(weights), *adapter_, settings_["adapter"],
                                       JoinPath(folders_.front(), kAdapterConfig)));
  }
  ASSIGN_OR_RETURN(std::unique_ptr<Model> model,
                   LoadModel(config_, *weights, options, path_, BaseMatrices(options)));
  if (const std::vector<std::string>& drawn = restorer.initialised(); !drawn.empty()) {
    notes_.push_back(Cat(path_, ": ", drawn.size(),
                         " tensors got random initial values, the first being ", drawn[0]));
  }
  return model;
}

}  // namespace trainyard
