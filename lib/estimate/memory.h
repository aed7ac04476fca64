#pragma once

// The memory of one GPU: the largest of the phases of a training step.

#include <string_view>

#include "lib/estimate/constants.h"
#include "lib/estimate/setup.h"

namespace trainyard {

// Live tensors at one moment, in bytes.
struct Phase {
  std::string_view name;
  double weights = 0, gradients = 0, optimizer = 0, activations = 0, temporary = 0;

  double total() const { return weights + gradients + optimizer + activations + temporary; }
};

struct Memory {
  Phase peak;
  double device_bytes = 0;  // With the allocator's slack and the driver's own memory.
  double host_bytes = 0;    // Of one GPU's process.
  double checkpoint_bytes = 0;
};

Memory PredictMemory(const Setup& setup, const Constants& constants);

// Of all the weights, whole, as a layer computes with them.
double GatheredWeightBytes(const Setup& setup);

// The fewest GPUs that fit: any count within a node, then whole nodes. If none up to 1,024 does,
// the count past which more stop helping.
int64_t FewestGpus(Setup setup, const Constants& constants);

}  // namespace trainyard
