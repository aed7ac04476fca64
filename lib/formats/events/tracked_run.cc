#include "lib/formats/events/tracked_run.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "lib/base/numbers.h"
#include "lib/formats/table/record_source.h"

namespace trainyard {

uint32_t TrackedRun::CurveNamed(std::string_view curve_name) {
  if (const auto known = numbers_.find(AbslView(curve_name)); known != numbers_.end())
    return known->second;
  const uint32_t number = curves.size();
  return numbers_[curves.emplace_back(curve_name)] = number;
}

absl::Status ReadMetricsCsv(FileSystem& files, const std::string& path, TrackedRuns& runs) {
  ASSIGN_OR_RETURN(const std::unique_ptr<RecordSource> rows, OpenRecords(files, path));
  TrackedRun& run = runs.emplace_back();
  std::set<std::string> faulty;  // Columns; one that holds only text is no curve, and no fault.
  for (absl::Status before;;) {
    const absl::StatusOr<std::optional<Json>> row = rows->Next();
    if (row.ok() && !*row) return absl::OkStatus();
    RETURN_IF_ERROR(std::exchange(before, row.status()));  // Only the last row may be cut.
    if (!row.ok()) continue;
    // pandas writes a step as 10.0 if any row lacks one.
    const double step = ParseDouble(Trim(TextOr((**row)["step"]))).value_or(NAN);
    if (!(std::abs(step) < 0x1p53) || step != std::floor(step))
      return InvalidError(rows->place(), ": has no whole number in a column \"step\"");
    for (const auto& [name, cell] : (*row)->members()) {
      const std::string_view text = Trim(TextOr(cell));
      if (name == "step" || text.empty()) continue;
      if (const std::optional<double> value = ParseDouble(text)) {
        run.values.push_back({static_cast<int64_t>(step), NAN, *value, run.CurveNamed(name)});
      } else if (const bool is_curve = std::ranges::count(run.curves, name) > 0 ||
                                       ParseDouble(ReplaceAll(text, ",", "."));
                 is_curve && faulty.insert(name).second) {
        run.problems.push_back(InvalidError(rows->place(), ": ", Printable(name), ": ", Quote(text),
                                            " is not a number"));
      }
    }
  }
}

}  // namespace trainyard
