#include "lib/formats/table/csv_header.h"

#include <algorithm>
#include <map>
#include <set>

#include "lib/formats/table/csv_totals.h"

namespace trainyard {
namespace {

constexpr size_t kMaxTitleRows = 4;

struct CsvShape {
  size_t width = 0, rows = 0;  // The commonest number of cells, and how many rows have it.
  size_t used_width = 0;       // Of those rows, without columns at the end that all leave empty.
  size_t most_filled = 0;
};

// pandas leaves its index column unnamed.
bool IsIndexHeader(const CsvRow& row) { return row.cells.size() == 2 && row.cells[0].empty(); }

bool IsTitle(const CsvRow& row, const CsvShape& shape) {
  const size_t filled = CountFilled(row.cells);
  return filled == 0 || (shape.most_filled > 1 && (row.cells.size() < shape.used_width ||
                                                   (filled == 1 && !IsIndexHeader(row))));
}

// Only if the row that looks like the header has no wanted name: of the first row that has one
// which its column does not repeat, as it would a value.
std::optional<size_t> LinesAboveNames(CsvRows& rows, const CsvShape& shape,
                                      const ColumnFilter& wanted) {
  const auto is_wanted = [&](std::string_view cell) {
    return !Trim(cell).empty() && wanted(Trim(cell), false);
  };
  const auto sample = rows.SampleRows();
  const auto likely =
      std::ranges::find_if(sample, [&](const auto& one) { return !IsTitle(one.second, shape); });
  if (likely == sample.end() || std::ranges::any_of(likely->second.cells, is_wanted))
    return std::nullopt;
  for (size_t i = 0; i < std::min(sample.size(), kMaxTitleRows); ++i) {
    const CsvCells& cells = sample[i].second.cells;
    for (size_t column = 0; column < cells.size(); ++column) {
      const auto has_it = [&](const auto& other) {
        return column < other.second.cells.size() && other.second.cells[column] == cells[column];
      };
      if (is_wanted(cells[column]) && std::ranges::count_if(sample, has_it) == 1)
        return sample[i].first;
    }
  }
  return std::nullopt;
}

CsvShape SampleShape(CsvRows& rows) {
  std::map<size_t, size_t> rows_by_width, used_by_width;
  CsvShape shape;
  for (const auto& [above, row] : rows.SampleRows()) {
    size_t used = row.cells.size();
    while (row.cells[used - 1].empty()) --used;
    used_by_width[row.cells.size()] = std::max(used_by_width[row.cells.size()], used);
    const size_t count = ++rows_by_width[row.cells.size()];
    if (count > shape.rows || (count == shape.rows && row.cells.size() > shape.width)) {
      shape.width = row.cells.size();
      shape.rows = count;
    }
    shape.most_filled = std::max(shape.most_filled, CountFilled(row.cells));
  }
  shape.used_width = used_by_width[shape.width];
  if (shape.width <= 1) shape.most_filled = shape.rows = 0;
  return shape;
}

char UsualSeparator(const CsvRows& rows) {
  return Lower(rows.name()).find(".tsv") != std::string::npos ? '\t' : ',';
}

void ChooseSeparator(CsvRows& rows) {
  char best = UsualSeparator(rows);
  size_t best_rows = 0;
  for (const char candidate : {'\t', ';', '|', ','}) {  // Rarest in prose first.
    rows.separator = candidate;
    if (const size_t count = SampleShape(rows).rows; count > best_rows) {
      best = candidate;
      best_rows = count;
    }
  }
  rows.separator = best;
}

}  // namespace

absl::StatusOr<CsvHeader> ReadCsvHeader(CsvRows& rows, const ColumnFilter& wanted) {
  CsvHeader header;
  const std::string* first = rows.LineAhead(0);
  const bool is_told = first != nullptr && first->size() == 5 && first->starts_with("sep=");
  if (is_told) {
    rows.separator = first->back();
    rows.Consume(1);
  } else {
    ChooseSeparator(rows);
  }
  const CsvShape shape = SampleShape(rows);
  const std::optional<size_t> titles = wanted ? LinesAboveNames(rows, shape, wanted) : std::nullopt;
  if (titles) rows.Consume(*titles);
  // With one column, whatever looked like a separator is part of the text.
  if (titles && !is_told && rows.ParseRow(0).cells.size() == 1)
    rows.separator = UsualSeparator(rows);
  size_t rival_line = 0;  // Of a title that has several cells.
  while (rows.LineAhead(0) != nullptr && header.names.empty()) {
    CsvRow row = rows.ParseRow(0);
    rows.Consume(row.lines);
    if (row.cells.size() > kMaxColumns) return rows.TooWide();
    if (!titles && IsTitle(row, shape)) {
      if (CountFilled(row.cells) > 1) rival_line = rows.row_line();
      continue;
    }
    header.quotes_freely = rows.separator != '\t' || row.has_needless_quotes;
    rows.pads_cells = row.cells.size() > 1 &&
                      std::all_of(row.cells.begin() + 1, row.cells.end(),
                                  [](const std::string& cell) { return cell.starts_with(' '); });
    for (const std::string& cell : row.cells) header.names.emplace_back(Trim(cell));
  }
  RETURN_IF_ERROR(rows.TakeStatus());
  const auto is_wanted = [&](const std::string& name) { return wanted && wanted(name, false); };
  if (std::ranges::none_of(header.names, is_wanted)) {
    if (rival_line != 0) {
      return InvalidError(rows.place(), ": either this or line ", rival_line,
                          ", which has fewer cells, ",
                          "may be the header; name every column, or delete the title");
    }
    const auto figure = std::ranges::find_if(header.names, IsFigure);
    if (wanted && figure != header.names.end()) {
      return InvalidError(rows.place(), ": the header has ", Quote(*figure),
                          " and no name that is in use, ",
                          "so it may be data; put the columns' names above it");
    }
  }
  std::set<std::string_view> seen;
  for (const std::string& name : header.names) {
    if (!name.empty() && !seen.insert(name).second) {
      return InvalidError(rows.place(), ": the header has two columns named ", Quote(name));
    }
  }
  return header;
}

}  // namespace trainyard
