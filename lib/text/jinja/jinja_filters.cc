#include <algorithm>
#include <cmath>

#include "lib/base/numbers.h"
#include "lib/base/python_regex.h"
#include "lib/base/utf8.h"
#include "lib/text/jinja/jinja_builtins.h"

namespace trainyard::jinja {
namespace {

// What "a.b" or an index names in an item; the item itself if there is no attribute.
Value AttributeOf(Runtime& run, Value item, const Value& attribute) {
  if (attribute.is_whole()) return run.Index(item, attribute);
  if (attribute.type != Value::kText) return item;
  for (const std::string_view part : Split(attribute.text, '.')) {
    item = run.Index(item, ParseInt(part) ? Value(*ParseInt(part)) : Value(part));
  }
  return item;
}

Arguments ArgumentsAfter(const Arguments& arguments, size_t skipped) {
  const Values& all = arguments.positional;
  return {{all.begin() + std::min(skipped, all.size()), all.end()}, arguments.named};
}

Value Select(Runtime& run, std::string_view name, const Value& value, const Arguments& arguments) {
  const size_t test_at = name.ends_with("attr") ? 1 : 0;
  const Value test = arguments.Get(test_at);
  const Arguments rest = ArgumentsAfter(arguments, test_at + 1);
  Values kept;
  for (const Value& item : run.Iterate(value.truthy() ? value : Value())) {
    const Value tested = test_at > 0 ? AttributeOf(run, item, arguments.Get(0)) : item;
    const bool passes =
        test.type == Value::kText ? ApplyTest(run, test.text, tested, rest) : tested.truthy();
    if (passes == name.starts_with("select")) kept.push_back(item);
  }
  return run.List(std::move(kept));
}

Value MapItems(Runtime& run, const Value& value, const Arguments& arguments) {
  const Value filter = arguments.Get(0), fallback = arguments.Get(SIZE_MAX, "default");
  if (filter.text == "map") return run.Fail("map within map is not supported");
  Values mapped;
  for (const Value& item : run.Iterate(value.truthy() ? value : Value())) {
    const Value one = filter.type == Value::kText
                          ? ApplyFilter(run, filter.text, item, ArgumentsAfter(arguments, 1))
                          : AttributeOf(run, item, arguments.Get(SIZE_MAX, "attribute"));
    mapped.push_back(one.type == Value::kUndefined && fallback.type != Value::kUndefined ? fallback
                                                                                         : one);
  }
  return run.List(std::move(mapped));
}

Value SortKey(Runtime& run, const Value& value, bool case_matters) {
  return value.type == Value::kText && !case_matters ? run.Text(LowerUtf8(value.text)) : value;
}

Value Sorted(Runtime& run, const Value& value, const Value& attribute, bool case_matters,
             bool reverse) {
  std::vector<std::pair<Value, Value>> keyed;
  for (const Value& item : run.Iterate(value))
    keyed.emplace_back(SortKey(run, AttributeOf(run, item, attribute), case_matters), item);
  std::ranges::stable_sort(keyed, [&](const auto& a, const auto& b) {
    return reverse ? run.Less(b.first, a.first) : run.Less(a.first, b.first);
  });
  Values items;
  for (const auto& [key, item] : keyed) items.push_back(item);
  return run.List(std::move(items));
}

Value Unique(Runtime& run, const Value& value, const Arguments& arguments) {
  const Value seen = run.List({}), kept = run.List({});
  for (const Value& item : run.Iterate(value)) {
    const Value key = SortKey(run, AttributeOf(run, item, arguments.Get(1, "attribute")),
                              arguments.Get(0, "case_sensitive").truthy());
    if (run.Contains(seen, key)) continue;
    seen.items->push_back(key);
    kept.items->push_back(item);
  }
  return kept;
}

Value Indent(Runtime& run, std::string_view text, const Arguments& arguments) {
  const Value width = arguments.Get(0, "width");
  const std::string_view margin =
      width.type == Value::kText
          ? width.text
          : run.Arithmetic("*", " ", width.is_whole() ? width : Value(int64_t{4})).text;
  std::string out(arguments.Get(1, "first").truthy() ? margin : "");
  bool first = true;
  for (const std::string_view line : Split(text, '\n')) {
    if (!run.Spend(1, margin.size())) break;
    if (!std::exchange(first, false))
      out.append("\n").append(!line.empty() || arguments.Get(2, "blank").truthy() ? margin : "");
    out += line;
  }
  return run.Text(std::move(out));
}

Value ToNumber(std::string_view name, const Value& value, const Value& fallback) {
  const std::optional<double> number =
      value.is_number() ? value.number()
                        : ParseDouble(value.type == Value::kText ? Trim(value.text) : "");
  if (name == "float")
    return number ? Value(*number) : fallback.type != Value::kUndefined ? fallback : Value(0.0);
  if (number && std::abs(*number) < 0x1p62)
    return value.type == Value::kInt ? value : Value(static_cast<int64_t>(*number));
  return fallback.type != Value::kUndefined ? fallback : Value(int64_t{0});
}

Value Sum(Runtime& run, const Value& value, const Arguments& arguments) {
  Value total = arguments.Get(1, "start");
  if (total.type == Value::kUndefined) total = int64_t{0};
  for (const Value& item : run.Iterate(value))
    total = run.Arithmetic("+", total, AttributeOf(run, item, arguments.Get(0, "attribute")));
  return total;
}

Value Format(Runtime& run, std::string_view pattern, const Arguments& arguments) {
  if (!arguments.named.empty() && !arguments.positional.empty())
    return run.Fail("format takes values by position or by name, not both");
  return FillPercents(run, pattern,
                      arguments.named.empty() ? run.List(arguments.positional, Value::kTuple)
                                              : CallFunction(run, "dict", arguments));
}

// The filter that lm-evaluation-harness adds.
Value RegexReplace(Runtime& run, std::string_view text, const Arguments& arguments) {
  constexpr size_t kStepsToCompile = 2000, kMaxText = 1 << 20;
  if (text.size() > kMaxText) return run.Fail(LimitError("regex_replace takes at most 1 MiB"));
  if (!run.Spend(kStepsToCompile + text.size())) return {};
  absl::StatusOr<std::string> replaced =
      ReplaceAsPython(text, arguments.Get(0, "pattern").text, arguments.Get(1, "repl").text,
                      arguments.Get(2, "count").whole, 16 * kMaxText);
  return replaced.ok() ? run.Text(*std::move(replaced)) : run.Fail(replaced.status());
}

std::optional<Value> ApplyListFilter(Runtime& run, std::string_view name, const Value& value,
                                     const Arguments& arguments) {
  if (name == "select" || name == "reject" || name == "selectattr" || name == "rejectattr")
    return Select(run, name, value, arguments);
  if (name == "map") return MapItems(run, value, arguments);
  if (name == "sum") return Sum(run, value, arguments);
  if (name == "unique") return Unique(run, value, arguments);
  if (name == "items")
    return value.type == Value::kUndefined ? run.List({}) : CallMethod(run, "items", value, {});
  if (name == "reverse") return run.Slice(value, {}, {}, int64_t{-1});
  if (name == "sort") {
    return Sorted(run, value, arguments.Get(2, "attribute"),
                  arguments.Get(1, "case_sensitive").truthy(),
                  arguments.Get(0, "reverse").truthy());
  }
  if (name == "dictsort") {
    return Sorted(
        run, CallMethod(run, "items", value, {}), int64_t{arguments.Get(1, "by").text == "value"},
        arguments.Get(0, "case_sensitive").truthy(), arguments.Get(2, "reverse").truthy());
  }
  if (name == "join") {
    const Value items = MapItems(run, value, {{}, {{"attribute", arguments.Get(1, "attribute")}}});
    return CallMethod(run, "join", run.Str(arguments.Get(0, "d")), {{items}});
  }
  if (name != "list" && name != "first" && name != "last" && name != "min" && name != "max")
    return std::nullopt;
  const std::span<const Value> items =
      run.Iterate(name[0] == 'm' ? Sorted(run, value, {}, false, name == "max") : value);
  if (name == "list") return run.List({items.begin(), items.end()});
  return items.empty() ? Value() : name == "last" ? items.back() : items.front();
}

}  // namespace

Value ApplyFilter(Runtime& run, std::string_view name, const Value& value,
                  const Arguments& arguments) {
  if (name == "trim") return CallMethod(run, "strip", run.Str(value), arguments);
  if (name == "length" || name == "count") {
    if (value.type != Value::kText)
      return value.is_sequence() ? std::ssize(*value.items) : std::ssize(run.Iterate(value));
    run.Spend(value.text.size() / 64);
    return static_cast<int64_t>(CountUtf8Chars(value.text));
  }
  if (name == "lower" || name == "upper" || name == "title" || name == "capitalize" ||
      name == "replace") {
    return CallMethod(run, name, run.Str(value), arguments);
  }
  if (name == "string" || name == "safe") return run.Str(value);
  if (name == "tojson") return DumpJson(run, value, arguments);
  if (name == "regex_replace") return RegexReplace(run, run.Str(value), arguments);
  if (name == "format") return Format(run, run.Str(value), arguments);
  if (name == "indent") return Indent(run, run.Str(value), arguments);
  if (name == "int" || name == "float") return ToNumber(name, value, arguments.Get(0, "default"));
  if (name == "abs")
    return run.Less(value, int64_t{0}) ? run.Arithmetic("-", int64_t{0}, value) : value;
  if (name == "default" || name == "d") {
    if (value.type != Value::kUndefined &&
        (value.truthy() || !arguments.Get(1, "boolean").truthy()))
      return value;
    const Value fallback = arguments.Get(0, "default_value");
    return fallback.type != Value::kUndefined || !arguments.positional.empty() ? fallback
                                                                               : Value("");
  }
  const std::optional<Value> listed = ApplyListFilter(run, name, value, arguments);
  return listed ? *listed : run.Fail("the filter ", Quote(name), " is not supported");
}

}  // namespace trainyard::jinja
