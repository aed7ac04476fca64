// Methods of text and dicts, global functions, and tests.

#include <algorithm>

#include "absl/time/clock.h"
#include "absl/time/time.h"

#include "lib/base/regex.h"
#include "lib/base/utf8.h"
#include "lib/text/jinja/jinja_builtins.h"

namespace trainyard::jinja {
namespace {

constexpr size_t kNotFound = std::string_view::npos;

Value Strip(std::string_view name, std::string_view text, const Value& characters) {
  std::vector<char32_t> given;
  for (std::string_view rest = characters.text; !rest.empty();
       rest.remove_prefix(DecodeUtf8(rest).size)) {
    given.push_back(DecodeUtf8(rest).code);
  }
  std::ranges::sort(given);
  const auto strips = [&](char32_t code) {
    return characters.type == Value::kText ? std::ranges::binary_search(given, code)
                                           : IsPythonSpace(code);
  };
  if (name != "rstrip") text = StripStart(text, strips);
  return name == "lstrip" ? text : StripEnd(text, strips);
}

Values SplitText(Runtime& run, std::string_view text, std::string_view separator, int64_t limit,
                 bool from_right) {
  Values parts;
  for (size_t at = 0;
       limit-- != 0 &&
       (at = from_right ? text.rfind(separator) : text.find(separator)) != kNotFound &&
       run.Spend(1, sizeof(Value));) {
    const std::string_view before = text.substr(0, at), after = text.substr(at + separator.size());
    parts.emplace_back(from_right ? after : before);
    text = from_right ? before : after;
  }
  parts.emplace_back(text);
  if (from_right) std::ranges::reverse(parts);
  return parts;
}

Values SplitAtSpaces(Runtime& run, std::string_view text, int64_t limit) {
  Values parts;
  while (!(text = StripStart(text, IsPythonSpace)).empty() && run.Spend(1, sizeof(Value)))
    parts.emplace_back(limit-- == 0 ? std::exchange(text, {}) : TakePythonWord(text));
  return parts;
}

Value JoinTexts(Runtime& run, std::span<const Value> parts, std::string_view separator) {
  std::string joined;
  for (const Value& part : parts) {
    const std::string_view text = run.Str(part);
    if (!run.Spend(0, text.size() + separator.size())) break;
    joined.append(&part == parts.data() ? "" : separator).append(text);
  }
  return run.Text(std::move(joined));
}

Value ChangeCase(Runtime& run, std::string_view name, std::string_view text) {
  if (name == "lower") return run.Text(LowerUtf8(text));
  if (name == "upper") return run.Text(UpperUtf8(text));
  std::string changed;
  while (!text.empty()) {  // A capital, and the rest of its word or of the text.
    static const Regex word = *Regex::Compile(R"((?s)^(?:\p{L&}+|.))");
    const size_t first = DecodeUtf8(text).size;
    const size_t end =
        name == "title" ? word.Find(text).value_or(Regex::Span{0, first}).end : text.size();
    changed += UpperUtf8(text.substr(0, first)) + LowerUtf8(text.substr(first, end - first));
    text.remove_prefix(end);
  }
  return run.Text(std::move(changed));
}

Value FormatText(Runtime& run, std::string_view pattern, const Arguments& arguments) {
  const Values parts = SplitText(run, pattern, "{}", -1, false);
  Values filled;
  for (size_t i = 0; i < parts.size(); ++i) {
    if (parts[i].text.find_first_of("{}") != kNotFound)
      return run.Fail("format is supported only with plain {}");
    if (i > 0) filled.push_back(arguments.Get(i - 1));
    filled.push_back(parts[i]);
  }
  return JoinTexts(run, filled, "");
}

Value TextMethod(Runtime& run, std::string_view name, std::string_view text,
                 const Arguments& arguments) {
  const Value first = arguments.Get(0, "sep");
  run.Spend(text.size() / 64);
  if (name == "strip" || name == "lstrip" || name == "rstrip") return Strip(name, text, first);
  if (name == "lower" || name == "upper" || name == "title" || name == "capitalize")
    return ChangeCase(run, name, text);
  if (name == "join") return JoinTexts(run, run.Iterate(first), text);
  if (name == "format") return FormatText(run, text, arguments);
  if (name == "isdigit") return !text.empty() && text.find_first_not_of("0123456789") == kNotFound;
  if (name == "splitlines") {
    return run.List(
        text.empty()
            ? Values()
            : SplitText(run, text.substr(0, text.size() - text.ends_with('\n')), "\n", -1, false));
  }
  if ((name == "startswith" || name == "endswith") && arguments.positional.size() == 1) {
    return std::ranges::any_of(
        first.is_sequence() ? *first.items : Values{first}, [&](const Value& part) {
          return name == "startswith" ? text.starts_with(part.text) : text.ends_with(part.text);
        });
  }
  const Value most = name == "replace" ? arguments.Get(2, "count") : arguments.Get(1, "maxsplit");
  const int64_t limit = most.is_whole() ? std::max<int64_t>(most.whole, -1) : -1;
  if (name == "split" && first.type <= Value::kNone)
    return run.List(SplitAtSpaces(run, text, limit));
  if (first.type == Value::kText && !first.text.empty()) {
    if (name == "split" || name == "rsplit")
      return run.List(SplitText(run, text, first.text, limit, name == "rsplit"));
    if (name == "replace")
      return JoinTexts(run, SplitText(run, text, first.text, limit, false),
                       run.Str(arguments.Get(1)));
    if (name == "count") return std::ssize(SplitText(run, text, first.text, -1, false)) - 1;
    if (name == "removeprefix")
      return text.substr(text.starts_with(first.text) ? first.text.size() : 0);
    if (name == "removesuffix")
      return text.substr(0, text.size() - (text.ends_with(first.text) ? first.text.size() : 0));
    if ((name == "find" || name == "rfind" || name == "index") &&
        arguments.positional.size() == 1) {
      const size_t at = name == "rfind" ? text.rfind(first.text) : text.find(first.text);
      if (at == kNotFound && name == "index")
        return run.Fail(Quote(first.text), " is not in the text");
      return at == kNotFound ? int64_t{-1}
                             : static_cast<int64_t>(CountUtf8Chars(text.substr(0, at)));
    }
  }
  return run.Fail("the method ", Quote(name),
                  " of text is not supported, or not with these arguments");
}

Value Range(Runtime& run, const Values& bounds) {
  constexpr int64_t kLimit = 100'000;  // As in Jinja's sandbox.
  const auto is_fair = [](const Value& bound) {
    return bound.is_whole() && std::abs(bound.number()) < 1e15;
  };
  if (bounds.empty() || bounds.size() > 3 || !std::ranges::all_of(bounds, is_fair))
    return run.Fail("range takes 1 to 3 integers");
  const int64_t stop = bounds[bounds.size() > 1].whole,
                step = bounds.size() == 3 ? bounds[2].whole : 1;
  Values numbers;
  for (int64_t i = bounds.size() > 1 ? bounds[0].whole : 0; step < 0 ? i > stop : i < stop;
       i += step) {
    if (std::ssize(numbers) == kLimit)
      return run.Fail(LimitError("a range has over ", kLimit, " items"));
    numbers.emplace_back(i);
  }
  return run.List(std::move(numbers));
}

}  // namespace

Value CallMethod(Runtime& run, std::string_view name, const Value& object,
                 const Arguments& arguments) {
  if (object.type == Value::kText) return TextMethod(run, name, object.text, arguments);
  if (object.type == Value::kUndefined) return run.Index(object, name);
  if (object.is_sequence() && (name == "index" || name == "count") &&
      arguments.positional.size() == 1) {
    const auto is_it = [&](const Value& item) { return run.Equal(item, arguments.Get(0)); };
    if (name == "count") return int64_t{std::ranges::count_if(*object.items, is_it)};
    const auto found = std::ranges::find_if(*object.items, is_it);
    if (found != object.items->end()) return int64_t{found - object.items->begin()};
    return run.Fail(Quote(run.Str(arguments.Get(0))), " is not in the list");
  }
  if (object.type == Value::kDict && name == "get") {
    const Value* member = run.Member(object, arguments.Get(0));
    return member != nullptr                 ? *member
           : arguments.positional.size() > 1 ? arguments.Get(1)
                                             : Value::kNone;
  }
  if (object.type == Value::kDict && (name == "items" || name == "keys" || name == "values")) {
    Values listed;
    for (size_t i = 0; i < object.items->size(); i += 2) {
      const Value key = (*object.items)[i], value = (*object.items)[i + 1];
      listed.push_back(name == "items"  ? run.List({key, value}, Value::kTuple)
                       : name == "keys" ? key
                                        : value);
    }
    return run.List(std::move(listed));
  }
  return run.Fail("the method ", Quote(name), " of ", object.type_name(), " is not supported");
}

bool IsFunction(std::string_view name) {
  return name == "raise_exception" || name == "strftime_now" || name == "range" ||
         name == "namespace" || name == "dict";
}

Value CallFunction(Runtime& run, std::string_view name, const Arguments& arguments) {
  if (!IsFunction(name)) return run.Fail("the function ", Quote(name), " is not supported");
  if (name == "range") return Range(run, arguments.positional);
  if (name == "raise_exception")
    return run.Fail(absl::AbortedError(AbslView(run.Str(arguments.Get(0, "message")))));
  if (name == "strftime_now") {
    const std::string_view format = run.Str(arguments.Get(0)).substr(0, 256);
    return run.Text(absl::FormatTime(AbslView(format), absl::Now(), absl::LocalTimeZone()));
  }
  const Value from = arguments.Get(0);
  const Value made = run.List(from.type == Value::kDict ? *from.items : Values(),
                              name == "dict" ? Value::kDict : Value::kNamespace);
  for (const auto& [key, value] : arguments.named) run.SetMember(made, key, value);
  return made;
}

std::optional<bool> Compare(Runtime& run, std::string_view operation, const Value& a,
                            const Value& b) {
  if (operation == "==" || operation == "eq" || operation == "equalto") return run.Equal(a, b);
  if (operation == "!=" || operation == "ne") return !run.Equal(a, b);
  if (operation == "in") return run.Contains(b, a);
  if (operation == "<" || operation == "lt") return run.Less(a, b);
  if (operation == ">" || operation == "gt") return run.Less(b, a);
  if (operation == "<=" || operation == "le") return !run.Less(b, a);
  if (operation == ">=" || operation == "ge") return !run.Less(a, b);
  return std::nullopt;
}

bool ApplyTest(Runtime& run, std::string_view name, const Value& value,
               const Arguments& arguments) {
  const Value other = arguments.Get(0);
  if (name == "defined") return value.type != Value::kUndefined;
  constexpr std::pair<std::string_view, Value::Type> kTypes[] = {
      {"undefined", Value::kUndefined}, {"none", Value::kNone},     {"boolean", Value::kBool},
      {"integer", Value::kInt},         {"float", Value::kFloat},   {"string", Value::kText},
      {"mapping", Value::kDict},        {"callable", Value::kMacro}};
  for (const auto& [test, type] : kTypes) {
    if (name == test) return value.type == type;
  }
  if (name == "number") return value.is_number();
  if (name == "true" || name == "false")
    return value.type == Value::kBool && value.truthy() == (name == "true");
  if (name == "iterable" || name == "sequence") {
    return value.type == Value::kUndefined ||
           (value.type >= Value::kText && value.type <= Value::kDict);
  }
  if (name == "sameas")
    return value.type == other.type && value.items == other.items && run.Equal(value, other);
  if (name == "odd" || name == "even" || name == "divisibleby") {
    return run.Arithmetic("%", value, name == "divisibleby" ? other : Value(int64_t{2})).truthy() ==
           (name == "odd");
  }
  const std::optional<bool> compared = Compare(run, name, value, other);
  return compared ? *compared : run.Fail("the test ", Quote(name), " is not supported").truthy();
}

}  // namespace trainyard::jinja
