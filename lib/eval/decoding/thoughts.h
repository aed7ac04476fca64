#pragma once

// The think block that a reasoning model writes before its answer.

#include <optional>
#include <string_view>

namespace trainyard {

inline constexpr std::string_view kThinkTag = "<think>", kThinkEndTag = "</think>";

// What follows the last `end_mark`; nothing if `text` has none, or the mark is empty.
inline std::optional<std::string_view> AfterThoughts(std::string_view text,
                                                     std::string_view end_mark) {
  const size_t end = end_mark.empty() ? std::string_view::npos : text.rfind(end_mark);
  if (end == std::string_view::npos) return std::nullopt;
  text.remove_prefix(end + end_mark.size());
  return text.substr(std::min(text.size(), text.find_first_not_of(" \t\r\n")));
}

}  // namespace trainyard
