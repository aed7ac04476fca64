#include "lib/estimate/calibrate.h"

#include <algorithm>
#include <cmath>
#include <map>

#include "lib/base/hash.h"
#include "lib/json/field_reader.h"
#include "lib/json/write.h"
#include "lib/kernels/parallel.h"

namespace trainyard {
namespace {

using Runs = std::vector<const MeasuredRun*>;
using Vector = std::vector<double>;

constexpr int kMaxFolds = 40;
constexpr int kFitRounds = 40;
constexpr double kSettledChange = 2e-3;
constexpr double kOutlierError = 0.05;  // Larger errors count in proportion, not squared.
constexpr double kPriorWeight =
    0.03;  // Changing a constant e-fold costs as this error in a run does.

struct Outcome {
  const MeasuredRun* run;
  double peak_bytes, tokens_per_second_per_gpu;
  bool fits;
};

double RateOf(const MeasuredRun& run, const Constants& constants) {
  return PredictSpeed(run.work, constants).tokens_per_second /
         static_cast<double>(run.plan.setup.gpus);
}

Outcome Predict(const MeasuredRun& run, const Constants& constants) {
  if (!run.peak_bytes && !run.failed) return {&run, 0, RateOf(run, constants), false};
  const Memory memory = PredictMemory(BuildStep(run.plan.Widest()), constants);
  return {&run, Total(memory.peak), RateOf(run, constants),
          memory.device_bytes <= run.plan.setup.capacity_bytes};
}

// The quantile as NumPy gives it.
double InterpolatedQuantile(Vector values, double share) {
  std::ranges::sort(values);
  const double at = share * static_cast<double>(values.size() - 1);
  return std::lerp(values[static_cast<size_t>(at)], values[static_cast<size_t>(std::ceil(at))],
                   at - std::floor(at));
}

void ScoreGroup(const std::string& group, const std::vector<Outcome>& outcomes,
                std::vector<Json>& scores) {
  Vector memory, speed;
  double judged = 0, wrong = 0, failures = 0, missed = 0;
  for (const auto& [run, peak_bytes, rate, fits] : outcomes) {
    if (run->peak_bytes) memory.push_back(std::abs(peak_bytes / *run->peak_bytes - 1));
    if (run->tokens_per_second_per_gpu)
      speed.push_back(std::abs(rate / *run->tokens_per_second_per_gpu - 1));
    if (!run->failed) continue;
    judged += 1, wrong += fits == *run->failed, failures += *run->failed,
        missed += fits && *run->failed;
  }
  const auto add = [&](std::string_view figure, size_t runs) -> Json& {
    return scores.emplace_back(
        Json::Object({{"kind", "score"}, {"figure", figure}, {"group", group}, {"runs", runs}}));
  };
  for (const auto& [figure, errors] :
       {std::pair("peak_bytes", memory), {"tokens_per_second_per_gpu", speed}}) {
    if (errors.empty()) continue;
    Json& score = add(figure, errors.size());
    score.Set("median_error", InterpolatedQuantile(errors, 0.5));
    score.Set("p90_error", InterpolatedQuantile(errors, 0.9));
  }
  if (judged == 0) return;
  Json& score = add("fits", static_cast<size_t>(judged));
  score.Set("right", 1 - wrong / judged);
  score.Set("failures_called_a_fit", failures > 0 ? Json(missed / failures) : Json());
}

std::vector<Json> ScoreOutcomes(const std::vector<Outcome>& outcomes) {
  std::map<std::string, std::vector<Outcome>> groups;
  for (const Outcome& outcome : outcomes) {
    for (const std::string& group : {Cat("all"), Cat("technique ", outcome.run->technique),
                                     Cat("source ", outcome.run->source)}) {
      groups[group].push_back(outcome);
    }
  }
  std::vector<Json> scores;
  for (const auto& [group, members] : groups) {
    if (group == "all" || (members.size() > 1 && members.size() < outcomes.size()))
      ScoreGroup(group, members, scores);
  }
  return scores;
}

// Each row of `system` ends with its right-hand side. The matrix is positive definite.
Vector Solve(std::vector<Vector> system) {
  const size_t size = system.size();
  for (size_t pivot = 0; pivot < size; ++pivot) {
    for (size_t row = 0; row < size; ++row) {
      const double factor = row == pivot ? 0 : system[row][pivot] / system[pivot][pivot];
      for (size_t column = pivot; column <= size; ++column)
        system[row][column] -= factor * system[pivot][column];
    }
  }
  Vector solution(size);
  for (size_t row = 0; row < size; ++row) solution[row] = system[row][size] / system[row][row];
  return solution;
}

// One damped Gauss-Newton step in the logarithms of the constants of speed, with Huber's weights.
// Gives the largest change. `moves` has a bit for each constant that may bear on a run.
double Improve(const Runs& runs, std::vector<uint64_t>& moves, const Constants& start,
               Constants& constants) {
  constexpr double kNudge = 1e-4, kLongestStep = 0.3;
  const std::span<const ConstantName> names = ConstantNames();
  const size_t size = names.size();
  std::vector<Vector> system(size, Vector(size + 1));
  for (size_t k = 0; k < runs.size(); ++k) {
    const double rate = RateOf(*runs[k], constants);
    const double error = std::log(rate / runs[k]->tokens_per_second_per_gpu.value_or(rate));
    Vector slopes(size);
    for (size_t i = 0; i < size; ++i) {
      if (!names[i].sets_speed || (moves[k] >> i & 1) == 0) continue;
      Constants nudged = constants;
      nudged.*names[i].member *= std::exp(kNudge);
      slopes[i] = std::log(RateOf(*runs[k], nudged) / rate) / kNudge;
      if (slopes[i] == 0) moves[k] &= ~(uint64_t{1} << i);
    }
    for (size_t i = 0; i < size; ++i) {
      if (slopes[i] == 0) continue;
      const double weighted = slopes[i] * kOutlierError / std::max(std::abs(error), kOutlierError);
      for (size_t j = 0; j < size; ++j) system[i][j] += weighted * slopes[j];
      system[i][size] -= weighted * error;
    }
  }
  for (size_t i = 0; i < size; ++i) {
    system[i][i] += kPriorWeight * kPriorWeight;
    system[i][size] -=
        kPriorWeight * kPriorWeight * std::log(constants.*names[i].member / start.*names[i].member);
  }
  const Vector step = Solve(std::move(system));
  double longest = 0;
  for (const double change : step) longest = std::max(longest, std::abs(change));
  for (size_t i = 0; i < size; ++i)
    constants.*names[i].member *= std::exp(step[i] * std::min(0.7, kLongestStep / longest));
  return longest;
}

// Each peak that activations weigh in asks for a factor on them. Since they are counted, the factor
// moves only as far as three quarters of the peaks agree that it should.
double FitActivationScale(const Runs& runs, double before) {
  Vector factors;
  for (const MeasuredRun* run : runs) {
    const double peak = Total(run->memory.peak), activations = run->memory.activations();
    if (run->peak_bytes && activations > 0.1 * peak)
      factors.push_back(before *
                        std::clamp(1 + (*run->peak_bytes - peak) / activations, 0.25, 4.0));
  }
  if (factors.empty()) return before;
  return std::clamp(before, InterpolatedQuantile(factors, 0.25),
                    InterpolatedQuantile(factors, 0.75));
}

// The memory beside the allocator's that misjudges fewest runs, and of those the nearest to what
// it was.
double FitContextBytes(const Runs& runs, const Constants& constants, double scale_before) {
  double best = constants.context_bytes, least_cost = HUGE_VAL;
  for (int steps = -8; steps <= 24; ++steps) {
    const double bytes = constants.context_bytes * std::pow(1.1, steps);
    double cost = std::abs(steps) / 100.0;
    for (const MeasuredRun* run : runs) {
      const double needed =
          run->memory.device_bytes + bytes - constants.context_bytes +
          run->memory.activations() * (constants.activation_scale / scale_before - 1);
      // A failure that is called a fit wastes a launch, so it weighs more.
      if (run->failed && (needed <= run->plan.setup.capacity_bytes) == *run->failed)
        cost += *run->failed ? 1.5 : 1;
    }
    if (cost < least_cost) least_cost = cost, best = bytes;
  }
  return best;
}

Constants Fit(const Runs& runs, const Constants& start) {
  Constants constants = start;
  Runs timed = runs;
  std::erase_if(timed, [](const MeasuredRun* run) { return !run->tokens_per_second_per_gpu; });
  std::vector<uint64_t> moves;
  for (int round = 0; round < kFitRounds; ++round) {
    if (round % 4 == 0) moves.assign(timed.size(), ~uint64_t{0});
    if (Improve(timed, moves, start, constants) < kSettledChange) break;
  }
  constants.activation_scale = FitActivationScale(runs, start.activation_scale);
  constants.context_bytes = FitContextBytes(runs, constants, start.activation_scale);
  return constants;
}

}  // namespace

absl::StatusOr<MeasuredRun> ReadMeasuredRun(const Job& job, Estimator& estimator) {
  if (job.record["measured"].is_null())
    return InvalidError(job.place(), ": the job has no `measured` section");
  std::vector<std::string_view> unstated;
  for (const Json& entry : job.record["measured"]["unstated"].items()) {
    const auto is_given = [&](std::string_view path) {
      return !GetPath(job.record, path).is_null();
    };
    if (std::ranges::none_of(Split(TextOr(entry), ' '), is_given))
      unstated.push_back(TextOr(entry));
  }
  if (!unstated.empty()) {
    return InvalidError(job.place(), ": what the run measured is of no use without ",
                        Join(unstated, ", "), "; give them with --set or --defaults");
  }
  MeasuredRun run;
  ASSIGN_OR_RETURN(run.plan, estimator.MakePlan(job));
  const std::string_view name = job.name();
  const ModelSpec& model = run.plan.setup.model();
  run.source = name.substr(0, name.find_last_not_of("-0123456789") + 1);
  run.technique = kTrain.technique.Spell(job[kTrain.technique]);
  run.model =
      Cat(model.model_type, " ", model.hidden_size, " ", model.layers(), " ", model.vocab_size);
  FieldReader read(job.record["measured"], job.file);
  const auto positive = [&](std::string_view key) {
    const std::optional<double> value = read.Number(key);
    if (value && !(*value > 0 && *value < 1e18)) read.Refuse(key, "must be above 0");
    return value;
  };
  run.tokens_per_second_per_gpu = positive("tokens_per_second_per_gpu");
  run.work = WorkOf(BuildStep(run.plan.Typical()));
  if (!run.plan.assumptions.rough()) {
    run.peak_bytes = positive("peak_allocated_bytes");
    run.failed = read.Bool("oom");
  }
  RETURN_IF_ERROR(read.status());
  if (run.peak_bytes || run.failed)
    run.memory = PredictMemory(BuildStep(run.plan.Widest()), estimator.constants());
  return run;
}

std::vector<Json> ScoreRuns(const std::vector<MeasuredRun>& runs, const Constants& constants) {
  std::vector<Outcome> outcomes;
  outcomes.reserve(runs.size());
  for (const MeasuredRun& run : runs) outcomes.push_back(Predict(run, constants));
  return ScoreOutcomes(outcomes);
}

Json Calibrate(const std::vector<MeasuredRun>& runs, const Constants& start, LeftOut left_out) {
  const auto group = left_out == LeftOut::kModels ? &MeasuredRun::model : &MeasuredRun::source;
  std::map<std::string, size_t> groups;
  for (const MeasuredRun& run : runs) groups.try_emplace(run.*group, groups.size());
  const bool by_group = groups.size() > 1;
  const size_t folds =
      std::min<size_t>(by_group ? groups.size() : std::min<size_t>(runs.size(), 5), kMaxFolds);
  const auto fold_of = [&](size_t index) {
    return (by_group ? groups.at(runs[index].*group) : index) % folds;
  };

  std::vector<Constants> fitted(folds + 1);  // The last leaves nothing out.
  ParallelFor(fitted.size(), [&](size_t fold, int) {
    Runs kept;
    for (size_t index = 0; index < runs.size(); ++index) {
      if (fold_of(index) != fold) kept.push_back(&runs[index]);
    }
    fitted[fold] = Fit(kept, start);
  });
  std::vector<Outcome> held_out;
  held_out.reserve(runs.size());
  for (size_t index = 0; index < runs.size(); ++index)
    held_out.push_back(Predict(runs[index], fitted[fold_of(index)]));

  Json record = CalibrationRecord(fitted.back());
  record.Set("runs", runs.size());
  record.Set("left_out", !by_group ? "runs" : left_out == LeftOut::kModels ? "models" : "sources");
  record.Set("cross_validation", ScoreOutcomes(held_out));
  return record;
}

}  // namespace trainyard
