// Python's `text % values`.

#include <cmath>

#include "absl/strings/str_format.h"

#include "lib/base/numbers.h"
#include "lib/base/regex.h"
#include "lib/base/utf8.h"
#include "lib/text/jinja/jinja_builtins.h"

namespace trainyard::jinja {
namespace {

// One placeholder, such as %-8.2f.
struct Conversion {
  std::string_view flags, width, precision;  // The last with its dot.
  char letter;
};

std::string PaddedText(const Conversion& how, std::string_view text) {
  if (!how.precision.empty()) {
    int64_t left = ParseInt(how.precision.substr(1)).value_or(0);
    text.remove_suffix(StripStart(text, [&](char32_t) { return left-- > 0; }).size());
  }
  const size_t width = ParseInt(how.width).value_or(0);
  const std::string padding(width - std::min(width, CountUtf8Chars(text)), ' ');
  return how.flags.find('-') != std::string_view::npos ? Cat(text, padding) : Cat(padding, text);
}

std::string Converted(Runtime& run, const Conversion& how, const Value& value) {
  if (how.letter == 's') return PaddedText(how, run.Str(value));
  const bool is_whole = how.letter == 'd' || how.letter == 'i';
  if (!value.is_number() || (is_whole && !value.is_whole() && !(std::abs(value.real) < 0x1p63))) {
    run.Fail("%", std::string(1, how.letter), " cannot write this ", value.type_name());
    return "";
  }
  const int64_t whole =
      is_whole && !value.is_whole() ? static_cast<int64_t>(value.real) : value.whole;
  const double real = value.number();
  const std::string format = Cat("%", how.flags, how.width, how.precision) + how.letter;
  std::string text;
  if (!absl::FormatUntyped(&text, absl::UntypedFormatSpec(format),
                           {is_whole ? absl::FormatArg(whole) : absl::FormatArg(real)}))
    run.Fail(Quote(format), " is not supported");
  return text;
}

}  // namespace

Value FillPercents(Runtime& run, std::string_view pattern, const Value& given) {
  static const Regex placeholder =
      *Regex::Compile(R"(^%(\([^()]*\))?([-+ 0]{0,4})(\d{0,3})(\.\d{0,3})?([sdieEfFgG]))");
  constexpr size_t kLongestPlaceholder = 200;
  const Values values = given.type == Value::kTuple ? *given.items : Values{given};
  size_t used = 0;
  std::string out;
  for (size_t at; (at = pattern.find('%')) != std::string_view::npos;) {
    const bool is_literal = pattern.substr(at).starts_with("%%");
    out += pattern.substr(0, is_literal ? at + 1 : at);
    pattern.remove_prefix(is_literal ? at + 2 : at);
    if (is_literal) continue;
    const std::vector<std::string_view> parts =
        placeholder.Groups(pattern.substr(0, kLongestPlaceholder));
    if (parts.empty())
      return run.Fail("the placeholder at ", Quote(pattern.substr(0, 8)), " is not supported");
    const Value* value = used < values.size() ? &values[used++] : nullptr;
    if (const std::string_view key = parts[1]; !key.empty())
      value =
          given.type == Value::kDict ? run.Member(given, key.substr(1, key.size() - 2)) : nullptr;
    if (value == nullptr) return run.Fail("no value is given for ", Quote(parts[0]));
    const std::string text = Converted(run, {parts[2], parts[3], parts[4], parts[5][0]}, *value);
    if (!run.Spend(8, text.size())) return {};
    out += text;
    pattern.remove_prefix(parts[0].size());
  }
  if (used < values.size() && given.type != Value::kDict && given.type != Value::kList)
    return run.Fail("the text has fewer placeholders than values");
  return run.Text(std::move(out.append(pattern)));
}

}  // namespace trainyard::jinja
