#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "cmd/eval-ckpt/views.h"
#include "lib/cli/context.h"

namespace trainyard {

// Prints results as records, or at the end as a table of step by metric, and picks the best.
class Report {
 public:
  // Borrows `context`. `best` may be empty, and is otherwise as Goal::Parse takes it. With `live`,
  // a table also shows each result as it comes.
  Report(Context& context, std::string_view best, bool live, const ViewOptions& views);

  // One whose checkpoint is gone is not printed, but may be the best. A baseline is neither.
  absl::Status Add(const ResultLabel& label, const Result& result);

  // An error if there are results and none has the best metric.
  absl::Status Finish();
  // Finish will name no best, since some checkpoints were left out.
  void ForgoBest() { has_all_ = false; }

  // Those that Finish called the best, and whether each is known to be gone.
  const std::map<std::string, bool>& best_checkpoints() const { return best_checkpoints_; }

 private:
  struct Point {
    ResultLabel label;
    Result result;  // Without its examples, and with only the tally that picks the best.
    Json record;
  };
  using Curve = std::vector<Point>;  // Of one job's task.
  using Ties = std::optional<std::vector<const Point*>>;

  Goal GoalFor(const Result& result) const;
  void Keep(const ResultLabel& label, const Result& result, Json record);
  static const Point* BestOf(const Curve& curve, const Goal& goal);
  static Ties TiesOf(const Curve& curve, const Point& best, const Goal& goal);
  absl::Status WriteTable(const Curve& curve);
  absl::Status WriteBest(const Curve& curve, const Point& best);

  Diagnostics& diagnostics_;
  Output& out_;
  Goal goal_;
  Views views_;
  bool live_, has_all_ = true;
  std::vector<Curve> curves_;
  std::vector<Json> after_table_;         // Groups and comparisons.
  std::map<std::string, size_t> places_;  // Of each point in its curve.
  std::map<std::string, bool> best_checkpoints_;
};

}  // namespace trainyard
