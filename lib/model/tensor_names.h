#pragma once

#include <string>
#include <string_view>

#include "lib/arch/tensor_spec.h"

namespace trainyard {

// A tensor's name without what differs among the ways of saving one model: the prefixes of DDP,
// torch.compile, FSDP, PEFT and Lightning, and the path from a model to its stack of layers.
// "module.model.layers.0.mlp.up_proj.weight" gives "layers.0.mlp.up_proj.weight".
std::string PlainName(std::string_view name);

// The name of the tensor in which transformers 5 stacks all of a block's experts. Gates and their
// partners share one.
std::string StackedName(const TensorSpec& expert);

}  // namespace trainyard
