#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "lib/base/status.h"
#include "lib/cli/grid.h"
#include "lib/json/json.h"

namespace trainyard {

// A command's results, in the format that the user chose. Buffered; for one thread at a time.
// Once a write has failed, every later call returns that error.
class Output {
 public:
  using Sink = std::function<absl::Status(std::string_view)>;
  // What a table shows of a record: a row, a list of rows, or null for nothing.
  using TableView = std::function<Json(const Json& record)>;

  Output(const std::string& format, Sink sink, std::string file = "", Terminal terminal = {});

  // The local file that -o names; empty if it goes anywhere else.
  const std::string& file() const { return file_; }

  // "json", "table", "csv", or one of the command's own, which it writes with WriteText.
  // Markdown is a "table" that is drawn in another way.
  const std::string& format() const { return format_; }

  // Where it goes, if that is a terminal.
  const Terminal& terminal() const { return terminal_; }

  // Without a view, a table shows every field but `kind`. Each kind gets a table of its own.
  void SetTableView(TableView view) { table_view_ = std::move(view); }

  absl::Status Write(const Json& record);

  // Text that is already formatted, line ends included. It ends any table before it.
  absl::Status WriteText(std::string_view text);
  // The same for words or a drawing that go with the tables. Markdown has them in a code block,
  // and a terminal wraps them between words.
  absl::Status WriteAside(std::string_view text);

  absl::Status Flush();
  const absl::Status& status() const { return status_; }

 private:
  void AddToGrid(const Json& record);
  absl::Status FlushIfFull();

  std::string format_;
  std::string file_;
  Terminal terminal_;
  Sink sink_;
  TableView table_view_;
  Grid grid_;
  Json kind_in_grid_;
  std::string buffer_;
  absl::Status status_;
};

}  // namespace trainyard
