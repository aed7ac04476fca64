// How ServedPredictor scores.

#include <algorithm>
#include <cmath>

#include "lib/eval/server/served_predictor.h"

namespace trainyard {
namespace {

// vLLM writes -9999 for minus infinity, and llama.cpp the lowest float.
Score ScoreOfServedToken(double log_probability, double highest) {
  return {log_probability > -9999 ? log_probability : -INFINITY, 1, log_probability >= highest};
}

}  // namespace

absl::Status ServedPredictor::CannotScore(std::string_view why) const {
  return UnsupportedError(client_.url(), ": cannot score a prompt: ", why);
}

absl::StatusOr<Score> ServedPredictor::ScoreByEcho(const ScoreRequest::Text& text) {
  const size_t size = text.tokens.size();
  size_t unlisted = 0;
  if (model_.engine == Engine::kLlamaCppPython) {
    // It leaves out each BOS. Without one first, it gives each token the next one's distribution.
    const auto is_bos = [&](Token token) { return token == tokenizer_.specials().bos; };
    if (!is_bos(text.tokens[0]) || std::ranges::count_if(text.tokens, is_bos) > 1 ||
        text.first_scored < 2) {
      return CannotScore(
          "llama-cpp-python does so only after one BOS and a word; use llama.cpp's own server");
    }
    unlisted = 1;
  }
  // SGLang refuses to write no token, and echoes nothing unless it is asked for a likeliest one.
  ASSIGN_OR_RETURN(const Json choice,
                   Complete(text.tokens, 1, Json::Object({{"echo", true}, {"logprobs", 1}})));
  const Json::Array& scores = choice["logprobs"]["token_logprobs"].items();
  const Json::Array& likeliest = choice["logprobs"]["top_logprobs"].items();
  const int64_t written = std::ssize(scores) - static_cast<int64_t>(size - unlisted);
  if (written < 0 || written > 1 ||
      written != IntOr(choice["usage"]["completion_tokens"], written) ||
      likeliest.size() != scores.size())
    return CannotScore("it does not echo a log-probability for each token");
  trainyard::Score total;
  for (size_t i = text.first_scored - unlisted; i < size - unlisted; ++i) {
    if (!scores[i].is_number() || likeliest[i].members().empty())
      return CannotScore("it leaves out a token's log-probability");
    double highest = -INFINITY;
    for (const auto& [token, score] : likeliest[i].members())
      highest = std::max(highest, NumberOr(score, -INFINITY));
    total += ScoreOfServedToken(scores[i].as_double(), highest);
  }
  return total;
}

// llama.cpp gives the probabilities from before any bias. It drops those of a token that is only a
// part of a character, so such a one is looked for among the runners-up to another.
absl::StatusOr<Score> ServedPredictor::ScoreByForcing(std::span<const Token> before, Token token) {
  const bool is_whole =
      tokenizer_.Decode({&token, 1}, Tokenizer::DecodeStyle::kEverything).find("\uFFFD") ==
      std::string::npos;
  std::vector<Token> forced = {token};
  if (!is_whole) RETURN_IF_ERROR(tokenizer_.Encode("a", forced));
  const Json bias = Json::List({Json::List({forced.back(), 1e4})});
  for (int listed = is_whole ? 1 : 64;; listed *= 32) {
    ASSIGN_OR_RETURN(const Json choice,
                     Complete(before, 1,
                              Json::Object({{"logit_bias", bias},
                                            {"n_probs", std::min(listed, tokenizer_.size())},
                                            {"post_sampling_probs", false},
                                            {"cache_prompt", true}})));
    const Json::Array& written = choice["logprobs"]["content"].items();
    if (written.size() != 1 || written[0]["top_logprobs"].items().empty()) break;
    const Json::Array& likeliest = written[0]["top_logprobs"].items();
    const auto is_it = [&](const Json& one) {
      return one["id"] == token && one["logprob"].is_number();
    };
    const auto place = std::ranges::find_if(likeliest, is_it);
    if (is_it(written[0]) || place != likeliest.end()) {
      return ScoreOfServedToken((is_it(written[0]) ? written[0] : *place)["logprob"].as_double(),
                                NumberOr(likeliest[0]["logprob"], 0));
    }
    if (listed >= tokenizer_.size()) break;
  }
  return CannotScore(Cat("it gives no log-probability for the token ", token));
}

absl::StatusOr<Scores> ServedPredictor::Score(std::span<const ScoreRequest> requests,
                                              const BatchOptions& options) {
  Scores scores(requests.size());
  RETURN_IF_ERROR(ForEach(requests.size(), options, [&](size_t i) -> absl::Status {
    for (const ScoreRequest::Text& text : requests[i].texts) {
      trainyard::Score& total = scores[i].emplace_back();
      if (model_.engine != Engine::kLlamaCpp && text.first_scored < text.tokens.size()) {
        ASSIGN_OR_RETURN(total, ScoreByEcho(text));
        continue;
      }
      for (size_t at = text.first_scored; at < text.tokens.size(); ++at) {
        ASSIGN_OR_RETURN(const trainyard::Score one,
                         ScoreByForcing(std::span(text.tokens).first(at), text.tokens[at]));
        total += one;
      }
    }
    const auto is_impossible = [](const trainyard::Score& each) {
      return each.log_probability > 1e-3;
    };
    if (std::ranges::any_of(scores[i], is_impossible))
      return CannotScore("it gives a probability above 1");
    return absl::OkStatus();
  }));
  return scores;
}

}  // namespace trainyard
