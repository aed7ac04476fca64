#include "cmd/estimate/verbs.h"

#include "lib/arch/models.h"
#include "lib/base/numbers.h"
#include "lib/estimate/calibrate.h"
#include "lib/estimate/duration.h"
#include "lib/estimate/launcher_files.h"
#include "lib/estimate/report.h"
#include "lib/job/results.h"
#include "lib/json/paths.h"

namespace trainyard {
namespace {

// The original's launcher reads one job, and answers without its model file and then with it.
absl::Status WriteForLauncher(Context& context, const EstimateOptions& options, const Job& job) {
  if (job.record["estimate"]["method"] != "theory") {
    EstimatorOptions plain = options.estimator;
    plain.learned = {.method = "theory"};
    Silence told_already;
    ASSIGN_OR_RETURN(const auto estimator, Estimator::Create(context.files(), told_already, plain));
    ASSIGN_OR_RETURN(const Json theory, estimator->Estimate(job));
    RETURN_IF_ERROR(WriteLauncherFiles(context.files(), options.launcher_folder, theory));
  }
  return WriteLauncherFiles(context.files(), options.launcher_folder, job.record["estimate"]);
}

absl::Status EstimateJobs(Context& context, const EstimateOptions& options, Estimator& estimator) {
  constexpr int kMostExplained = 5;
  bool launcher_waits = !options.launcher_folder.empty();
  int explained = 0;
  std::string explanations;
  const auto estimate_job = [&](Job& job) -> absl::Status {
    ASSIGN_OR_RETURN(Json estimate, estimator.Estimate(job));
    AttachResult(job, kEstimateResult, std::move(estimate));
    if (const Json& steps = job.record["estimate"]["time"]["steps"]; steps.is_int()) {
      for (const std::string& warning : CheckSchedule(job, steps.as_int())) context.Warn(warning);
    }
    if (std::exchange(launcher_waits, false))
      RETURN_IF_ERROR(WriteForLauncher(context, options, job));
    const Json& fits = job.record["estimate"]["fits"];
    if (fits == false && context.out().format() == "table" && explained++ < kMostExplained) {
      explanations += ExplainMisfit(job, FindRemedies(job, estimator));
    }
    if (fits.is_null() && !options.require_fit && context.out().format() == "table" &&
        explained++ < kMostExplained) {
      explanations += Cat("\n", Printable(MisfitReason(job)), "\n");
    }
    if (!options.require_fit || fits == true) return context.out().Write(job.record);
    context.SayNo(MisfitReason(job));
    return absl::OkStatus();
  };
  RETURN_IF_ERROR(ForEachJob(context, options.jobs, estimate_job));
  return context.out().WriteAside(explanations);
}

absl::Status ExplainJobs(Context& context, const EstimateOptions& options, Estimator& estimator) {
  return ForEachJob(context, options.jobs, [&](Job& job) -> absl::Status {
    ASSIGN_OR_RETURN(Plan plan, estimator.MakePlan(job));
    ASSIGN_OR_RETURN(const Prediction prediction, estimator.Predict(job, plan));
    if (context.out().format() == "table")
      return context.out().WriteAside(DrawParts(job, plan.setup, prediction));
    for (const Json& part : PartRecords(job, prediction))
      RETURN_IF_ERROR(context.out().Write(part));
    return absl::OkStatus();
  });
}

absl::Status SearchJobs(Context& context, const EstimateOptions& options, Estimator& estimator) {
  return ForEachJob(context, options.jobs, [&](Job& job) -> absl::Status {
    ASSIGN_OR_RETURN(const SearchResult found, SearchSetups(job, options.search, estimator));
    const auto is_unsupported = [](const Json& loser) { return loser["reason"] == "unsupported"; };
    if (found.offers.empty() && !found.losers.empty() &&
        std::ranges::all_of(found.losers, is_unsupported)) {
      context.SayNo(Cat(job.place(), ": ", found.losers.front()["why"].as_string()));
    } else if (found.offers.empty()) {
      context.SayNo(
          Cat(job.place(),
              ": no set-up with this global batch fits; try --gpu all, or more with --max-gpus"));
    }
    if (!found.last_resort.empty()) {
      context.Warn(Cat(job.place(),
                       ": no set-up fits the job as it is, so these change what it learns: ",
                       found.last_resort));
    }
    for (const Job& offer : found.offers) RETURN_IF_ERROR(context.out().Write(offer.record));
    if (options.shows_losers) {
      for (const Json& loser : found.losers) RETURN_IF_ERROR(context.out().Write(loser));
    } else if (context.out().format() == "table") {
      return context.out().WriteAside(CountLosers(found.losers));
    }
    return absl::OkStatus();
  });
}

absl::Status CompareWithRuns(Context& context, const EstimateOptions& options,
                             Estimator& estimator) {
  std::vector<MeasuredRun> runs;
  const auto collect = [&](Job& job) -> absl::Status {
    if (runs.size() == kMaxMeasuredRuns) {
      return UsageError("there are more runs than the limit of ", HumanCount(kMaxMeasuredRuns));
    }
    ASSIGN_OR_RETURN(MeasuredRun run, ReadMeasuredRun(job, estimator));
    runs.push_back(std::move(run));
    return absl::OkStatus();
  };
  RETURN_IF_ERROR(ForEachJob(context, options.jobs, collect));
  if (runs.empty() || context.stopped()) return absl::OkStatus();
  if (context.arguments().verb == "calibrate")
    return context.out().Write(
        Calibrate(runs, estimator.constants(),
                  options.left_out == "sources" ? LeftOut::kSources : LeftOut::kModels));
  for (const Json& score : ScoreRuns(runs, estimator.constants()))
    RETURN_IF_ERROR(context.out().Write(score));
  return absl::OkStatus();
}

absl::Status ListModels(Output& out) {
  for (const Json& row : BuiltInModels()) {
    ASSIGN_OR_RETURN(const ModelSpec model, ParseModelSpec(row["config"], "models.jsonl"));
    ASSIGN_OR_RETURN(const Census census, TakeCensus(model, {}));
    for (const Json& id : row["ids"].items()) {
      RETURN_IF_ERROR(out.Write(Json::Object({{"kind", "model"},
                                              {"path", id},
                                              {"model_type", model.model_type},
                                              {"parameters", census.parameters},
                                              {"config", row["config"]}})));
    }
  }
  return absl::OkStatus();
}

absl::Status ListGpus(Output& out, const GpuList& gpus) {
  for (const Gpu& gpu : gpus.all()) {
    Json record = Json::Object({{"kind", "gpu"}});
    Overlay(record, gpu.row);
    RETURN_IF_ERROR(out.Write(record));
  }
  return absl::OkStatus();
}

// The parts of one job are drawn together.
absl::Status WriteSavedEstimates(Output& out, const std::vector<Json>& records) {
  for (auto next = records.begin(); next != records.end();) {
    const auto end = std::find_if(next, records.end(), [&](const Json& record) {
      return record["kind"] != "part" || record["job"] != (*next)["job"];
    });
    RETURN_IF_ERROR(end == next ? out.Write(*next) : out.WriteAside(DrawPartRecords({next, end})));
    next = std::max(end, next + 1);
  }
  return absl::OkStatus();
}

}  // namespace

RecordViews EstimateViews() {
  return {{"job.estimate", "part", "loser", "score", "calibration", "model", "gpu"},
          EstimateTableRow,
          WriteSavedEstimates};
}

absl::Status RunEstimate(Context& context, const EstimateOptions& options) {
  ASSIGN_OR_RETURN(const auto estimator,
                   Estimator::Create(context.files(), context, options.estimator));
  const std::string& verb = context.arguments().verb;
  if (verb == "job") return EstimateJobs(context, options, *estimator);
  if (verb == "explain") return ExplainJobs(context, options, *estimator);
  if (verb == "search") return SearchJobs(context, options, *estimator);
  if (verb == "score" || verb == "calibrate") return CompareWithRuns(context, options, *estimator);
  if (!context.arguments().operands.empty()) return UsageError(verb, " takes no file");
  return verb == "models" ? ListModels(context.out()) : ListGpus(context.out(), estimator->gpus());
}

}  // namespace trainyard
