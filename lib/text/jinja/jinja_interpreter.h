#pragma once

#include "lib/text/jinja/jinja.h"
#include "lib/text/jinja/jinja_syntax.h"

namespace trainyard::jinja {

// Runs a parsed template. Errors start with "name:line:column: ".
absl::StatusOr<Rendering> Interpret(const Node& root, JinjaStyle style, const Json& variables,
                                    const Json& defaults, std::string_view name);

}  // namespace trainyard::jinja
