// read-tensors' records as people read them.

#include <cmath>
#include <map>

#include "cmd/read-tensors/verbs.h"
#include "lib/json/write.h"

namespace trainyard {
namespace {

// Stops at one more than a table shows.
void GatherElements(const Json& value, size_t axes, std::vector<std::string>& elements) {
  if (axes == 0) return elements.push_back(ReplaceAll(ToJsonText(value), "\"", ""));
  for (const Json& item : value.items()) {
    if (elements.size() <= kElementsInATable) GatherElements(item, axes - 1, elements);
  }
}

void KeepFirstElements(Json& record) {
  std::vector<std::string> elements;
  GatherElements(record["value"], record["shape"].items().size(), elements);
  if (elements.size() <= kElementsInATable) return;
  elements.back() = "…";
  record.Set("value", Join(elements, " "));
}

absl::Status WriteSaved(Output& out, std::vector<Json> records) {
  std::map<std::string, std::set<std::string>> paths;  // Of each kind.
  bool several_paths = false;
  for (const Json& record : records) {
    std::set<std::string>& seen = paths[record["kind"].as_string()];
    seen.emplace(TextOr(record["path"]));
    several_paths |= seen.size() > 1;
  }
  out.SetTableView([=](const Json& record) { return TensorTableRow(record, several_paths); });
  std::vector<Json> rules;  // Of the path in hand.
  for (Json& record : records) {
    if (!rules.empty() && (record["kind"] != "rule" || record["path"] != rules[0]["path"] ||
                           record["rule"] == rules[0]["rule"]))
      RETURN_IF_ERROR(WriteRules(out, std::exchange(rules, {})));
    if (record["kind"] == "rule") {
      rules.push_back(std::move(record));
      continue;
    }
    if (record["kind"] == "value") KeepFirstElements(record);
    RETURN_IF_ERROR(out.Write(CellsOfParsed(std::move(record))));
  }
  return WriteRules(out, rules);
}

}  // namespace

absl::Status WriteRules(Output& out, std::span<const Json> rules) {
  if (out.format() != "table" || rules.empty()) {
    for (const Json& rule : rules) RETURN_IF_ERROR(out.Write(rule));
    return absl::OkStatus();
  }
  constexpr size_t kMostNamed = 3;
  Json row = Json::Object({{"kind", "rule"}, {"path", rules[0]["path"]}});
  std::vector<std::string> parts;
  for (const std::string_view status : {"fired", "passed", "no_data"}) {
    std::vector<std::string_view> names;
    for (const Json& rule : rules) {
      if (rule["status"] == status) names.push_back(TextOr(rule["rule"]));
    }
    if (names.empty()) continue;
    if (parts.empty()) row.Set("status", status);
    parts.push_back(
        Cat(status == "fired" || names.size() <= kMostNamed ? Join(names, ", ") : Cat(names.size()),
            " ", status == "no_data" ? "had no data" : status));
  }
  row.Set("rules", Join(parts, "; "));
  return out.Write(row);
}

Json CellsOfParsed(Json record) {
  const bool is_item = record["kind"] == "value" || record["kind"] == "stats";
  for (auto& [key, value] : record.mutable_members()) {
    if (is_item && value.is_object()) value = ToJsonText(value);
    if (key == "name" || key == "run") continue;
    if (value == "NaN") value = NAN;
    if (value == "Infinity") value = INFINITY;
    if (value == "-Infinity") value = -INFINITY;
  }
  return record;
}

Json TensorTableRow(Json record, bool several_paths) {
  if (!several_paths && record["kind"] != "checkpoint") record.Erase("path");
  if (record["run"] == ".") record.Erase("run");
  if (record["saved"] == "value") record.Erase("saved");
  for (const char* key :
       {"kind", "wall_time", "include_regex", "reduction_config", "save_config", "also"})
    record.Erase(key);
  return record;
}

RecordViews TensorViews() {
  return {.kinds = {"tensor", "checkpoint", "step", "collection", "value", "stats", "difference",
                    "summary", "setting", "finding", "rule"},
          .write_saved = WriteSaved};
}

}  // namespace trainyard
