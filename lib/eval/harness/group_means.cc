#include "lib/eval/harness/group_means.h"

#include <cmath>

#include "lib/base/hash.h"

namespace trainyard {
namespace {

using ResultOfTask = std::map<std::string, Result>;

// Weighted by size, the error comes from the tasks' pooled variance. Otherwise it is that of a
// plain mean of independent figures.
void ReportMean(const TaskGroup::Mean& mean, const ResultOfTask& results, Json& out) {
  double total = 0, weights = 0, squares = 0;
  for (const auto& [task, key] : mean.key_of_task) {
    const Json& summary = results.at(task).summary;
    const double weight = mean.by_size ? NumberOr(summary["examples"], NAN) : 1;
    const double error = NumberOr(summary["standard_errors"][key], NAN);
    total += weight * NumberOr(summary["metrics"][key], NAN);
    weights += weight;
    squares += error * error * (mean.by_size ? weight * (weight - 1) : 1);
  }
  const auto tasks = static_cast<double>(mean.key_of_task.size());
  const double variance = squares / (mean.by_size ? (weights - tasks) * weights : tasks * tasks);
  out.Slot("metrics").Set(mean.key, total / weights);
  if (std::isfinite(variance)) out.Slot("standard_errors").Set(mean.key, std::sqrt(variance));
}

Json GroupSummary(const TaskGroup& group, const ResultOfTask& results) {
  Json out = Json::Object();
  for (const char* key : {"examples", "truncated", "seconds"}) {
    double sum = 0;
    for (const auto& [task, result] : results) sum += NumberOr(result.summary[key], 0);
    out.Set(key, key == std::string_view("seconds") ? Json(std::round(sum * 1e4) / 1e4)
                                                    : Json(static_cast<int64_t>(sum)));
  }
  out.Set("metrics", Json::Object());
  out.Set("standard_errors", Json::Object());
  for (const TaskGroup::Mean& mean : group.means) ReportMean(mean, results, out);
  if (const Json* precision = results.begin()->second.summary.Find("precision"))
    out.Set("precision", *precision);
  for (const auto& [task, result] : results) {
    if (result.summary["partial"] == true) out.Set("partial", true);
  }
  out.Set("tasks", Json::ListOf(group.tasks));
  return out;
}

// A mean of means is a weighted mean of all the examples, so groups are compared by those too.
Tallies GroupTallies(const TaskGroup& group, const ResultOfTask& results) {
  Tallies all;
  for (const auto& [task, result] : results) {
    if (result.tallies.empty()) return {};
    for (const uint64_t row : result.tallies.rows) all.rows.push_back(Hash64(task, row));
  }
  for (const TaskGroup::Mean& mean : group.means) {
    Tally joined = {mean.key, FindFormula("mean")};
    for (const auto& [task, result] : results) {
      const size_t count = result.tallies.rows.size();
      if (!mean.key_of_task.contains(task)) {
        joined.terms.insert(joined.terms.end(), count, Terms{0, 0});
        continue;
      }
      const Tally* own = result.tallies.Find(mean.key_of_task.at(task));
      if (own == nullptr || own->formula != joined.formula) break;
      const double weight = mean.by_size ? 1 : 1 / static_cast<double>(count);
      for (const Terms& terms : own->terms)
        joined.terms.push_back({weight * terms[0], weight * terms[1]});
      joined.scale = own->scale;
    }
    if (joined.terms.size() == all.rows.size()) all.metrics.push_back(std::move(joined));
  }
  return all;
}

}  // namespace

std::vector<GroupMeans::Labelled> GroupMeans::Add(std::span<const TaskGroup> groups,
                                                  const ResultLabel& label, const Result& result) {
  std::vector<Labelled> complete;
  for (const TaskGroup& group : groups) {
    if (!group.tasks.contains(label.task)) continue;
    const auto entry =
        waiting_.try_emplace({group.name, label.checkpoint, label.job, label.is_baseline}).first;
    Gathered& gathered = entry->second;
    gathered.results[label.task] = {.summary = result.summary, .tallies = result.tallies};
    gathered.has_new |= label.origin == ResultLabel::kMade;
    if (gathered.results.size() < group.tasks.size()) continue;
    ResultLabel own = label;
    own.task = group.name;
    own.curve.clear();
    if (gathered.has_new) own.origin = ResultLabel::kMade;
    complete.emplace_back(std::move(own), Result{.summary = GroupSummary(group, gathered.results),
                                                 .tallies = GroupTallies(group, gathered.results)});
    waiting_.erase(entry);
  }
  return complete;
}

}  // namespace trainyard
