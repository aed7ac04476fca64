#include "lib/cli/terminal.h"

#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>

#include "lib/base/environment.h"
#include "lib/base/numbers.h"
#include "lib/base/strings.h"
#include "lib/base/utf8.h"

namespace trainyard {
namespace {

std::string_view WithoutEndSpaces(std::string_view text) {
  return text.substr(0, text.find_last_not_of(' ') + 1);
}

// The codes of colours take no room.
size_t ShownWidth(std::string_view text) {
  size_t width = 0;
  for (size_t code = text.find('\033'); code != std::string_view::npos; code = text.find('\033')) {
    width += DisplayWidth(text.substr(0, code));
    text.remove_prefix(std::min(text.find('m', code), text.size() - 1) + 1);
  }
  return width + DisplayWidth(text);
}

// Each with the spaces after it. A word also ends with an escaped newline, with a comma of a JSON
// list, and with a wide letter, since Chinese and Japanese have no spaces. --set stays with its
// value.
std::vector<std::string_view> WordsOf(std::string_view text) {
  const bool is_json = text.starts_with('[') || text.starts_with('{');
  std::vector<std::string_view> words;
  for (size_t end = 0; end < text.size();) {
    const std::string_view letter = text.substr(end, DecodeUtf8(text.substr(end)).size);
    end += letter.size();
    const bool may_end =
        (letter == " " && text.substr(0, end) != "--set ") || (is_json && letter == ",") ||
        (text.substr(0, end).ends_with("\\n") && !text.substr(end).starts_with('"')) ||
        (letter.size() == 3 && DisplayWidth(letter) == 2);
    if (end < text.size() && (!may_end || text[end] == ' ')) continue;
    words.push_back(text.substr(0, end));
    text.remove_prefix(std::exchange(end, 0));
  }
  return words;
}

}  // namespace

Terminal Terminal::Of(int descriptor) {
  if (isatty(descriptor) == 0) return {};
  winsize size = {};
  ioctl(descriptor, TIOCGWINSZ, &size);
  const int64_t stated = ParseInt(Variable("COLUMNS")).value_or(0);
  const int64_t width = stated > 0 ? stated : size.ws_col > 0 ? size.ws_col : 80;
  return {.columns = static_cast<size_t>(std::clamp<int64_t>(width, 20, 10'000)),
          .has_color = Variable("NO_COLOR").empty() && Variable("TERM") != "dumb"};
}

std::string Terminal::Painted(std::string_view text, Ink ink) const {
  if (!has_color || ink == Ink::kPlain || text.empty()) return std::string(text);
  return Cat("\033[", static_cast<int>(ink), "m", text, "\033[0m");
}

std::vector<std::string_view> WrapWords(std::string_view text, size_t width) {
  std::vector<std::string_view> lines;
  size_t length = 0, used = 0;  // Of the line in hand, which starts `text`.
  const auto add = [&](std::string_view piece) {
    if (used > 0 && used + ShownWidth(WithoutEndSpaces(piece)) > width) {
      lines.push_back(WithoutEndSpaces(text.substr(0, length)));
      text.remove_prefix(length);
      length = used = 0;
    }
    length += piece.size();
    used += ShownWidth(piece);
  };
  for (std::string_view word : WordsOf(text)) {
    const bool is_too_wide = ShownWidth(WithoutEndSpaces(word)) > width;
    while (!word.empty()) {
      const size_t mark = is_too_wide ? word.find_first_of("/.") : std::string_view::npos;
      const std::string_view piece = word.substr(0, word.find_first_not_of("/. ", mark));
      add(piece);
      word.remove_prefix(piece.size());
    }
  }
  lines.push_back(WithoutEndSpaces(text));
  return lines;
}

size_t WidestWord(std::string_view text) {
  size_t widest = 0;
  for (const std::string_view word : WordsOf(text))
    widest = std::max(widest, ShownWidth(WithoutEndSpaces(word)));
  return widest;
}

std::string WrapLines(std::string_view text, size_t width) {
  std::vector<std::string> lines;
  for (const std::string_view line : Split(text, '\n')) {
    const size_t indent = std::min(line.find_first_not_of(' '), width / 4);
    if (ShownWidth(line) <= width) {
      lines.emplace_back(line);
      continue;
    }
    const std::string margin(indent + 2, ' ');
    lines.push_back(
        Cat(line.substr(0, indent),
            Join(WrapWords(line.substr(indent), width - margin.size()), "\n" + margin)));
  }
  return Join(lines, "\n");
}

}  // namespace trainyard
