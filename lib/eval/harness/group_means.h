#pragma once

// A group's result, from those of its tasks.

#include <map>
#include <string>
#include <tuple>
#include <vector>

#include "lib/eval/result.h"
#include "lib/eval/task.h"

namespace trainyard {

class GroupMeans {
 public:
  using Labelled = std::pair<ResultLabel, Result>;

  // The results of those groups that lacked only this one for its checkpoint.
  std::vector<Labelled> Add(std::span<const TaskGroup> groups, const ResultLabel& label,
                            const Result& result);

 private:
  struct Gathered {
    std::map<std::string, Result> results;  // By task, without their examples.
    bool has_new = false;
  };

  // By group, checkpoint, job and whether it is the baseline.
  std::map<std::tuple<std::string, std::string, std::string, bool>, Gathered> waiting_;
};

}  // namespace trainyard
