#include "cmd/eval-ckpt/views.h"

#include <algorithm>

#include "cmd/eval-ckpt/records.h"
#include "lib/json/write.h"

namespace trainyard {
namespace {

Json VerdictOf(const Difference& difference, const Goal& goal) {
  if (!difference.p_value) return {};
  if (*difference.p_value >= kDoubt) return "unsure";
  return goal.sign() * difference.value > 0 ? "better" : "worse";
}

// One that lost a race, or the means of a group of tasks.
bool LacksExamples(const Result& result) {
  return result.summary["partial"] == true || result.summary["tasks"].is_array();
}

void NameRival(const ResultLabel& rival, Json& record) {
  record.Set("against", rival.checkpoint);
  record.Set("against_step", rival.step);
}

}  // namespace

std::vector<Json> Views::Add(const ResultLabel& label, const Result& result) {
  std::vector<Json> records;
  const auto seen = std::make_shared<Seen>(Seen{label});
  AddOwn(result, *seen, records);
  if (!options_.compare && !options_.changed) return records;
  seen->result = {result.summary, options_.changed ? result.examples : std::vector<Json>(),
                  result.tallies};
  Rivals& task = tasks_[label.task];
  if (options_.baseline.empty()) {
    std::shared_ptr<const Seen>& of_run = task.last_of_run[label.run];
    if (task.last) AddAgainst(*seen, of_run ? *of_run : *task.last, records);
    task.last = of_run = seen;
    return records;
  }
  if (label.is_baseline) {
    task.baseline = seen;
  } else {
    task.waiting.push_back(seen);
  }
  if (!task.baseline) return records;
  for (const std::shared_ptr<const Seen>& one : std::exchange(task.waiting, {})) {
    if (one->label.checkpoint != task.baseline->label.checkpoint ||
        one->label.step != task.baseline->label.step)
      AddAgainst(*one, *task.baseline, records);
  }
  return records;
}

void Views::AddOwn(const Result& result, Seen& seen, std::vector<Json>& records) {
  const ResultLabel& label = seen.label;
  const bool is_bare = LacksExamples(result);
  for (const std::string& field : options_.by) {
    absl::StatusOr<std::vector<Group>> groups = std::vector<Group>();
    if (!is_bare) groups = At(Cat(label.checkpoint, ": ", label.task), GroupsOf(result, field));
    diagnostics_.Report(groups.status());
    seen.groups.push_back(std::move(groups).value_or(std::vector<Group>()));
  }
  if (label.is_baseline || is_bare) return;
  if (options_.wrong && (result.examples.empty() || !result.examples[0]["right"].is_bool())) {
    diagnostics_.Report(InvalidError(label.checkpoint, ": ", label.task,
                                     ": --wrong: this result has no right and wrong answers"));
  }
  for (const Json& example : result.examples) {
    if (!options_.changed && (options_.wrong ? example["right"] == false : options_.all_examples))
      records.push_back(LabelledRecord("example", label, example));
  }
  for (size_t i = 0; i < options_.by.size(); ++i) {
    for (const Group& group : seen.groups[i]) {
      Json fields = Json::Object({{"field", options_.by[i]}, {"group", group.value}});
      for (const auto& [key, value] : group.result.summary.members()) fields.Set(key, value);
      records.push_back(LabelledRecord("group", label, fields));
    }
  }
}

void Views::AddAgainst(const Seen& seen, const Seen& rival, std::vector<Json>& records) {
  had_rival_ = true;
  if (options_.changed) AddChanges(seen, rival, records);
  if (options_.compare) AddComparisons(seen, rival, records);
}

void Views::AddChanges(const Seen& seen, const Seen& rival, std::vector<Json>& records) {
  const std::vector<Json>&ours = seen.result.examples, &theirs = rival.result.examples;
  if (LacksExamples(seen.result) || LacksExamples(rival.result)) return;
  if (seen.result.tallies.empty() || rival.result.tallies.empty() || !ours[0]["right"].is_bool()) {
    return diagnostics_.Report(InvalidError(
        seen.label.checkpoint, ": ", seen.label.task,
        ": --changed: there are no answers to compare with those of ", rival.label.checkpoint));
  }
  const SharedExamples shared(seen.result.tallies.rows, rival.result.tallies.rows);
  for (size_t i = 0; i < shared.in_a.size(); ++i) {
    const Json &now = ours[shared.in_a[i]], &before = theirs[shared.in_b[i]];
    if (now["prediction"] == before["prediction"] && now["right"] == before["right"]) continue;
    if (options_.wrong && now["right"] != false) continue;
    Json& record = records.emplace_back(LabelledRecord("example", seen.label, now));
    NameRival(rival.label, record);
    for (const char* key : {"prediction", "score", "right"}) {
      if (!before[key].is_null()) record.Slot("before").Set(key, before[key]);
    }
  }
}

void Views::AddComparisons(const Seen& seen, const Seen& rival, std::vector<Json>& records) {
  bool has_other_tokens = false;
  const auto add = [&](const Result& ours, const Result& theirs, const Json& part) {
    for (const auto& [metric, unused] : ours.summary["metrics"].members()) {
      const std::optional<Comparison> found = Compare(ours, theirs, metric);
      if (!found) continue;
      has_other_tokens |= found->counts_other_tokens;
      Json& record = records.emplace_back(LabelledRecord("comparison", seen.label, part));
      record.Set("metric", metric);
      NameRival(rival.label, record);
      record.Set("value", found->value);
      record.Set("against_value", found->against_value);
      record.Set("difference", found->difference.value);
      record.Set("standard_error", found->difference.standard_error);
      record.Set("p_value", found->difference.p_value);
      record.Set("verdict", VerdictOf(found->difference,
                                      metric == goal_.metric ? goal_ : Goal::Parse(metric)));
      record.Set("paired_examples", found->paired_examples);
      if (ours.summary["partial"] == true || theirs.summary["partial"] == true)
        record.Set("partial", true);
    }
  };
  const size_t before = records.size();
  add(seen.result, rival.result, {});
  if (has_other_tokens)
    diagnostics_.Warn(
        Cat(seen.label.checkpoint, " and ", rival.label.checkpoint, ": ", kOtherTokensAdvice));
  if (records.size() == before) {
    diagnostics_.Warn(Cat(seen.label.checkpoint, ": ", seen.label.task,
                          ": shares no example and metric with ", rival.label.checkpoint));
  }
  for (size_t i = 0; i < options_.by.size(); ++i) {
    std::map<std::string, const Result*> others;
    for (const Group& group : rival.groups[i]) others[ToJsonText(group.value)] = &group.result;
    for (const Group& group : seen.groups[i]) {
      if (const Result* other = others[ToJsonText(group.value)])
        add(group.result, *other,
            Json::Object({{"field", options_.by[i]}, {"group", group.value}}));
    }
  }
}

void Views::Finish() {
  for (const auto& [name, task] : tasks_) {
    if (task.waiting.empty()) continue;
    diagnostics_.Report(
        InvalidError("--baseline: ", options_.baseline, " has no result of ", name));
    had_rival_ = true;
  }
  if (!tasks_.empty() && !had_rival_)
    diagnostics_.Warn(
        "one checkpoint has nothing to be compared with; name another, or --mode all");
}

}  // namespace trainyard
