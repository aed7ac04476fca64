#include "lib/eval/decoding/generation.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "lib/kernels/parallel.h"

namespace trainyard {
namespace {

void ToLogProbabilities(std::span<float> logits) {
  const double max = std::ranges::max(logits);
  double total = 0;
  for (const float logit : logits) total += std::exp(logit - max);
  const double log_sum_exp = max + std::log(total);
  for (float& logit : logits) logit = static_cast<float>(logit - log_sum_exp);
}

// Highest first, and none that is ruled out.
std::vector<OutputLayer::Candidate> HighestScores(std::span<const float> scores, size_t count) {
  std::vector<Token> tokens(scores.size());
  std::iota(tokens.begin(), tokens.end(), 0);
  count = std::min(count, tokens.size());
  std::ranges::partial_sort(tokens, tokens.begin() + count, {},
                            [&](Token token) { return std::pair(-scores[token], token); });
  std::vector<OutputLayer::Candidate> top;
  for (size_t i = 0; i < count && scores[tokens[i]] > -INFINITY; ++i) {
    top.emplace_back().token = tokens[i];
    top.back().logit = scores[tokens[i]];
  }
  return top;
}

class Generator {
 public:
  Generator(Transformer& model, std::span<const std::vector<Token>> prompts,
            const DecodeSettings& settings, const BatchOptions& options)
      : model_(model),
        prompts_(prompts),
        settings_(settings),
        options_(options),
        order_(prompts.size()),
        results_(prompts.size()) {
    std::iota(order_.begin(), order_.end(), 0);
    std::ranges::stable_sort(order_, std::greater(), [&](size_t i) { return prompts[i].size(); });
    // Sampling and rules store each row's logits.
    const size_t max_rows = settings.method == DecodeSettings::kSample || settings.rules != nullptr
                                ? 48
                                : kMaxBlockRows;
    max_active_ = std::min(options.max_examples, std::max<size_t>(max_rows / settings.beams, 1));
  }

  std::vector<Generation> Run() {
    if (!model_.config().has_encoder()) ReadSharedStart();
    while (started_ < order_.size() || !active_.empty()) {
      Refill();
      Step();
      const auto is_over = [](Active& entry) { return entry.search.live().empty(); };
      for (Active& entry : active_) {
        if (is_over(entry)) results_[entry.index] = entry.search.Take();
      }
      const size_t ended = std::erase_if(active_, is_over);
      if (options_.on_done && ended > 0) options_.on_done(ended);
    }
    return std::move(results_);
  }

 private:
  struct Active {
    size_t index;
    Search search;
    Random random;
  };

  void ReadSharedStart() {
    std::span<const Token> shared = prompts_[0];
    for (const std::vector<Token>& prompt : prompts_) {
      shared = shared.first(std::min(CommonPrefixLength(shared, prompt), prompt.size() - 1));
    }
    const Transformer::Feed feed = {&root_, shared, 0};
    model_.Decode({&feed, 1});
  }

  // Starts more examples, in groups large enough to be worth a pass over the weights.
  void Refill() {
    // The rest of the budget is left for the texts to grow into.
    size_t pages = model_.pages_in_use(), tokens = 0, end = started_;
    for (; end < order_.size() && active_.size() + end - started_ < max_active_; ++end) {
      const size_t length = prompts_[order_[end]].size() - root_.self.length;
      pages += PagesFor(length) + settings_.beams * (1 + model_.state_pages());
      if (pages > model_.page_budget() * 7 / 8 && (end > started_ || !active_.empty())) break;
      tokens += length;
    }
    if (end == started_ ||
        (tokens < kMaxBlockRows && end < order_.size() && 4 * (end - started_) < active_.size()))
      return;

    std::vector<std::span<const Token>> inputs;
    for (size_t i = started_; i < end; ++i) inputs.emplace_back(prompts_[order_[i]]);
    const bool encodes = model_.config().has_encoder();
    std::vector<Sequence> sequences = encodes ? model_.Encode(inputs) : ReadPrompts(inputs);
    for (size_t i = 0; i < inputs.size(); ++i) {
      const size_t index = order_[started_++];
      const Token first = encodes ? model_.config().start_token : inputs[i].back();
      active_.push_back({index, Search(settings_, std::move(sequences[i]), first),
                         Random(Random(settings_.seed).Next() ^ Random(index).Next())});
    }
  }

  // All but the last token of each, which the first step takes.
  std::vector<Sequence> ReadPrompts(std::span<const std::span<const Token>> prompts) {
    std::vector<Sequence> sequences(prompts.size(), root_);
    std::vector<Transformer::Feed> feeds;
    for (size_t i = 0; i < prompts.size(); ++i) {
      feeds.push_back({&sequences[i],
                       prompts[i].first(prompts[i].size() - 1).subspan(root_.self.length), 0,
                       prompts[i].size()});
    }
    model_.Decode(feeds);
    return sequences;
  }

  // One token for each example that the cache has room for. The oldest never waits.
  void Step() {
    std::vector<Active*> stepping;
    std::vector<Transformer::Feed> feeds;
    size_t pages = model_.pages_in_use();
    for (Active& entry : active_) {
      std::vector<Search::Hypothesis>& live = entry.search.live();
      const bool page_is_full = live.front().sequence.self.length % kPageTokens == 0;
      const size_t more = page_is_full ? live.size() : live.size() - 1;
      if (more > 0 && pages + more > model_.page_budget() && !stepping.empty()) continue;
      pages += more;
      stepping.push_back(&entry);
      for (Search::Hypothesis& hypothesis : live) {
        feeds.push_back({&hypothesis.sequence, {&hypothesis.next_input, 1}, 1});
      }
    }
    Choose(stepping, model_.Decode(feeds));
  }

  // In a beam search the rules work on log-probabilities. False if the logits are not finite.
  bool ApplyRules(const Active& entry, const Search::Hypothesis& hypothesis,
                  std::span<float> scores) const {
    if (!std::ranges::all_of(scores, [](float logit) { return std::isfinite(logit); }))
      return false;
    if (settings_.method == DecodeSettings::kBeam) ToLogProbabilities(scores);
    const std::span<const Token> prompt = prompts_[entry.index];
    const ModelSpec& config = model_.config();
    ApplyDecodingRules(*settings_.rules,
                       {prompt, config.has_encoder() ? std::span(&config.start_token, 1) : prompt,
                        hypothesis.tokens, settings_.max_new_tokens, settings_.end_tokens},
                       scores);
    return true;
  }

  void ChooseByRules(std::span<Active* const> stepping, const Rows& hidden) {
    const Rows logits = model_.output().Logits(hidden);
    std::vector<size_t> first_rows = {0};
    for (Active* entry : stepping)
      first_rows.push_back(first_rows.back() + entry->search.live().size());
    std::vector<Draw> draws(logits.count, {-1, 0});
    std::vector<OutputLayer::Distribution> next(logits.count);
    ParallelFor(stepping.size(), [&](size_t i, int) {
      for (size_t row = first_rows[i]; row < first_rows[i + 1]; ++row) {
        std::vector<float> scores(logits[row], logits[row] + logits.width);
        if (!ApplyRules(*stepping[i], stepping[i]->search.live()[row - first_rows[i]], scores)) {
          next[row].logit_sum = NAN;
        } else if (settings_.method == DecodeSettings::kBeam) {
          next[row].top = HighestScores(scores, 2 * settings_.beams);
        } else if (settings_.method == DecodeSettings::kSample) {
          draws[row] = SampleToken(scores, settings_, stepping[i]->random);
        } else {
          draws[row].token = static_cast<Token>(std::ranges::max_element(scores) - scores.begin());
        }
      }
    });
    for (size_t i = 0; i < stepping.size(); ++i) {
      Search& search = stepping[i]->search;
      settings_.method == DecodeSettings::kBeam
          ? search.Advance(std::span(next).subspan(first_rows[i], search.live().size()))
          : search.Advance(draws[i]);
    }
  }

  void Choose(std::span<Active* const> stepping, const Rows& hidden) {
    if (settings_.rules != nullptr) return ChooseByRules(stepping, hidden);
    if (settings_.method == DecodeSettings::kBeam) {
      const auto next = model_.output().Distributions(hidden, {}, 2 * settings_.beams);
      size_t row = 0;
      for (Active* entry : stepping) {
        const size_t count = entry->search.live().size();
        entry->search.Advance(std::span(next).subspan(std::exchange(row, row + count), count));
      }
      return;
    }
    std::vector<Draw> draws;
    if (settings_.method == DecodeSettings::kGreedy) {
      for (const Token token : model_.output().Likeliest(hidden)) draws.push_back({token, 0});
    } else {
      const Rows logits = model_.output().Logits(hidden);
      draws.resize(logits.count);
      ParallelFor(logits.count, [&](size_t row, int) {
        draws[row] = SampleToken({logits[row], logits.width}, settings_, stepping[row]->random);
      });
    }
    for (size_t row = 0; row < draws.size(); ++row) stepping[row]->search.Advance(draws[row]);
  }

  Transformer& model_;
  std::span<const std::vector<Token>> prompts_;
  const DecodeSettings& settings_;
  const BatchOptions& options_;
  std::vector<size_t> order_;
  size_t started_ = 0, max_active_;
  Sequence root_;
  std::vector<Active> active_;
  std::vector<Generation> results_;
};

}  // namespace

std::vector<Generation> GenerateAll(Transformer& model, std::span<const std::vector<Token>> prompts,
                                    const DecodeSettings& settings, const BatchOptions& options) {
  if (prompts.empty()) return {};
  return Generator(model, prompts, settings, options).Run();
}

}  // namespace trainyard
