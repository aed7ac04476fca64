#pragma once

// Patterns and replacements as Python's re module spells them.

#include <string>
#include <string_view>

#include "lib/base/regex.h"

namespace trainyard {

absl::StatusOr<GivenRegex> CompilePythonRegex(std::string_view pattern);

// re.sub. The replacement names groups as \1 or \g<1>. A `count` of 0 replaces every match.
absl::StatusOr<std::string> ReplaceAsPython(std::string_view text, std::string_view pattern,
                                            std::string_view replacement, size_t count,
                                            size_t limit_bytes);

}  // namespace trainyard
