#include "lib/formats/table/split_slice.h"

#include <algorithm>
#include <cmath>

#include "lib/base/numbers.h"
#include "lib/base/regex.h"

namespace trainyard {

absl::StatusOr<RowRange> RowsOfSlice(std::string_view split,
                                     absl::FunctionRef<uint64_t()> count_rows) {
  static const Regex form = *Regex::Compile(R"(^\[(-?\d{1,15}|)%?:(-?\d{1,15}|)%?(\])\z)");
  const std::string slice = ReplaceAll(split.substr(WithoutSlice(split).size()), "_", "");
  if (slice.empty()) return RowRange();
  const std::vector<std::string_view> ends = form.Groups(slice);
  if (ends.empty())
    return InvalidError("split ", Quote(split), ": a slice is written as [:10%] or [100:200]");
  // One percent sign makes both ends percentages.
  const bool in_percent = slice.find('%') != std::string::npos;
  const double rows =
      in_percent || slice.find('-') != std::string::npos ? static_cast<double>(count_rows()) : 0;
  const auto row_at = [&](std::string_view text, uint64_t unstated) {
    if (text.empty()) return unstated;
    auto at = static_cast<double>(ParseInt(text).value_or(0));
    if (in_percent) at = std::nearbyint(at * rows / 100);
    return static_cast<uint64_t>(std::clamp(at < 0 ? rows + at : at, 0.0, 1e18));
  };
  const uint64_t first = row_at(ends[1], 0);
  return RowRange{first, std::max(first, row_at(ends[2], UINT64_MAX))};
}

}  // namespace trainyard
