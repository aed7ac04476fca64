#pragma once

// The time of a step: its work, priced on a GPU and a network.

#include <vector>

#include "lib/estimate/constants.h"
#include "lib/estimate/step/step.h"

namespace trainyard {

// All that the price of a step depends on, but for the constants.
struct StepWork {
  // Of one micro-batch in one part of the pipeline.
  struct Part {
    Loads forward, backward;
    UnitState state;        // Summed over its units,
    double gathered = 0;    // and the weights that models without gradients gather besides.
    double blocks = 0;      // That run, in any model.
    double adapters = 0;    // The modules that have one.
    double sent_bytes = 0;  // To the next part.
  };

  Setup setup;
  std::vector<Part> parts;
};
StepWork WorkOf(const Step& step);

enum class Spent {
  kMatmul,
  kAttention,
  kOther,
  kOptimizer,
  kCommunication,
  kBubble,
  kHost,
  kCount
};
inline constexpr std::string_view kSpentNames[] = {
    "matmul", "attention", "other", "optimizer", "communication", "bubble", "host"};

struct Speed {
  double step_seconds = 0;       // Of one optimizer step, with all its micro-batches.
  double tokens_per_second = 0;  // Of all GPUs, padding included.
  double mfu = 0;                // Recomputation does not count as useful.
  Totals<Spent> seconds;         // On the busiest stage; they add up to the step.

  std::string_view bound() const;  // compute, memory, host or network.
};

Speed PredictSpeed(const StepWork& work, const Constants& constants);

}  // namespace trainyard
