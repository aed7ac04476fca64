#include "lib/base/strings.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"

#include "lib/base/utf8.h"

namespace trainyard {
namespace {

// Removes the digits at the start of `text` and returns them without leading zeros.
std::string_view TakeDigits(std::string_view& text) {
  const size_t end = std::min(text.find_first_not_of("0123456789"), text.size());
  const size_t begin = std::min(text.find_first_not_of('0'), end);
  const std::string_view digits = text.substr(begin, end - begin);
  text.remove_prefix(end);
  return digits;
}

}  // namespace

std::vector<std::string_view> Split(std::string_view text, char separator) {
  std::vector<std::string_view> parts;
  for (const absl::string_view part : absl::StrSplit(AbslView(text), separator)) {
    parts.push_back(StdView(part));
  }
  return parts;
}

std::string_view Trim(std::string_view text) {
  return StdView(absl::StripAsciiWhitespace(AbslView(text)));
}

std::string Lower(std::string_view text) { return absl::AsciiStrToLower(AbslView(text)); }

std::string ReplaceAll(std::string_view text, std::string_view from, std::string_view to) {
  return absl::StrReplaceAll(AbslView(text), {{AbslView(from), AbslView(to)}});
}

std::string Printable(std::string_view text) {
  std::string out;
  while (!text.empty()) {
    const Utf8Char next = DecodeUtf8(text);
    if (next.code == '\n') {
      out += "\\n";
    } else if (next.code == '\t') {
      out += "\\t";
    } else if (next.code == '\r') {
      out += "\\r";
    } else if (!next.valid || next.code < 0x20 || (next.code >= 0x7F && next.code < 0xA0)) {
      absl::StrAppendFormat(&out, "\\x%02x", static_cast<uint8_t>(text[next.size - 1]));
    } else {
      out += text.substr(0, next.size);
    }
    text.remove_prefix(next.size);
  }
  return out;
}

std::string Quote(std::string_view text) {
  constexpr size_t kMaxBytes = 80;
  if (text.size() <= kMaxBytes) return Cat("\"", Printable(text), "\"");
  size_t end = kMaxBytes;
  while (end > kMaxBytes - 3 && (text[end] & 0xC0) == 0x80) --end;
  return Cat("\"", Printable(text.substr(0, end)), "...\"");
}

bool NaturalLess(std::string_view a, std::string_view b) {
  std::string_view left = a, right = b;
  while (!left.empty() && !right.empty()) {
    if (absl::ascii_isdigit(left[0]) && absl::ascii_isdigit(right[0])) {
      const std::string_view x = TakeDigits(left), y = TakeDigits(right);
      if (x != y) return x.size() != y.size() ? x.size() < y.size() : x < y;
    } else if (left[0] != right[0]) {
      return left < right;
    } else {
      left.remove_prefix(1);
      right.remove_prefix(1);
    }
  }
  return left.empty() && right.empty() ? a < b : left.empty();
}

bool HasWord(std::string_view words, std::string_view word) {
  if (word.empty() || word.find(' ') != std::string_view::npos) return false;
  for (size_t at = 0; (at = words.find(word, at)) != std::string_view::npos; ++at) {
    const size_t end = at + word.size();
    if ((at == 0 || words[at - 1] == ' ') && (end == words.size() || words[end] == ' '))
      return true;
  }
  return false;
}

bool EndsWithName(std::string_view whole, std::string_view name) {
  return whole == name || (whole.ends_with(name) && whole[whole.size() - name.size() - 1] == '.');
}

std::optional<bool> ParseYesOrNo(std::string_view word) {
  const std::string lower = Lower(word);
  if (HasWord("true yes on 1 t y", lower)) return true;
  if (HasWord("false no off 0 f n", lower)) return false;
  return std::nullopt;
}

}  // namespace trainyard
