#include "lib/formats/tf_example.h"

#include <map>

#include "lib/formats/protobuf_fields.h"

namespace trainyard {
namespace {

constexpr uint32_t kBytesList = 1, kFloatList = 2, kInt64List = 3;

// Numbers may be packed or not.
bool ParseFeatureList(uint32_t kind, std::string_view list, Json::Array& values) {
  return ForEachField(list, [&](ProtoField& field) {
    const uint32_t label = field.tag_and_type();
    if (label == BytesField(1) && kind == kBytesList) {
      values.emplace_back(FieldBytes(field));
    } else if (label == BytesField(1) && kind == kInt64List) {
      for (const int64_t value : field.get_packed_int64()) values.emplace_back(value);
    } else if (label == BytesField(1)) {
      for (const float value : field.get_packed_float()) values.emplace_back(double{value});
    } else if (label == VarintField(1)) {
      values.emplace_back(field.get_int64());
    } else if (label == Fixed32Field(1)) {
      values.emplace_back(double{field.get_float()});
    } else {
      field.skip();
    }
  });
}

}  // namespace

absl::StatusOr<Json> ParseTfExample(std::string_view payload) {
  std::map<std::string_view, Json> features;
  bool is_good = true;
  const auto take_entry = [&](std::string_view entry) {
    Json& value = features[BytesFieldOf(entry, 1)] = Json::List();
    for (const uint32_t kind : {kBytesList, kFloatList, kInt64List}) {
      if (!ParseFeatureList(kind, BytesFieldOf(BytesFieldOf(entry, 2), kind),
                            value.mutable_items()))
        is_good = false;
    }
    if (value.items().size() == 1 && value.items()[0].is_string()) value = value.items()[0];
  };
  if (!ForEachBytesField(BytesFieldOf(payload, 1), 1, take_entry) || !is_good || features.empty()) {
    return InvalidError("is not a tf.Example with features");
  }
  Json::Members members;
  for (auto& [name, value] : features) members.emplace_back(name, std::move(value));
  return Json::Object(std::move(members));
}

}  // namespace trainyard
