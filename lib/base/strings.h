#pragma once

// String helpers over std::string_view. Debian 12's Abseil has a string_view type of its own that
// does not convert from the standard one; these bridge the two.

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"

namespace trainyard {

inline absl::string_view AbslView(std::string_view text) { return {text.data(), text.size()}; }
inline std::string_view StdView(absl::string_view text) { return {text.data(), text.size()}; }

namespace internal {
template <typename T>
decltype(auto) CatPiece(const T& piece) {
  if constexpr (std::is_convertible_v<const T&, std::string_view>) {
    return AbslView(piece);
  } else {
    return (piece);
  }
}
}  // namespace internal

// Joins texts and numbers, as absl::StrCat does.
template <typename... Pieces>
std::string Cat(const Pieces&... pieces) {
  return absl::StrCat(internal::CatPiece(pieces)...);
}

template <typename Range>
std::string Join(const Range& items, std::string_view separator) {
  return absl::StrJoin(items, AbslView(separator), [](std::string* joined, const auto& item) {
    absl::StrAppend(joined, internal::CatPiece(item));
  });
}

// The views point into `text`. Empty parts are kept, so "" gives one part.
std::vector<std::string_view> Split(std::string_view text, char separator);

std::string_view Trim(std::string_view text);  // Of ASCII white space.
std::string Lower(std::string_view text);      // ASCII letters only.
std::string ReplaceAll(std::string_view text, std::string_view from, std::string_view to);

// Whether `word` is one of `words`, which stand between spaces. An empty one never is.
bool HasWord(std::string_view words, std::string_view word);

// Whether a dotted name ends in these whole parts: "a.b.c" ends in "b.c", and "a.bb.c" does not.
bool EndsWithName(std::string_view whole, std::string_view name);

// true, yes, on, 1, t and y, or their opposites, in any letter case.
std::optional<bool> ParseYesOrNo(std::string_view word);

// `text` with control characters and invalid UTF-8 written as escapes, so it stays on one line
// and cannot steer a terminal.
std::string Printable(std::string_view text);

// A user's text for a message: printable, in double quotes, and cut after 80 bytes.
std::string Quote(std::string_view text);

// Orders runs of digits by value: "checkpoint-9" comes before "checkpoint-10".
bool NaturalLess(std::string_view a, std::string_view b);

}  // namespace trainyard
