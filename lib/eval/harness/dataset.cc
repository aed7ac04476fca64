#include "lib/eval/harness/dataset.h"

#include <algorithm>
#include <map>

#include "lib/base/numbers.h"
#include "lib/eval/harness/dataset_files.h"
#include "lib/formats/table/data_names.h"
#include "lib/formats/table/record_source.h"
#include "lib/json/parse.h"
#include "lib/text/jinja/jinja.h"

namespace trainyard {
namespace {

constexpr size_t kMaxDatasetColumns = 2000;

// What pandas, which reads CSV for datasets, takes for an empty cell.
constexpr std::string_view kMissingCells[] = {
    "",     "#N/A", "#N/A N/A", "#NA",  "-1.#IND", "-1.#QNAN", "-NaN", "-nan", "1.#IND", "1.#QNAN",
    "<NA>", "N/A",  "NA",       "NULL", "NaN",     "None",     "n/a",  "nan",  "null"};

// A cell as a number or a truth value, or else as it is.
Json TypedCell(const Json& cell) {
  const std::string_view text = Trim(TextOr(cell));
  if (const std::optional<int64_t> whole = ParseInt(text)) return *whole;
  if (const std::optional<double> real = ParseDouble(text)) return *real;
  const std::string word = Lower(TextOr(cell));
  return word == "true" || word == "false" ? Json(word == "true") : cell;
}

// Whole numbers become real beside a real one and, in CSV, beside an empty cell.
void TypeColumn(const std::string& column, bool is_csv, Json::Array& rows) {
  size_t present = 0, numbers = 0, reals = 0, truths = 0;
  for (Json& row : rows) {
    Json& cell = row.Slot(column);
    if (is_csv && std::ranges::count(kMissingCells, TextOr(cell)) > 0) cell = {};
    if (cell.is_null()) continue;
    const Json typed = is_csv ? TypedCell(cell) : cell.is_number() ? cell : Json();
    ++present;
    numbers += typed.is_number() ? 1 : 0;
    reals += typed.is_double() ? 1 : 0;
    truths += typed.is_bool() ? 1 : 0;
  }
  if (numbers < present && truths < present) return;
  const bool is_real = numbers > 0 && (reals > 0 || (is_csv && present < rows.size()));
  for (Json& row : rows) {
    Json& cell = row.Slot(column);
    if (is_csv) cell = TypedCell(cell);
    if (is_real && cell.is_number()) cell = cell.as_double();
  }
}

absl::Status TypeColumns(bool is_csv, Json::Array& rows) {
  std::vector<std::string> columns;
  for (const Json& row : rows) {
    for (const auto& [key, cell] : row.members()) {
      if (std::ranges::count(columns, key) == 0) columns.push_back(key);
      if (columns.size() > kMaxDatasetColumns)
        return LimitError("the data has over ", kMaxDatasetColumns, " columns");
    }
  }
  for (const std::string& column : columns) TypeColumn(column, is_csv, rows);
  return absl::OkStatus();
}

absl::Status AppendRowsOfField(FileSystem& files, const std::string& path, const std::string& field,
                               DatasetRows& read) {
  ASSIGN_OR_RETURN(const Json document, ReadJsonFile(files, path));
  const Json::Array& rows = document[field].items();
  if (rows.empty() || !std::ranges::all_of(rows, &Json::is_object))
    return InvalidError(path, ": has no list of rows under ", Quote(field));
  for (size_t i = 0; i < rows.size(); ++i) {
    read.rows.push_back(rows[i]);
    read.places.push_back(Cat(path, ": ", field, "[", i, "]"));
  }
  return absl::OkStatus();
}

absl::Status AppendRowsOfFile(FileSystem& files, const std::string& path, DatasetRows& read,
                              BadRows& bad_rows) {
  ASSIGN_OR_RETURN(const std::unique_ptr<RecordSource> source, OpenRecords(files, path));
  while (true) {
    absl::StatusOr<std::optional<Json>> row = source->Next();
    if (!row.ok() && !absl::IsInvalidArgument(row.status())) return row.status();
    if (!row.ok()) {
      bad_rows.Add(row.status());
      continue;
    }
    if (!*row) return absl::OkStatus();
    read.rows.push_back(std::move(**row));
    read.places.push_back(source->place());
  }
}

}  // namespace

absl::StatusOr<DatasetName> ParseDatasetName(const Json& config) {
  const auto text = [](const Json& value) { return value.is_null() ? "" : PythonText(value); };
  const Json& more = config["dataset_kwargs"];
  // Separators are found in the file, and the others change no row.
  constexpr std::string_view kKnown[] = {"data_files",    "data_dir",
                                         "revision",      "field",
                                         "cache_dir",     "sep",
                                         "token",         "delimiter",
                                         "num_proc",      "trust_remote_code",
                                         "download_mode", "verification_mode"};
  for (const auto& [key, value] : more.members()) {
    if (std::ranges::count(kKnown, key) == 0)
      return UnsupportedError("dataset_kwargs: ", Printable(key), " is not supported");
  }
  return DatasetName{text(config["dataset_path"]), text(config["dataset_name"]),
                     more["data_files"],           text(more["data_dir"]),
                     text(more["revision"]),       text(more["field"]),
                     text(more["cache_dir"])};
}

absl::StatusOr<DatasetRows> ReadDataset(FileSystem& files, const DatasetName& name,
                                        const std::string& split, BadRows& bad_rows) {
  ASSIGN_OR_RETURN(const std::vector<std::string> paths, FindDatasetFiles(files, name, split));
  DatasetRows read;
  const int64_t bad_before = bad_rows.count;
  for (const std::string& path : paths) {
    RETURN_IF_ERROR(name.field.empty() ? AppendRowsOfFile(files, path, read, bad_rows)
                                       : AppendRowsOfField(files, path, name.field, read));
  }
  if (read.rows.empty())
    return bad_rows.count > bad_before ? bad_rows.first[0]
                                       : InvalidError(paths[0], ": has no rows");
  const DataFormat format = FormatOfExtension(paths[0]);
  const bool is_csv =
      format == DataFormat::kRecords || (name.path == "csv" && name.stand_in.empty());
  if (format != DataFormat::kColumns) RETURN_IF_ERROR(At(paths[0], TypeColumns(is_csv, read.rows)));
  return read;
}

}  // namespace trainyard
