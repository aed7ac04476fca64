#pragma once

// Where the contents of the turns that are no answers lie in a rendering.

#include <optional>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"

#include "lib/text/jinja/jinja.h"

namespace trainyard {

// Gives a rendering of these turns, or "" if the template refuses them.
using TurnRenderer = absl::FunctionRef<std::string(Json turns, bool add_generation_prompt)>;

inline bool IsAnswer(const Json& turn) { return turn["role"] == "assistant"; }

// By turn. Nullopt for an answer, and for a content that is not found.
using TurnContents = std::vector<std::optional<ByteSpan>>;
TurnContents FindContents(const Json& turns, std::string_view text, TurnRenderer render);

}  // namespace trainyard
