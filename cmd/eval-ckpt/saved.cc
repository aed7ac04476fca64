// Saved records, in the order and with the marks of the table that Report prints.

#include <algorithm>
#include <cmath>

#include "cmd/eval-ckpt/records.h"
#include "lib/eval/compare/standing.h"

namespace trainyard {
namespace {

bool IsOfSameCurve(const Json& a, const Json& b) {
  return a["task"] == b["task"] && a["job"] == b["job"];
}

// As a `best` record, by the first metric. Its ties cannot be told without the examples.
Json BestOfSaved(const std::vector<Json>& curve) {
  const Json::Members& metrics = curve.back()["metrics"].members();
  if (metrics.empty()) return {};
  const Goal goal = Goal::Parse(metrics[0].first);
  Json best;
  double best_merit = -INFINITY;
  for (const Json& record : curve) {
    const double merit = goal.MeritOf({record});
    const bool wins = merit > best_merit || (merit == best_merit && WinsTie({record}, {best}));
    if (record["partial"] == true || !wins) continue;
    best = record;
    best.Set("metric", goal.metric);
    best_merit = merit;
  }
  return best;
}

absl::Status WriteSavedCurve(Output& out, const std::vector<Json>& curve, const Json& best) {
  RETURN_IF_ERROR(out.WriteText(""));
  for (const Json& record : curve) {
    Json row = RowOfResult(record);
    if (curve.size() > 1 && !best.is_null()) {
      const bool is_best =
          record["checkpoint"] == best["checkpoint"] && record["step"] == best["step"];
      const bool is_tie =
          std::ranges::count(best["tied_checkpoints"].items(), record["checkpoint"]) > 0;
      row.Set("best", MarkOfStanding(is_best, is_tie, TextOr(best["metric"])));
    }
    RETURN_IF_ERROR(out.Write(row));
  }
  return absl::OkStatus();
}

absl::Status WriteSavedResults(Output& out, std::vector<Json> records) {
  std::vector<std::vector<Json>> curves;
  std::vector<Json> bests, after_table;
  for (Json& record : records) {
    if (record["kind"] == "example") {
      RETURN_IF_ERROR(out.Write(record));
    } else if (record["kind"] == "metrics") {
      const auto found = std::ranges::find_if(
          curves, [&](const std::vector<Json>& curve) { return IsOfSameCurve(curve[0], record); });
      (found != curves.end() ? *found : curves.emplace_back()).push_back(std::move(record));
    } else {
      (record["kind"] == "best" ? bests : after_table).push_back(std::move(record));
    }
  }
  for (const Json& best : bests) {  // One that was deleted, or filtered out, has no other record.
    auto curve = std::ranges::find_if(
        curves, [&](const std::vector<Json>& one) { return IsOfSameCurve(one[0], best); });
    if (curve == curves.end()) curve = curves.emplace(curves.end());
    if (std::ranges::any_of(
            *curve, [&](const Json& one) { return one["checkpoint"] == best["checkpoint"]; }))
      continue;
    curve->insert(curve->begin(), best)->Slot("metrics").Set(TextOr(best["metric"]), best["value"]);
  }
  for (const std::vector<Json>& curve : curves) {
    const auto best =
        std::ranges::find_if(bests, [&](const Json& one) { return IsOfSameCurve(one, curve[0]); });
    RETURN_IF_ERROR(WriteSavedCurve(out, curve, best != bests.end() ? *best : BestOfSaved(curve)));
  }
  return WriteAfterTable(out, std::move(after_table));
}

}  // namespace

RecordViews EvalViews() {
  return {{"metrics", "example", "group", "comparison", "best"}, ShownInTable, WriteSavedResults};
}

}  // namespace trainyard
