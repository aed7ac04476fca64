#include "cmd/eval-ckpt/report.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "cmd/eval-ckpt/records.h"
#include "lib/base/suggest.h"
#include "lib/json/write.h"

namespace trainyard {

Report::Report(Context& context, std::string_view best, bool live, const ViewOptions& views)
    : diagnostics_(context),
      out_(context.out()),
      goal_(Goal::Parse(best)),
      views_(views, goal_, context),
      live_(live) {}

absl::Status Report::Add(const ResultLabel& label, const Result& result) {
  Json record = LabelledRecord("metrics", label, result.summary);
  if (label.origin == ResultLabel::kDeleted) {
    record.Set("deleted", true);
    if (!goal_.metric.empty()) Keep(label, result, std::move(record));
    return absl::OkStatus();
  }
  const std::vector<Json> others = views_.Add(label, result);
  for (const Json& other : others) {
    if (other["kind"] == "example") RETURN_IF_ERROR(out_.Write(other));
  }
  const bool is_table = out_.format() == "table";
  if (!label.is_baseline) {
    record.Set("cached", label.origin == ResultLabel::kStored);
    if (!label.curve.empty()) record.Set("curve", label.curve);
    if (live_ || !is_table) RETURN_IF_ERROR(out_.Write(record));
    Keep(label, result, std::move(record));
  }
  for (const Json& other : others) {
    if (other["kind"] == "example") continue;
    if (live_ || !is_table) RETURN_IF_ERROR(out_.Write(other));
    if (is_table) after_table_.push_back(other);
  }
  return out_.Flush();
}

// A table marks the best by the first metric, unless the task has the chosen one.
Goal Report::GoalFor(const Result& result) const {
  const Json& metrics = result.summary["metrics"];
  if (!metrics[goal_.metric].is_null() || metrics.members().empty()) return goal_;
  return Goal::Parse(metrics.members()[0].first);
}

// A checkpoint that was saved again takes the place of its former self.
void Report::Keep(const ResultLabel& label, const Result& result, Json record) {
  const auto found = std::ranges::find_if(curves_, [&](const Curve& other) {
    return other[0].label.task == label.task && other[0].label.job == label.job;
  });
  Curve& curve = found != curves_.end() ? *found : curves_.emplace_back();
  Point point = {label, {result.summary}, std::move(record)};
  const Tally* tally = result.tallies.Find(GoalFor(result).metric);
  if (tally != nullptr && (!goal_.metric.empty() || out_.format() == "table"))
    point.result.tallies = {result.tallies.rows, {*tally}};
  const Json name = Json::List({label.task, label.job, label.checkpoint, label.step});
  const auto [place, is_new] = places_.emplace(ToJsonText(name), curve.size());
  (is_new ? curve.emplace_back() : curve[place->second]) = std::move(point);
}

// Of equals, one that is not deleted, then the lowest loss, then the first. NaN is never the best.
const Report::Point* Report::BestOf(const Curve& curve, const Goal& goal) {
  const Point* best = nullptr;
  double best_merit = -INFINITY;
  for (const Point& point : curve) {
    const double merit = point.record["partial"] == true ? NAN : goal.MeritOf(point.result);
    const bool stands_in =
        best != nullptr && merit == best_merit &&
        (best->record["deleted"] == true ||
         (point.record["deleted"] != true && WinsTie(point.result, best->result)));
    if (!(merit > best_merit) && !stands_in) continue;
    best = &point;
    best_merit = merit;
  }
  return best;
}

// The best was picked from many, so the others share the doubt. One that has no test ties. Nullopt
// if none has one.
Report::Ties Report::TiesOf(const Curve& curve, const Point& best, const Goal& goal) {
  std::vector<const Point*> ties;
  bool has_test = curve.size() == 1;
  for (const Point& point : curve) {
    if (&point == &best) continue;
    std::optional<bool> is_worse = true;
    if (point.record["beaten_by"].is_null() && goal.MeritOf(point.result) > -INFINITY) {
      is_worse = IsSurelyWorse(point.result, best.result, goal,
                               kDoubt / static_cast<double>(curve.size() - 1));
    }
    has_test |= is_worse.has_value();
    if (!is_worse.value_or(false)) ties.push_back(&point);
  }
  return has_test ? Ties(ties) : std::nullopt;
}

absl::Status Report::WriteTable(const Curve& curve) {
  const Goal goal = GoalFor(curve.back().result);
  const Point* best = curve.size() > 1 && has_all_ ? BestOf(curve, goal) : nullptr;
  Ties ties;
  if (best != nullptr) {
    best_checkpoints_.emplace(best->label.checkpoint, best->record["deleted"] == true);
    ties = TiesOf(curve, *best, goal);
  }
  RETURN_IF_ERROR(out_.WriteText(""));
  for (const Point& point : curve) {
    Json row = RowOfResult(point.record);
    const bool is_tie = ties && std::ranges::count(*ties, &point) > 0;
    if (best != nullptr) row.Set("best", MarkOfStanding(&point == best, is_tie, goal.metric));
    RETURN_IF_ERROR(out_.Write(row));
  }
  return absl::OkStatus();
}

absl::Status Report::WriteBest(const Curve& curve, const Point& best) {
  best_checkpoints_.emplace(best.label.checkpoint, best.record["deleted"] == true);
  Json steps, paths;
  if (const Ties ties = TiesOf(curve, best, goal_)) {
    steps = paths = Json::List();
    for (const Point* tie : *ties) {
      steps.Push(tie->label.step);
      paths.Push(tie->label.checkpoint);
    }
  }
  Json fields = Json::Object({{"metric", goal_.metric},
                              {"value", best.record["metrics"][goal_.metric]},
                              {"ties", steps},
                              {"tied_checkpoints", paths}});
  if (best.record["deleted"] == true) fields.Set("deleted", true);
  return out_.Write(LabelledRecord("best", best.label, fields));
}

absl::Status Report::Finish() {
  views_.Finish();
  const bool is_table = out_.format() == "table";
  std::set<std::string> known;
  for (const Curve& curve : curves_) {
    if (is_table) RETURN_IF_ERROR(WriteTable(curve));
    for (const Point& point : curve) {
      for (const auto& [key, value] : point.record["metrics"].members()) known.insert(key);
    }
  }
  RETURN_IF_ERROR(WriteAfterTable(out_, std::move(after_table_)));
  if (goal_.metric.empty() || curves_.empty() || !has_all_) return absl::OkStatus();
  if (!known.contains(goal_.metric)) return UsageError("--best: ", NotOneOf(goal_.metric, known));
  bool found = false;
  for (const Curve& curve : curves_) {
    const Point* best = BestOf(curve, goal_);
    found |= best != nullptr;
    const auto is_unlike = [&](const Point& point) {
      const std::optional<Comparison> against = Compare(point.result, best->result, goal_.metric);
      return against && against->counts_other_tokens;
    };
    if (best != nullptr && std::ranges::any_of(curve, is_unlike))
      diagnostics_.Warn(Cat("--best: ", best->label.task, ": ", kOtherTokensAdvice));
    if (best != nullptr && !is_table) RETURN_IF_ERROR(WriteBest(curve, *best));
  }
  return found ? absl::OkStatus()
               : InvalidError("--best: no checkpoint has a finite ", goal_.metric);
}

}  // namespace trainyard
