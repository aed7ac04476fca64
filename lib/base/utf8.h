#pragma once

#include <string>
#include <string_view>

namespace trainyard {

inline constexpr char32_t kReplacementChar = 0xFFFD;
inline constexpr const char* kNotUtf8 = "the text is not UTF-8; save the file as UTF-8";

struct Utf8Char {
  char32_t code;
  unsigned size;  // Bytes it takes.
  bool valid;
};

// The first character of non-empty `text`. A bad byte is one invalid kReplacementChar.
Utf8Char DecodeMultibyteUtf8(std::string_view text);
inline Utf8Char DecodeUtf8(std::string_view text) {
  const auto first = static_cast<unsigned char>(text[0]);
  return first < 0x80 ? Utf8Char{first, 1, true} : DecodeMultibyteUtf8(text);
}

void AppendUtf8(char32_t code, std::string& out);
size_t ValidUtf8Bytes(std::string_view text);  // Before the first bad one.
inline bool IsValidUtf8(std::string_view text) { return ValidUtf8Bytes(text) == text.size(); }
size_t CountUtf8Chars(std::string_view text);

// `bytes` with `replacement` for each bad byte or unfinished character, as Python and Rust do it.
std::string RepairUtf8(std::string_view bytes, std::string_view replacement = "\uFFFD");

// Python's str.lower() and str.upper(), and the white space of its str.split().
std::string LowerUtf8(std::string_view text);
std::string UpperUtf8(std::string_view text);
bool IsPythonSpace(char32_t code);
std::string_view TrimAsPython(std::string_view text);  // Its str.strip().

// Takes the next word of its str.split() off `text`. Empty when there is none.
std::string_view TakePythonWord(std::string_view& text);

// Columns that printable `text` takes on a terminal.
size_t DisplayWidth(std::string_view text);

// `text` without the characters at its start, or at its end, for which `strips(code)` holds.
template <typename Predicate>
std::string_view StripStart(std::string_view text, const Predicate& strips) {
  while (!text.empty() && strips(DecodeUtf8(text).code)) text.remove_prefix(DecodeUtf8(text).size);
  return text;
}
template <typename Predicate>
std::string_view StripEnd(std::string_view text, const Predicate& strips) {
  while (!text.empty()) {
    size_t last = text.size() - 1;
    while (last > 0 && (text[last] & 0xC0) == 0x80) --last;
    if (!strips(DecodeUtf8(text.substr(last)).code)) break;
    text = text.substr(0, last);
  }
  return text;
}

}  // namespace trainyard
