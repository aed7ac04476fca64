#pragma once

// --show: the JSON lines that a command printed earlier, as it would have shown them to a person.

#include <functional>
#include <vector>

#include "lib/cli/context.h"

namespace trainyard {

// How a command's records are shown.
struct RecordViews {
  // The kinds that it prints. "job.estimate" is a job that has that section, and "*" is any kind.
  std::vector<std::string_view> kinds;
  Output::TableView row;
  // For a command that does more than write each record in turn. It is given many at a time.
  std::function<absl::Status(Output& out, std::vector<Json> records)> write_saved;
};

// Of the operands, or of standard input. A line that is no record of this command is reported.
absl::Status ShowSavedRecords(Context& context, const RecordViews& views);

}  // namespace trainyard
