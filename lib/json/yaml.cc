#include "lib/json/yaml.h"

#include <yaml.h>

#include <algorithm>
#include <charconv>
#include <cmath>

#include "absl/container/flat_hash_map.h"

#include "lib/base/numbers.h"
#include "lib/base/secrets.h"
#include "lib/base/utf8.h"
#include "lib/io/text.h"
#include "lib/json/parse.h"

namespace trainyard {
namespace {

constexpr std::string_view kSecretNeedsQuotes = ": a secret that starts with ! or * needs quotes";

bool IsYamlNull(std::string_view text) { return text.empty() || HasWord("~ null Null NULL", text); }

std::optional<Json> YamlNumber(std::string_view text) {
  const bool negative = text.starts_with('-');
  if (negative || text.starts_with('+')) text.remove_prefix(1);
  if (HasWord(".inf .Inf .INF", text)) return Json(negative ? -HUGE_VAL : HUGE_VAL);
  if (HasWord(".nan .NaN .NAN", text)) return Json(std::nan(""));
  if (text.find_first_of("0123456789.") != 0) return std::nullopt;
  const std::string digits = ReplaceAll(text, "_", "");
  const bool whole = digits.find_first_not_of("0123456789") == std::string::npos;
  const int base = digits.starts_with("0x")           ? 16
                   : digits.starts_with("0b")         ? 2
                   : whole && digits.starts_with('0') ? 8
                                                      : 10;
  if (base == 10 && !whole) {
    const std::optional<double> real = ParseDouble(digits);
    return real ? std::optional<Json>(Json(negative ? -*real : *real)) : std::nullopt;
  }
  int64_t value = 0;
  const char* end = digits.data() + digits.size();
  const auto read = std::from_chars(digits.data() + (whole ? 0 : 2), end, value, base);
  if (read.ptr != end) return std::nullopt;
  if (read.ec == std::errc()) return Json(negative ? -value : value);
  if (base != 10) return std::nullopt;
  return Json(Json::BigInt{Cat(negative ? "-" : "", digits)});
}

// PyYAML's floats have a dot, and a sign in their exponent. Trainers convert the others, such as
// 2e-5, only where they want a number.
bool IsTextThatLooksLikeFloat(std::string_view text, std::string_view key) {
  constexpr size_t kShortCommitId = 7;
  const size_t exponent = text.find_first_of("eE");
  if (exponent == std::string_view::npos) return false;
  const bool has_dot = text.find('.') != std::string_view::npos;
  const bool has_sign = text.find_first_of("+-", exponent) != std::string_view::npos;
  if (has_dot && has_sign) return false;
  return KeyNamesText(key) || (!has_dot && !has_sign && text.size() >= kShortCommitId);
}

Json PlainScalar(std::string_view text, std::string_view key) {
  if (IsYamlNull(text)) return {};
  if (HasWord("true True TRUE yes Yes YES on On ON", text)) return true;
  if (HasWord("false False FALSE no No NO off Off OFF", text)) return false;
  std::optional<Json> number = YamlNumber(text);
  if (number && number->is_double() && IsTextThatLooksLikeFloat(text, key)) return text;
  return number ? *std::move(number) : Json(text);
}

std::string_view YamlView(const yaml_char_t* text) {
  return text == nullptr ? "" : reinterpret_cast<const char*>(text);
}

constexpr std::string_view kAnyParent = "&";

// For the slips that come of pasting, which are hard to see. `line` is where parsing failed.
std::string_view AdviceOnYaml(std::string_view text, std::string_view line) {
  if (line.find('\t') < line.find_first_not_of(" \t")) return "; indent with spaces, not tabs";
  if (line.starts_with("```")) return "; delete Markdown's ``` lines";
  return text.find("\u00A0") != std::string_view::npos
             ? "; the file has no-break spaces (U+00A0), which YAML does not take for spaces"
             : "";
}

class YamlReader {
 public:
  YamlReader(std::string_view text, std::string_view name, const YamlOptions& options)
      : text_(text), name_(name), options_(options) {
    yaml_parser_initialize(&parser_);
    yaml_parser_set_input_string(&parser_, reinterpret_cast<const unsigned char*>(text.data()),
                                 text.size());
  }
  ~YamlReader() {
    yaml_event_delete(&event_);
    yaml_parser_delete(&parser_);
  }

  absl::StatusOr<std::vector<Json>> Documents() {
    std::vector<Json> documents;
    do {
      RETURN_IF_ERROR(Advance());
      if (event_.type != YAML_DOCUMENT_START_EVENT) continue;
      RETURN_IF_ERROR(Advance());
      ASSIGN_OR_RETURN(Json document, Node(0, false, ""));
      if (!document.is_null()) documents.push_back(std::move(document));
    } while (event_.type != YAML_STREAM_END_EVENT);
    return documents;
  }

 private:
  int line() const { return static_cast<int>(event_.start_mark.line) + options_.first_line; }
  std::string place() const { return Cat(name_, ":", line()); }
  std::string_view scalar() const {
    return {reinterpret_cast<const char*>(event_.data.scalar.value), event_.data.scalar.length};
  }

  absl::Status Advance() {
    yaml_event_delete(&event_);
    if (yaml_parser_parse(&parser_, &event_)) return absl::OkStatus();
    if (parser_.error == YAML_READER_ERROR) {
      const size_t at =
          std::ranges::count(text_.substr(0, parser_.problem_offset), '\n') + options_.first_line;
      return InvalidError(name_, ":", at, ": ",
                          IsValidUtf8(text_) ? "the text holds a control character" : kNotUtf8);
    }
    const std::vector<std::string_view> lines = Split(text_, '\n');
    const size_t at = parser_.problem_mark.line;
    return InvalidError(name_, ":", at + options_.first_line, ": ",
                        parser_.problem ? parser_.problem : "bad YAML", parser_.context ? " " : "",
                        parser_.context ? parser_.context : "",
                        AdviceOnYaml(text_, at < lines.size() ? lines[at] : ""));
  }

  // Counts `value` and what it holds against the limits.
  absl::Status Charge(const Json& value, int depth) {
    if (value.is_string()) text_bytes_ += value.as_string().size();
    if (depth > kMaxNesting) {
      return LimitError(place(), ": lists and objects nest deeper than the limit of ", kMaxNesting);
    }
    if (++values_ > kMaxYamlValues || text_bytes_ > kMaxYamlTextBytes) {
      return LimitError(place(), ": with its aliases expanded, the YAML is over the limit of ",
                        HumanCount(kMaxYamlValues), " values or ", HumanBytes(kMaxYamlTextBytes));
    }
    for (const Json& item : value.items()) RETURN_IF_ERROR(Charge(item, depth + 1));
    for (const auto& [key, member] : value.members()) {
      text_bytes_ += key.size();
      RETURN_IF_ERROR(Charge(member, depth + 1));
    }
    return absl::OkStatus();
  }

  // The node that starts at the current event, under the key `parent`.
  absl::StatusOr<Json> Node(int depth, bool as_text, std::string_view parent) {
    if (event_.type == YAML_ALIAS_EVENT) return Alias(depth, parent);
    RETURN_IF_ERROR(Charge(Json(), depth));
    // Scalars, lists and mappings keep these two fields at the same place.
    const std::string anchor(YamlView(event_.data.scalar.anchor));
    const std::string tag =
        ReplaceAll(YamlView(event_.data.scalar.tag), "tag:yaml.org,2002:", "!!");
    const bool is_kept = tag == options_.kept_tag && event_.type == YAML_SCALAR_EVENT;
    if (!is_kept && !tag.empty() &&
        !HasWord("! !!str !!int !!float !!bool !!null !!seq !!map !!python/tuple", tag)) {
      if (IsSecretName(parent)) return InvalidError(place(), kSecretNeedsQuotes);
      return UnsupportedError(place(), ": the tag ", Quote(tag), " is not plain data");
    }
    const int first_line = line();
    const std::string_view key = parent;
    if (!anchor.empty()) parent = kAnyParent;
    ASSIGN_OR_RETURN(Json value, event_.type == YAML_SCALAR_EVENT ? Scalar(tag, as_text, key)
                                 : event_.type == YAML_SEQUENCE_START_EVENT
                                     ? List(depth, as_text, parent)
                                     : Map(depth, as_text, parent));
    value.set_line(first_line);
    if (!anchor.empty()) {
      RETURN_IF_ERROR(Charge(value, depth));
      anchors_[anchor] = value;
    }
    return value;
  }

  absl::StatusOr<Json> Alias(int depth, std::string_view parent) {
    const std::string anchor(YamlView(event_.data.alias.anchor));
    const auto found = anchors_.find(anchor);
    if (found == anchors_.end()) {
      if (IsSecretName(parent)) return InvalidError(place(), kSecretNeedsQuotes);
      return InvalidError(place(), ": the alias *", anchor, " has no finished anchor before it");
    }
    RETURN_IF_ERROR(Charge(found->second, depth));
    return found->second;
  }

  absl::StatusOr<Json> Scalar(std::string_view tag, bool as_text, std::string_view key) const {
    if (!tag.empty() && tag == options_.kept_tag)
      return Json::Object({{std::string(tag), scalar()}});
    const bool typed = tag.empty() ? event_.data.scalar.style == YAML_PLAIN_SCALAR_STYLE
                                   : tag != "!!str" && tag != "!";
    if (!typed || (as_text && !IsYamlNull(scalar()))) return Json(scalar());
    return PlainScalar(scalar(), tag.empty() ? key : "");
  }

  absl::StatusOr<Json> List(int depth, bool as_text, std::string_view parent) {
    Json list = Json::List();
    while (true) {
      RETURN_IF_ERROR(Advance());
      if (event_.type == YAML_SEQUENCE_END_EVENT) return list;
      ASSIGN_OR_RETURN(Json item, Node(depth + 1, as_text, parent));
      list.Push(std::move(item));
    }
  }

  bool KeepsText(std::string_view parent, std::string_view key) const {
    return std::ranges::any_of(options_.text_keys, [&](std::string_view path) {
      const size_t dot = path.find('.');
      if (dot == std::string_view::npos) return path == key;
      return path.substr(dot + 1) == key && (parent == kAnyParent || path.substr(0, dot) == parent);
    });
  }

  absl::StatusOr<Json> Map(int depth, bool as_text, std::string_view parent) {
    Json::Members members;
    Json::Array merged;
    absl::flat_hash_map<std::string, size_t> places;
    while (true) {
      RETURN_IF_ERROR(Advance());
      if (event_.type == YAML_MAPPING_END_EVENT) break;
      if (event_.type != YAML_SCALAR_EVENT) {
        return InvalidError(place(), ": a key must be text; quote a value that starts with { or [");
      }
      std::string key(scalar());
      const std::string key_place = place();
      const bool merges = key == "<<" && event_.data.scalar.style == YAML_PLAIN_SCALAR_STYLE;
      RETURN_IF_ERROR(Advance());
      const bool is_anchor =
          event_.type != YAML_ALIAS_EVENT && event_.data.scalar.anchor != nullptr;
      const bool keeps_text = as_text || KeepsText(is_anchor ? kAnyParent : parent, key);
      ASSIGN_OR_RETURN(Json value, Node(depth + 1, keeps_text, merges ? parent : key));
      if (merges) {
        for (const Json& base : AsList(value)) {
          if (!base.is_object()) return InvalidError(key_place, ": << takes mappings only");
          merged.push_back(base);
        }
      } else if (const auto [at, added] = places.try_emplace(key, members.size()); added) {
        members.emplace_back(std::move(key), std::move(value));
      } else {
        const std::string repeat = Cat(key_place, ": the key ", Quote(key), " is repeated");
        if (options_.warnings == nullptr) return InvalidError(repeat);
        options_.warnings->push_back(Cat(repeat, "; its last value is used"));
        members[at->second].second = std::move(value);
      }
    }
    for (const Json& base : merged) {
      for (const Json::Member& member : base.members()) {
        if (places.try_emplace(member.first, 0).second) members.push_back(member);
      }
    }
    return Json::Object(std::move(members));
  }

  std::string_view text_, name_;
  const YamlOptions& options_;
  yaml_parser_t parser_{};
  yaml_event_t event_{};
  absl::flat_hash_map<std::string, Json> anchors_;
  size_t values_ = 0, text_bytes_ = 0;
};

}  // namespace

bool KeyNamesText(std::string_view key) {
  return key.starts_with("revision") || key.ends_with("run_id") || key.ends_with("model_id") ||
         HasWord(
             "name names revision commit branch dir path file project entity group tag tags notes "
             "prefix suffix",
             key.substr(key.rfind('_') + 1));
}

absl::StatusOr<std::vector<Json>> ParseYaml(std::string_view text, std::string_view name,
                                            const YamlOptions& options) {
  if (text.empty()) return std::vector<Json>();
  return YamlReader(text, name, options).Documents();
}

absl::StatusOr<Json> ReadYamlFile(FileSystem& files, std::string_view path,
                                  const YamlOptions& options) {
  ASSIGN_OR_RETURN(const std::string text, ReadText(files, path, kMaxConfigBytes));
  if (Trim(text).starts_with('{') || Trim(text).starts_with('[')) {
    absl::StatusOr<Json> json = ParseJson(text, path);
    if (json.ok() || path.ends_with(".json")) return json;
  }
  ASSIGN_OR_RETURN(std::vector<Json> documents, ParseYaml(text, path, options));
  if (documents.empty()) return InvalidError(path, ": is empty");
  if (documents.size() > 1) {
    return InvalidError(path, ":", documents[1].line(), ": expected one document, found a second");
  }
  return std::move(documents.front());
}

}  // namespace trainyard
