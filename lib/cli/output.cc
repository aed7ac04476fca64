#include "lib/cli/output.h"

#include "lib/json/write.h"

namespace trainyard {
namespace {

constexpr size_t kOutputBufferBytes = 64 << 10;
constexpr size_t kMaxWaitingRows = 2000;

}  // namespace

Output::Output(const std::string& format, Sink sink, std::string file, Terminal terminal)
    : format_(format == "markdown" ? "table" : format),
      file_(std::move(file)),
      terminal_(terminal),
      sink_(std::move(sink)),
      table_view_([](Json record) {
        record.Erase("kind");
        return record;
      }),
      grid_(format == "csv"        ? Grid::Style::kCsv
            : format == "markdown" ? Grid::Style::kMarkdown
                                   : Grid::Style::kTable,
            terminal) {}

void Output::AddToGrid(const Json& record) {
  if (format_ == "csv") return grid_.Add(record);
  const Json shown = table_view_(record);
  if (shown.is_null()) return;
  if (record["kind"] != kind_in_grid_) grid_.Finish(buffer_);
  kind_in_grid_ = record["kind"];
  if (shown.is_object()) grid_.Add(shown);
  for (const Json& row : shown.items()) grid_.Add(row);
}

absl::Status Output::Write(const Json& record) {
  if (format_ == "table" || format_ == "csv") {
    AddToGrid(record);
  } else {
    AppendJson(record, buffer_);
    buffer_ += '\n';
  }
  return FlushIfFull();
}

absl::Status Output::WriteText(std::string_view text) {
  grid_.Finish(buffer_);
  if (text.size() < kOutputBufferBytes) {
    buffer_ += text;
    return FlushIfFull();
  }
  if (Flush().ok()) status_ = sink_(text);
  return status_;
}

absl::Status Output::WriteAside(std::string_view text) {
  if (grid_.style() != Grid::Style::kMarkdown || text.empty())
    return terminal_ ? WriteText(WrapLines(text, terminal_.columns)) : WriteText(text);
  return WriteText(Cat("\n```\n", text.substr(text.starts_with('\n') ? 1 : 0), "```\n"));
}

absl::Status Output::FlushIfFull() {
  const bool full = buffer_.size() >= kOutputBufferBytes || grid_.waiting_rows() >= kMaxWaitingRows;
  return full ? Flush() : status_;
}

absl::Status Output::Flush() {
  grid_.Render(buffer_);
  if (status_.ok() && !buffer_.empty()) status_ = sink_(buffer_);
  buffer_.clear();
  return status_;
}

}  // namespace trainyard
