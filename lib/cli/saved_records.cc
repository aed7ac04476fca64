#include "lib/cli/saved_records.h"

#include <algorithm>
#include <variant>

#include "lib/io/text.h"
#include "lib/json/json_lines.h"

namespace trainyard {
namespace {

constexpr size_t kRecordsShownTogether = 100'000;

absl::Status CheckSavedRecord(const Json& record, const RecordViews& views) {
  const std::string_view kind = TextOr(record["kind"]);
  if (kind.empty()) return InvalidError("is not a record with a kind; --show takes saved output");
  const auto matches = [&](std::string_view ours) {
    const std::vector<std::string_view> parts = Split(ours, '.');
    return (parts[0] == kind || parts[0] == "*") &&
           (parts.size() == 1 || record[parts[1]].is_object());
  };
  if (std::ranges::none_of(views.kinds, matches)) {
    return InvalidError("this ", Quote(kind),
                        " record is another command's; give it to the one that printed it");
  }
  try {  // A view takes the types of its own command's fields for granted.
    if (views.row) views.row(record);
  } catch (const std::bad_variant_access&) {
    return InvalidError("this ", Quote(kind), " record lacks a field, or has one of a wrong type");
  }
  return absl::OkStatus();
}

absl::Status WriteSavedRecords(Output& out, const RecordViews& views, std::vector<Json> records) {
  if (views.write_saved && out.format() != "json" && out.format() != "csv")
    return views.write_saved(out, std::move(records));
  for (const Json& record : records) RETURN_IF_ERROR(out.Write(record));
  return absl::OkStatus();
}

absl::Status ReadSavedRecords(Context& context, const RecordViews& views,
                              const std::string& operand, std::vector<Json>& records) {
  ASSIGN_OR_RETURN(std::unique_ptr<ByteSource> text, context.OpenInput(operand));
  ASSIGN_OR_RETURN(text, DecodeText(std::move(text)));
  LineReader lines(*text);
  while (!context.stopped()) {
    absl::StatusOr<std::optional<Json>> record = NextJsonLine(lines);
    context.Report(record.status());
    if (!record.ok()) continue;
    if (!*record) break;
    const absl::Status checked = CheckSavedRecord(**record, views);
    context.Report(At(Cat(lines.name(), ":", lines.line_number()), checked));
    if (checked.ok()) records.push_back(**std::move(record));
    if (records.size() == kRecordsShownTogether)
      RETURN_IF_ERROR(WriteSavedRecords(context.out(), views, std::exchange(records, {})));
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status ShowSavedRecords(Context& context, const RecordViews& views) {
  for (const std::string& name : context.arguments().given) {
    if (name != "show" && name != "format" && name != "json" && name != "output" &&
        name != "threads")
      return UsageError("--show prints records as they were saved, so it takes no --", name);
  }
  std::vector<std::string> operands = context.arguments().operands;
  if (operands.empty() && StandardInputIsTerminal())
    return UsageError("--show needs a file of saved JSON lines, or a pipe");
  if (operands.empty()) operands = {"-"};
  std::vector<Json> records;
  for (const std::string& operand : operands)
    context.Report(ReadSavedRecords(context, views, operand, records));
  return WriteSavedRecords(context.out(), views, std::move(records));
}

}  // namespace trainyard
