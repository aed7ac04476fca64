#pragma once

#include "lib/eval/decoding/search.h"
#include "lib/eval/scoring.h"

namespace trainyard {

using Scores = std::vector<std::vector<Score>>;  // For each text of each request.

// All that a task asks of a model, wherever that runs.
class Predictor {
 public:
  virtual ~Predictor() = default;
  virtual absl::StatusOr<Scores> Score(std::span<const ScoreRequest> requests,
                                       const BatchOptions& options) = 0;
  virtual absl::StatusOr<std::vector<Generation>> Generate(
      std::span<const std::vector<Token>> prompts, const DecodeSettings& settings,
      const BatchOptions& options) = 0;
};

}  // namespace trainyard
