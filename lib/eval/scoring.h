#pragma once

#include <functional>
#include <span>
#include <vector>

#include "lib/model/transformer.h"

namespace trainyard {

struct BatchOptions {
  size_t max_examples = SIZE_MAX;       // At once. The cache's budget limits them too.
  std::function<void(size_t)> on_done;  // Called with the number of examples just finished.
};

// Texts to score after one input. What they start with in common is computed once.
struct ScoreRequest {
  struct Text {
    std::vector<Token> tokens;  // For the decoder, context included.
    size_t first_scored;        // At least 1: tokens before it are given.
  };
  std::vector<Token> encoder_input;
  std::vector<Text> texts;
};

// Sums over a text's scored tokens.
struct Score {
  double log_probability = 0;
  int64_t tokens = 0;
  int64_t likeliest = 0;            // Those that the model ranked first.
  double squared_log_sum_exp = 0;   // For T5X's z-loss.
  double mean_log_probability = 0;  // Over the whole vocabulary, for label smoothing.

  Score& operator+=(const Score& other);
};

// A score for each text of each request. It is NaN if the model's output is not finite.
std::vector<std::vector<Score>> ScoreAll(Transformer& model, std::span<const ScoreRequest> requests,
                                         const BatchOptions& options);

size_t CommonPrefixLength(std::span<const Token> a, std::span<const Token> b);

}  // namespace trainyard
