#include "lib/cli/grid.h"

#include <algorithm>
#include <cmath>

#include "absl/strings/ascii.h"

#include "lib/base/numbers.h"
#include "lib/base/strings.h"
#include "lib/base/utf8.h"
#include "lib/json/write.h"

namespace trainyard {
namespace {

std::string CsvText(std::string_view text) {
  // A spreadsheet would run these as formulas.
  const bool formula = text.find_first_of("=+-@\t\r") == 0;
  std::string cell = Cat(formula ? "'" : "", text);
  if (cell.find_first_of(",\"\r\n") == std::string::npos) return cell;
  return Cat("\"", ReplaceAll(cell, "\"", "\"\""), "\"");
}

std::string CsvCell(const Json& value) {
  if (value.is_null()) return "";
  if (value.is_double() && !std::isfinite(value.as_double())) return HumanNumber(value.as_double());
  if (value.is_string()) return CsvText(value.as_string());
  return value.is_array() ? CsvText(ToJsonText(value)) : ToJsonText(value);
}

// A terminal wraps its cells, so it can show more, and they are cut between words.
std::string TableText(std::string_view text, bool is_wrapped) {
  const size_t max_chars = is_wrapped ? 480 : 160;
  size_t end = 0;
  for (size_t chars = 0; chars < max_chars && end < text.size(); ++chars) {
    end += DecodeUtf8(text.substr(end)).size;
  }
  if (end == text.size()) return Printable(text);
  const size_t gap = is_wrapped ? text.find_last_of(" ,\n", end - 1) : std::string_view::npos;
  return Printable(text.substr(0, gap < end && gap > end / 2 ? gap + 1 : end)) + "…";
}

std::string TableCell(std::string_view column, const Json& value, bool is_wrapped) {
  if (value.is_null()) return "";
  if (value.is_bool()) return value.as_bool() ? "yes" : "no";
  if (value.is_string()) return TableText(value.as_string(), is_wrapped);
  if (!value.is_int() && !value.is_double()) return TableText(ToJsonText(value), is_wrapped);
  if (column.ends_with("_bytes")) return HumanBytes(value.as_double());
  if (column.ends_with("_seconds")) return HumanSeconds(value.as_double());
  return value.is_int() ? HumanCount(value.as_int()) : HumanNumber(value.as_double());
}

std::string TableHeading(std::string_view column) {
  for (const std::string_view unit : {"_bytes", "_seconds"}) {
    if (column.ends_with(unit)) column.remove_suffix(unit.size());
  }
  return Printable(column);
}

// So that it reads as it is written. An underscore inside a word means nothing.
std::string MarkdownText(std::string_view text) {
  std::string escaped;
  for (size_t i = 0; i < text.size(); ++i) {
    const bool is_inside = i > 0 && i + 1 < text.size() && absl::ascii_isalnum(text[i - 1]) &&
                           absl::ascii_isalnum(text[i + 1]);
    const bool opens_tag = text[i] == '<' && !text.substr(i).starts_with("< ");
    if (std::string_view("\\|*`[]&~$").find(text[i]) != std::string_view::npos || opens_tag ||
        (text[i] == '_' && !is_inside))
      escaped += '\\';
    escaped += text[i];
  }
  return escaped;
}

}  // namespace

std::string Grid::Heading(std::string_view column) const {
  if (style_ == Style::kCsv) return CsvText(column);
  return style_ == Style::kTable ? TableHeading(column) : MarkdownText(TableHeading(column));
}

void Grid::Add(const Json& row) { AddCells("", row, rows_.emplace_back()); }

void Grid::AddCells(const std::string& prefix, const Json& object, Cells& cells) {
  for (const auto& [key, value] : object.members()) {
    const std::string name = prefix + key;
    if (value.is_object()) {
      AddCells(name + ".", value, cells);
      continue;
    }
    const size_t at = std::ranges::find(columns_, name, &Column::name) - columns_.begin();
    if (at == columns_.size()) columns_.push_back({name, DisplayWidth(Heading(name))});
    cells.resize(std::max(cells.size(), at + 1));
    if (style_ == Style::kCsv) {
      cells[at] = CsvCell(value);
      continue;
    }
    cells[at] = TableCell(name, value, fitted_.has_value());
    if (style_ == Style::kMarkdown) cells[at] = MarkdownText(cells[at]);
    columns_[at].width = std::max(columns_[at].width, DisplayWidth(cells[at]));
    columns_[at].numeric &= value.is_number() || value.is_null();
  }
}

void Grid::AppendLine(const Cells& cells, std::string& out) const {
  for (size_t i = 0; i < columns_.size(); ++i) {
    const std::string_view cell = i < cells.size() ? cells[i] : std::string_view();
    if (style_ == Style::kCsv) {
      out.append(i > 0 ? "," : "").append(cell);
      continue;
    }
    const std::string padding(columns_[i].width - DisplayWidth(cell), ' ');
    const std::string padded = columns_[i].numeric ? Cat(padding, cell) : Cat(cell, padding);
    out += style_ == Style::kMarkdown ? Cat("| ", padded, " ") : padded + "  ";
  }
  if (style_ == Style::kMarkdown) out += '|';
  while (style_ == Style::kTable && out.ends_with(' ')) out.pop_back();
  out += '\n';
}

void Grid::Render(std::string& out) {
  if (rows_.empty()) return;
  if (fitted_) {
    std::vector<FittedTable::Heading> headings;
    for (const Column& column : columns_)
      headings.push_back({Heading(column.name), column.numeric});
    for (Cells& row : rows_) row.resize(columns_.size());
    return fitted_->Render(headings, std::exchange(rows_, {}), out);
  }
  if (columns_in_header_ != columns_.size()) {
    if (printed_any_) out += '\n';
    Cells header;
    for (const Column& column : columns_) header.push_back(Heading(column.name));
    AppendLine(header, out);
    if (style_ == Style::kMarkdown) {
      for (const Column& column : columns_)
        out += Cat("|", std::string(column.width + 1, '-'), column.numeric ? ":" : "-");
      out += "|\n";
    }
    columns_in_header_ = columns_.size();
    printed_any_ = true;
  }
  for (const Cells& row : rows_) AppendLine(row, out);
  rows_.clear();
}

void Grid::Finish(std::string& out) {
  Render(out);
  if (fitted_) fitted_->Finish();
  columns_.clear();
  columns_in_header_ = 0;
}

}  // namespace trainyard
