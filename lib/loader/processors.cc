#include "lib/loader/processors.h"

#include <algorithm>
#include <deque>

#include "lib/base/suggest.h"
#include "lib/job/job.h"
#include "lib/json/write.h"
#include "lib/json/yaml.h"
#include "lib/text/chat/conversation.h"

namespace trainyard {
namespace {

constexpr std::string_view kProcessorsYaml =
#include "lib/loader/processors.yaml.inc"
    ;

constexpr std::pair<std::string_view, FieldType> kFieldTypes[] = {
    {"bool", FieldType::kBool},    {"int", FieldType::kInt},     {"number", FieldType::kNumber},
    {"text", FieldType::kText},    {"texts", FieldType::kTexts}, {"ints", FieldType::kInts},
    {"list", FieldType::kList},    {"any", FieldType::kAny},     {"object", FieldType::kObject},
    {"names", FieldType::kTextMap}};

// The table, and the texts that its fields point into.
struct Registry {
  Registry() : table(ParseYaml(kProcessorsYaml, "processors.yaml")->at(0)) {
    for (const auto& [name, row] : table["processors"].members()) AddProcessor(name, row.items());
  }

  void AddProcessor(const std::string& name, const Json::Array& row) {
    Processor& processor =
        processors.emplace_back(Processor{name, row[0].as_string(), row[2].items()[0] == "ours"});
    processor.models = TextsOf(row[1]);
    for (const Json& group : row[2].items()) {
      for (const auto& [key, spec] : table["groups"][group.as_string()].members()) {
        std::erase_if(processor.fields,
                      [&, &key = key](const Field& field) { return field.name == key; });
        processor.fields.push_back(FieldOf(key, spec.items()));
      }
    }
    for (const NamedOpener& opener : kOpeners) {
      if (row.size() > 3 && row[3] == opener.name) processor.open = opener.open;
    }
  }

  Field FieldOf(std::string_view name, const Json::Array& spec) {
    const std::string_view type = spec[0].as_string();
    Field field = {.name = name,
                   .description = spec[1].as_string(),
                   .required = type.ends_with('!'),
                   .deprecated = type.ends_with('~')};
    for (const auto& [known, value] : kFieldTypes) {
      if (known == type.substr(0, type.find_first_of("!~"))) field.type = value;
    }
    if (spec.size() > 2 && !spec[2].is_null())
      field.default_json = defaults.emplace_back(ToJsonText(spec[2]));
    if (spec.size() > 3) field.min = spec[3].as_double();
    if (spec.size() > 4) field.max = spec[4].as_double();
    if (name == "token_dtype") field.choices = "uint8 uint16 uint32 int32 int64";
    if (name == "format") field.choices = kRowFormats;
    return field;
  }

  const Json table;
  std::deque<std::string> defaults;
  std::vector<Processor> processors;
};

constexpr std::string_view kUseExec = "time your own loader with `bench-loader --exec -- CMD`";

}  // namespace

const std::vector<Processor>& AllProcessors() {
  static const Registry registry;
  return registry.processors;
}

absl::StatusOr<const Processor*> FindProcessor(std::string_view name) {
  std::vector<std::string_view> names;
  for (const Processor& processor : AllProcessors()) {
    if (processor.name == name) return &processor;
    names.push_back(processor.name);
  }
  const std::string suggestion = DidYouMean(name, names);
  return InvalidError("data processor ", Quote(name), " is not known",
                      suggestion.empty() ? Cat("; see the verb list, or ", kUseExec) : suggestion);
}

absl::Status CheckLoaderConfig(std::string_view file, Json& config, Warnings& warnings) {
  const std::string name(TextOr(config["name"]));
  const FieldPlace place = {file, name};
  const std::string at_processor = place.Of("data_processor", config["data_processor"]) + ": ";
  const absl::StatusOr<const Processor*> found = FindProcessor(TextOr(config["data_processor"]));
  if (!found.ok()) return InvalidError(at_processor, StdView(found.status().message()));
  const Processor& processor = **found;
  if (processor.open == nullptr)
    return UnsupportedError(at_processor, processor.name, " is not one that bench-loader runs; ",
                            kUseExec);
  for (const char* key : {"dataset_map_fn", "data_transforms"}) {
    const Json& value = config[key];
    if (value.is_null() || value == Json::List()) continue;
    std::vector<std::string_view> names;
    for (const Json& transform : value.items()) names.push_back(TextOr(transform["name"]));
    return UnsupportedError(
        place.Of(key, value), ": ", Join(names, " and "), names.empty() ? "" : " ",
        "is Python work that bench-loader does not do; remove it to time the storage, or ",
        kUseExec);
  }
  const size_t warned = warnings.size();
  RETURN_IF_ERROR(CheckFields(processor.fields, place, config, warnings));
  for (const auto& [key, value] : config.members()) {
    if (warnings.size() > warned) break;
    if (key == "name" || key == "data_processor" || FindField(processor.fields, key) != nullptr)
      continue;
    warnings.push_back(
        Cat(place.Of(key, value), ": is no field of ", processor.name, ", and is not used"));
  }
  FillDefaults(processor.fields, config);
  return absl::OkStatus();
}

}  // namespace trainyard
