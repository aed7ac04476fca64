#pragma once

// The verbs of read-tensors, each as a Consumer of one target or as a function of them all.

#include <memory>
#include <string>
#include <vector>

#include "cmd/read-tensors/options.h"
#include "lib/cli/saved_records.h"
#include "lib/trial/rules/check.h"
#include "lib/trial/slice.h"
#include "lib/trial/target.h"

namespace trainyard {

// The operands, or else what the records on standard input select. Each is a copy of `base`.
absl::StatusOr<std::vector<Target>> ReadTargets(Context& context, const Target& base);

// Writes `record`, with the target's job if it has one.
absl::Status WriteFor(Context& context, const Target& target, Json record);

std::unique_ptr<Consumer> NewTensorLister(Context& context, const Target& target);
std::unique_ptr<Consumer> NewStepLister(Context& context, const Target& target);
std::unique_ptr<Consumer> NewCollectionLister(Context& context, const Target& target);
absl::Status PrintCheckpoints(Context& context, const Target& target);

std::unique_ptr<Consumer> NewValuePrinter(Context& context, const Target& target,
                                          const Slice& slice);

// Writes the one tensor that is selected; several steps or workers are stacked on a first axis.
absl::Status ExportNpy(Context& context, const Target& target, const Slice& slice,
                       const std::string& path);

struct StatsRequest {
  std::vector<std::string> reductions;  // In place of the usual fields, if there are any.
  int64_t histogram_bins = 0;
};
// smdebug's names, each of which may have "abs_" before it.
absl::StatusOr<std::vector<std::string>> ParseReductions(const std::vector<std::string>& lists);
std::unique_ptr<Consumer> NewStatsPrinter(Context& context, const Target& target,
                                          const StatsRequest& request);

absl::Status Check(Context& context, const TensorOptions& options,
                   const std::vector<Target>& targets);
Json FindingRecord(const RunEvent& event, const Target& target);

// A target with no curve is an error.
void GatherCurves(Context& context, const std::vector<Target>& targets, const FollowOptions& follow,
                  CurveSet& curves);
absl::Status Plot(Context& context, const TensorOptions& options,
                  const std::vector<Target>& targets);
absl::Status PrintSummaries(Context& context, const std::vector<Target>& targets);
absl::Status PrintSettings(Context& context, const std::vector<Target>& targets);
absl::Status PrintReport(Context& context, const std::vector<Target>& targets);

// Compares the last selected step of each target.
absl::Status PrintDifferences(Context& context, const Target& before, const Target& after);

inline constexpr uint64_t kElementsInATable = 6;
// A table leaves out what is the same in every row, or too long to read.
Json TensorTableRow(Json record, bool several_paths);
// Writes the `rule` records of one path. A table has one row for them all.
absl::Status WriteRules(Output& out, std::span<const Json> rules);
// For a record that was read from JSON text, which spells non-finite numbers as strings. They are
// numbers again, and an object among an item's values is one cell.
Json CellsOfParsed(Json record);
RecordViews TensorViews();

}  // namespace trainyard
