#include "cmd/eval-ckpt/records.h"

#include <algorithm>
#include <cmath>

#include "absl/strings/str_format.h"

#include "lib/arch/hub_cache.h"
#include "lib/base/numbers.h"
#include "lib/json/write.h"

namespace trainyard {
namespace {

// "23.41 ± 0.52": as many decimals as show two digits of the error.
std::string WithError(const Json& value, const Json& error) {
  if (!value.is_number()) return value.is_string() ? value.as_string() : Describe(value);
  if (!error.is_number() || !(error.as_double() > 0 && error.as_double() < 1e9))
    return HumanNumber(value.as_double());
  const int decimals =
      std::clamp(1 - static_cast<int>(std::floor(std::log10(error.as_double()))), 1, 8);
  return absl::StrFormat("%.*f ± %.*f", decimals, value.as_double(), decimals, error.as_double());
}

// The cells that say whose row it is.
Json StartOfRow(const Json& record) {
  Json row = Json::Object({{"task", record["task"]}, {"step", record["step"]}});
  if (record["field"].is_null()) return row;
  const Json& group = record["group"];
  row.Set("group", Cat(TextOr(record["field"]), "=",
                       group.is_string() ? group.as_string() : ToJsonText(group)));
  return row;
}

Json RowOfComparison(const Json& record) {
  Json row = StartOfRow(record);
  const Json& p = record["p_value"];
  row.Set("metric", record["metric"]);
  row.Set("difference", Cat(NumberOr(record["difference"], 0) > 0 ? "+" : "",
                            WithError(record["difference"], record["standard_error"])));
  row.Set("p", !p.is_number()         ? ""
               : p.as_double() < 1e-4 ? "< 0.0001"
                                      : absl::StrFormat("%.2g", p.as_double()));
  row.Set("verdict", record["verdict"]);
  row.Set("checkpoint", HubIdOrPath(TextOr(record["checkpoint"])));
  row.Set("against", HubIdOrPath(TextOr(record["against"])));
  return row;
}

}  // namespace

Json LabelledRecord(std::string_view kind, const ResultLabel& label, const Json& fields) {
  Json record = Json::Object({{"kind", kind},
                              {"checkpoint", label.checkpoint},
                              {"step", label.step},
                              {"task", label.task}});
  if (!label.job.empty()) record.Set("job", label.job);
  for (const auto& [key, value] : fields.members()) {
    if (key != "t5x") record.Set(key, value);
  }
  return record;
}

Json RowOfResult(const Json& record) {
  Json row = StartOfRow(record);
  for (const auto& [key, value] : record["metrics"].members()) {
    row.Set(key, WithError(value, record["standard_errors"][key]));
  }
  if (!record["training_metrics"].is_null())
    row.Set("training loss", record["training_metrics"]["loss"]);
  if (!record["examples"].is_null()) row.Set("examples", record["examples"]);
  for (const char* count : {"truncated", "unfinished", "unwritable"}) {
    if (record[count].is_int() && record[count] != 0) row.Set(count, record[count]);
  }
  row.Set("checkpoint", Cat(HubIdOrPath(TextOr(record["checkpoint"])),
                            record["deleted"] == true ? " (deleted)" : "",
                            record["partial"] == true ? " (partial)" : ""));
  return row;
}

Json ShownInTable(Json record) {
  if (record["kind"] == "metrics" || record["kind"] == "group") return RowOfResult(record);
  if (record["kind"] == "comparison") return RowOfComparison(record);
  if (record["kind"] != "example") return record;
  for (const char* key : {"kind", "job", "checkpoint", "against"}) record.Erase(key);
  return record;
}

std::string MarkOfStanding(bool is_best, bool is_tie, std::string_view metric) {
  return is_best ? Cat("← ", metric) : is_tie ? "ties" : "";
}

absl::Status WriteAfterTable(Output& out, std::vector<Json> records) {
  std::ranges::stable_sort(records, {}, [](const Json& record) {
    return std::tuple(record["kind"] != "group", !record["field"].is_null(),
                      TextOr(record["task"]));
  });
  for (size_t i = 0; i < records.size(); ++i) {
    if (i > 0 && records[i]["field"].is_null() != records[i - 1]["field"].is_null())
      RETURN_IF_ERROR(out.WriteText(""));
    RETURN_IF_ERROR(out.Write(records[i]));
  }
  return absl::OkStatus();
}

}  // namespace trainyard
