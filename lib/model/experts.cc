#include "lib/model/experts.h"

#include <algorithm>
#include <cmath>

#include "lib/kernels/isa.h"
#include "lib/kernels/parallel.h"

namespace trainyard {

Epilogue ActivationOf(const FeedForwardSpec& feed) {
  if (feed.clamped)
    return {.kind = Epilogue::kClampedGate, .scale = feed.gate_slope, .limit = feed.gate_limit};
  return {feed.gated ? Epilogue::kGate : Epilogue::kStore, feed.activation};
}

// Among equal logits the first expert wins. A logit that is not finite makes the shares NaN.
void Experts::Route(const FeedForwardSpec& feed, const Layer& weights, const Rows& logits) {
  const size_t chosen = feed.experts_per_token;
  choices_.resize(logits.count * chosen);
  ParallelForRanges(logits.count, 16, [&](size_t first, size_t count) {
    for (size_t row = first; row < first + count; ++row) {
      const std::span<float> left(logits[row], logits.width);
      const std::span<Choice> own = std::span(choices_).subspan(row * chosen, chosen);
      const RowSummary all = Dispatch<ProductKernels>().summarize(left.data(), left.size(), true);
      float total = 0;
      for (Choice& choice : own) {
        const auto best = std::max_element(left.begin(), left.end());
        choice = {static_cast<size_t>(best - left.begin()), std::exp(*best - all.max)};
        total += choice.share;
        *best = -INFINITY;
      }
      if (!feed.normalises_routing) total = all.sum_of_exp;
      for (Choice& choice : own) {
        choice.share /= std::isfinite(all.sum) ? total : NAN;
        if (weights.expert_scales != nullptr) choice.share *= weights.expert_scales[choice.expert];
      }
    }
  });
}

std::vector<ProductGroup> Experts::GroupByExpert(size_t experts) {
  std::vector<ProductGroup> groups(experts);
  for (Choice& choice : choices_) choice.row = groups[choice.expert].rows++;
  for (size_t i = 1; i < experts; ++i)
    groups[i].first_row = groups[i - 1].first_row + groups[i - 1].rows;
  for (Choice& choice : choices_) choice.row += groups[choice.expert].first_row;
  return groups;
}

void Experts::Mix(const FeedForwardSpec& feed, const Layer& weights, const Rows& router_input,
                  const Rows& input, const Rows& out) {
  const size_t chosen = feed.experts_per_token;
  Route(feed, weights, Projected(router_input, weights.router, wide_));
  std::vector<ProductGroup> groups = GroupByExpert(feed.experts);
  const auto with = [&](const std::vector<PackedMatrix>& matrices) {
    for (size_t i = 0; i < groups.size(); ++i) groups[i].weights = &matrices[i];
    return std::span(groups);
  };
  const auto for_each_choice = [&](const auto& visit) {
    ParallelForRanges(input.count, 8, [&](size_t first, size_t count) {
      for (size_t i = first * chosen; i < (first + count) * chosen; ++i) visit(i / chosen, i);
    });
  };
  const Rows sorted = sorted_.Reshape(choices_.size(), input.width);
  const Rows wide = wide_.Reshape(choices_.size(), feed.expert_width);
  for_each_choice(
      [&](size_t row, size_t i) { std::copy_n(input[row], input.width, sorted[choices_[i].row]); });
  MatMul(sorted, with(weights.expert_ups), wide, ActivationOf(feed));
  MatMul(wide, with(weights.expert_downs), sorted);
  for_each_choice([&](size_t row, size_t i) {
    if (i % chosen == 0) std::fill_n(out[row], out.width, 0.0F);
    Dispatch<LayerKernels>().add(sorted.Slice(choices_[i].row, 1), choices_[i].share,
                                 out.Slice(row, 1), 1);
  });
}

}  // namespace trainyard
