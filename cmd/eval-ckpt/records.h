#pragma once

// The records that eval-ckpt prints, and what a table shows of each.

#include "lib/cli/saved_records.h"
#include "lib/eval/result.h"

namespace trainyard {

Json LabelledRecord(std::string_view kind, const ResultLabel& label, const Json& fields);

Json RowOfResult(const Json& record);  // Of a `metrics` or a `group` record.
Json ShownInTable(Json record);
std::string MarkOfStanding(bool is_best, bool is_tie, std::string_view metric);

// The `group` and `comparison` records, as tables of their own.
absl::Status WriteAfterTable(Output& out, std::vector<Json> records);

RecordViews EvalViews();

}  // namespace trainyard
