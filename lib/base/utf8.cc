#include "lib/base/utf8.h"

#include <utf8proc.h>

#include <algorithm>

#include "lib/base/numbers.h"

namespace trainyard {

Utf8Char DecodeMultibyteUtf8(std::string_view text) {
  utf8proc_int32_t code = 0;
  const utf8proc_ssize_t size = utf8proc_iterate(
      reinterpret_cast<const utf8proc_uint8_t*>(text.data()), std::ssize(text), &code);
  if (size <= 0) return {kReplacementChar, 1, false};
  return {static_cast<char32_t>(code), static_cast<unsigned>(size), true};
}

void AppendUtf8(char32_t code, std::string& out) {
  utf8proc_uint8_t bytes[4];
  const utf8proc_ssize_t size = utf8proc_encode_char(static_cast<utf8proc_int32_t>(code), bytes);
  out.append(reinterpret_cast<const char*>(bytes), size);
}

size_t ValidUtf8Bytes(std::string_view text) {
  size_t size = 0;
  while (size < text.size()) {
    if (size + 8 <= text.size() &&
        (LoadLittleEndian<uint64_t>(&text[size]) & 0x8080808080808080) == 0) {
      size += 8;
      continue;
    }
    const Utf8Char next = DecodeUtf8(text.substr(size));
    if (!next.valid) break;
    size += next.size;
  }
  return size;
}

size_t CountUtf8Chars(std::string_view text) {
  return std::count_if(text.begin(), text.end(), [](char byte) { return (byte & 0xC0) != 0x80; });
}

std::string RepairUtf8(std::string_view bytes, std::string_view replacement) {
  // Whether `start` is the beginning of some character.
  const auto can_continue = [](std::string_view start) {
    return DecodeUtf8(std::string(start).append("\x80\x80")).size > start.size();
  };
  std::string text;
  while (!bytes.empty()) {
    const Utf8Char next = DecodeUtf8(bytes);
    size_t size = next.size;
    while (!next.valid && size < bytes.size() && can_continue(bytes.substr(0, size + 1))) ++size;
    text += next.valid ? bytes.substr(0, size) : replacement;
    bytes.remove_prefix(size);
  }
  return text;
}

std::string LowerUtf8(std::string_view text) {
  const auto is_letter = [](char32_t code) {
    const utf8proc_category_t category = utf8proc_category(static_cast<utf8proc_int32_t>(code));
    return category >= UTF8PROC_CATEGORY_LU && category <= UTF8PROC_CATEGORY_LT;
  };
  std::string lower;
  for (char32_t previous = 0; !text.empty();) {
    const Utf8Char next = DecodeUtf8(text);
    text.remove_prefix(next.size);
    if (next.code == U'İ') {
      lower += "i\u0307";
    } else if (next.code == U'Σ' && is_letter(previous) &&
               (text.empty() || !is_letter(DecodeUtf8(text).code))) {
      lower += "ς";
    } else {
      AppendUtf8(utf8proc_tolower(static_cast<utf8proc_int32_t>(next.code)), lower);
    }
    previous = next.code;
  }
  return lower;
}

// A letter such as ß has several for its capital: those of the letters that it folds to.
std::string UpperUtf8(std::string_view text) {
  std::string upper;
  for (; !text.empty(); text.remove_prefix(DecodeUtf8(text).size)) {
    const auto code = static_cast<utf8proc_int32_t>(DecodeUtf8(text).code);
    utf8proc_int32_t folded[4];
    const utf8proc_ssize_t count =
        utf8proc_decompose_char(code, folded, 4, UTF8PROC_CASEFOLD, nullptr);
    const bool expands = count > 1 && count <= 4 && utf8proc_category(code) != UTF8PROC_CATEGORY_LU;
    for (utf8proc_ssize_t i = 0; i < (expands ? count : 1); ++i)
      AppendUtf8(utf8proc_toupper(expands ? folded[i] : code), upper);
  }
  return upper;
}

bool IsPythonSpace(char32_t code) {
  if (code < 0xA0)
    return (code >= 9 && code <= 13) || (code >= 0x1C && code <= ' ') || code == 0x85;
  const utf8proc_category_t category = utf8proc_category(static_cast<utf8proc_int32_t>(code));
  return category >= UTF8PROC_CATEGORY_ZS && category <= UTF8PROC_CATEGORY_ZP;
}

size_t DisplayWidth(std::string_view text) {
  size_t width = 0;
  while (!text.empty()) {
    const Utf8Char next = DecodeUtf8(text);
    width += utf8proc_charwidth(static_cast<utf8proc_int32_t>(next.code));
    text.remove_prefix(next.size);
  }
  return width;
}

std::string_view TakePythonWord(std::string_view& text) {
  text = StripStart(text, IsPythonSpace);
  const std::string_view start = text;
  text = StripStart(
      text, [](char32_t code) { return (code > ' ' && code < 0x80) || !IsPythonSpace(code); });
  return start.substr(0, start.size() - text.size());
}

std::string_view TrimAsPython(std::string_view text) {
  return StripEnd(StripStart(text, IsPythonSpace), IsPythonSpace);
}

}  // namespace trainyard
