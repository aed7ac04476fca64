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
  for (Json& record : records) {
    if (record["kind"] == "value") KeepFirstElements(record);
    RETURN_IF_ERROR(out.Write(CellsOfParsed(std::move(record))));
  }
  return absl::OkStatus();
}

}  // namespace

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
