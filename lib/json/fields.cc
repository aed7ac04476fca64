#include "lib/json/fields.h"

#include <algorithm>
#include <cmath>

#include "lib/base/numbers.h"
#include "lib/base/suggest.h"
#include "lib/json/parse.h"
#include "lib/json/write.h"

namespace trainyard {
namespace {

void ReplaceKeepingOrigin(Json& value, Json replacement) {
  replacement.CopyOrigin(value);
  value = std::move(replacement);
}

absl::Status WrongType(std::string_view wanted, const Json& value) {
  return InvalidError("expected ", wanted, ", found ", Describe(value));
}

absl::Status CheckBool(Json& value) {
  if (value.is_bool()) return absl::OkStatus();
  const std::string word = value.is_string() ? Lower(value.as_string()) : "";
  if (word != "true" && word != "false") return WrongType("true or false", value);
  ReplaceKeepingOrigin(value, word == "true");
  return absl::OkStatus();
}

absl::Status CheckNumber(const Field& field, bool whole, Json& value) {
  if (value.is_string()) {
    const std::string_view text = Trim(value.as_string());
    if (const std::optional<int64_t> integer = ParseInt(text)) {
      ReplaceKeepingOrigin(value, *integer);
    } else if (const std::optional<double> real = ParseDouble(text)) {
      ReplaceKeepingOrigin(value, *real);
    }
  }
  const std::string_view wanted = whole ? "a whole number" : "a number";
  if (!value.is_number() || !std::isfinite(value.as_double())) return WrongType(wanted, value);
  const double number = value.as_double();
  if (number < field.min) {
    return InvalidError(Describe(value), " is below the least allowed, ", HumanNumber(field.min));
  }
  if (number > field.max) {
    return InvalidError(Describe(value), " is over the limit of ", HumanNumber(field.max));
  }
  if (whole && !value.is_int()) {
    if (number != std::trunc(number) || std::abs(number) >= 0x1p63) return WrongType(wanted, value);
    ReplaceKeepingOrigin(value, static_cast<int64_t>(number));
  }
  return absl::OkStatus();
}

absl::Status CheckText(const Field& field, Json& value) {
  if (value.is_number() || (value.is_bool() && field.type == FieldType::kTextMap)) {
    ReplaceKeepingOrigin(value, ToJsonText(value));
  }
  if (!value.is_string()) return WrongType("text", value);
  if (field.choices.empty() || HasWord(field.choices, value.as_string())) return absl::OkStatus();
  return InvalidError(NotOneOf(value.as_string(), Split(field.choices, ' ')));
}

absl::Status CheckItems(const Field& field, Json& value) {
  if (value.is_object()) return WrongType("a list", value);
  if (!value.is_array()) ReplaceKeepingOrigin(value, Json::List({value}));
  for (Json& item : value.mutable_items()) {
    RETURN_IF_ERROR(field.type == FieldType::kTexts ? CheckText(field, item)
                                                    : CheckNumber(field, true, item));
  }
  return absl::OkStatus();
}

absl::Status CheckTextMap(const Field& field, Json& value) {
  if (!value.is_object()) return WrongType("an object of names and texts", value);
  for (auto& [key, text] : value.mutable_members()) {
    RETURN_IF_ERROR(At(key, CheckText(field, text)));
  }
  return absl::OkStatus();
}

std::string SuggestField(FieldTable fields, std::string_view key) {
  std::vector<std::string_view> names;
  names.reserve(fields.size());
  for (const Field& field : fields) names.push_back(field.name);
  return DidYouMean(key, names);
}

}  // namespace

std::string FieldPlace::Of(std::string_view key, const Json& value) const {
  return Cat(file, value.line() > 0 ? Cat(":", value.line()) : "", ": ", prefix,
             prefix.empty() || key.empty() ? "" : ".", key);
}

const Field* FindField(FieldTable fields, std::string_view name) {
  const auto found = std::ranges::find(fields, name, &Field::name);
  return found == fields.end() ? nullptr : &*found;
}

std::string_view FieldTypeName(FieldType type) {
  constexpr std::string_view kNames[] = {
      "boolean",          "integer",      "number", "text",   "list of texts",
      "list of integers", "map of texts", "list",   "object", "any"};
  return kNames[static_cast<size_t>(type)];
}

absl::Status CheckField(const Field& field, Json& value) {
  switch (field.type) {
    case FieldType::kBool:
      return CheckBool(value);
    case FieldType::kInt:
    case FieldType::kNumber:
      return CheckNumber(field, field.type == FieldType::kInt, value);
    case FieldType::kText:
      return CheckText(field, value);
    case FieldType::kTexts:
    case FieldType::kInts:
      return CheckItems(field, value);
    case FieldType::kTextMap:
      return CheckTextMap(field, value);
    case FieldType::kList:
      return value.is_array() ? absl::OkStatus() : WrongType("a list", value);
    case FieldType::kObject:
      return value.is_object() ? absl::OkStatus() : WrongType("an object", value);
    case FieldType::kAny:
      break;
  }
  return absl::OkStatus();
}

absl::Status CheckFields(FieldTable fields, const FieldPlace& place, Json& object,
                         Warnings& warnings) {
  if (!object.is_object()) return At(place.Of("", object), WrongType("an object", object));
  std::erase_if(object.mutable_members(), [&](const Json::Member& member) {
    return member.second.is_null() && FindField(fields, member.first) != nullptr;
  });
  for (auto& [key, value] : object.mutable_members()) {
    if (const Field* field = FindField(fields, key)) {
      const absl::Status status = CheckField(*field, value);
      if (!status.ok()) return At(place.Of(key, value), status);
    } else if (const std::string hint = SuggestField(fields, key); !hint.empty()) {
      warnings.push_back(Cat(place.Of(key, value), ": unknown key", hint));
    }
  }
  for (const Field& field : fields) {
    if (field.required && object.Find(field.name) == nullptr) {
      return InvalidError(place.Of(field.name, object), ": is missing");
    }
  }
  return absl::OkStatus();
}

void FillDefaults(FieldTable fields, Json& object) {
  for (const Field& field : fields) {
    if (field.default_json.empty() || !object[field.name].is_null()) continue;
    object.Set(field.name, ParseJson(field.default_json, field.name, 0).value());
  }
}

}  // namespace trainyard
