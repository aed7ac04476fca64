#pragma once

#include <memory>

#include "lib/model/restore.h"
#include "lib/model/weight_source.h"

namespace trainyard {

// Weights under transformers' names. Borrows both arguments.
std::unique_ptr<WeightSource> TransformersWeights(Restorer& restorer, const Architecture& shape);

}  // namespace trainyard
