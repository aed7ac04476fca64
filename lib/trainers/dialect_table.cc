#include "lib/trainers/dialect_table.h"

#include <algorithm>

#include "lib/base/suggest.h"
#include "lib/json/paths.h"
#include "lib/json/write.h"
#include "lib/trainers/trainer.h"

namespace trainyard {
namespace {

// This table's key for the size that `name` is elsewhere: in our record, or to another trainer.
std::string_view OwnKeyFor(const Json& table, std::string_view name) {
  for (const std::string_view path :
       {"train.sequence_length", "train.lora_r", "train.per_device_train_batch_size",
        "train.num_train_epochs"}) {
    const std::span<const Json> own = OneOrMany(table["keys"][path]["key"]);
    const auto has_it = [&](const Json::Member& other) {
      return std::ranges::count(OneOrMany(other.second["keys"][path]["key"]), Json(name)) > 0;
    };
    if (!own.empty() && (path.substr(path.find('.') + 1) == name ||
                         std::ranges::any_of(DialectTables().members(), has_it)))
      return own[0].as_string();
  }
  return "";
}

// As the trainers' parsers take one.
std::optional<bool> AsSwitch(const Json& value) {
  if (value.is_bool()) return value.as_bool();
  if (value == 0 || value == 1) return value == 1;
  return ParseYesOrNo(TextOr(value));
}

bool CanBeWritten(const Json& conditions) {
  return std::ranges::none_of(conditions.members(), [](const Json::Member& condition) {
    return condition.first.starts_with('$') || condition.second == "*";
  });
}

// Our value for theirs, or the reverse.
Json OurWord(const Json& rule, const Json& theirs) {
  const Json* word = rule["words"].is_null() || !(theirs.is_string() || theirs.is_int())
                         ? nullptr
                         : rule["words"].Find(TextOr(theirs, ToJsonText(theirs)));
  if (word == nullptr) return theirs;
  Json ours = *word;
  ours.CopyOrigin(theirs);
  return ours;
}
Json TheirWord(const Json& rule, const Json& ours) {
  const auto found = std::ranges::find(rule["words"].members(), ours, &Json::Member::second);
  const bool is_same = found == rule["words"].members().end() || ours.is_null() || ours.is_bool();
  return is_same ? ours : Json(found->first);
}

}  // namespace

Json SplitNames(const Json& value) {
  if (!value.is_string()) return value;
  std::string_view text = Trim(value.as_string());
  if (text.starts_with('[') && text.ends_with(']')) text = text.substr(1, text.size() - 2);
  Json names = Json::List();
  for (const std::string_view name : Split(text, ',')) {
    names.Push(ReplaceAll(ReplaceAll(Trim(name), "'", ""), "\"", ""));
  }
  names.CopyOrigin(value);
  return names;
}

const Json& DialectTable::Given(const Json& config, std::string_view key) const {
  return locate_ == nullptr ? GetPath(config, key) : GetPath(config, locate_(config, key));
}

const Json& DialectTable::Default(const Json& config, std::string_view key) const {
  for (const Json& pair : table_["defaults_if"].items()) {
    const Json* value = pair.items()[1].Find(key);
    if (value != nullptr && Matches(config, pair.items()[0])) return *value;
  }
  return table_["defaults"][key];
}

const Json& DialectTable::Get(const Json& config, std::string_view key) const {
  const Json& given = Given(config, key);
  if (given.is_null()) return Default(config, key);
  const Json* preset = given.is_string() ? table_["presets"][key].Find(given.as_string()) : nullptr;
  return preset != nullptr ? *preset : given;
}

void DialectTable::Put(Json& config, std::string_view key, Json value) const {
  const std::string path = locate_ == nullptr ? std::string(key) : locate_(config, key);
  if (!path.empty()) SetPath(config, path, std::move(value));
}

bool DialectTable::Holds(const Json& config, std::string_view key, const Json& wanted) const {
  if (key == "$objective") return ValueOf(table_["keys"]["train.objective"], config) == wanted;
  if (key.starts_with('$')) {
    const std::string_view fact = TextOr(facts_[key]), text = TextOr(wanted);
    return text.starts_with('<') ? !fact.empty() && NaturalLess(fact, text.substr(1))
                                 : fact == text;
  }
  if (wanted == "*") return IsOn(Given(config, key));
  const Json& value = Get(config, key);
  return wanted.is_bool() ? AsSwitch(value) == wanted.as_bool() : value == wanted;
}

bool DialectTable::Matches(const Json& config, const Json& conditions) const {
  return std::ranges::all_of(conditions.members(), [&](const Json::Member& condition) {
    return Holds(config, condition.first, condition.second);
  });
}

Json DialectTable::ValueOf(const Json& rule, const Json& config) const {
  for (const Json& pair : rule["cases"].items()) {
    if (!Matches(config, pair.items()[0])) continue;
    Json value = pair.items()[1];
    for (const Json::Member& condition : pair.items()[0].members()) {
      const Json& given = Given(config, condition.first);
      const bool is_latest = given.origin() == Json::Origin::kChange || given.line() > value.line();
      if (is_latest) value.CopyOrigin(given);
    }
    return value;
  }
  for (const auto read : {&DialectTable::Given, &DialectTable::Default}) {
    for (const Json& key : OneOrMany(rule["key"])) {
      Json value = OurWord(rule, (this->*read)(config, key.as_string()));
      if (!value.is_null()) return rule["list"].is_null() ? value : SplitNames(value);
    }
  }
  return {};
}

bool DialectTable::Ignores(std::string_view path, const Json& config, const Json& settings) const {
  const std::string_view only = TextOr(table_["keys"][path]["only"]);
  if (only == "adapters") return kTrain.technique.In(settings) == Technique::kFull;
  if (only == "qlora") return kTrain.technique.In(settings) != Technique::kQlora;
  return !only.empty() && Given(config, only).is_null();
}

void DialectTable::Decode(const Json& config, Json& settings) const {
  for (const auto& [path, rule] : table_["keys"].members()) {
    if (!Ignores(path, config, settings)) SetPath(settings, path, ValueOf(rule, config));
  }
  for (const Json& feature : table_["features"].items()) {
    if (feature.is_array()) {
      if (Matches(config, feature.items()[0])) AddFeature(settings, feature.items()[1].as_string());
      continue;
    }
    const std::string_view text = feature.as_string(), key = text.substr(0, text.find('='));
    const Json& value = Given(config, key);
    if (IsOn(value) &&
        (key == text || TextOr(value, ToJsonText(value)) == text.substr(key.size() + 1)))
      AddFeature(settings, feature.as_string());
  }
}

void DialectTable::EncodeKey(const Json& rule, const Json& value, Json& config) const {
  const std::span<const Json> keys = OneOrMany(rule["key"]);
  if (keys.empty()) return;
  const auto present = std::ranges::find_if(keys, [&](const Json& key) {
    return !OurWord(rule, Given(config, key.as_string())).is_null();
  });
  const auto placed = std::ranges::find_if(keys, [&](const Json& key) {
    return locate_ == nullptr || !locate_(config, key.as_string()).empty();
  });
  if (placed == keys.end() || (present == keys.end() && rule["if_given"] == true)) return;
  Json theirs = TheirWord(rule, value);
  if (rule["list"] == "text" && value.is_array()) {
    std::vector<std::string_view> names;
    for (const Json& name : value.items()) names.push_back(TextOr(name));
    theirs = Join(names, ",");
  }
  Put(config, (present != keys.end() ? *present : *placed).as_string(), std::move(theirs));
}

void DialectTable::Complete(std::string_view path, const Json& value, Json& config) const {
  const Json& rule = table_["keys"][path];
  const std::string word(TextOr(value, ToJsonText(value)));
  for (const Json& key : rule["clears"][word].items()) Put(config, key.as_string(), Json());
  for (const auto& [names, needed] : rule["needs"][word].members()) {
    const std::vector<std::string_view> keys = Split(names, '|');
    if (std::ranges::none_of(keys, [&](std::string_view key) { return IsOn(Given(config, key)); }))
      Put(config, keys[0], needed);
  }
}

void DialectTable::Encode(std::string_view path, const Json& value, Json& config) const {
  const Json& rule = table_["keys"][path];
  if (BoolOr(rule["fixed"], false)) return;
  Complete(path, value, config);
  const Json::Array& cases = rule["cases"].items();
  // A case is how a value is written if there is no key for it, or it is their word for that key.
  const auto chosen = std::ranges::find_if(cases, [&](const Json& pair) {
    return pair.items()[1] == value && !value.is_null() && CanBeWritten(pair.items()[0]) &&
           (rule["key"].is_null() || !value.is_bool());
  });
  static const Json kNoConditions;
  const Json& conditions = chosen == cases.end() ? kNoConditions : chosen->items()[0];
  const bool has_own_key = !OneOrMany(rule["key"]).empty() && value.is_string() &&
                           !Given(config, OneOrMany(rule["key"])[0].as_string()).is_null() &&
                           conditions.Find(OneOrMany(rule["key"])[0].as_string()) == nullptr;
  if (chosen == cases.end() || has_own_key) {
    EncodeKey(rule, value, config);
  } else {
    for (const auto& [key, wanted] : conditions.members()) Put(config, key, wanted);
  }
  for (const Json& pair : cases) {  // No case before the right one may still match.
    if (!Matches(config, pair.items()[0])) continue;
    if (pair.items()[1] == value) break;
    for (const Json::Member& condition : pair.items()[0].members()) {
      if (conditions.Find(condition.first) == nullptr) Put(config, condition.first, Json());
    }
  }
}

absl::Status DialectTable::CheckValues(const Json& config) const {
  for (const auto& [key, words] : table_["choices"].members()) {
    const Json& given = Given(config, key);
    if (!given.is_string() || given == "" || AsSwitch(given)) continue;
    const std::vector<std::string_view> known = Split(words.as_string(), ' ');
    if (std::ranges::count(known, given.as_string()) == 0)
      return InvalidError(key, ": ", NotOneOf(given.as_string(), known));
  }
  for (const Json& pair : table_["stops"].items()) {
    if (Matches(config, pair.items()[0])) return InvalidError(pair.items()[1].as_string());
  }
  for (const auto& [key, example] : table_["types"].members()) {
    const Json& given = Given(config, key);
    if (given.is_null() || (given.is_string() && !table_["choices"][key].is_null())) continue;
    if (example.is_bool() ? AsSwitch(given).has_value() : given.is_number()) continue;
    return InvalidError(key, ": expected ", example.is_bool() ? "true or false" : "a number",
                        ", found ", Describe(given));
  }
  return absl::OkStatus();
}

void DialectTable::WarnOfUnknownKeys(const KnownKeys* known, const Json& config,
                                     std::string_view file, Warnings& warnings) const {
  constexpr size_t kShortestChecked = 6;  // Shorter keys are too often near one another.
  const auto warn = [&](const std::string& key, const Json& value, const auto& names) {
    const std::string_view own = OwnKeyFor(table_, key);
    std::string hint = !own.empty() && config.Find(own) == nullptr
                           ? Cat("; did you mean ", Quote(own), "?")
                           : DidYouMean(key, names);
    if (hint.empty() && known != nullptr) hint = Cat("; ", known->release(), " does not take it");
    if (!hint.empty())
      warnings.push_back(Cat(FieldPlace{file, ""}.Of(key, value), ": unknown key", hint));
  };
  if (known != nullptr) {
    for (const auto& [key, value] : known->UnknownIn(config)) warn(key, *value, known->names());
    return;
  }
  std::vector<std::string_view> mapped, absent;
  for (const auto& [path, rule] : table_["keys"].members()) {
    for (const Json& key : OneOrMany(rule["key"])) mapped.emplace_back(key.as_string());
    for (const Json& pair : rule["cases"].items()) {
      for (const Json::Member& condition : pair.items()[0].members())
        mapped.emplace_back(condition.first);
    }
  }
  std::ranges::copy_if(mapped, std::back_inserter(absent),
                       [&](std::string_view key) { return !config.Find(key); });
  for (const auto& [key, value] : config.members()) {
    if (key.size() >= kShortestChecked && std::ranges::count(mapped, key) == 0)
      warn(key, value, absent);
  }
}

}  // namespace trainyard
