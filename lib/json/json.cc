#include "lib/json/json.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <cstdlib>

#include "absl/container/flat_hash_map.h"

#include "lib/base/strings.h"
#include "lib/json/write.h"

namespace trainyard {

Json::Json() = default;
Json::Json(bool value) : value_(value) {}
Json::Json(int64_t value) : value_(value) {}
Json::Json(uint64_t value) : value_(static_cast<int64_t>(value)) {
  if (value > INT64_MAX) value_ = BigInt{std::to_string(value)};
}
Json::Json(double value) : value_(value) {}
Json::Json(BigInt value) : value_(std::move(value)) {}
Json::Json(std::string value) : value_(std::move(value)) {}
Json::Json(std::string_view value) : value_(std::in_place_type<std::string>, value) {}
Json::Json(const char* value) : value_(std::in_place_type<std::string>, value) {}
Json::Json(Array items) : value_(std::move(items)) {}

Json::Json(const Json&) = default;
Json::Json(Json&&) noexcept = default;
Json::~Json() = default;

Json& Json::operator=(Json other) noexcept {  // NOLINT(bugprone-exception-escape): moves only.
  value_ = std::move(other.value_);
  CopyOrigin(other);
  return *this;
}

Json Json::Object(Members members) {
  Json object;
  object.value_.emplace<Members>(std::move(members));
  return object;
}

Json Json::Float32(float value) {
  double widened = value;
  char text[32];
  if (std::isfinite(value)) {
    std::from_chars(text, std::to_chars(text, std::end(text), value).ptr, widened);
  }
  return widened;
}

double Json::as_double() const {
  if (is_int()) return static_cast<double>(as_int());
  if (is_big_int()) return std::strtod(as_big_int().c_str(), nullptr);
  return std::get<double>(value_);
}

const Json::Array& Json::items() const {
  static const Array kNone;
  return is_array() ? std::get<Array>(value_) : kNone;
}

const Json::Members& Json::members() const {
  static const Members kNone;
  return is_object() ? std::get<Members>(value_) : kNone;
}

Json::Array& Json::mutable_items() {
  return is_array() ? std::get<Array>(value_) : value_.emplace<Array>();
}

Json::Members& Json::mutable_members() {
  return is_object() ? std::get<Members>(value_) : value_.emplace<Members>();
}

const Json* Json::Find(std::string_view key) const {
  for (const auto& [name, value] : members()) {
    if (name == key) return &value;
  }
  return nullptr;
}

Json* Json::Find(std::string_view key) { return const_cast<Json*>(std::as_const(*this).Find(key)); }

const Json& Json::operator[](std::string_view key) const {
  static const Json kNull;
  const Json* member = Find(key);
  return member != nullptr ? *member : kNull;
}

Json& Json::Slot(std::string_view key) {
  Json* member = Find(key);
  return member != nullptr ? *member : mutable_members().emplace_back(key, Json()).second;
}

bool Json::Erase(std::string_view key) {
  return is_object() && std::erase_if(mutable_members(), [&](const Member& member) {
                          return member.first == key;
                        }) > 0;
}

bool Json::operator==(const Json& other) const {
  if (is_number() && other.is_number() && (is_double() || other.is_double())) {
    const double a = as_double(), b = other.as_double();
    return a == b || (std::isnan(a) && std::isnan(b));
  }
  if (!is_object() || !other.is_object()) return value_ == other.value_;
  return members().size() == other.members().size() &&
         std::ranges::all_of(members(), [&](const Member& member) {
           const Json* twin = other.Find(member.first);
           return twin != nullptr && *twin == member.second;
         });
}

std::string Describe(const Json& value) {
  if (value.is_array()) return "a list";
  if (value.is_object()) return "an object";
  return value.is_string() ? Quote(value.as_string()) : ToJsonText(value);
}

Json Json::ObjectOfLast(Members members) {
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
  return Object(std::move(members));
}

bool IsOn(const Json& value) {
  return !value.is_null() && value != false && value != 0 && value != "" && value != Json::List();
}

std::vector<std::string> TextsOf(const Json& list) {
  std::vector<std::string> texts;
  for (const Json& item : list.items()) texts.emplace_back(TextOr(item));
  return texts;
}

}  // namespace trainyard
