#pragma once

// A rule watches the items of one target go by, and says when the run is going wrong.

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "lib/json/fields.h"
#include "lib/trial/curve_names.h"
#include "lib/trial/sources/source.h"
#include "lib/trial/statistics.h"

namespace trainyard {

class ScalarCurve;

// What the curves of one run say about it as a whole.
struct RunTraits {
  bool has_reward = false;  // It is reinforcement learning.
  bool has_preferences = false;
  // The first reward, learning rate and entropy that it logs.
  std::shared_ptr<ScalarCurve> rewards, rates, entropies;
};

// One tensor of one source, run, worker and mode, over its steps.
struct Track {
  size_t number = 0;  // From 0, within the target.
  const Source* source = nullptr;
  std::string name, run, worker;
  Mode mode = Mode::kNone;
  std::set<std::string, std::less<>>
      collections;  // By the source's definitions, or the stock ones.

  CurveRole role = CurveRole::kOther;
  RunTraits* traits = nullptr;
  bool is_scalar = false;
  int64_t last_step = INT64_MIN;
  double least_gap = 0;  // Between its steps.

  bool IsIn(std::string_view collection) const { return collections.contains(collection); }
  bool is_evaluation() const;  // By its mode, name or run.
  bool is_loss() const;
};

// An item on its track. Its statistics are computed once, for all the rules that ask.
class Sighting {
 public:
  Sighting(const Track& on, HeldItem seen) : track(on), item(std::move(seen)) {}

  int64_t step() const { return item->step.value_or(0); }
  absl::StatusOr<Statistics> statistics() const;  // Only if item->has_numbers().
  std::optional<double> SavedReduction(std::string_view name) const;

  const Track& track;
  const HeldItem item;

 private:
  mutable std::optional<absl::StatusOr<Statistics>> statistics_;
};

struct Finding {
  const Track* track;  // Null if it is about the whole run.
  std::optional<int64_t> step;
  std::string problem;
  std::shared_ptr<int64_t> until;  // The last step at which it has been seen so far.
};

// What a rule is told after each look at the run.
struct RunState {
  bool is_final = false;  // No more items will come.
  bool following = false, ended = false;
  double last_write_seconds = 0, look_seconds = 0;  // Since 1970.
};

struct RuleSettings {
  Json values;             // Checked, with the defaults filled in.
  Json given;              // Those that the user gave.
  bool requested = false;  // Whether the user named the rule.
  std::optional<GivenRegex> tensor_regex;
  std::vector<std::string> collection_names;
};

class Rule {
 public:
  explicit Rule(RuleSettings settings) : settings_(std::move(settings)) {}
  virtual ~Rule() = default;

  // Each track's items arrive in order of step.
  absl::Status Offer(const Sighting& sighting);
  virtual void Settle(const RunState& state);
  // A resumed run has gone back: what the track had from `step` on never happened.
  virtual void Rewind(const Track& track, int64_t) { streaks_.erase(track.number); }
  virtual void ObserveCheckpoint(const Page&) {}

  std::vector<Finding> TakeFindings() { return std::exchange(findings_, {}); }
  bool has_data() const { return has_data_; }

 protected:
  // Whether to watch a track when the user has chosen none.
  virtual bool Covers(const Track& track) const = 0;
  virtual absl::Status Observe(const Sighting& sighting) = 0;

  double Number(std::string_view key) const { return settings_.values[key].as_double(); }
  bool Flag(std::string_view key) const { return settings_.values[key] == true; }
  bool IsGiven(std::string_view key) const { return settings_.given.Find(key) != nullptr; }

  // Records that a track was judged at a step; `problem` is empty if all is well. A streak of
  // problems makes one finding, at its first step. While `may_pass`, the streak is held back: it is
  // forgotten if it ends, and reported if it goes on past that or the data ends.
  void Judge(const Track& track, std::optional<int64_t> step, std::string problem,
             bool may_pass = false);
  // The same, for a problem that began before the step at which it is seen.
  struct Lasting {
    int64_t since, seen;
  };
  void Judge(const Track& track, Lasting steps, std::string problem);
  void Fire(Finding finding) { findings_.push_back(std::move(finding)); }

  const RuleSettings settings_;
  bool has_data_ = false;

 private:
  struct Streak {
    Finding first;
    bool reported = false;
  };

  std::vector<std::optional<bool>> watched_;  // By track.
  std::map<size_t, Streak> streaks_;
  std::vector<Finding> findings_;
};

// Of the signs of one event, the gravest is the finding. Those that are kApart join no event.
// Those of kWeights join only each other, since a frozen weight lasts through all other events.
enum class Gravity : uint8_t { kApart, kWeights, kOutcome, kSymptom, kCause, kPassing, kFatal };

struct RuleKind {
  std::string_view name;
  std::vector<Field> parameters;
  std::unique_ptr<Rule> (*make)(RuleSettings);
  std::string_view advice;  // What to try.
  Gravity gravity = Gravity::kApart;
  bool on_request = false;
};

template <typename T>
std::unique_ptr<Rule> MakeRule(RuleSettings settings) {
  return std::make_unique<T>(std::move(settings));
}

std::vector<RuleKind> TensorRules();  // On weights, gradients and activations.
std::vector<RuleKind> LossRules();    // On whether the loss is still falling.
std::vector<RuleKind> UpsetRules();   // On curves that turn bad.
std::vector<RuleKind> RunRules();     // On what is saved, and when.

}  // namespace trainyard
