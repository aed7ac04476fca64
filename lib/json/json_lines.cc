#include "lib/json/json_lines.h"

#include "lib/json/parse.h"

namespace trainyard {

absl::StatusOr<std::optional<Json>> NextJsonLine(LineReader& lines) {
  while (true) {
    ASSIGN_OR_RETURN(std::optional<std::string_view> line, lines.Next());
    if (!line) return std::optional<Json>();
    if (line->starts_with("\xEF\xBB\xBF")) line->remove_prefix(3);  // Left by joining files.
    if (Trim(*line).empty()) continue;
    ASSIGN_OR_RETURN(Json value,
                     ParseJson(*line, lines.name(), static_cast<int>(lines.line_number())));
    return std::optional<Json>(std::in_place, std::move(value));
  }
}

}  // namespace trainyard
