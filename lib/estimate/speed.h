#pragma once

// The time of a training step, from FLOPs, memory traffic and collectives.

#include "lib/estimate/constants.h"
#include "lib/estimate/setup.h"

namespace trainyard {

struct Speed {
  double step_seconds = 0;       // Of one optimizer step, with all its micro-batches.
  double tokens_per_second = 0;  // Of all GPUs, padding included.
  double mfu = 0;                // Recomputation does not count as useful.
};

Speed PredictSpeed(const Setup& setup, const Constants& constants);

}  // namespace trainyard
