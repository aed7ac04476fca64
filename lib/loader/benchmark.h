#pragma once

// Timing one loader. Each result is an entry of a job's bench.loaders.

#include <optional>
#include <string>
#include <vector>

#include "lib/loader/meter.h"
#include "lib/loader/plan.h"

namespace trainyard {

inline constexpr double kDefaultBenchmarkSeconds = 30;

struct RunLimits {
  std::optional<int64_t> epochs, steps_per_epoch;
  std::optional<double> seconds;

  // The default applies only when nothing else bounds the run.
  double time_limit_seconds() const {
    return seconds.value_or(epochs || steps_per_epoch ? 1e300 : kDefaultBenchmarkSeconds);
  }
};

// These add their figures to `result`, even when an error or Ctrl-C ends the run.
absl::Status TimePlan(const LoaderPlan& plan, const RunLimits& limits, MeterOptions options,
                      Json& result);
// The program prints a line for each batch, which may be {"samples":N,"tokens":N}.
absl::Status TimeProgram(const std::vector<std::string>& command, const RunLimits& limits,
                         MeterOptions options, Json& result);

// Drops the plan's files from the page cache, and says what share of their bytes stayed.
absl::StatusOr<double> EvictData(const LoaderPlan& plan);

}  // namespace trainyard
