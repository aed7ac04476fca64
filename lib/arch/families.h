#pragma once

// What the files of this folder share.

#include <string>
#include <string_view>
#include <vector>

#include "lib/arch/model_spec.h"
#include "lib/json/field_reader.h"

namespace trainyard {

// A row of families.jsonl laid over the row that it is `like`; null for an unknown model type.
//
//   runs     the row describes all its arithmetic on text, and a test holds that to transformers'
//   class    how its classes' names start, if not as its type does. Neither of these is inherited
//   stock    config.json's defaults in transformers
//   keys     for a dimension, its other names in config.json; for a bias, the key that decides
//            it, after "!" if it says the opposite
//   traits   what config.json has no key for
//   derive   key: formula (formulas.h), for what follows from other keys
//   each     the same, for what differs among layers
//   before, layer, after
//            role: name. Names in `layer` follow `prefix`, where {s} is the stack, {i} the layer,
//            {m} the index of T5's MLP and {e} the expert. "=" starts a bare parameter's
//   extras   the tensors that have no role, under before, layer, after, unused and projector
//   text, vision
//            for a model of two towers, their usual types; and `text_prefix` and `vision_prefix`
//
// A vision tower's row has only extras outside its layers. The row "*" is for unknown families.
Json FindFamily(std::string_view model_type);
std::vector<std::string> KnownModelTypes();

// Reads a config under the common key names, over its family's stock values. Borrows both.
class FamilyReader : public FieldReader {
 public:
  FamilyReader(const Json& config, const Json& family, std::string_view name)
      : FieldReader(config, name), config_(config), family_(family) {}

  const Json& config() const { return config_; }
  const Json& family() const { return family_; }

  bool Trait(std::string_view name);
  bool Holds(std::string_view key) const;  // A formula's value, as a condition.
  bool AnyPositive(std::initializer_list<std::string_view> keys) const;
  int64_t Width(std::string_view key, int64_t fallback);
  int64_t Size(std::string_view key);  // It may be 0, as it is if absent.

 private:
  const Json &config_, &family_;
};

absl::Status ReadTowers(FamilyReader& read, std::string_view name, ModelSpec& model);
RoleSet RolesOfBlock(FamilyReader& read, const Block& block);
void NameTensors(const Json& family, ModelSpec& model);
// Puts `to` in the place of `from`, in each name that starts with that.
void PrefixNames(std::string_view from, std::string_view to, ModelSpec& model);

// A config under the common key names, and the family whose language model it describes.
struct LanguageConfig {
  Json config, family;
};
// ParseModelSpec, which also gives that.
absl::StatusOr<ModelSpec> ReadShape(const Json& config, std::string_view name,
                                    LanguageConfig& language);
// Sets attention.rotary, and adds to the model's list if need be.
absl::Status ReadRotary(FamilyReader& family, std::string_view name, AttentionSpec& attention,
                        ModelSpec& model);

}  // namespace trainyard
