#pragma once

#include <functional>

#include "lib/cli/context.h"
#include "lib/cli/options.h"
#include "lib/cli/saved_records.h"

namespace trainyard {

// The whole of a main. Adds the options that every command has (--format, --json, --show, -o,
// --threads, --help, --version), parses the command line, calls `body`, reports its error, finishes
// the output, and returns the exit status.
int RunCommand(Command command, const RecordViews& views, int argc, char** argv, FileSystem& files,
               const std::function<absl::Status(Context&)>& body);

}  // namespace trainyard
