#pragma once

// Finding the best of many models on one task without giving each of them every example.
//
// Each round takes a longer start of one shuffle of the examples, and drops whoever is surely worse
// than the leader on those. The truly best can only be dropped by one of the others in one of the
// rounds, so each test gets the share of kDoubt that this many tests leave it.

#include <optional>
#include <vector>

#include "lib/eval/compare/standing.h"

namespace trainyard {

class Race {
 public:
  Race(Goal goal, size_t entrants, size_t examples, uint64_t seed);

  // Whether those that are left should now get every example.
  bool is_over() const;
  // This round's examples, in rising order.
  std::vector<size_t> Sample() const;

  // Whether this round wants a result from it.
  bool Awaits(size_t entrant) const { return entrants_[entrant].state == kRunning; }
  // Its result on Sample().
  void Enter(size_t entrant, Result result) { entrants_[entrant].result = std::move(result); }
  // Its result on every example, which costs no more. It may lead, and is never dropped.
  void EnterWhole(size_t entrant, Result result) {
    entrants_[entrant] = {kWhole, std::move(result)};
  }
  void Withdraw(size_t entrant) { entrants_[entrant] = {kWithdrawn}; }
  void EndRound();

  bool Survives(size_t entrant) const { return entrants_[entrant].state <= kWhole; }
  // Who was leading when it was dropped, if it was.
  std::optional<size_t> BeatenBy(size_t entrant) const { return entrants_[entrant].beaten_by; }

  // False once a round has shown that the task does not report the metric.
  bool has_metric() const { return has_metric_; }

 private:
  enum State { kRunning, kWhole, kDropped, kWithdrawn };
  struct Entrant {
    State state = kRunning;
    Result result;
    std::optional<size_t> beaten_by;
  };

  Goal goal_;
  std::vector<Entrant> entrants_;
  std::vector<size_t> order_, sizes_;  // Of the examples, and of each round's sample.
  size_t round_ = 0;
  bool has_metric_ = true;
};

}  // namespace trainyard
