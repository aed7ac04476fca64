#pragma once

// What a terminal can show, and text that is made to fit one.

#include <string>
#include <string_view>
#include <vector>

namespace trainyard {

struct Terminal {
  // The one that `descriptor` writes to. COLUMNS overrules its width, and NO_COLOR its colours.
  static Terminal Of(int descriptor);

  enum class Ink { kPlain = 0, kFaint = 2, kRed = 31, kGreen = 32, kYellow = 33 };
  std::string Painted(std::string_view text, Ink ink) const;

  explicit operator bool() const { return columns > 0; }

  size_t columns = 0;  // 0 if it is no terminal.
  bool has_color = false;
};

// `text`, which is one printable line, as lines of at most `width` columns that point into it.
// A line ends only between words. A name that is too wide by itself is parted after a slash or a
// dot, and a word that is still too wide gets a line of its own.
std::vector<std::string_view> WrapWords(std::string_view text, size_t width);
size_t WidestWord(std::string_view text);

// The same for each line of `text`. What is carried over is indented.
std::string WrapLines(std::string_view text, size_t width);

}  // namespace trainyard
