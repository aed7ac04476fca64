#pragma once

#include <optional>
#include <string>
#include <vector>

#include "lib/cli/fitted_table.h"
#include "lib/json/json.h"

namespace trainyard {

// Lays rows out as an aligned table for people, as the same in Markdown, or as CSV.
//
// A row is an object. Nested objects become dotted columns, and lists are written as JSON. Rows
// wait until Render, so that columns and widths suit them all; later rows continue under the same
// header unless they bring a new column.
//
// In a table, a column named *_bytes or *_seconds shows its unit in each cell, numbers are rounded
// to five digits, control characters are escaped and long cells are cut. CSV loses nothing.
// On a terminal, FittedTable draws the table.
class Grid {
 public:
  enum class Style { kTable, kCsv, kMarkdown };
  Grid(Style style, Terminal terminal) : style_(style) {
    if (style == Style::kTable && terminal) fitted_.emplace(terminal);
  }

  Style style() const { return style_; }

  void Add(const Json& row);
  size_t waiting_rows() const { return rows_.size(); }

  // Appends the waiting rows to `out`.
  void Render(std::string& out);
  // The same, and the next row starts a new table.
  void Finish(std::string& out);

 private:
  struct Column {
    std::string name;
    size_t width = 0;
    bool numeric = true;
  };
  using Cells = std::vector<std::string>;

  std::string Heading(std::string_view column) const;
  void AddCells(const std::string& prefix, const Json& object, Cells& cells);
  void AppendLine(const Cells& cells, std::string& out) const;

  Style style_;
  std::optional<FittedTable> fitted_;
  std::vector<Column> columns_;
  std::vector<Cells> rows_;
  size_t columns_in_header_ = 0;
  bool printed_any_ = false;
};

}  // namespace trainyard
