#include "lib/eval/decoding/search.h"

#include <algorithm>
#include <cmath>

namespace trainyard {

Draw SampleToken(std::span<const float> logits, const DecodeSettings& settings, Random& random) {
  const double max = std::ranges::max(logits);
  if (!std::isfinite(max) ||
      std::ranges::any_of(logits, [](float logit) { return std::isnan(logit); }))
    return {-1, NAN};
  std::vector<double> weights;
  double total = 0;
  for (const float logit : logits)
    total += weights.emplace_back(std::exp((logit - max) / settings.temperature));

  double cutoff = 0;  // Tokens that tie with the last one kept are kept too.
  if (settings.top_k > 0 || settings.top_p < 1) {
    std::vector<double> heap = weights;
    std::ranges::make_heap(heap);
    double kept = 0;
    for (size_t count = 0; !heap.empty() && (settings.top_k > 0 ? count < settings.top_k
                                                                : kept < settings.top_p * total);
         ++count) {
      std::ranges::pop_heap(heap);
      kept += cutoff = heap.back();
      heap.pop_back();
    }
    total = 0;
    for (double& weight : weights) total += weight = weight < cutoff ? 0 : weight;
  }
  double left = random.Uniform() * total;
  size_t chosen = 0;
  for (size_t token = 0; token < weights.size() && left >= 0; ++token) {
    if (weights[token] > 0) chosen = token;
    left -= weights[token];
  }
  return {static_cast<Token>(chosen), std::log(weights[chosen] / total)};
}

// Removes a final end token.
bool Search::Ends(std::vector<Token>& tokens) const {
  if (std::ranges::count(settings_->end_tokens, tokens.back()) == 0) {
    return settings_->stops && settings_->stops(tokens);
  }
  tokens.pop_back();
  return true;
}

double Search::Normalised(double log_probability, size_t length) const {
  return log_probability /
         std::pow((5.0 + static_cast<double>(length)) / 6, settings_->length_penalty);
}

void Search::Fail() {
  best_ = {.score = NAN};
  live_.clear();
}

void Search::Advance(Draw draw) {
  if (draw.token < 0) return Fail();
  Hypothesis& only = live_.front();
  only.tokens.push_back(only.next_input = draw.token);
  only.log_probability += draw.log_probability;
  const bool ended = Ends(only.tokens);
  if (!ended && only.tokens.size() < settings_->max_new_tokens) return;
  best_ = {std::move(only.tokens), std::nullopt, ended};
  if (settings_->method == DecodeSettings::kSample) best_->score = only.log_probability;
  live_.clear();
}

void Search::Advance(std::span<const OutputLayer::Distribution> next) {
  struct Extension {
    double log_probability;
    size_t beam;
    Token token;
  };
  std::vector<Extension> extensions;
  for (size_t beam = 0; beam < live_.size(); ++beam) {
    if (!std::isfinite(next[beam].logit_sum)) return Fail();
    for (const OutputLayer::Candidate& candidate : next[beam].top) {
      extensions.push_back({live_[beam].log_probability + candidate.logit - next[beam].log_sum_exp,
                            beam, candidate.token});
    }
  }
  std::ranges::stable_sort(extensions, std::greater(), &Extension::log_probability);
  extensions.resize(std::min(extensions.size(), 2 * settings_->beams));

  if (extensions.empty() && !best_) return Fail();  // The rules allow nothing.
  const size_t length = live_.front().tokens.size() + 1;
  std::vector<Hypothesis> survivors;
  for (const Extension& extension : extensions) {
    std::vector<Token> tokens = live_[extension.beam].tokens;
    tokens.push_back(extension.token);
    if (Ends(tokens)) {
      const double score = Normalised(extension.log_probability, length);
      if (!best_ || score > best_->score) best_ = {std::move(tokens), score, true};
    } else if (survivors.size() < settings_->beams) {
      survivors.push_back({live_[extension.beam].sequence, extension.token, std::move(tokens),
                           extension.log_probability});
    }
  }
  live_ = std::move(survivors);
  if (length == settings_->max_new_tokens) {
    if (!best_) best_ = {std::move(live_.front().tokens), live_.front().log_probability, false};
    live_.clear();
  }
  // Only the best finished text is wanted. A hypothesis that could not beat it even at the greatest
  // length is dropped, which changes nothing for the others: all of them rank above it.
  std::erase_if(live_, [&](const Hypothesis& hypothesis) {
    return best_ &&
           Normalised(hypothesis.log_probability, settings_->max_new_tokens) <= best_->score;
  });
}

}  // namespace trainyard
