#pragma once

#include <memory>

#include "lib/formats/checkpoint/tensor_store.h"
#include "lib/model/weight_source.h"

namespace trainyard {

// A PEFT LoRA or DoRA adapter laid over its base. The layers' matrices come with their change
// beside them, and those over the vocabulary with it merged. The adapter's other tensors replace
// the base's. `config` is its adapter_config.json, which `config_name` names in errors. Borrows
// `adapter` and `config`.
absl::StatusOr<std::unique_ptr<WeightSource>> WithLora(std::unique_ptr<WeightSource> base,
                                                       const TensorStore& adapter,
                                                       const Json& config,
                                                       std::string_view config_name);

// The rows of the embedding or head that an adapter holds whole, as it does once tokens were added.
std::optional<int64_t> VocabularyOfAdapter(const TensorStore& adapter, const ModelSpec& base);

}  // namespace trainyard
