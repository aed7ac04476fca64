// The Evaluator's part in a race: it opens each checkpoint for each round.

#include <algorithm>

#include "lib/eval/compare/heat.h"
#include "lib/eval/evaluator.h"

namespace trainyard {

void Evaluator::RunRace() {
  std::vector<Entrant> entrants = std::exchange(entrants_, {});
  if (entrants.empty()) return;
  std::vector<Heat> heats = Heat::Of(load_, Goal::Parse(entrants[0].request.race), entrants.size());
  for (bool is_first = true;; is_first = false) {
    std::vector<Heat*> running;
    for (Heat& heat : heats) {
      if (heat.race.is_over()) continue;
      running.push_back(&heat);
      heat.DrawSamples(load_);
    }
    if (running.empty()) break;
    for (size_t i = 0; i < entrants.size() && !diagnostics_.stopped(); ++i) {
      const absl::Status status = RunLap(entrants[i], i, running, is_first);
      diagnostics_.Report(status);
      for (Heat& heat : heats) {
        if (!status.ok()) heat.race.Withdraw(i);
      }
    }
    if (diagnostics_.stopped()) return;
    for (Heat* heat : running) heat->race.EndRound();
  }
  for (size_t i = 0; i < entrants.size() && !diagnostics_.stopped(); ++i) {
    diagnostics_.Report(FinishRace(entrants, i, heats));
    EvaluateBaseline(entrants[i].request);
  }
}

// An error is the whole checkpoint's.
absl::Status Evaluator::RunLap(Entrant& entrant, size_t place, std::span<Heat* const> heats,
                               bool is_first) {
  if (std::ranges::none_of(heats, [&](const Heat* heat) { return heat->race.Awaits(place); }))
    return absl::OkStatus();
  ASSIGN_OR_RETURN(Subject subject, OpenSubject(entrant.request, entrant.pick));
  entrant.pick = subject.pick;
  if (is_first) entrant.weights_version = subject.weights_version;
  RETURN_IF_ERROR(CheckUnchanged(entrant.pick, entrant.weights_version));
  for (Heat* heat : heats) {
    if (!heat->race.Awaits(place)) continue;
    absl::Status status = EnterHeat(subject, place, *heat, is_first);
    PassOnNotes(*subject.backend);
    if (subject.backend->is_broken()) return status;
    diagnostics_.Report(status);
    if (!status.ok()) heat->race.Withdraw(place);
  }
  return absl::OkStatus();
}

absl::Status Evaluator::EnterHeat(Subject& subject, size_t place, Heat& heat, bool is_first) {
  std::vector<Result> stored;
  for (size_t i = 0; is_first && archive_ && i < heat.legs.size() && stored.size() == i; ++i) {
    Work& work = load_.work[heat.legs[i].task];
    ASSIGN_OR_RETURN(Archive::Slot slot, Locate(subject, work));
    ASSIGN_OR_RETURN(std::optional<Result> found, FindStored(subject, work, slot));
    if (found) stored.push_back({std::move(found->summary), {}, std::move(found->tallies)});
  }
  if (stored.size() == heat.legs.size()) {
    for (size_t i = 0; i < stored.size(); ++i) heat.legs[i].results[place] = std::move(stored[i]);
    heat.race.EnterWhole(place, heat.Joined(place));
    return absl::OkStatus();
  }
  Silence bad_rows_are_told_of_later;
  for (Heat::Leg& leg : heat.legs) {
    if (leg.sample.task.examples.empty()) continue;
    ASSIGN_OR_RETURN(leg.results[place],
                     subject.backend->Evaluate(leg.sample, {.memo = &leg.memos[place]},
                                               bad_rows_are_told_of_later));
  }
  heat.race.Enter(place, heat.Joined(place));
  return absl::OkStatus();
}

// A task that lacks the metric goes to those that survive any task that has it.
absl::Status Evaluator::FinishRace(std::span<const Entrant> entrants, size_t place,
                                   std::span<Heat> heats) {
  const auto& [request, pick, weights_version] = entrants[place];
  const auto is_raced = [](const Heat& heat) {
    return heat.race.has_metric() || !heat.group_metric.empty();
  };
  const bool survives_any = std::ranges::any_of(
      heats, [&](const Heat& heat) { return is_raced(heat) && heat.race.Survives(place); });
  std::optional<Subject> subject;
  for (Heat& heat : heats) {
    const std::optional<size_t> beaten_by = heat.race.BeatenBy(place);
    if (!heat.race.Survives(place) && !beaten_by) continue;
    for (Heat::Leg& leg : heat.legs) {
      Memo memo = std::move(leg.memos[place]);
      Result& partial = leg.results[place];
      if (!beaten_by && survives_any) {
        RETURN_IF_ERROR(CheckUnchanged(pick, weights_version));
        if (!subject) {
          ASSIGN_OR_RETURN(Subject opened, OpenSubject(request, pick));
          subject.emplace(std::move(opened));
        }
        absl::Status status = Obtain(*subject, load_.work[leg.task], &memo);
        PassOnNotes(*subject->backend);
        if (subject->backend->is_broken()) return status;
        diagnostics_.Report(status);
      } else if (partial.summary.is_object()) {
        partial.summary.Erase("seconds");  // Only its last round's.
        partial.summary.Set("partial", true);
        if (beaten_by && heat.group_metric.empty())
          partial.summary.Set("beaten_by", entrants[*beaten_by].pick.path);
        RETURN_IF_ERROR(Give(LabelOf(request, pick, load_.work[leg.task]), partial));
      }
    }
  }
  return absl::OkStatus();
}

}  // namespace trainyard
