#pragma once

#include <optional>
#include <string>
#include <vector>

#include "lib/base/regex.h"
#include "lib/json/json.h"

namespace trainyard {

// What PEFT's adapter_config.json says. A module is named as in transformers' model.
class LoraConfig {
 public:
  // Borrows `config`. A variant that we do not have is refused. `name` is for errors.
  static absl::StatusOr<LoraConfig> Read(const Json& config, std::string_view name);

  bool has_magnitudes() const { return (*config_)["use_dora"] == true; }

  // What a change of this rank is multiplied by. An error if the config gives another rank.
  absl::StatusOr<float> ScaleOf(const std::string& module, int64_t rank) const;

  // Whether the module has a change. Nullopt if that depends on what we do not read, or on how an
  // older transformers named the path to it.
  std::optional<bool> Adapts(const std::string& module) const;
  bool SavesWhole(const std::string& module) const;
  // The list of tokens whose rows are trained; null if there is none.
  const Json& TrainedTokens(const std::string& module, bool is_embedding) const;

 private:
  using Patterns = std::vector<std::pair<GivenRegex, double>>;

  const Json* config_ = nullptr;
  Patterns alphas_, ranks_;
  std::optional<GivenRegex> targets_;
};

}  // namespace trainyard
