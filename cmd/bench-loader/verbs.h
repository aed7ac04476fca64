#pragma once

// The verbs of bench-loader.

#include <optional>
#include <string>
#include <vector>

#include "lib/cli/saved_records.h"
#include "lib/loader/benchmark.h"
#include "lib/loader/job_loaders.h"

namespace trainyard {

struct BenchOptions {
  LoaderOverrides overrides;
  RunLimits limits;
  MeterOptions meter;
  std::vector<int64_t> workers;  // Each count is timed in turn; empty keeps the loader's own.
  std::optional<double> step_seconds;
  std::optional<int64_t> prefetch_batches;  // Of the user's own loader.
  int64_t max_findings = 1000;
  bool cold = false, require_fed = false, decode = false;

  // For the Trainer's order.
  std::optional<std::vector<int64_t>> steps;  // All, if there are none.
  std::optional<int64_t> ranks, accumulation;
};

// Adds `bench` to the job and writes it, unless it is held back or nothing could be timed.
absl::Status BenchmarkJob(Context& context, const BenchOptions& options, Job& job);
absl::Status CheckJob(Context& context, const BenchOptions& options, const Job& job);
absl::Status PrintBatches(Context& context, const BenchOptions& options, const Job& job);
absl::Status PrintTrainerSteps(Context& context, const BenchOptions& options, const Job& job);

// Sets options.steps to those of the findings on standard input, unless that is empty.
absl::Status ReadStepsOfFindings(Context& context, BenchOptions& options);

// For both orders of `batches`.
absl::StatusOr<LoaderPlan> OpenToPrint(const BenchOptions& options, JobLoaders& loaders,
                                       const NamedLoader& loader);
void AddBatchContents(const LoaderPlan& plan, const Batch& batch, bool decodes, Json& record);

// `list` with no names, or `info` for each name; and `describe`.
absl::Status PrintProcessors(Context& context, const std::vector<std::string>& names);
absl::Status PrintFields(Context& context, const std::string& name);

// The job's loaders, which report to `context`.
inline JobLoaders LoadersOf(Context& context, const BenchOptions& options, const Job& job) {
  const bool is_only_options = context.arguments().operands.empty() && job.line == 0;
  return {context.files(), context, job, options.overrides, !is_only_options};
}

// Adds the fields that bench-loader(1) describes to an entry of bench.loaders, and gives the error
// that kept the run from starting or ended it.
absl::Status AddTiming(const absl::StatusOr<Timing>& timing, Json& entry);
Json ShapeRecord(const KeyShape& key);

RecordViews LoaderViews();

}  // namespace trainyard
