// The Evaluator's part in a race: it opens each checkpoint for each round, and keeps its answers.

#include <algorithm>

#include "lib/eval/backends/memo.h"
#include "lib/eval/compare/race.h"
#include "lib/eval/evaluator.h"

namespace trainyard {

// One task's race.
struct Evaluator::Heat {
  Race race;
  std::vector<Memo> memos;  // For each entrant.
  Work sample;              // This round's.
};

namespace {

Work SampleOfWork(const Work& work, std::span<const size_t> places) {
  Work sample = {work.set, work.name, {work.task.task}};
  for (const size_t place : places) sample.task.examples.push_back(work.task.all_examples()[place]);
  return sample;
}

}  // namespace

void Evaluator::RunRace() {
  std::vector<Entrant> entrants = std::exchange(entrants_, {});
  if (entrants.empty()) return;
  const Goal goal = Goal::Parse(entrants[0].request.race);
  std::vector<Heat> heats;
  heats.reserve(load_.work.size());
  for (const Work& work : load_.work) {
    heats.push_back({Race(goal, entrants.size(), work.task.all_examples().size(),
                          IntOr(work.task.task["seed"], 0)),
                     std::vector<Memo>(entrants.size())});
  }
  const auto is_over = [](const Heat& heat) { return heat.race.is_over(); };
  for (bool is_first = true; !std::ranges::all_of(heats, is_over); is_first = false) {
    std::vector<size_t> running;
    for (size_t task = 0; task < heats.size(); ++task) {
      if (is_over(heats[task])) continue;
      running.push_back(task);
      heats[task].sample = SampleOfWork(load_.work[task], heats[task].race.Sample());
    }
    for (size_t i = 0; i < entrants.size() && !diagnostics_.stopped(); ++i) {
      const absl::Status status = RunLap(entrants[i], i, heats, running, is_first);
      diagnostics_.Report(status);
      for (Heat& heat : heats) {
        if (!status.ok()) heat.race.Withdraw(i);
      }
    }
    if (diagnostics_.stopped()) return;
    for (const size_t task : running) heats[task].race.EndRound();
  }
  for (size_t i = 0; i < entrants.size() && !diagnostics_.stopped(); ++i) {
    diagnostics_.Report(FinishRace(entrants, i, heats));
    EvaluateBaseline(entrants[i].request);
  }
}

// An error is the whole checkpoint's.
absl::Status Evaluator::RunLap(Entrant& entrant, size_t place, std::span<Heat> heats,
                               std::span<const size_t> running, bool is_first) {
  if (std::ranges::none_of(running, [&](size_t task) { return heats[task].race.Awaits(place); }))
    return absl::OkStatus();
  ASSIGN_OR_RETURN(Subject subject, OpenSubject(entrant.request, entrant.pick));
  entrant.pick = subject.pick;
  if (is_first) entrant.weights_version = subject.weights_version;
  RETURN_IF_ERROR(CheckUnchanged(entrant.pick, entrant.weights_version));
  for (const size_t task : running) {
    Heat& heat = heats[task];
    if (!heat.race.Awaits(place)) continue;
    const auto run = [&]() -> absl::Status {
      if (is_first && archive_) {
        ASSIGN_OR_RETURN(Archive::Slot slot, Locate(subject, load_.work[task]));
        ASSIGN_OR_RETURN(std::optional<Result> stored, FindStored(subject, load_.work[task], slot));
        if (stored) {
          stored->examples.clear();
          heat.race.EnterWhole(place, *std::move(stored));
          return absl::OkStatus();
        }
      }
      Silence rows_told_of_later;
      ASSIGN_OR_RETURN(
          Result result,
          subject.backend->Evaluate(heat.sample, {.memo = &heat.memos[place]}, rows_told_of_later));
      heat.race.Enter(place, std::move(result));
      return absl::OkStatus();
    };
    const absl::Status status = run();
    PassOnNotes(*subject.backend);
    if (subject.backend->is_broken()) return status;
    diagnostics_.Report(status);
    if (!status.ok()) heat.race.Withdraw(place);
  }
  return absl::OkStatus();
}

// A task that lacks the metric goes to those that survive any task that has it.
absl::Status Evaluator::FinishRace(std::span<const Entrant> entrants, size_t place,
                                   std::span<Heat> heats) {
  const auto& [request, pick, weights_version] = entrants[place];
  const bool survives_any = std::ranges::any_of(
      heats, [&](const Heat& heat) { return heat.race.has_metric() && heat.race.Survives(place); });
  std::optional<Subject> subject;
  for (size_t task = 0; task < heats.size(); ++task) {
    const Race& race = heats[task].race;
    if (race.Survives(place) && (race.has_metric() || survives_any)) {
      RETURN_IF_ERROR(CheckUnchanged(pick, weights_version));
      if (!subject) {
        ASSIGN_OR_RETURN(Subject opened, OpenSubject(request, pick));
        subject.emplace(std::move(opened));
      }
      const absl::Status status = Obtain(*subject, load_.work[task], &heats[task].memos[place]);
      PassOnNotes(*subject->backend);
      if (subject->backend->is_broken()) return status;
      diagnostics_.Report(status);
    } else if (race.Survives(place) || race.BeatenBy(place)) {
      Result partial = race.ResultOf(place);
      partial.summary.Erase("seconds");  // Only its last round's.
      partial.summary.Set("partial", true);
      if (race.BeatenBy(place))
        partial.summary.Set("beaten_by", entrants[*race.BeatenBy(place)].pick.path);
      RETURN_IF_ERROR(take_(LabelOf(request, pick, load_.work[task]), partial));
    }
    heats[task].memos[place] = {};
  }
  return absl::OkStatus();
}

}  // namespace trainyard
