#include "lib/cli/fitted_table.h"

#include <algorithm>

#include "lib/base/strings.h"
#include "lib/base/utf8.h"

namespace trainyard {
namespace {

using Ink = Terminal::Ink;

constexpr size_t kColumnGap = 2;
// A cell up to this wide stays on one line, so that "1 h 13 min" or "19.0 ± 2.8" is never parted.
constexpr size_t kShortCell = 24;
// Text that would take more lines than this in its column reads better below the row.
constexpr size_t kLinesInACell = 3;

struct VerdictInk {
  std::string_view heading, start_of_cell;
  Ink ink;
};
constexpr VerdictInk kVerdictInks[] = {
    {"fits", "yes", Ink::kGreen},        {"fits", "no", Ink::kRed},
    {"fits", "unknown", Ink::kYellow},   {"starved", "no", Ink::kGreen},
    {"starved", "yes", Ink::kRed},       {"status", "passed", Ink::kGreen},
    {"status", "fired", Ink::kRed},      {"status", "no_data", Ink::kFaint},
    {"verdict", "better", Ink::kGreen},  {"verdict", "worse", Ink::kRed},
    {"verdict", "unsure", Ink::kYellow}, {"best", "←", Ink::kGreen},
    {"best", "ties", Ink::kYellow},      {"problem", "", Ink::kRed}};

// One of a word or two, which keeps its place in the row.
bool IsVerdictHeading(std::string_view heading) {
  return std::ranges::any_of(kVerdictInks, [&](const VerdictInk& verdict) {
    return verdict.heading == heading && !verdict.start_of_cell.empty();
  });
}

size_t UnbrokenWidth(std::string_view cell) {
  const size_t width = DisplayWidth(cell);
  return width <= kShortCell ? width : WidestWord(cell);
}

void EndTableLine(std::string& out) {
  while (out.ends_with(' ')) out.pop_back();
  out += '\n';
}

}  // namespace

size_t FittedTable::Column::FullWidth() const {
  return std::max(widest_cell, DisplayWidth(heading.text));
}

size_t FittedTable::Column::LeastWidth() const {
  const size_t readable = std::max(kShortCell, widest_cell / kLinesInACell);
  return std::min(FullWidth(), std::max({widest_unbroken, DisplayWidth(heading.text), readable}));
}

void FittedTable::Measure(const Cells& row) {
  for (size_t i = 0; i < columns_.size(); ++i) {
    Column& column = columns_[i];
    if (rows_seen_ == 0) column.first = row[i];
    column.varies |= row[i] != column.first;
    const size_t width = DisplayWidth(row[i]);
    column.widest_cell = std::max(column.widest_cell, width);
    if (width > column.widest_unbroken)
      column.widest_unbroken = std::max(column.widest_unbroken, UnbrokenWidth(row[i]));
  }
  ++rows_seen_;
}

bool FittedTable::HeaderServes() const {
  return std::ranges::all_of(columns_, [&](const Column& column) {
    if (column.place == Place::kAbove) return !column.varies;
    return column.place == Place::kBelow ||
           column.width >= std::min(column.LeastWidth(), terminal_.columns);
  });
}

size_t FittedTable::WidthOfRow() const {
  size_t width = 0;
  for (const Column& column : columns_) {
    if (column.place == Place::kInRow) width += (width > 0 ? kColumnGap : 0) + column.width;
  }
  return width;
}

void FittedTable::Arrange() {
  const auto is_too_wide = [&] { return WidthOfRow() > terminal_.columns; };
  for (Column& column : columns_) {
    column.place = Place::kInRow;
    column.width = column.FullWidth();
  }
  const bool rows_differ = std::ranges::any_of(columns_, &Column::varies);
  for (Column& column : columns_) {
    if (rows_differ && !column.varies && !IsVerdictHeading(column.heading.text) && is_too_wide())
      column.place = Place::kAbove;
  }
  if (!is_too_wide()) return;

  // The first column says whose row it is. Verdicts have the next claim, then the checkpoint that
  // they are about. Text that wraps has the last.
  std::vector<Column*> claims;
  for (Column& column : columns_) {
    if (column.place == Place::kAbove) continue;
    column.place = Place::kBelow;
    column.width = std::min(column.LeastWidth(), terminal_.columns);
    claims.push_back(&column);
  }
  std::ranges::stable_sort(claims.begin() + 1, claims.end(), {}, [](const Column* one) {
    return std::tuple(!IsVerdictHeading(one->heading.text), one->heading.text != "checkpoint",
                      one->width < one->FullWidth());
  });
  for (Column* column : claims) {
    column->place = Place::kInRow;
    if (is_too_wide()) column->place = Place::kBelow;
  }
  for (bool grew = true; std::exchange(grew, false);) {
    for (Column* column : claims) {
      if (column->width == column->FullWidth() || column->place != Place::kInRow) continue;
      if (WidthOfRow() == terminal_.columns) return;
      ++column->width;
      grew = true;
    }
  }
}

Ink FittedTable::InkOf(const Column& column, std::string_view cell) const {
  for (const VerdictInk& verdict : kVerdictInks) {
    if (verdict.heading == column.heading.text && cell.starts_with(verdict.start_of_cell))
      return verdict.ink;
  }
  return Ink::kPlain;
}

void FittedTable::AppendRow(const Cells& cells, bool is_header, std::string& out) const {
  std::vector<std::vector<std::string_view>> lines(columns_.size());
  size_t height = 0;
  for (size_t i = 0; i < columns_.size(); ++i) {
    if (columns_[i].place == Place::kInRow) lines[i] = WrapWords(cells[i], columns_[i].width);
    height = std::max(height, lines[i].size());
  }
  for (size_t line = 0; line < height; ++line) {
    for (size_t i = 0; i < columns_.size(); ++i) {
      const Column& column = columns_[i];
      if (column.place != Place::kInRow) continue;
      const std::string_view text = line < lines[i].size() ? lines[i][line] : "";
      const size_t spare = column.width - std::min(column.width, DisplayWidth(text));
      const size_t before = column.heading.is_numeric ? spare : 0;
      out.append(before, ' ');
      out += terminal_.Painted(text, is_header ? Ink::kPlain : InkOf(column, cells[i]));
      out.append(spare - before + kColumnGap, ' ');
    }
    EndTableLine(out);
  }
}

// Short cells share a line, and are padded so that those of one column stand under each other.
void FittedTable::AppendPairs(const Cells& cells, Place place, std::string& out) const {
  const size_t indent = place == Place::kBelow ? 2 : 0;
  size_t used = 0;
  for (size_t i = 0; i < columns_.size(); ++i) {
    const Column& column = columns_[i];
    if (column.place != place || cells[i].empty()) continue;
    const size_t label = DisplayWidth(column.heading.text) + 2;
    if (used > 0 && used + label + column.widest_cell > terminal_.columns) {
      EndTableLine(out);
      used = 0;
    }
    if (used == 0) out.append(used = indent, ' ');
    out += terminal_.Painted(column.heading.text + ":", Ink::kFaint) + " ";
    size_t margin = used + label;
    if (margin + UnbrokenWidth(cells[i]) > terminal_.columns) {
      EndTableLine(out);
      out.append(margin = indent + 2, ' ');
    }
    for (const std::string_view line : WrapWords(cells[i], terminal_.columns - margin)) {
      if (line.data() != cells[i].data()) out.append("\n").append(margin, ' ');
      out += terminal_.Painted(line, InkOf(column, cells[i]));
    }
    out.append(column.widest_cell - DisplayWidth(cells[i]) + kColumnGap, ' ');
    used = margin + column.widest_cell + kColumnGap;
  }
  if (used > 0) EndTableLine(out);
}

void FittedTable::Render(const std::vector<Heading>& headings, const std::vector<Cells>& rows,
                         std::string& out) {
  if (headings.empty()) return;
  const bool has_new_columns = columns_.size() != headings.size();
  columns_.resize(headings.size());
  for (size_t i = 0; i < headings.size(); ++i) columns_[i].heading = headings[i];
  for (const Cells& row : rows) Measure(row);
  if (has_new_columns || !HeaderServes()) {
    Arrange();
    if (std::exchange(printed_any_, true)) out += '\n';
    Cells header;
    for (const Heading& heading : headings) header.push_back(heading.text);
    AppendPairs(rows.front(), Place::kAbove, out);
    AppendRow(header, true, out);
  }
  for (const Cells& row : rows) {
    AppendRow(row, false, out);
    AppendPairs(row, Place::kBelow, out);
  }
}

void FittedTable::Finish() {
  columns_.clear();
  rows_seen_ = 0;
}

}  // namespace trainyard
