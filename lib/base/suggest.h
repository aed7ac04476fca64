#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "lib/base/strings.h"

namespace trainyard {

// Insertions, deletions, replacements and swaps of neighbours that turn one text into the other.
// Letter case, and the difference between '-' and '_', are free.
size_t EditDistance(std::string_view a, std::string_view b);

// The known name that `word` is most likely a misspelling of, if any is close.
template <typename Range>
std::optional<std::string> Nearest(std::string_view word, const Range& known) {
  std::optional<std::string> best;
  size_t best_distance = word.size() < 4 ? 1 : word.size() < 8 ? 2 : 3;
  for (const auto& entry : known) {
    const std::string_view name = entry;
    if (name.size() >= word.size() + best_distance || word.size() >= name.size() + best_distance) {
      continue;
    }
    if (const size_t distance = EditDistance(word, name); distance < best_distance) {
      best_distance = distance;
      best = name;
    }
  }
  return best;
}

// `; did you mean "name"?`, or nothing. For the end of a message.
template <typename Range>
std::string DidYouMean(std::string_view word, const Range& known) {
  const std::optional<std::string> nearest = Nearest(word, known);
  return nearest ? Cat("; did you mean ", Quote(*nearest), "?") : "";
}

// `"bf61" is not one of f32, bf16; did you mean "bf16"?`
template <typename Range>
std::string NotOneOf(std::string_view word, const Range& known) {
  return Cat(Quote(word), " is not one of ", Join(known, ", "), DidYouMean(word, known));
}

}  // namespace trainyard
