#pragma once

#include <string>
#include <vector>

#include "lib/cli/terminal.h"

namespace trainyard {

// Draws a table within a terminal's width, with its verdicts in colour. No cell is lost.
//
// A table that is too wide gives way in three steps, each only as far as it must: a column that is
// the same in every row is stated once, above the table; long text wraps within its column; and the
// columns that still have no room go below each row, as "heading: cell".
class FittedTable {
 public:
  struct Heading {
    std::string text;
    bool is_numeric = false;
  };
  using Cells = std::vector<std::string>;  // Printable, and one for each heading.

  explicit FittedTable(Terminal terminal) : terminal_(terminal) {}

  // Rows go on under the last header if they fit it. `headings` may only grow until Finish.
  void Render(const std::vector<Heading>& headings, const std::vector<Cells>& rows,
              std::string& out);
  // The next rows start a new table.
  void Finish();

 private:
  enum class Place { kAbove, kInRow, kBelow };
  struct Column {
    Heading heading;
    // What its cells have been so far.
    std::string first;
    bool varies = false;
    size_t widest_cell = 0, widest_unbroken = 0;
    // What the last header gave it.
    Place place = Place::kInRow;
    size_t width = 0;

    size_t FullWidth() const;
    size_t LeastWidth() const;
  };

  void Measure(const Cells& row);
  bool HeaderServes() const;
  void Arrange();
  size_t WidthOfRow() const;
  Terminal::Ink InkOf(const Column& column, std::string_view cell) const;
  void AppendRow(const Cells& cells, bool is_header, std::string& out) const;
  void AppendPairs(const Cells& cells, Place place, std::string& out) const;

  Terminal terminal_;
  std::vector<Column> columns_;
  size_t rows_seen_ = 0;
  bool printed_any_ = false;
};

}  // namespace trainyard
