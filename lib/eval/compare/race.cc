#include "lib/eval/compare/race.h"

#include <algorithm>
#include <cmath>

namespace trainyard {

Race::Race(Goal goal, size_t entrants, size_t examples, uint64_t seed)
    : goal_(std::move(goal)), entrants_(entrants), order_(ShuffledPlaces(examples, seed)) {
  // Each round reads the weights again, so there are at most a dozen. Student's test is not to be
  // trusted on fewer examples than the first has.
  for (size_t size = std::max<size_t>(24, examples / 128); 4 * size <= 3 * examples;
       size += size / 2)
    sizes_.push_back(size);
}

bool Race::is_over() const {
  const auto running = std::ranges::count(entrants_, kRunning, &Entrant::state);
  return round_ == sizes_.size() || !has_metric_ || running == 0 ||
         running + std::ranges::count(entrants_, kWhole, &Entrant::state) == 1;
}

std::vector<size_t> Race::Sample() const {
  std::vector<size_t> sample(order_.begin(), order_.begin() + sizes_[round_]);
  std::ranges::sort(sample);
  return sample;
}

void Race::EndRound() {
  ++round_;
  const auto first = std::ranges::find(entrants_, kRunning, &Entrant::state);
  if (first == entrants_.end()) return;
  has_metric_ = first->result.tallies.Find(goal_.metric) != nullptr;
  if (!has_metric_) return;
  std::optional<size_t> leader;
  double lead = -INFINITY;
  for (size_t i = 0; i < entrants_.size(); ++i) {
    const Tallies& tallies = entrants_[i].result.tallies;
    if (!Survives(i) || tallies.Find(goal_.metric) == nullptr) continue;
    const SharedExamples sampled(tallies.rows, first->result.tallies.rows);
    if (sampled.in_a.empty()) continue;
    const double merit = goal_.sign() * tallies.Find(goal_.metric)->Part(sampled.in_a).Value();
    if (!(merit > lead)) continue;
    lead = merit;
    leader = i;
  }
  if (!leader) return;
  // P-values are two-sided, and only one side drops.
  const double level = 2 * kDoubt / static_cast<double>((entrants_.size() - 1) * sizes_.size());
  for (Entrant& entrant : entrants_) {
    if (entrant.state != kRunning ||
        !IsSurelyWorse(entrant.result, entrants_[*leader].result, goal_, level).value_or(false))
      continue;
    entrant.state = kDropped;
    entrant.beaten_by = leader;
  }
}

}  // namespace trainyard
