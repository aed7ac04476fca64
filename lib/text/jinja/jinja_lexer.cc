#include <algorithm>

#include "absl/strings/ascii.h"

#include "lib/base/regex.h"
#include "lib/base/utf8.h"
#include "lib/json/python_literal.h"
#include "lib/text/jinja/jinja_syntax.h"
#include "lib/text/tokenizer/normalizer.h"

namespace trainyard::jinja {
namespace {

constexpr size_t kNowhere = std::string_view::npos;

class Lexer {
 public:
  Lexer(std::string_view source, bool trims_lines)
      : source_(source), rest_(source), counted_(source.data()), trims_lines_(trims_lines) {}

  absl::StatusOr<std::vector<Lexeme>> Run() {
    while (!rest_.empty()) {
      size_t open = rest_.find('{');
      while (open != kNowhere && rest_.substr(open + 1, 1).find_first_of("{%#") == kNowhere)
        open = rest_.find('{', open + 1);
      AddText(open);
      if (open != kNowhere) RETURN_IF_ERROR(rest_[1] == '#' ? SkipComment() : AddTag());
    }
    Add(Lexeme::kEnd, "", 0);
    return std::move(lexemes_);
  }

 private:
  Position Here() {
    for (; counted_ < rest_.data(); ++counted_) {
      position_ = *counted_ == '\n' ? Position{position_.line + 1, 1}
                                    : Position{position_.line, position_.column + 1};
    }
    return position_;
  }

  absl::Status Fault(std::string_view cause) {
    return InvalidError(Here().line, ":", Here().column, ": ", cause);
  }

  void Add(Lexeme::Kind kind, std::string_view text, size_t consumed) {
    lexemes_.push_back({kind, std::string(text), Here()});
    rest_.remove_prefix(consumed);
  }

  // The text before the tag at `open`. A '-' in the tag strips its end; a block or comment that is
  // first on its line takes the indentation, unless it has a '+'.
  void AddText(size_t open) {
    std::string_view text = rest_.substr(0, open);
    const size_t size = text.size();
    const std::string_view tag = rest_.substr(size, 3);
    if (tag.ends_with('-')) {
      text = StripRight(text);
    } else if (trims_lines_ && !tag.empty() && !tag.starts_with("{{") && !tag.ends_with('+')) {
      const size_t line = text.rfind('\n') + 1;
      const bool starts_line =
          line > 0 || rest_.data() == source_.data() || rest_.data()[-1] == '\n';
      if (starts_line && StripLeft(text.substr(line)).empty()) text = text.substr(0, line);
    }
    text.empty() ? rest_.remove_prefix(size) : Add(Lexeme::kText, text, size);
  }

  // After a tag, '-' strips white space, and a block or comment takes one newline unless it has
  // '+'.
  void SkipAfterTag(char sign, bool is_print) {
    if (sign == '-') rest_ = StripLeft(rest_);
    if (trims_lines_ && sign != '-' && sign != '+' && !is_print && rest_.starts_with('\n'))
      rest_.remove_prefix(1);
  }

  absl::Status SkipComment() {
    const size_t close = rest_.find("#}", 2);
    if (close == kNowhere) return Fault("this comment is never closed");
    const char sign = rest_[close - 1];
    rest_.remove_prefix(close + 2);
    SkipAfterTag(sign, false);
    return absl::OkStatus();
  }

  absl::Status AddTag() {
    const bool is_print = rest_[1] == '{';
    const std::string_view close = is_print ? "}}" : "%}";
    absl::Status unclosed = Fault("this tag is never closed");
    Add(is_print ? Lexeme::kOpenPrint : Lexeme::kOpenBlock, "",
        rest_.substr(2, 1).find_first_of("+-") == 0 ? 3 : 2);
    for (int depth = 0;;) {
      rest_ = StripLeft(rest_);
      if (rest_.empty()) return unclosed;
      const size_t sign = rest_[0] == '-' || rest_[0] == '+' ? 1 : 0;
      if (depth == 0 && rest_.substr(sign).starts_with(close)) {
        const char first = rest_[0];
        Add(Lexeme::kClose, close, sign + 2);
        SkipAfterTag(first, is_print);
        return absl::OkStatus();
      }
      depth += rest_[0] == '{' ? 1 : rest_[0] == '}' ? -1 : 0;
      RETURN_IF_ERROR(rest_[0] == '"' || rest_[0] == '\'' ? AddString() : AddWord());
    }
  }

  absl::Status AddString() {
    std::string text;
    std::string_view rest = rest_.substr(1);
    while (!rest.empty() && rest[0] != rest_[0]) {
      if (rest[0] == '\\' && rest.size() > 1 && TakePythonEscape(rest, text)) continue;
      text += rest[0];
      rest.remove_prefix(1);
    }
    if (rest.empty()) return Fault("this string is never closed");
    Add(Lexeme::kString, text, rest_.size() - rest.size() + 1);
    return absl::OkStatus();
  }

  absl::Status AddWord() {
    static const Regex word = *Regex::Compile(
        R"(^(?:[\p{L}_][\w\p{M}]*|[0-9][0-9_]*(?:\.[0-9]+)?(?:[eE][-+]?[0-9]+)?|[=!<>]=|//|\*\*|[-+*/%~<>=()\[\]{}.,:|]))");
    const std::optional<Regex::Span> found = word.Find(rest_.substr(0, 256));
    if (!found) return Fault(Cat("unexpected ", Quote(rest_.substr(0, DecodeUtf8(rest_).size))));
    const bool is_name =
        absl::ascii_isalpha(rest_[0]) || rest_[0] == '_' || !absl::ascii_isascii(rest_[0]);
    Add(is_name                         ? Lexeme::kName
        : absl::ascii_isdigit(rest_[0]) ? Lexeme::kNumber
                                        : Lexeme::kOperator,
        rest_.substr(0, found->end), found->end);
    return absl::OkStatus();
  }

  std::string_view source_, rest_;
  const char* counted_;
  bool trims_lines_;
  Position position_;
  std::vector<Lexeme> lexemes_;
};

}  // namespace

absl::StatusOr<std::vector<Lexeme>> Lex(std::string_view source, bool trims_lines) {
  std::string text = ReplaceAll(ReplaceAll(source, "\r\n", "\n"), "\r", "\n");
  if (trims_lines && text.ends_with('\n')) text.pop_back();
  return Lexer(text, trims_lines).Run();
}

}  // namespace trainyard::jinja
