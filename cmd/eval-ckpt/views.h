#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "lib/base/diagnostics.h"
#include "lib/eval/compare/groups.h"
#include "lib/eval/compare/standing.h"

namespace trainyard {

struct ViewOptions {
  bool all_examples = false, wrong = false, changed = false;
  bool compare = false;
  std::string baseline;
  std::vector<std::string> by;

  bool needs_examples() const { return all_examples || wrong || changed || !by.empty(); }
  bool needs_tallies() const { return wrong || changed || compare || !by.empty(); }
};

// Makes the `example`, `group` and `comparison` records of results as they come.
class Views {
 public:
  // Borrows `diagnostics`. `goal` may say which way its metric is better.
  Views(ViewOptions options, Goal goal, Diagnostics& diagnostics)
      : options_(std::move(options)), goal_(std::move(goal)), diagnostics_(diagnostics) {}

  // Those that this result makes possible. One that comes before its baseline waits for that.
  std::vector<Json> Add(const ResultLabel& label, const Result& result);

  // Reports a task whose baseline never came.
  void Finish();

 private:
  struct Seen {
    ResultLabel label;
    Result result;                           // With its examples only under --changed.
    std::vector<std::vector<Group>> groups;  // For each field.
  };
  struct Rivals {  // Of one task.
    std::shared_ptr<const Seen> baseline, last;
    std::map<std::string, std::shared_ptr<const Seen>> last_of_run;
    std::vector<std::shared_ptr<const Seen>> waiting;
  };

  void AddOwn(const Result& result, Seen& seen, std::vector<Json>& records);
  void AddChanges(const Seen& seen, const Seen& rival, std::vector<Json>& records);
  void AddComparisons(const Seen& seen, const Seen& rival, std::vector<Json>& records);
  void AddAgainst(const Seen& seen, const Seen& rival, std::vector<Json>& records);

  ViewOptions options_;
  Goal goal_;
  Diagnostics& diagnostics_;
  std::map<std::string, Rivals> tasks_;
  bool had_rival_ = false;
};

}  // namespace trainyard
