#include "lib/formats/table/csv.h"

#include <algorithm>

#include "lib/base/utf8.h"
#include "lib/formats/table/csv_header.h"
#include "lib/formats/table/csv_totals.h"
#include "lib/io/text.h"

namespace trainyard {
namespace {

class CsvRecords : public RecordSource {
 public:
  explicit CsvRecords(std::unique_ptr<ByteSource> text) : rows_(std::move(text)) {}

  absl::Status ReadHeader(const ColumnFilter& wanted) {
    ASSIGN_OR_RETURN(header_, ReadCsvHeader(rows_, wanted));
    return absl::OkStatus();
  }

  absl::StatusOr<std::optional<Json>> Next() override {
    while (rows_.LineAhead(0) != nullptr) {
      CsvRow row = rows_.ParseRow(0);
      if (!header_.quotes_freely && PrefersLiteralQuotes(row)) row = rows_.LiteralRow(0);
      rows_.Consume(row.well_quoted ? row.lines : 1);
      if (!row.well_quoted) return rows_.Unclosed(row);
      if (row.cells.size() > kMaxColumns) return rows_.TooWide();
      if (CountFilled(row.cells) == 0) continue;
      const bool is_first = !std::exchange(has_rows_, true);
      if (header_.names.size() > 1 &&
          (row.cells == header_.names || (is_first && LooksLikeUnits(row.cells)))) {
        return InvalidError(place(),
                            ": the row may be a second header, of names or units; delete it");
      }
      if (const auto label = sums_.LabelOfTotal(row.cells); label && rows_.SampleRows().empty()) {
        return InvalidError(place(), ": the last row has ", Quote(*label),
                            " and its columns' sums, ",
                            "so it may be a total; delete it, or move it up if it is data");
      }
      sums_.Add(row.cells);
      return ToRecord(std::move(row.cells));
    }
    RETURN_IF_ERROR(rows_.TakeStatus());
    return std::optional<Json>();
  }

  std::string place() const override { return rows_.place(); }

 private:
  // It has only words, each above a column of figures.
  bool LooksLikeUnits(const CsvCells& cells) {
    const auto below = rows_.SampleRows();
    for (size_t i = 0; i < cells.size(); ++i) {
      const auto has_figure = [&](const auto& row) {
        return i < row.second.cells.size() && IsFigure(row.second.cells[i]);
      };
      if (Trim(cells[i]).empty()) continue;
      if (IsFigure(cells[i]) || !std::ranges::all_of(below, has_figure)) return false;
    }
    return !below.empty();
  }

  bool PrefersLiteralQuotes(const CsvRow& row) {
    if (!row.well_quoted || row.has_needless_quotes || row.cells.size() != header_.names.size())
      return true;
    for (size_t i = 0; i < row.lines; ++i) {
      if (rows_.LiteralRow(i).cells.size() != header_.names.size()) return false;
    }
    return row.lines > 1;
  }

  absl::StatusOr<std::optional<Json>> ToRecord(CsvCells cells) const {
    const auto is_named = [](const std::string& name) { return !name.empty(); };
    const size_t needed =
        header_.names.rend() - std::find_if(header_.names.rbegin(), header_.names.rend(), is_named);
    while (cells.size() > needed && cells.back().empty()) cells.pop_back();
    if (cells.size() < needed || cells.size() > header_.names.size()) {
      return InvalidError(place(), ": the row has ", cells.size(), " cells and the header ",
                          needed);
    }
    Json::Members members;
    for (size_t i = 0; i < cells.size(); ++i) {
      if (!IsValidUtf8(cells[i])) {
        return InvalidError(place(), ": ", kNotUtf8);
      }
      if (!is_named(header_.names[i]) && cells[i].empty()) continue;
      members.emplace_back(is_named(header_.names[i]) ? header_.names[i] : Cat("column_", i + 1),
                           std::move(cells[i]));
    }
    return std::optional<Json>(Json::Object(std::move(members)));
  }

  CsvRows rows_;
  CsvHeader header_;
  bool has_rows_ = false;
  ColumnSums sums_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<RecordSource>> OpenCsvRecords(FileSystem& files,
                                                             std::string_view path,
                                                             const ColumnFilter& wanted) {
  ASSIGN_OR_RETURN(std::unique_ptr<ByteSource> text, OpenText(files, path));
  auto records = std::make_unique<CsvRecords>(std::move(text));
  RETURN_IF_ERROR(records->ReadHeader(wanted));
  return records;
}

}  // namespace trainyard
