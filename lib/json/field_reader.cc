#include "lib/json/field_reader.h"

#include <cmath>
#include <span>

namespace trainyard {

FieldReader::FieldReader(const Json& object, std::string_view name) : object_(object), name_(name) {
  if (!object.is_object()) {
    status_ = InvalidError(name, ": expected an object, found ", Describe(object));
  }
}

void FieldReader::Refuse(std::string_view key, std::string_view cause) {
  const int line = object_[key].line();
  status_.Update(InvalidError(name_, line > 0 ? Cat(":", line) : "", ": ", key, ": ", cause));
}

FieldReader& FieldReader::Require(std::string_view key) {
  if (object_[key].is_null()) Refuse(key, "is missing");
  return *this;
}

bool FieldReader::Expect(std::string_view key, const Json& value, bool holds,
                         std::string_view wanted) {
  if (!holds && !object_[key].is_null()) {
    Refuse(key, Cat("expected ", wanted, ", found ", Describe(value)));
  }
  return holds;
}

std::optional<bool> FieldReader::Bool(std::string_view key) {
  const Json& value = object_[key];
  if (!Expect(key, value, value.is_bool(), "true or false")) return std::nullopt;
  return value.as_bool();
}

std::optional<int64_t> FieldReader::ToInt(std::string_view key, const Json& value, int64_t min,
                                          int64_t max) {
  const bool whole_double = value.is_double() && std::abs(value.as_double()) < 0x1p53 &&
                            value.as_double() == std::trunc(value.as_double());
  if (!Expect(key, value, value.is_int() || whole_double, "a whole number")) return std::nullopt;
  const int64_t number = value.is_int() ? value.as_int() : static_cast<int64_t>(value.as_double());
  if (number >= min && number <= max) return number;
  Refuse(key, number < min ? Cat(number, " is below the least allowed, ", min)
                           : Cat(number, " is over the limit of ", max));
  return std::nullopt;
}

std::optional<int64_t> FieldReader::Int(std::string_view key, int64_t min, int64_t max) {
  return ToInt(key, object_[key], min, max);
}

std::optional<double> FieldReader::Number(std::string_view key) {
  const Json& value = object_[key];
  if (!Expect(key, value, value.is_number(), "a number")) return std::nullopt;
  return value.as_double();
}

std::optional<std::string> FieldReader::Text(std::string_view key) {
  const Json& value = object_[key];
  if (!Expect(key, value, value.is_string(), "text")) return std::nullopt;
  return value.as_string();
}

std::vector<int64_t> FieldReader::Ints(std::string_view key, int64_t min, int64_t max) {
  std::vector<int64_t> numbers;
  for (const Json& item : OneOrMany(object_[key])) {
    if (const std::optional<int64_t> number = ToInt(key, item, min, max))
      numbers.push_back(*number);
  }
  return numbers;
}

std::vector<std::string> FieldReader::Texts(std::string_view key) {
  std::vector<std::string> texts;
  for (const Json& item : OneOrMany(object_[key])) {
    if (Expect(key, item, item.is_string(), "text")) texts.push_back(item.as_string());
  }
  return texts;
}

}  // namespace trainyard
