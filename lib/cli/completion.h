#pragma once

#include <string>
#include <string_view>

#include "lib/cli/options.h"

namespace trainyard {

// Completes verbs, options, their choices, and otherwise files. `shell` is "bash" or "zsh".
std::string CompletionScript(const Command& command, std::string_view shell);

}  // namespace trainyard
