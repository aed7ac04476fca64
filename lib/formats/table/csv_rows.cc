#include "lib/formats/table/csv_rows.h"

#include <algorithm>

#include "lib/base/numbers.h"
#include "lib/formats/table/record_source.h"

namespace trainyard {
namespace {

constexpr size_t kMaxLinesPerRow = 100'000;
constexpr size_t kMaxLinesPerTabRow = 200;  // A stray quote must not make us read far ahead.
constexpr size_t kRowsSampled = 30, kBytesSampled = 4 << 20;

}  // namespace

size_t CountFilled(const CsvCells& cells) {
  return std::ranges::count_if(cells, [](const std::string& cell) { return !Trim(cell).empty(); });
}

const std::string* CsvRows::LineAhead(size_t distance) {
  while (ahead_.size() <= distance && !ended_) {
    const absl::StatusOr<std::optional<std::string_view>> line = lines_.Next();
    read_status_ = line.status();
    ended_ = !line.ok() || !*line;
    if (!ended_) ahead_.emplace_back(**line);
  }
  return distance < ahead_.size() ? &ahead_[distance] : nullptr;
}

void CsvRows::Consume(size_t count) {
  row_line_ = lines_consumed_ + 1;
  lines_consumed_ += count;
  ahead_.erase(ahead_.begin(), ahead_.begin() + count);
}

CsvRow CsvRows::LiteralRow(size_t distance) {
  CsvRow row;
  for (std::string_view rest = *LineAhead(distance);; rest.remove_prefix(1)) {
    rest.remove_prefix(row.cells.emplace_back(rest.substr(0, rest.find(separator))).size());
    if (rest.empty() || row.cells.size() > kMaxColumns) return row;
  }
}

bool CsvRows::ReadQuotedCell(size_t distance, std::string_view& rest, CsvRow& row) {
  std::string& cell = row.cells.back();
  const size_t max_lines = separator == '\t' ? kMaxLinesPerTabRow : kMaxLinesPerRow;
  while (true) {
    const size_t quote = rest.find('"');
    cell += rest.substr(0, quote);
    if (quote == std::string_view::npos) {
      const std::string* next = LineAhead(distance + row.lines);
      if (next == nullptr || ++row.lines > max_lines || cell.size() > kMaxLineBytes) return false;
      cell += '\n';
      rest = *next;
      continue;
    }
    rest.remove_prefix(quote + 1);
    if (!rest.starts_with('"')) break;
    cell += '"';
    rest.remove_prefix(1);
  }
  row.has_needless_quotes |= cell.find_first_of({'"', '\n', separator}) == std::string::npos;
  while (rest.starts_with(' ')) rest.remove_prefix(1);
  return rest.empty() || rest[0] == separator;
}

CsvRow CsvRows::ParseRow(size_t distance) {
  CsvRow row;
  for (std::string_view rest = *LineAhead(distance);; rest.remove_prefix(1)) {
    row.cells.emplace_back();
    const size_t start = separator == '\t' ? 0 : std::min(rest.find_first_not_of(' '), rest.size());
    if (rest.substr(start).starts_with('"')) {
      rest.remove_prefix(start + 1);
      row.well_quoted = ReadQuotedCell(distance, rest, row);
    } else {
      if (pads_cells && row.cells.size() > 1) rest.remove_prefix(start);
      row.cells.back() = rest.substr(0, rest.find(separator));
      rest.remove_prefix(row.cells.back().size());
    }
    if (!row.well_quoted) row.lines_searched = std::exchange(row.lines, 1);
    if (rest.empty() || !row.well_quoted || row.cells.size() > kMaxColumns) return row;
  }
}

CsvSample CsvRows::SampleRows() {
  CsvSample sample;
  for (size_t distance = 0, rows = 0, bytes = 0;
       rows < kRowsSampled && bytes < kBytesSampled && LineAhead(distance) != nullptr; ++rows) {
    bytes += LineAhead(distance)->size();
    CsvRow row = ParseRow(distance);
    if (!row.well_quoted && separator == '\t') row = LiteralRow(distance);
    const size_t above = std::exchange(distance, distance + row.lines);
    if (row.well_quoted && CountFilled(row.cells) > 0) sample.emplace_back(above, std::move(row));
  }
  return sample;
}

absl::Status CsvRows::TooWide() const {
  return InvalidError(place(), ": the row is over the limit of ", HumanCount(kMaxColumns),
                      " cells");
}

absl::Status CsvRows::Unclosed(const CsvRow& row) {
  const bool gives_up =
      (lines_wasted_ += row.lines_searched) > 10 * (kMaxLinesPerRow + lines_consumed_);
  if (gives_up) {
    ahead_.clear();
    ended_ = true;
  }
  return InvalidError(place(), ": a quoted cell is not closed properly",
                      gives_up ? "; after so many, the rest is not read" : "");
}

}  // namespace trainyard
