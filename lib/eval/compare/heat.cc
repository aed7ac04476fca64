#include "lib/eval/compare/heat.h"

#include <algorithm>
#include <cmath>

#include "lib/base/hash.h"

namespace trainyard {

std::vector<Heat> Heat::Of(const TaskWork& load, const Goal& goal, size_t entrants) {
  std::vector<Heat> heats;
  std::set<std::string> taken;
  const auto add = [&](const std::set<std::string>& tasks, const TaskGroup::Mean* mean) {
    if (std::ranges::any_of(tasks, [&](const std::string& name) { return taken.contains(name); }))
      return;
    std::vector<Leg> own;
    size_t total = 0;
    for (size_t i = 0; i < load.work.size(); ++i) {
      const Work& work = load.work[i];
      if (!tasks.contains(work.name)) continue;
      const size_t examples = work.task.all_examples().size();
      const bool counts = mean != nullptr && mean->key_of_task.contains(work.name);
      own.push_back({i,
                     counts ? mean->key_of_task.at(work.name) : "",
                     counts && !mean->by_size ? 1 / static_cast<double>(examples) : 1,
                     examples,
                     {},
                     std::vector<Memo>(entrants),
                     std::vector<Result>(entrants)});
      total += examples;
    }
    if (own.size() != tasks.size()) return;  // One could not be loaded, so there is no mean.
    taken.insert(tasks.begin(), tasks.end());
    const int64_t seed = IntOr(load.work[own[0].task].task.task["seed"], 0);
    heats.push_back(
        {Race(goal, entrants, total, seed), std::move(own), mean != nullptr ? goal.metric : ""});
  };
  std::vector<TaskGroup> groups = load.groups;
  std::ranges::stable_sort(groups, std::greater(),
                           [](const TaskGroup& group) { return group.tasks.size(); });
  for (const TaskGroup& group : groups) {
    const auto mean = std::ranges::find(group.means, goal.metric, &TaskGroup::Mean::key);
    if (mean != group.means.end() && !group.tasks.empty()) add(group.tasks, &*mean);
  }
  for (const Work& work : load.work) add({work.name}, nullptr);
  return heats;
}

void Heat::DrawSamples(const TaskWork& load) {
  const std::vector<size_t> places = race.Sample();
  auto place = places.begin();
  size_t first = 0;
  for (Leg& leg : legs) {
    const Work& work = load.work[leg.task];
    leg.sample = {work.set, work.name, {work.task.task}};
    for (; place != places.end() && *place < first + leg.examples; ++place)
      leg.sample.task.examples.push_back(work.task.all_examples()[*place - first]);
    first += leg.examples;
  }
}

// A group's mean is a weighted mean of all its examples. If one of its tasks' metrics is no mean,
// there is no tally, and so nobody is dropped.
Result Heat::Joined(size_t entrant) const {
  if (group_metric.empty()) return legs[0].results[entrant];
  Result joined = {Json::Object({{"metrics", Json::Object({{group_metric, NAN}})}})};
  Tally all = {group_metric, FindFormula("mean")};
  for (const Leg& leg : legs) {
    const Tallies& own = leg.results[entrant].tallies;
    if (leg.key.empty() || own.empty()) continue;
    const Tally* tally = own.Find(leg.key);
    if (tally == nullptr || tally->formula != all.formula) return {joined.summary};
    for (const Terms& terms : tally->terms)
      all.terms.push_back({leg.weight * terms[0], leg.weight * terms[1]});
    for (const uint64_t row : own.rows) joined.tallies.rows.push_back(Hash64(leg.sample.name, row));
  }
  if (!all.terms.empty()) joined.tallies.metrics = {std::move(all)};
  return joined;
}

}  // namespace trainyard
