#include "lib/kernels/output_layer.h"

#include <algorithm>
#include <cmath>

#include "lib/kernels/isa.h"
#include "lib/kernels/matmul.h"
#include "lib/kernels/parallel.h"

namespace trainyard {
namespace {

using Candidate = OutputLayer::Candidate;

// Logits are made a chunk at a time. The size is fixed, so that sums are always grouped alike.
constexpr size_t kChunkColumns = 256;
constexpr int32_t kUndecided = -2;

bool Likelier(const Candidate& a, const Candidate& b) {
  return a.logit != b.logit ? a.logit > b.logit : a.token < b.token;
}

// Keeps `top` as the likeliest `limit` candidates so far, in order.
void OfferCandidate(Candidate candidate, size_t limit, std::vector<Candidate>& top) {
  if (top.size() == limit) {
    if (!Likelier(candidate, top.back())) return;
    top.pop_back();
  }
  top.insert(std::upper_bound(top.begin(), top.end(), candidate, Likelier), candidate);
}

void OfferChunk(std::span<const float> logits, size_t first_token, float max, size_t limit,
                std::vector<Candidate>& top) {
  float bar = limit == 1 ? max : -INFINITY;
  if (top.size() == limit) bar = std::max(bar, top.back().logit);
  if (max < bar) return;
  for (size_t i = 0; i < logits.size(); ++i) {
    if (!(logits[i] >= bar)) continue;
    OfferCandidate({logits[i], static_cast<int32_t>(first_token + i)}, limit, top);
    if (top.size() == limit) bar = std::max(bar, top.back().logit);
  }
}

}  // namespace

void OutputLayer::ComputePanels(const Rows& hidden, size_t first_panel, size_t panel_count,
                                const Rows& out, bool capped) const {
  Dispatch<ProductKernels>().multiply(
      {weights_.panels(), first_panel, panel_count, hidden, out, capped ? finish_ : Epilogue()});
}

std::vector<OutputLayer::Distribution> OutputLayer::Distributions(const Rows& hidden,
                                                                  std::span<const int32_t> targets,
                                                                  size_t top_count) {
  return Scan(hidden, targets, top_count, /*with_log_sum_exp=*/true);
}

std::vector<OutputLayer::Distribution> OutputLayer::Scan(const Rows& hidden,
                                                         std::span<const int32_t> targets,
                                                         size_t top_count, bool with_log_sum_exp) {
  const size_t vocabulary = weights_.outputs(), width = weights_.panel_width();
  const size_t chunks = (vocabulary + kChunkColumns - 1) / kChunkColumns;
  const size_t threads = AvailableThreads();
  const RowBlocks blocks(hidden.count);
  const Rows scratch = scratch_.Reshape(threads * kMaxBlockRows, kChunkColumns);
  std::vector<Distribution> results(hidden.count);
  std::vector<RowSummary> summaries(chunks * hidden.count);          // [chunk][row]
  std::vector<std::vector<Candidate>> tops(threads * hidden.count);  // [thread][row]

  ParallelFor(blocks.count * chunks, [&](size_t task, int thread) {
    const size_t first_row = blocks.first(task / chunks), rows = blocks.size(task / chunks);
    const size_t chunk = task % chunks, first = chunk * kChunkColumns;
    const size_t columns = std::min(kChunkColumns, vocabulary - first);
    const Rows logits = scratch.Slice(thread * kMaxBlockRows, rows);
    ComputePanels(hidden.Slice(first_row, rows), first / width, (columns + width - 1) / width,
                  logits, with_log_sum_exp);
    for (size_t row = first_row; row < first_row + rows; ++row) {
      const float* values = logits[row - first_row];
      RowSummary& summary = summaries[chunk * hidden.count + row];
      summary = Dispatch<ProductKernels>().summarize(values, columns, with_log_sum_exp);
      OfferChunk({values, columns}, first, summary.max, top_count,
                 tops[thread * hidden.count + row]);
      if (!targets.empty() && targets[row] / kChunkColumns == chunk) {
        results[row].target_logit = values[targets[row] - first];
      }
    }
  });

  ParallelForRanges(hidden.count, 16, [&](size_t first_row, size_t rows) {
    for (size_t row = first_row; row < first_row + rows; ++row) {
      Distribution& result = results[row];
      for (size_t thread = 0; thread < threads; ++thread) {
        for (const Candidate& candidate : tops[thread * hidden.count + row]) {
          OfferCandidate(candidate, top_count, result.top);
        }
      }
      const double max = result.top.empty() ? NAN : result.top[0].logit;
      double sum_of_exp = 0;
      for (size_t chunk = 0; chunk < chunks; ++chunk) {
        const RowSummary& summary = summaries[chunk * hidden.count + row];
        result.logit_sum += summary.sum;
        if (with_log_sum_exp) sum_of_exp += summary.sum_of_exp * std::exp(summary.max - max);
      }
      result.log_sum_exp = max + std::log(sum_of_exp);
    }
  });
  return results;
}

// `ceilings` comes in as each panel's largest int8 logit, and is raised to a bound on its largest
// float32 one. With x the row, w an output's weights, and x' and w' their rounded forms,
//   |x·w - x'·w'| <= |x| |w - w'| + |x - x'| |w'|
// by Cauchy-Schwarz, and a float32 sum of n products is within n 2^-24 |x| |w| of the true one.
int32_t OutputLayer::SearchPanels(const Rows& row, float* ceilings) const {
  const size_t panels = weights_.panel_count(), width = weights_.panel_width();
  double squares = 0;
  for (size_t i = 0; i < row.width; ++i) squares += double{row[0][i]} * row[0][i];
  if (!(squares > 1e-30 && squares < 1e30)) return kUndecided;
  // Rounding moves each activation by at most half a step, and a step is at most |x| / 32767, or
  // for very wide rows |x| sqrt(n) / 15e6.
  const double n = static_cast<double>(row.width), norm = std::sqrt(squares);
  const double moved = 0.51 * std::sqrt(n) * std::max(1.0 / 32767, std::sqrt(n) / 15e6);
  const double slack = moved + (n + 16) * 0x1p-23;
  const auto by_error = static_cast<float>(1.01 * norm * (1 + slack));
  const auto by_weights = static_cast<float>(1.01 * norm * slack);
  const size_t first_try = std::max_element(ceilings, ceilings + panels) - ceilings;
  for (size_t p = 0; p < panels; ++p) {
    ceilings[p] += by_error * norms_[p].rounding_error + by_weights * norms_[p].weights;
  }

  Candidate best = {-INFINITY, kUndecided};
  const auto search = [&](size_t panel) {
    float logits[64];
    ComputePanels(row, panel, 1, {logits, 1, width, width}, false);
    for (size_t token = panel * width; token < std::min((panel + 1) * width, weights_.outputs());
         ++token) {
      const Candidate candidate = {logits[token % width], static_cast<int32_t>(token)};
      if (Likelier(candidate, best)) best = candidate;
    }
  };
  search(first_try);
  const auto in_doubt = [&](float ceiling) { return !(ceiling < best.logit); };
  // One row at a time is bound by memory, so past this many panels a batched full pass is cheaper.
  if (static_cast<size_t>(std::count_if(ceilings, ceilings + panels, in_doubt)) > 2 + panels / 16) {
    return kUndecided;
  }
  for (size_t p = 0; p < panels; ++p) {
    if (p != first_try && in_doubt(ceilings[p])) search(p);
  }
  return std::isfinite(best.logit) ? best.token : kUndecided;
}

std::vector<int32_t> OutputLayer::Likeliest(const Rows& hidden) {
  if (norms_.empty()) screen_ = weights_.InInt8(screen_arena_, Storage::kInt8Pairs, &norms_);
  const Rows ceilings = scratch_.Reshape(hidden.count, weights_.panel_count());
  MatMul(hidden, screen_, ceilings, {.kind = Epilogue::kPanelMax});
  std::vector<int32_t> tokens(hidden.count);
  ParallelFor(hidden.count, [&](size_t row, int) {
    tokens[row] = SearchPanels(hidden.Slice(row, 1), ceilings[row]);
  });

  const auto count = static_cast<size_t>(std::ranges::count(tokens, kUndecided));
  if (count == 0) return tokens;
  std::vector<float> undecided;
  for (size_t row = 0; row < hidden.count; ++row) {
    if (tokens[row] == kUndecided)
      undecided.insert(undecided.end(), hidden[row], hidden[row] + hidden.width);
  }
  const std::vector<Distribution> full = Scan({undecided.data(), count, hidden.width, hidden.width},
                                              {}, 1, /*with_log_sum_exp=*/false);
  auto next = full.begin();
  for (int32_t& token : tokens) {
    if (token != kUndecided) continue;
    token = std::isfinite(next->logit_sum) ? next->top[0].token : -1;
    ++next;
  }
  return tokens;
}

Rows OutputLayer::Logits(const Rows& hidden) {
  const Rows logits = scratch_.Reshape(hidden.count, weights_.outputs());
  MatMul(hidden, weights_, logits, finish_);
  return logits;
}

}  // namespace trainyard
