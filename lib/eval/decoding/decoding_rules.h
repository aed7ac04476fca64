#pragma once

// What a checkpoint's generation_config.json says of the choice of each next token, as
// transformers' generate applies it. Whether to sample or search, and for how long, is the task's
// to say.

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "lib/text/tokenizer/tokenizer.h"

namespace trainyard {

struct DecodingRules {
  struct Bias {
    std::vector<Token> tokens;  // The last gets it, once the text ends with the others.
    float amount;
  };

  bool empty() const { return followed.members().empty(); }

  float repetition_penalty = 1, encoder_repetition_penalty = 1;
  size_t no_repeat_ngram_size = 0, encoder_no_repeat_ngram_size = 0;
  size_t min_length = 0;  // With the prompt.
  std::optional<size_t> min_new_tokens;
  std::vector<Bias> sequence_bias;
  std::vector<std::vector<Token>> bad_words;
  std::vector<Token> forced_bos, forced_eos, suppressed, suppressed_first;
  size_t decay_start = 0;
  double decay_factor = 1;

  Json followed = Json::Object();    // The keys that set any of the above, with their values.
  std::vector<std::string> ignored;  // The others that would change what transformers writes.
};

// `name` is for errors.
absl::StatusOr<DecodingRules> ParseDecodingRules(const Json& settings, int64_t vocabulary,
                                                 std::string_view name);
// From the folder's generation_config.json, or if it has none, from its config.json.
absl::StatusOr<DecodingRules> ReadDecodingRules(FileSystem& files, const std::string& folder,
                                                int64_t vocabulary);

// A note that names the ignored keys; empty if there are none.
std::string NoteOfIgnoredRules(std::span<const std::string> keys);

struct TextSoFar {
  std::span<const Token> prompt;  // For an encoder-decoder, the encoder's.
  std::span<const Token> given;   // The decoder's: its prompt, or its start token.
  std::span<const Token> written;
  size_t max_new_tokens;
  std::span<const Token> end_tokens;
};

// `scores` are the next token's logits, or in a beam search its log-probabilities. One that is
// ruled out becomes minus infinity.
void ApplyDecodingRules(const DecodingRules& rules, const TextSoFar& text, std::span<float> scores);

}  // namespace trainyard
