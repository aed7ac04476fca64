// Parses every trainer's table, and gives each what it inherits.

#include <algorithm>

#include "lib/json/paths.h"
#include "lib/json/yaml.h"
#include "lib/trainers/trainer.h"

namespace trainyard {
namespace {

// The rule without the keys and cases that a trainer would not know.
Json InheritedRule(Json rule, const KnownKeys& known) {
  Json keys = Json::List(), cases = Json::List();
  for (const Json& key : OneOrMany(rule["key"])) {
    if (known.Has(key.as_string())) keys.Push(key);
  }
  const auto is_known = [&](const Json::Member& condition) { return known.Has(condition.first); };
  for (const Json& pair : rule["cases"].items()) {
    if (std::ranges::all_of(pair.items()[0].members(), is_known)) cases.Push(pair);
  }
  SetPath(rule, "key", keys.items().empty() ? Json() : keys);
  rule.Set("cases", std::move(cases));
  return rule;
}

void Inherit(const Json& base, const KnownKeys* known, Json& table) {
  Json defaults = base["defaults"], keys;
  for (const auto& [path, rule] : base["keys"].members())
    keys.Set(path, known != nullptr ? InheritedRule(rule, *known) : rule);
  for (const auto& [key, value] : table["defaults"].members()) defaults.Set(key, value);
  for (const auto& [path, rule] : table["keys"].members()) keys.Set(path, rule);
  table.Set("defaults", std::move(defaults));
  table.Set("keys", std::move(keys));
  if (table["features"].is_null()) table.Set("features", base["features"]);
  for (const Json& pair : base["defaults_if"].items()) table.Slot("defaults_if").Push(pair);
}

// For each key that a case tests for a switch or a number, such a value. A wrong type there would
// otherwise be read as off.
Json TestedTypes(const Json& table) {
  Json types = Json::Object();
  for (const auto& [path, rule] : table["keys"].members()) {
    for (const Json& pair : rule["cases"].items()) {
      for (const auto& [key, wanted] : pair.items()[0].members()) {
        if (wanted.is_bool() || wanted.is_int()) types.Set(key, wanted);
      }
    }
  }
  return types;
}

Json LoadDialectTables() {
  Json tables;
  for (const Trainer* trainer : AllTrainers()) {
    tables.Set(trainer->name, std::move(ParseYaml(trainer->table, trainer->name).value().front()));
  }
  ForgetLines(tables, Json::Origin::kTrainer);
  for (auto& [name, table] : tables.mutable_members()) {
    if (table["like"].is_string())
      Inherit(tables[table["like"].as_string()], KnownKeys::Of(name), table);
    table.Set("types", TestedTypes(table));
  }
  return tables;
}

}  // namespace

const Json& DialectTables() {
  static const Json kTables = LoadDialectTables();
  return kTables;
}

}  // namespace trainyard
