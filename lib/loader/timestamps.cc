#include "lib/loader/timestamps.h"

#include <algorithm>
#include <map>

#include "lib/base/regex.h"
#include "lib/formats/table/data_names.h"
#include "lib/formats/table/record_source.h"

namespace trainyard {
namespace {

constexpr std::string_view kKeysOfText[] = {"content",    "value",  "text",    "prompt",
                                            "completion", "chosen", "rejected"};

// For each field of text, whether all its values so far are timestamps. A list's items are one
// field.
using TimestampFields = std::map<std::string, bool>;

void NoteTexts(const Json& value, const std::string& field, TimestampFields& fields) {
  static const Regex kTimestamp = *Regex::Compile(
      R"(^\d{4}-(0[1-9]|1[0-2])-(0[1-9]|[12]\d|3[01])([ T]\d\d(:\d\d){0,2}(Z|[+-]\d\d(:?\d\d)?)?)?\z)");
  for (const Json& item : value.items()) NoteTexts(item, field, fields);
  for (const auto& [key, member] : value.members()) {
    const std::string inner = field.empty() ? key : Cat(field, ".", key);
    if (member.is_string() && std::ranges::count(kKeysOfText, key) > 0)
      fields.try_emplace(inner, true).first->second &= kTimestamp.FoundIn(member.as_string());
    NoteTexts(member, inner, fields);
  }
}

// Bad rows are for the check of each sample to report.
TimestampFields TimestampFieldsOf(RecordSource& rows) {
  TimestampFields fields;
  while (true) {
    const absl::StatusOr<std::optional<Json>> row = rows.Next();
    if (!row.ok()) return {};
    if (!*row) return fields;
    NoteTexts(**row, "", fields);
    if (std::ranges::none_of(fields, &TimestampFields::value_type::second)) return {};
  }
}

}  // namespace

void FindTimestampFields(FileSystem& files, const LoaderPlan& plan, std::vector<Fault>& faults) {
  for (const DataPart& part : plan.parts) {
    if (part.dataset->shards().empty()) continue;
    const std::string& path = part.dataset->shards()[0];
    const DataFormat format = FormatOfExtension(path);
    if (format != DataFormat::kJsonLines && format != DataFormat::kJson) continue;
    const absl::StatusOr<std::unique_ptr<RecordSource>> rows = OpenRecords(files, path);
    if (!rows.ok()) continue;
    for (const auto& [field, is_timestamp] : TimestampFieldsOf(**rows)) {
      if (!is_timestamp) continue;
      faults.push_back({"text_becomes_timestamp", path,
                        Cat(Quote(field),
                            " is a date in every row, so the datasets library will make it a "
                            "timestamp; store it as text in Parquet")});
    }
  }
}

}  // namespace trainyard
