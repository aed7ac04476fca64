#pragma once

#include <memory>

#include "lib/model/restore.h"
#include "lib/model/weight_source.h"

namespace trainyard {

// Weights under transformers' names. Borrows both arguments. With `refuses_unused`, it is an error
// if the checkpoint has more layers than `shape`, or more in a layer: its config is then another
// model's.
std::unique_ptr<WeightSource> TransformersWeights(Restorer& restorer, const ModelSpec& shape,
                                                  bool refuses_unused);

}  // namespace trainyard
