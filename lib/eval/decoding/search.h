#pragma once

// How one example's next tokens are chosen. Nothing here runs the model.

#include <functional>
#include <optional>
#include <span>
#include <vector>

#include "lib/base/random.h"
#include "lib/eval/decoding/decoding_rules.h"
#include "lib/model/transformer.h"

namespace trainyard {

struct DecodeSettings {
  enum Method { kGreedy, kBeam, kSample };
  Method method = kGreedy;
  size_t max_new_tokens = 0;
  std::vector<Token> end_tokens;
  // Optional: whether these new tokens end the text although the last is no end token.
  std::function<bool(std::span<const Token>)> stops;
  std::vector<std::string> stop_texts;   // Those that it looks for, as a hint to a server.
  const DecodingRules* rules = nullptr;  // Borrowed. Null if there are none.

  size_t beams = 1;
  double length_penalty = 0.6;

  double temperature = 1;
  size_t top_k = 0;  // 0 for no limit.
  double top_p = 1;
  uint64_t seed = 0;
};

struct Generation {
  std::vector<Token> tokens;    // Without the end token.
  std::optional<double> score;  // Greedy decoding has none. NaN if the output was not finite.
  bool ended = false;           // False if it ran into the limit.
  // From a server that tells only this. `tokens` are then our own for it.
  std::optional<std::string> text;
};

struct Draw {
  Token token;  // -1 if the logits are not finite.
  double log_probability;
};

// Divides by the temperature, masks by top-k or top-p, and draws. The probability is that under the
// masked distribution. A logit of minus infinity is never drawn.
Draw SampleToken(std::span<const float> logits, const DecodeSettings& settings, Random& random);

class Search {
 public:
  struct Hypothesis {
    Sequence sequence;
    Token next_input;
    std::vector<Token> tokens;
    double log_probability = 0;
  };

  // Borrows `settings`.
  Search(const DecodeSettings& settings, Sequence start, Token first_input)
      : settings_(&settings), live_{{std::move(start), first_input}} {}

  // Feed each its next_input, then advance. It is empty once the search is over.
  std::vector<Hypothesis>& live() { return live_; }

  // Greedy decoding and sampling.
  void Advance(Draw draw);

  // One step of T5X's beam search, from each live hypothesis's 2 × beams likeliest tokens.
  void Advance(std::span<const OutputLayer::Distribution> next);

  Generation Take() { return *std::move(best_); }

 private:
  bool Ends(std::vector<Token>& tokens) const;
  double Normalised(double log_probability, size_t length) const;
  void Fail();

  const DecodeSettings* settings_;
  std::vector<Hypothesis> live_;
  std::optional<Generation> best_;
};

}  // namespace trainyard
