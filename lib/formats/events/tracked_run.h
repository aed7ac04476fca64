#pragma once

// What experiment trackers keep on disk: Weights & Biases, MLflow, and Lightning's CSV logger.

#include <deque>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"

#include "lib/io/file_system.h"
#include "lib/json/json.h"

namespace trainyard {

inline constexpr size_t kMaxTrackedCurves = 1'000'000;  // Of one run.
inline constexpr size_t kMaxWandbRecordBytes = 64 << 20;
inline constexpr uint64_t kMaxMlflowFileBytes = uint64_t{4} << 30;

struct TrackedRun {
  struct Value {
    int64_t step;
    double wall_time, value;  // The time is in seconds since 1970, or NaN.
    uint32_t curve;
  };

  uint32_t CurveNamed(std::string_view curve_name);

  std::string name;
  std::vector<std::string> curves;
  std::vector<Value> values;  // In the order written, within each curve.
  Json::Members settings;     // Of a repeated key, the last counts.
  bool has_ended = false;
  std::vector<absl::Status> problems;  // Those that cost only a part.

 private:
  absl::flat_hash_map<std::string, uint32_t> numbers_;
};
using TrackedRuns = std::deque<TrackedRun>;

// Each adds the runs at `path`. A last line or record that is cut short is no error.

// run-ID.wandb: protobuf records in LevelDB's log framing. A step is that of the curve's
// step_metric, if it has one. It adds to the last run if that has the same id.
absl::Status ReadWandbFile(FileSystem& files, const std::string& path, TrackedRuns& runs);
// The folder of one run, with its meta.yaml, metrics and params.
absl::Status ReadMlflowFolder(FileSystem& files, const std::string& path, TrackedRuns& runs);
// A SQLite store. Deleted runs are left out.
absl::Status ReadMlflowDatabase(FileSystem& files, const std::string& path, TrackedRuns& runs);
// metrics.csv: a column for the step, and one for each curve.
absl::Status ReadMetricsCsv(FileSystem& files, const std::string& path, TrackedRuns& runs);

}  // namespace trainyard
