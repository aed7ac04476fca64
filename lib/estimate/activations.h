#pragma once

// The tensors that autograd keeps for one micro-batch, operation by operation, as transformers'
// layers and PEFT's adapters make them. All figures are bytes.

#include "lib/estimate/setup.h"

namespace trainyard {

struct LayerBytes {
  double input = 0;  // All that a checkpointed layer keeps.
  double kept = 0;   // What it keeps otherwise, from its forward pass to its backward pass.
  double peak = 0;   // The most that it holds during either pass, temporaries included.
};
LayerBytes LayerActivations(const Setup& setup, Stack stack);

struct HeadBytes {
  double kept = 0;  // By the embedding, the final norms and the head's input.
  // The logits and their copies: at the loss, at its gradient, and at the head's gradient.
  double forward = 0, loss = 0, backward = 0;
};
HeadBytes HeadActivations(const Setup& setup);

}  // namespace trainyard
