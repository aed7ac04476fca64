#pragma once

// How every command that takes jobs gets them.

#include <optional>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"

#include "lib/cli/context.h"
#include "lib/job/job.h"

namespace trainyard {

struct JobOptions {
  std::vector<std::string> defaults_files;
  std::vector<std::string> changes;  // KEY=VALUE
  bool strict = false;

  // A partial job that the command's own options spell out, as --data does; null if they do not.
  // With no operand it is the job. Otherwise it is laid over each job that is read.
  Json from_flags;
};

// Adds --defaults, --set, --strict and the other options of job loading.
void AddJobOptions(Command& command, JobOptions& options);

// Calls `body` with each complete job of the operands, in order. With no operand it reads standard
// input, and if that is a terminal or empty, the environment variables. A job that cannot be read,
// or for which `body` fails, is reported and the rest go on; `body` puts job.place() in its errors.
absl::Status ForEachJob(Context& context, const JobOptions& options,
                        absl::FunctionRef<absl::Status(Job&)> body);

}  // namespace trainyard
