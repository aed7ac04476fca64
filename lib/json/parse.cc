#include "lib/json/parse.h"

#include <rapidjson/memorystream.h>
#include <rapidjson/reader.h>

#include <algorithm>
#include <cstdlib>

#include "absl/container/flat_hash_map.h"

#include "lib/base/numbers.h"
#include "lib/base/utf8.h"
#include "lib/io/text.h"

namespace trainyard {
namespace {

// Leaves each key at its first place, with its last value.
void MergeRepeatedKeys(Json::Members& members) {
  constexpr size_t kSearchedLinearly = 32;
  absl::flat_hash_map<std::string_view, size_t> places;
  if (members.size() > kSearchedLinearly) places.reserve(members.size());
  size_t kept = 0;
  for (size_t i = 0; i < members.size(); ++i) {
    if (kept != i) members[kept] = std::move(members[i]);
    const std::string& key = members[kept].first;
    size_t first = 0;
    if (members.size() > kSearchedLinearly) {
      first = places.try_emplace(key, kept).first->second;
    } else {
      while (members[first].first != key) ++first;
    }
    if (first == kept) {
      ++kept;
    } else {
      members[first].second = std::move(members[kept].second);
    }
  }
  members.resize(kept);
}

Json NumberFromText(std::string_view text) {
  if (const std::optional<int64_t> whole = ParseInt(text)) return *whole;
  if (text.find_first_not_of("-0123456789") == std::string_view::npos) {
    return Json::BigInt{std::string(text)};
  }
  const std::optional<double> real = ParseDouble(text);
  return real ? *real : std::strtod(std::string(text).c_str(), nullptr);  // Out of range.
}

// Receives RapidJSON's events. Finished values wait on a stack until their container closes.
class JsonBuilder : public rapidjson::BaseReaderHandler<rapidjson::UTF8<>, JsonBuilder> {
 public:
  JsonBuilder(std::string_view text, const rapidjson::MemoryStream& stream, int first_line)
      : text_(text), stream_(stream), line_(first_line), next_newline_(text.find('\n')) {
    values_.reserve(32);
    keys_.reserve(32);
  }

  bool Null() { return Add(Json()); }
  bool Bool(bool value) { return Add(value); }
  bool RawNumber(const char* text, size_t size, bool) { return Add(NumberFromText({text, size})); }
  bool String(const char* text, size_t size, bool) { return Add(std::string_view(text, size)); }
  bool Key(const char* text, size_t size, bool) {
    keys_.emplace_back(text, size);
    return true;
  }
  bool StartObject() { return ++depth_ <= kMaxNesting && Add(Json()); }
  bool StartArray() { return StartObject(); }

  bool EndObject(size_t count) {
    Json::Members& members = ContainerOfLast(count).mutable_members();
    members.reserve(count);
    for (size_t back = count; back > 0; --back) {
      members.emplace_back(std::move(*(keys_.end() - back)), std::move(*(values_.end() - back)));
    }
    MergeRepeatedKeys(members);
    keys_.resize(keys_.size() - count);
    return Close(count);
  }

  bool EndArray(size_t count) {
    ContainerOfLast(count).mutable_items().assign(std::make_move_iterator(values_.end() - count),
                                                  std::make_move_iterator(values_.end()));
    return Close(count);
  }

  bool is_too_large() const { return count_ > kMaxJsonValues; }
  Json Take() { return std::move(values_.front()); }

  // Offsets must not fall from call to call.
  int LineAt(size_t offset) {
    for (; next_newline_ < offset; next_newline_ = text_.find('\n', next_newline_ + 1)) ++line_;
    return line_;
  }

 private:
  bool Add(Json value) {
    values_.emplace_back(std::move(value)).set_line(LineAt(stream_.Tell()));
    return ++count_ <= kMaxJsonValues;
  }
  Json& ContainerOfLast(size_t count) { return values_[values_.size() - count - 1]; }
  bool Close(size_t count) {
    values_.resize(values_.size() - count);
    --depth_;
    return true;
  }

  std::string_view text_;
  const rapidjson::MemoryStream& stream_;
  int line_;
  size_t next_newline_;
  int depth_ = 0;
  size_t count_ = 0;
  std::vector<Json> values_;
  std::vector<std::string> keys_;
};

std::string ExplainJsonFault(rapidjson::ParseErrorCode code, std::string_view rest) {
  if (code == rapidjson::kParseErrorTermination) {
    return Cat("lists and objects nest deeper than the limit of ", kMaxNesting);
  }
  if (Trim(rest).empty()) return "the JSON stops before its end";
  if (!DecodeUtf8(rest).valid) return "the text is not UTF-8; save the file as UTF-8";
  const std::string found = Quote(rest.substr(0, std::min<size_t>(rest.find('\n', 1), 20)));
  switch (code) {
    case rapidjson::kParseErrorDocumentRootNotSingular:
      return Cat("the JSON value is followed by ", found);
    case rapidjson::kParseErrorObjectMissName:
      return Cat("expected a key in double quotes, found ", found);
    case rapidjson::kParseErrorObjectMissColon:
      return Cat("expected a colon, found ", found);
    case rapidjson::kParseErrorObjectMissCommaOrCurlyBracket:
      return Cat("expected a comma or }, found ", found);
    case rapidjson::kParseErrorArrayMissCommaOrSquareBracket:
      return Cat("expected a comma or ], found ", found);
    case rapidjson::kParseErrorStringUnicodeEscapeInvalidHex:
    case rapidjson::kParseErrorStringUnicodeSurrogateInvalid:
    case rapidjson::kParseErrorStringEscapeInvalid:
    case rapidjson::kParseErrorStringMissQuotationMark:
    case rapidjson::kParseErrorStringInvalidEncoding:
      return Cat("a string has a bad escape or a raw control character at ", found);
    default:
      return Cat("expected a JSON value, found ", found);
  }
}

}  // namespace

absl::StatusOr<Json> ParseJson(std::string_view text, std::string_view name, int first_line) {
  constexpr unsigned kFlags = rapidjson::kParseIterativeFlag |
                              rapidjson::kParseNumbersAsStringsFlag |
                              rapidjson::kParseNanAndInfFlag;
  // The text ends for the parser at a bad byte. Its own check of the encoding is far slower.
  rapidjson::MemoryStream stream(text.data(), ValidUtf8Bytes(text));
  JsonBuilder builder(text, stream, first_line);
  rapidjson::ParseResult result = rapidjson::Reader().Parse<kFlags>(stream, builder);
  if (result && stream.Tell() < text.size()) {  // RapidJSON takes a zero byte for the end.
    result.Set(rapidjson::kParseErrorDocumentRootNotSingular, stream.Tell());
  }
  if (result) return builder.Take();
  const size_t offset = std::min(result.Offset(), text.size());
  if (builder.is_too_large()) {
    return LimitError(name, ":", builder.LineAt(offset), ": one JSON value holds over ",
                      HumanCount(kMaxJsonValues), " others; for a table, use JSON lines");
  }
  return InvalidError(name, ":", builder.LineAt(offset), ": ",
                      ExplainJsonFault(result.Code(), text.substr(offset)));
}

absl::StatusOr<Json> ReadJsonFile(FileSystem& files, std::string_view path, size_t limit_bytes) {
  ASSIGN_OR_RETURN(const std::string text, ReadText(files, path, limit_bytes));
  RETURN_IF_ERROR(RefusePlaceholder(path, text));
  if (Trim(text).empty()) return InvalidError(path, ": is empty");
  return ParseJson(text, path);
}

}  // namespace trainyard
