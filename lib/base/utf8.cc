#include "lib/base/utf8.h"

#include <utf8proc.h>

#include <algorithm>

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

bool IsValidUtf8(std::string_view text) {
  while (!text.empty()) {
    const Utf8Char next = DecodeUtf8(text);
    if (!next.valid) return false;
    text.remove_prefix(next.size);
  }
  return true;
}

size_t CountUtf8Chars(std::string_view text) {
  return std::count_if(text.begin(), text.end(), [](char byte) { return (byte & 0xC0) != 0x80; });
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

}  // namespace trainyard
