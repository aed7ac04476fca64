#pragma once

#include "lib/formats/table/csv_rows.h"
#include "lib/formats/table/record_source.h"

namespace trainyard {

struct CsvHeader {
  CsvCells names;
  bool quotes_freely = true;  // Otherwise a quote is text, unless its cell needed it.
};

// Chooses the separator of `rows`, and consumes the header with any titles above it.
absl::StatusOr<CsvHeader> ReadCsvHeader(CsvRows& rows, const ColumnFilter& wanted);

}  // namespace trainyard
