#include "lib/model/lora_config.h"

#include <algorithm>
#include <cmath>

#include "lib/json/field_reader.h"

namespace trainyard {
namespace {

void RefuseVariants(const Json& config, FieldReader& read) {
  if (const std::string type = read.Text("peft_type").value_or("LORA"); type != "LORA")
    read.Refuse("peft_type",
                Cat(Quote(type), " is not supported, only LORA; merge the adapter first"));
  for (const char* key : {"use_qalora", "lora_bias", "layer_replication", "alora_invocation_tokens",
                          "use_bdlora", "arrow_config", "kasa_config"}) {
    const Json& value = config[key];
    if (value == true || !value.items().empty() || !value.members().empty())
      read.Refuse(key, "is not supported; merge the adapter first");
  }
  // Others start by changing the base's weights, which the adapter's files do not show.
  const std::string init = Lower(TextOr(config["init_lora_weights"], "true"));
  if (!HasWord("true false gaussian eva orthogonal mica nora", init))
    read.Refuse("init_lora_weights",
                Cat(Quote(init), " is not supported; merge the adapter first"));
}

}  // namespace

absl::StatusOr<LoraConfig> LoraConfig::Read(const Json& config, std::string_view name) {
  FieldReader read(config, name);
  RefuseVariants(config, read);
  for (const char* key : {"use_dora", "use_rslora"}) read.Bool(key);
  for (const char* key : {"lora_alpha", "r"}) read.Number(key);
  RETURN_IF_ERROR(read.status());
  LoraConfig made;
  made.config_ = &config;
  for (const auto& [key, patterns] :
       {std::pair("alpha_pattern", &made.alphas_), {"rank_pattern", &made.ranks_}}) {
    for (const auto& [pattern, value] : config[key].members()) {
      ASSIGN_OR_RETURN(GivenRegex regex,
                       At(name, GivenRegex::Compile(Cat("^(.*\\.)?(", pattern, ")$"))));
      if (!value.is_number())
        return InvalidError(name, ": ", key, ": ", Describe(value), " is not a number");
      patterns->emplace_back(std::move(regex), value.as_double());
    }
  }
  if (const Json& targets = config["target_modules"]; targets.is_string()) {
    ASSIGN_OR_RETURN(made.targets_,
                     At(name, GivenRegex::Compile(Cat("^(?:", targets.as_string(), ")$"))));
  }
  return made;
}

absl::StatusOr<float> LoraConfig::ScaleOf(const std::string& module, int64_t rank) const {
  // Patterns speak of the names in transformers' memory.
  const std::string name = ReplaceAll(module, ".block_sparse_moe.", ".mlp.");
  const auto own = [&](const Patterns& patterns, double usual) -> absl::StatusOr<double> {
    for (const auto& [pattern, value] : patterns) {
      ASSIGN_OR_RETURN(const bool matches, pattern.FoundIn(name));
      if (matches) return value;
    }
    return usual;
  };
  const auto found = static_cast<double>(rank);
  ASSIGN_OR_RETURN(const double alpha, own(alphas_, NumberOr((*config_)["lora_alpha"], 8)));
  ASSIGN_OR_RETURN(const double stated, own(ranks_, NumberOr((*config_)["r"], found)));
  if (stated != found)
    return InvalidError("the adapter of ", Quote(module), " has rank ", rank,
                        ", and its config says ", stated);
  return static_cast<float>(alpha / ((*config_)["use_rslora"] == true ? std::sqrt(found) : found));
}

std::optional<bool> LoraConfig::Adapts(const std::string& module) const {
  const Json& config = *config_;
  const auto any_target = [&](const auto& holds) {
    return std::ranges::any_of(config["target_modules"].items(),
                               [&](const Json& target) { return holds(TextOr(target)); });
  };
  const bool is_named = targets_
                            ? targets_->FoundIn(module).value_or(false)
                            : any_target([&](auto name) { return EndsWithName(module, name); });
  if (is_named && config["layers_to_transform"].is_null() && config["exclude_modules"].is_null() &&
      !SavesWhole(module))
    return true;
  const bool may_be =
      any_target([&](auto name) { return EndsWithName(module, name.substr(name.rfind('.') + 1)); });
  if (may_be || config["target_modules"].items().empty() ||
      !config["target_parameters"].items().empty())
    return std::nullopt;
  return false;
}

bool LoraConfig::SavesWhole(const std::string& module) const {
  return std::ranges::any_of((*config_)["modules_to_save"].items(),
                             [&](const Json& name) { return EndsWithName(module, TextOr(name)); });
}

const Json& LoraConfig::TrainedTokens(const std::string& module, bool is_embedding) const {
  const Json& tokens = (*config_)["trainable_token_indices"];
  for (const auto& [key, listed] : tokens.members()) {
    if (EndsWithName(module, key)) return listed;
  }
  return is_embedding && tokens.is_array() ? tokens : tokens[""];
}

}  // namespace trainyard
