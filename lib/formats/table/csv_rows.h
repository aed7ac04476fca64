#pragma once

// Separated text as rows of cells. What the rows mean is for csv_header.h and csv.h.

#include <deque>
#include <memory>
#include <string>
#include <vector>

#include "lib/io/line_reader.h"

namespace trainyard {

using CsvCells = std::vector<std::string>;

struct CsvRow {
  CsvCells cells;
  size_t lines = 1, lines_searched = 1;
  bool well_quoted = true;
  bool has_needless_quotes = false;
};

size_t CountFilled(const CsvCells& cells);

// Rows, each after the count of lines above it.
using CsvSample = std::vector<std::pair<size_t, CsvRow>>;

// Looks ahead by a `distance` in lines, and moves on only in Consume.
class CsvRows {
 public:
  explicit CsvRows(std::unique_ptr<ByteSource> text) : text_(std::move(text)), lines_(*text_) {}

  // Null at the end, or at a fault that TakeStatus then gives.
  const std::string* LineAhead(size_t distance);
  absl::Status TakeStatus() { return std::exchange(read_status_, absl::OkStatus()); }

  // Of a line that is there. The second takes quotes as text.
  CsvRow ParseRow(size_t distance);
  CsvRow LiteralRow(size_t distance);

  // The first rows that are whole and not empty.
  CsvSample SampleRows();

  void Consume(size_t count);

  // These are about the row that was consumed last.
  size_t row_line() const { return row_line_; }
  std::string place() const { return Cat(name(), ":", row_line_); }
  absl::Status TooWide() const;
  // Each such row may have been searched to the end of the file, so after many, reading ends.
  absl::Status Unclosed(const CsvRow& row);

  const std::string& name() const { return text_->name(); }

  char separator = ',';
  bool pads_cells = false;  // The header has a space after each separator, so the rows may too.

 private:
  // Reads the rest of a cell whose opening quote is gone, going on to further lines as needed.
  bool ReadQuotedCell(size_t distance, std::string_view& rest, CsvRow& row);

  std::unique_ptr<ByteSource> text_;
  LineReader lines_;
  std::deque<std::string> ahead_;
  absl::Status read_status_;
  bool ended_ = false;
  size_t lines_consumed_ = 0, row_line_ = 0, lines_wasted_ = 0;
};

}  // namespace trainyard
