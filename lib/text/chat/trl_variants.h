#pragma once

// For assistant_only_loss, TRL knows a model's template by its text and swaps in a variant that
// marks the answers. We have none of those texts, only how each variant's output differs.

#include <optional>
#include <string>
#include <string_view>

#include "lib/base/regex.h"

namespace trainyard {

// trl_variants.yaml says what each member means.
struct TrlVariant {
  bool keeps_history = false, keeps_thoughts = false;
  std::optional<Regex> opening, opening_without_thinking;
  std::string closing, last_end;
};

// Nothing if TRL keeps this template.
std::optional<TrlVariant> TrlVariantOf(std::string_view source);

}  // namespace trainyard
