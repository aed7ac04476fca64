#pragma once

// A race with its tasks: a lone one, or all those of a group whose mean is what is raced on.

#include "lib/eval/backends/memo.h"
#include "lib/eval/compare/race.h"
#include "lib/eval/work.h"

namespace trainyard {

struct Heat {
  struct Leg {
    size_t task;      // Its place in the work.
    std::string key;  // The metric's name in this task. Empty if it is no part of the group's mean.
    double weight;    // Of each of its examples in that mean.
    size_t examples;
    Work sample;  // This round's, which may have no example.
    // For each entrant:
    std::vector<Memo> memos;
    std::vector<Result> results;  // The last.
  };

  // A heat for each task, or for each outermost group that has the metric.
  static std::vector<Heat> Of(const TaskWork& load, const Goal& goal, size_t entrants);

  void DrawSamples(const TaskWork& load);
  // What the race is to see of an entrant's results.
  Result Joined(size_t entrant) const;

  Race race;
  std::vector<Leg> legs;
  std::string group_metric;  // Empty for a lone task.
};

}  // namespace trainyard
