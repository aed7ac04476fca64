// Cerebras ModelZoo's trainer YAML: one trainer, a list of them, or the legacy form.

#include "lib/trainers/trainer.h"

namespace trainyard {
namespace {

constexpr std::string_view kModelZooTable = R"yaml(
marks: [trainer.init, trainer.fit, trainer.validate, trainer.validate_all, trainer.0, train_input, eval_input, dpr]
keys:
  train.framework: {cases: [[{}, modelzoo]]}
  train.max_steps: {key: [loop.max_steps, runconfig.max_steps]}
  train.num_train_epochs: {key: [loop.num_epochs, runconfig.num_epochs]}
  train.save_steps: {key: [checkpoint.steps, runconfig.checkpoint_steps]}
  train.output_dir: {key: [model_dir, runconfig.model_dir]}
  train.sequence_length: {key: [model.max_position_embeddings, model.src_max_position_embeddings]}
  model.config.model_type:
    fixed: true
    cases: [[{model.name: llama}, llama], [{model.name: mistral}, mistral], [{model.name: mixtral}, mixtral],
      [{model.name: gpt2}, gpt2], [{model.name: gpt3}, gpt2], [{model.name: gptj}, gptj],
      [{model.name: gpt-neox}, gpt_neox], [{model.name: bloom}, bloom], [{model.name: gemma2}, gemma2],
      [{model.name: starcoder}, gpt_bigcode], [{model.name: santacoder}, gpt_bigcode], [{model.name: bert}, bert]]
  model.config.vocab_size: {key: model.vocab_size}
  model.config.hidden_size: {key: model.hidden_size}
  model.config.intermediate_size: {key: model.filter_size}
  model.config.num_hidden_layers: {key: model.num_hidden_layers}
  model.config.num_attention_heads: {key: model.num_heads}
  model.config.num_key_value_heads: {key: model.extra_attention_params.num_kv_groups}
  model.config.num_local_experts: {key: [model.moe.num_experts, model.moe_params.num_experts]}
  model.config.num_experts_per_tok: {key: [model.moe.top_k, model.moe_params.top_k]}
  model.config.max_position_embeddings: {key: model.max_position_embeddings}
  model.config.tie_word_embeddings: {key: model.share_embedding_weights}

)yaml";

struct Labelled {
  std::string label, path;
};

std::vector<Labelled> TrainersOf(const Json& config) {
  const std::string root = config["dpr"].Find("trainer") != nullptr ? "dpr.trainer" : "trainer";
  const Json& trainer = GetPath(config, root);
  if (trainer.is_object()) return {{"trainer", root}};
  std::vector<Labelled> trainers;
  for (size_t i = 0; i < trainer.items().size(); ++i) {
    trainers.push_back({trainer.items().size() == 1 ? "trainer" : Cat("trainer[", i, "]"),
                        Cat(root, ".", i, ".trainer")});
  }
  return trainers;
}

std::vector<Labelled> LoadersOf(const Json& config) {
  std::vector<Labelled> loaders;
  const auto add = [&](const std::string& label, const std::string& path, bool may_be_several) {
    const Json& found = GetPath(config, path);
    if (found.is_null()) return;
    if (!found.is_array()) return loaders.push_back({may_be_several ? label + "[0]" : label, path});
    for (size_t i = 0; i < found.items().size(); ++i)
      loaders.push_back({Cat(label, "[", i, "]"), Cat(path, ".", i)});
  };
  for (const auto& [label, path] : TrainersOf(config)) {
    for (const auto& [place, several] : {std::pair(".fit.train_dataloader", false),
                                         {".fit.val_dataloader", true},
                                         {".validate.val_dataloader", false},
                                         {".validate_all.val_dataloaders", true}}) {
      add(label + place, path + place, several);
    }
  }
  for (const char* key : {"train_input", "eval_input"}) add(key, key, false);
  return loaders;
}

// Keys are those below `trainer.init`, or "runconfig.*" for the legacy form.
std::string LocateModelZooKey(const Json& config, std::string_view key) {
  const std::vector<Labelled> trainers = TrainersOf(config);
  const bool legacy_key = key.starts_with("runconfig.");
  if (trainers.empty()) return legacy_key || key.starts_with("model.") ? std::string(key) : "";
  return legacy_key ? "" : Cat(trainers.front().path, ".init.", key);
}

// `data.loaders`, in the order and under the labels that `cszoo data_processor` uses.
absl::Status DecodeLoaders(const DialectInput& input, Json& settings) {
  for (const auto& [label, path] : LoadersOf(input.config)) {
    const Json& fields = GetPath(input.config, path);
    if (!fields["data_processor"].is_string())
      return InvalidError(label, ": names no data_processor");
    Json loader = Json::Object({{"name", label}});
    for (const auto& [key, value] : fields.members()) {
      if (key != "name") loader.Set(key, value);
    }
    loader.CopyOrigin(fields);
    settings.Slot("data").Slot("loaders").Push(std::move(loader));
  }
  return absl::OkStatus();
}

bool EncodeLoaders(const DialectTable&, std::string_view path, const Json& wanted, Json& config) {
  if (path != "data.loaders") return false;
  for (const Labelled& place : LoadersOf(config)) {
    for (Json loader : kData.loaders.JsonIn(wanted).items()) {
      if (loader["name"] != place.label) continue;
      loader.Erase("name");
      SetPath(config, place.path, std::move(loader));
    }
  }
  return true;
}

}  // namespace

const Trainer kModelZoo = {.name = "modelzoo",
                           .extension = ".yaml",
                           .table = kModelZooTable,
                           .decode = DecodeLoaders,
                           .encode = EncodeLoaders,
                           .locate = LocateModelZooKey,
                           .start = StartByOwnCommand,
                           .resumes = AlwaysResumes,
                           .starts_its_processes = true};

}  // namespace trainyard
