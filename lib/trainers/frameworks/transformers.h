#pragma once

// What the trainers that are built on transformers' Trainer share.

#include <initializer_list>

#include "lib/json/paths.h"
#include "lib/trainers/sharding.h"

namespace trainyard {

// A Trainer's `decode` and `encode`, for its sharding.
absl::Status DecodeTrainer(const DialectInput& input, Json& settings);
bool EncodeTrainer(const DialectTable& table, std::string_view path, const Json& wanted,
                   Json& config);
void ResumeTransformers(Json& config);

// Whether this is the change that asks to go on from the last checkpoint, if there is one.
bool WantsResume(std::string_view path, const Json& wanted);

// Our name in data.fields, and the path of theirs in a trainer's entry for a data set.
using FieldSources = std::initializer_list<std::pair<std::string_view, std::string_view>>;
void CopyFieldNames(const Json& entry, FieldSources sources, Json& data_set);

// One data set is the `data` section itself; several are its list.
void PutDataSets(const Json::Array& data_sets, Json& settings);

// Those of `keys`, which have spaces between, that are not null in `from`.
void CopyGivenKeys(const Json& from, std::string_view keys, Json& to);
// After the data sets. `size` is a share, or a count for all of them together.
void PutValidationSize(const Json& size, Json& settings);

// Whether a data set's path only names the format of its data_files, as datasets allows.
inline bool IsBuilderName(std::string_view path) {
  return HasWord("json csv parquet arrow text", path);
}

}  // namespace trainyard
