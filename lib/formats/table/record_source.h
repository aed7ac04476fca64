#pragma once

// One view over every kind of table.

#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "lib/formats/columnar/columns.h"
#include "lib/io/file_system.h"
#include "lib/json/json.h"

namespace trainyard {

// A table's rows in order, each an object. For one thread at a time.
class RecordSource {
 public:
  virtual ~RecordSource() = default;

  // The next row; nullopt at the end. An error names its place, and costs only that row where the
  // format allows it: the next call gives the row after, or the end.
  virtual absl::StatusOr<std::optional<Json>> Next() = 0;

  // Where the last row was, for messages: "data.csv:12".
  virtual std::string place() const = 0;

  // A table that is stored by columns can also give its next row where it lies, which saves making
  // a Json of each number. So can MDS and WebDataset.
  virtual bool has_columns() const { return false; }
  virtual absl::StatusOr<DeferredRow> NextInPlace() { return nullptr; }
};

// Opens a table by its extension, after any .gz or .zst, or else by its content:
//   JSON lines; a JSON list of rows, bare or as the only list in an object
//   CSV and TSV, whose cells are all text (see csv.h)
//   TFRecord (see example_records.h)
//   Parquet, Arrow, MDS and WebDataset, whose rows have only the fields that `wanted` takes
//   plain text, where each line that is not blank is the field "text"
// Names match `wanted` in any case (see any_case.h). For `takes_bytes`, see ColumnChoice.
absl::StatusOr<std::unique_ptr<RecordSource>> OpenRecords(FileSystem& files, std::string_view path,
                                                          const ColumnFilter& wanted = {},
                                                          bool takes_bytes = false);

// The same, but a folder gives the rows of its files for `split` (see table_folder.h), one file
// after another, and may add to `notes`. A slice takes some rows (see split_slice.h), of a file
// too. Borrows `files`.
absl::StatusOr<std::unique_ptr<RecordSource>> OpenSplit(FileSystem& files, const std::string& path,
                                                        std::string_view split,
                                                        const ColumnFilter& wanted,
                                                        std::vector<std::string>& notes);

}  // namespace trainyard
