#pragma once

#include <string>

#include "lib/cli/options.h"
#include "lib/cli/terminal.h"

namespace trainyard {

// What --help prints: usage, verbs, options grouped by the verbs they apply to, and examples.
std::string HelpText(const Command& command, Terminal terminal = {});

}  // namespace trainyard
