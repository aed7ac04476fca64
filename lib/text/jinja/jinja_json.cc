// The two tojson filters, which are Python's json.dumps.

#include <algorithm>

#include "absl/strings/str_format.h"

#include "lib/base/utf8.h"
#include "lib/json/parse.h"
#include "lib/json/write.h"
#include "lib/text/jinja/jinja_builtins.h"

namespace trainyard::jinja {
namespace {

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

}  // namespace

Value DumpJson(Runtime& run, const Value& value, const Arguments& arguments) {
  return JsonDumper(run, arguments).Dump(value);
}

Value HtmlSafeJson(Runtime& run, const Value& value, const Arguments& arguments) {
  std::string text(
      JsonDumper(run, {{true, arguments.Get(0, "indent"), {}, true}}).Dump(value).text);
  for (const char mark : std::string_view("<>&'"))
    text = ReplaceAll(text, {&mark, 1}, absl::StrFormat("\\u%04x", mark));
  return run.Text(std::move(text));
}

}  // namespace trainyard::jinja
