#pragma once

#include "absl/container/flat_hash_map.h"

#include "lib/eval/predictor.h"

namespace trainyard {

// What one checkpoint has answered on one task, by a hash of the tokens that it was given.
struct Memo {
  absl::flat_hash_map<uint64_t, std::vector<Score>> scores;
  absl::flat_hash_map<uint64_t, Generation> generations;
};

// Asks a model only what the memo lacks, and adds that. Sampled texts depend on a prompt's place
// among the others, and so are always drawn anew.
class RememberingPredictor : public Predictor {
 public:
  // Borrows both. With no memo, it passes everything on.
  RememberingPredictor(Predictor& model, Memo* memo) : model_(model), memo_(memo) {}

  absl::StatusOr<Scores> Score(std::span<const ScoreRequest> requests,
                               const BatchOptions& options) override;
  absl::StatusOr<std::vector<Generation>> Generate(std::span<const std::vector<Token>> prompts,
                                                   const DecodeSettings& settings,
                                                   const BatchOptions& options) override;

 private:
  Predictor& model_;
  Memo* memo_;
};

}  // namespace trainyard
