#pragma once

#include <concepts>
#include <cstdint>
#include <initializer_list>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

namespace trainyard {

// A JSON value: the shape of every record, and of every config whatever its syntax.
//
// Objects keep their order and are searched linearly; to use a large one, walk members().
// Integers keep every digit. The as_* methods need the right type; items() and members() are
// simply empty for another.
class Json {
 public:
  using Array = std::vector<Json>;
  using Member = std::pair<std::string, Json>;
  using Members = std::vector<Member>;
  // A whole number that int64_t cannot hold.
  struct BigInt {
    std::string digits;
    bool operator==(const BigInt&) const = default;
  };

  // Implicit, so that records read well: Json::Object({{"kind", "rule"}, {"step", 3}}).
  Json();
  Json(std::nullptr_t) : Json() {}
  Json(bool value);
  Json(int64_t value);
  Json(uint64_t value);
  template <std::integral T>
  Json(T value) : Json(static_cast<int64_t>(value)) {}
  Json(double value);
  Json(BigInt value);
  Json(std::string value);
  Json(std::string_view value);
  Json(const char* value);
  Json(const void*) = delete;  // Other pointers would become true.
  Json(Array items);
  template <typename T>
  Json(const std::optional<T>& value) : Json(value ? Json(*value) : Json()) {}

  Json(const Json&);
  Json(Json&&) noexcept;
  Json& operator=(Json other) noexcept;  // By value, so that a part may replace its whole.
  ~Json();

  static Json Object(Members members = {});  // Keys must be distinct.
  // The same, but a repeated key stays at its first place, with its last value.
  static Json ObjectOfLast(Members members);
  static Json List(Array items = {}) { return {std::move(items)}; }
  template <typename Range>
  static Json ListOf(const Range& values) {
    return Array(std::begin(values), std::end(values));
  }
  // The shortest decimal that reads back as this float32: 0.1, not 0.10000000149011612.
  static Json Float32(float value);

  bool is_null() const { return Holds<std::monostate>(); }
  bool is_bool() const { return Holds<bool>(); }
  bool is_int() const { return Holds<int64_t>(); }
  bool is_big_int() const { return Holds<BigInt>(); }
  bool is_double() const { return Holds<double>(); }
  bool is_number() const { return is_int() || is_double() || is_big_int(); }
  bool is_string() const { return Holds<std::string>(); }
  bool is_array() const { return Holds<Array>(); }
  bool is_object() const { return Holds<Members>(); }

  bool as_bool() const { return std::get<bool>(value_); }
  int64_t as_int() const { return std::get<int64_t>(value_); }
  double as_double() const;  // Of any number.
  const std::string& as_big_int() const { return std::get<BigInt>(value_).digits; }
  const std::string& as_string() const { return std::get<std::string>(value_); }

  const Array& items() const;
  const Members& members() const;
  // These first turn a value of another type into an empty array or object.
  Array& mutable_items();
  Members& mutable_members();

  // Null if this is no object or lacks the key.
  const Json* Find(std::string_view key) const;
  Json* Find(std::string_view key);
  // The member, or a null value: record["train"]["lora_r"].
  const Json& operator[](std::string_view key) const;

  // The member, added as null if absent. Adding invalidates references to other members.
  Json& Slot(std::string_view key);
  void Set(std::string_view key, Json value) { Slot(key) = std::move(value); }
  bool Erase(std::string_view key);
  void Push(Json item) { mutable_items().push_back(std::move(item)); }

  // Where a value came from. Of a setting, that decides what may overrule it.
  enum class Origin : uint8_t {
    kDerived,   // Our code made it.
    kFile,      // A parser read it.
    kChange,    // --set, --sweep, or another option.
    kDefaults,  // --defaults.
    kTrainer,   // The trainer's own default.
  };
  Origin origin() const { return origin_; }
  // The line of its file, from 1; 0 if that is not known.
  int line() const { return line_; }
  void set_origin(Origin origin, int line = 0) { origin_ = origin, line_ = line; }
  void set_line(int line) { set_origin(Origin::kFile, line); }
  void CopyOrigin(const Json& other) { set_origin(other.origin_, other.line_); }

  // Ignores origins and the order of members, and takes 1 and 1.0 as equal.
  bool operator==(const Json& other) const;

 private:
  template <typename T>
  bool Holds() const {
    return std::holds_alternative<T>(value_);
  }

  std::variant<std::monostate, bool, int64_t, double, BigInt, std::string, Array, Members> value_;
  int line_ = 0;
  Origin origin_ = Origin::kDerived;
};

// For messages: a scalar as it is written, otherwise "a list" or "an object".
std::string Describe(const Json& value);

// The value, or `fallback` if it is absent or of another type.
inline bool BoolOr(const Json& value, bool fallback) {
  return value.is_bool() ? value.as_bool() : fallback;
}
inline int64_t IntOr(const Json& value, int64_t fallback) {
  return value.is_int() ? value.as_int() : fallback;
}
inline double NumberOr(const Json& value, double fallback) {
  return value.is_number() ? value.as_double() : fallback;
}
inline std::string_view TextOr(const Json& value, std::string_view fallback = {}) {
  return value.is_string() ? std::string_view(value.as_string()) : fallback;
}

// Whether a switch or an option is in use: it is not null, false, 0, "" or an empty list.
bool IsOn(const Json& value);

// Each item as TextOr gives it.
std::vector<std::string> TextsOf(const Json& list);

// A list's items, or any other value as a list of one. The view is into `value`.
inline std::span<const Json> AsList(const Json& value) {
  return value.is_array() ? std::span(value.items()) : std::span(&value, 1);
}

// The same for a value that may be absent: null gives no items.
inline std::span<const Json> OneOrMany(const Json& value) {
  return value.is_null() ? std::span<const Json>() : AsList(value);
}

}  // namespace trainyard
