#include "lib/eval/scoring.h"

#include <algorithm>
#include <cmath>
#include <deque>

namespace trainyard {
namespace {

// Tokens [begin, end) of a text, fed to `sequence`. Each predicts the token after it.
struct Stretch {
  Sequence* sequence;
  const std::vector<Token>* tokens;
  size_t begin, end, first_scored;
  std::span<const ScoreRequest::Text> texts;  // Those that share it,
  Score* scores;                              // and their totals.
};

size_t LengthOf(const ScoreRequest::Text& text) { return text.tokens.size(); }

void RunStretches(Transformer& model, std::span<const Stretch> stretches) {
  std::vector<Transformer::Feed> feeds;
  std::vector<Token> targets;
  for (const Stretch& stretch : stretches) {
    const size_t first = std::clamp(stretch.first_scored - 1, stretch.begin, stretch.end);
    const std::span<const Token> tokens = *stretch.tokens;
    feeds.push_back({stretch.sequence, tokens.subspan(stretch.begin, stretch.end - stretch.begin),
                     stretch.end - first,
                     std::ranges::min(stretch.texts, {}, LengthOf).tokens.size()});
    targets.insert(targets.end(), tokens.begin() + first + 1, tokens.begin() + stretch.end + 1);
  }
  const Rows hidden = model.Decode(feeds);
  const auto vocabulary = static_cast<double>(model.config().vocab_size);
  std::vector<Score> rows;
  for (size_t first = 0; first < hidden.count; first += 4 * kMaxBlockRows) {
    const size_t count = std::min(4 * kMaxBlockRows, hidden.count - first);
    for (const OutputLayer::Distribution& next : model.output().Distributions(
             hidden.Slice(first, count), std::span(targets).subspan(first, count), 1)) {
      const bool finite = std::isfinite(next.logit_sum);
      rows.push_back({finite ? next.target_logit - next.log_sum_exp : NAN, 1,
                      finite && next.top[0].token == targets[rows.size()],
                      next.log_sum_exp * next.log_sum_exp,
                      next.logit_sum / vocabulary - next.log_sum_exp});
    }
  }
  const Score* row = rows.data();
  for (size_t i = 0; i < stretches.size(); ++i) {
    const Stretch& stretch = stretches[i];
    for (size_t target = stretch.end + 1 - feeds[i].outputs; target <= stretch.end;
         ++target, ++row) {
      for (size_t t = 0; t < stretch.texts.size(); ++t) {
        if (target >= stretch.texts[t].first_scored) stretch.scores[t] += *row;
      }
    }
  }
}

// How many tokens all of a request's texts feed alike, predicting the same ones. A short text and a
// long one share no scores, since LongRoPE gives them other positions.
size_t TrunkLength(const ScoreRequest& request, const Transformer& model) {
  const auto is_long = [&](const auto& text) {
    return LengthOf(text) > model.config().long_text_tokens;
  };
  const bool mixed =
      std::ranges::any_of(request.texts, is_long) && !std::ranges::all_of(request.texts, is_long);
  size_t common = request.texts[0].tokens.size();
  for (const ScoreRequest::Text& text : request.texts) {
    common = std::min(common, CommonPrefixLength(text.tokens, request.texts[0].tokens));
    if (mixed) common = std::min(common, text.first_scored);
  }
  return std::max<size_t>(common, 1) - 1;
}

size_t PagesNeeded(const ScoreRequest& request, size_t root_length, const Transformer& model) {
  const size_t trunk = TrunkLength(request, model);
  size_t pages = PagesFor(request.encoder_input.size()) + PagesFor(trunk) -
                 root_length / kPageTokens + request.texts.size() * model.state_pages();
  for (const ScoreRequest::Text& text : request.texts) {
    if (text.tokens.size() > trunk + 1)
      pages += PagesFor(text.tokens.size() - 1) - trunk / kPageTokens;
    if (LengthOf(text) > model.config().long_text_tokens) pages += trunk / kPageTokens;
  }
  return pages;
}

// What every text of every request starts with and does not score: a system turn, worked examples.
Sequence ReadSharedStart(Transformer& model, std::span<const ScoreRequest> requests) {
  Sequence root;
  if (model.config().has_encoder() || requests.empty()) return root;
  std::span<const Token> shared = requests[0].texts[0].tokens;
  for (const ScoreRequest& request : requests) {
    for (const ScoreRequest::Text& text : request.texts) {
      shared = shared.first(std::min({CommonPrefixLength(shared, text.tokens),
                                      text.first_scored - 1, TrunkLength(request, model)}));
    }
  }
  const Transformer::Feed feed = {&root, shared, 0};
  model.Decode({&feed, 1});
  return root;
}

void ScoreBatch(Transformer& model, const Sequence& root, std::span<const ScoreRequest> requests,
                std::span<std::vector<Score>> scores) {
  std::vector<Sequence> trunks(requests.size(), root);
  if (model.config().has_encoder()) {
    std::vector<std::span<const Token>> inputs;
    for (const ScoreRequest& request : requests) inputs.emplace_back(request.encoder_input);
    trunks = model.Encode(inputs);
  }
  std::vector<Stretch> stretches;
  for (size_t i = 0; i < requests.size(); ++i) {
    const std::vector<ScoreRequest::Text>& texts = requests[i].texts;
    scores[i].resize(texts.size());
    stretches.push_back(
        {&trunks[i], &texts[0].tokens, root.self.length, TrunkLength(requests[i], model),
         std::ranges::min(texts, {}, &ScoreRequest::Text::first_scored).first_scored, texts,
         scores[i].data()});
  }
  RunStretches(model, stretches);

  stretches.clear();
  std::deque<Sequence> branches;
  for (size_t i = 0; i < requests.size(); ++i) {
    for (size_t t = 0; t < requests[i].texts.size(); ++t) {
      const ScoreRequest::Text& text = requests[i].texts[t];
      stretches.push_back({&branches.emplace_back(trunks[i]),
                           &text.tokens,
                           trunks[i].self.length,
                           text.tokens.size() - 1,
                           text.first_scored,
                           {&text, 1},
                           &scores[i][t]});
    }
  }
  trunks.clear();  // So that the last branch of each can keep its page.
  RunStretches(model, stretches);
}

}  // namespace

Score& Score::operator+=(const Score& other) {
  log_probability += other.log_probability;
  tokens += other.tokens;
  likeliest += other.likeliest;
  squared_log_sum_exp += other.squared_log_sum_exp;
  mean_log_probability += other.mean_log_probability;
  return *this;
}

size_t CommonPrefixLength(std::span<const Token> a, std::span<const Token> b) {
  return std::ranges::mismatch(a, b).in1 - a.begin();
}

std::vector<std::vector<Score>> ScoreAll(Transformer& model, std::span<const ScoreRequest> requests,
                                         const BatchOptions& options) {
  std::vector<std::vector<Score>> scores(requests.size());
  const Sequence root = ReadSharedStart(model, requests);
  for (size_t first = 0, end = 0; first < requests.size(); first = end) {
    size_t pages = model.pages_in_use() + PagesNeeded(requests[first], root.self.length, model);
    for (++end; end < requests.size() && end - first < options.max_examples; ++end) {
      pages += PagesNeeded(requests[end], root.self.length, model);
      if (pages > model.page_budget()) break;
    }
    ScoreBatch(model, root, requests.subspan(first, end - first),
               std::span(scores).subspan(first, end - first));
    if (options.on_done) options.on_done(end - first);
  }
  return scores;
}

}  // namespace trainyard
