#include <algorithm>
#include <cmath>

#include "absl/strings/str_format.h"

#include "lib/base/numbers.h"
#include "lib/base/python_regex.h"
#include "lib/base/utf8.h"
#include "lib/json/parse.h"
#include "lib/json/write.h"
#include "lib/text/jinja/jinja_builtins.h"

namespace trainyard::jinja {
namespace {

// Python's json.dumps, as transformers' tojson calls it.
class JsonDumper {
 public:
  JsonDumper(Runtime& run, const Arguments& arguments)
      : run_(run),
        ascii_(arguments.Get(0, "ensure_ascii").truthy()),
        sorted_(arguments.Get(3, "sort_keys").truthy()) {
    const Value indent = arguments.Get(1, "indent"), separators = arguments.Get(2, "separators");
    if (indent.is_whole()) indent_ = std::clamp<int64_t>(indent.whole, 0, 100);
    if (indent_) comma_ = ",";
    if (!separators.is_sequence() || separators.items->size() != 2) return;
    comma_ = separators.items->front().text;
    colon_ = separators.items->back().text;
  }

  Value Dump(const Value& value) {
    Append(value, 0);
    return run_.Text(std::move(out_));
  }

 private:
  void AppendText(std::string_view text) {
    std::string quoted;
    AppendJsonString(text, quoted);
    for (std::string_view rest = quoted; !rest.empty();) {
      const Utf8Char next = DecodeUtf8(rest);
      const size_t size = rest.starts_with("\\u") ? 6 : rest[0] == '\\' ? 2 : next.size;
      const std::string_view unit = rest.substr(0, size);
      if (ascii_ && next.code >= 0x10000) {
        absl::StrAppendFormat(&out_, "\\u%04x\\u%04x", 0xD7C0 + (next.code >> 10),
                              0xDC00 + (next.code & 0x3FF));
      } else if (ascii_ && next.code >= 0x7F) {
        absl::StrAppendFormat(&out_, "\\u%04x", uint32_t{next.code});
      } else {
        out_ += unit == "\\u0008" ? "\\b" : unit == "\\u000c" ? "\\f" : unit;
      }
      rest.remove_prefix(size);
    }
  }

  void Append(const Value& value, size_t depth) {
    if (depth > kMaxNesting) run_.Fail("a value nests too deeply");
    if (!run_.Spend(
            1, value.text.size() + comma_.size() + colon_.size() + depth * indent_.value_or(0)))
      return;
    if (value.type == Value::kText) return AppendText(value.text);
    if (value.type == Value::kNone || value.is_number()) {
      out_ += value.type == Value::kNone ? "null" : Lower(run_.Str(value));
      return;
    }
    if (!value.is_sequence() && value.type != Value::kDict)
      return void(run_.Fail("tojson cannot write ", value.type_name()));
    const bool is_dict = value.type == Value::kDict;
    const std::span<const Value> entries = run_.Iterate(
        is_dict && sorted_ ? ApplyFilter(run_, "sort", value, {{false, true}}) : value);
    const auto new_line = [&](size_t level) {
      if (indent_ && !entries.empty()) out_.append("\n").append(level * *indent_, ' ');
    };
    out_ += is_dict ? '{' : '[';
    for (const Value& entry : entries) {
      if (&entry != entries.data()) out_ += comma_;
      new_line(depth + 1);
      if (is_dict) AppendText(run_.Str(entry));
      if (is_dict) out_ += colon_;
      Append(is_dict ? run_.Index(value, entry) : entry, depth + 1);
    }
    new_line(depth);
    out_ += is_dict ? '}' : ']';
  }

  Runtime& run_;
  bool ascii_, sorted_;
  std::optional<size_t> indent_;
  std::string_view comma_ = ", ", colon_ = ": ";
  std::string out_;
};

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

Value HtmlSafeJson(Runtime& run, const Value& value, const Arguments& arguments) {
  std::string text(
      JsonDumper(run, {{true, arguments.Get(0, "indent"), {}, true}}).Dump(value).text);
  for (const char mark : std::string_view("<>&'"))
    text = ReplaceAll(text, {&mark, 1}, absl::StrFormat("\\u%04x", mark));
  return run.Text(std::move(text));
}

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
  if (name == "tojson") return JsonDumper(run, arguments).Dump(value);
  if (name == "regex_replace") return RegexReplace(run, run.Str(value), arguments);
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
