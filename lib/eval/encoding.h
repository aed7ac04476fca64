#pragma once

#include <vector>

#include "lib/eval/examples.h"
#include "lib/eval/scoring.h"
#include "lib/eval/trainer_labels.h"
#include "lib/text/chat/chat_template.h"

namespace trainyard {

// All that tokenising needs to know of a model. Checkpoints that agree on it share the tokens.
struct TokenRules {
  uint64_t tokenizer_fingerprint = 0;
  uint64_t chat_fingerprint = 0, trainer_fingerprint = 0;
  bool has_encoder = false;
  size_t max_positions = 0;  // 0 for no limit.
  Token start_token = 0;     // What the decoder gets when there is nothing else.
  Token end_token = 0;       // What closes an encoder-decoder's input and target.

  bool operator==(const TokenRules&) const = default;
};

// How a model's text is written. All are borrowed; only a chat task needs the template.
struct TextTools {
  const Tokenizer& tokenizer;
  const ChatTemplate* chat = nullptr;
  const TrainerLabels* trainer = nullptr;
};

TokenRules RulesFor(const ModelSpec& config, const TextTools& tools);

// A task's examples as tokens. Encoder-decoders follow T5X, and decoders lm-evaluation-harness.
struct EncodedTask {
  TokenRules rules;
  std::vector<std::string> inputs;          // Each example's, as the model sees it.
  std::vector<std::vector<Token>> prompts;  // One for each example, if the task generates.
  size_t max_new_tokens = 0;
  std::vector<ScoreRequest> requests;  // If it scores: one each, or one for each window or answer.
  std::vector<size_t> example_of_request;
  std::vector<size_t> kept;  // The examples that it has, by their place among those given.
  int64_t truncated = 0;     // Examples that lost tokens to a limit.
};

// An example that cannot be encoded is left out. It fails if none can.
absl::StatusOr<EncodedTask> EncodeTask(const Task& task, std::span<const Example> examples,
                                       const TextTools& tools, const TokenRules& rules,
                                       BadRows& refused);

// Of the ids that the model is given, and of which of them are scored. It may be stored.
uint64_t HashTokens(const EncodedTask& encoded);

}  // namespace trainyard
