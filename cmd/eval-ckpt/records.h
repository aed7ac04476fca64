#pragma once

// The records that eval-ckpt prints, and what a table shows of each.

#include "lib/eval/result.h"

namespace trainyard {

Json LabelledRecord(std::string_view kind, const ResultLabel& label, const Json& fields);

Json RowOfResult(const Json& record);  // Of a `metrics` or a `group` record.
Json ShownInTable(Json record);

}  // namespace trainyard
