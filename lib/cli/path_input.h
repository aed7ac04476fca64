#pragma once

// How the commands that take paths get them: as operands, or from records on standard input.

#include "absl/functional/function_ref.h"

#include "lib/cli/context.h"
#include "lib/job/job.h"

namespace trainyard {

// Calls `body` with each input in order, as a record: a complete job; a checkpoint or a tensor,
// whose `path` is text; or for an operand, {"kind":"path","path":OPERAND}. An input that is bad, or
// for which `body` fails, is reported and the rest go on. Getting no input at all is a UsageError.
absl::Status ForEachPathInput(Context& context, absl::FunctionRef<absl::Status(const Job&)> body);

}  // namespace trainyard
