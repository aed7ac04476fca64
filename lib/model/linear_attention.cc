#include "lib/model/linear_attention.h"

#include <cmath>

#include "lib/kernels/isa.h"
#include "lib/kernels/parallel.h"
#include "lib/kernels/recurrent_kernels.h"

namespace trainyard {
namespace {

size_t HistorySize(const RecurrentSpec& spec) {
  return PaddedHeadDim((spec.kernel - 1) * spec.channels());
}
size_t HeadStateSize(const RecurrentSpec& spec) {
  return DeltaStateSize(spec.state, spec.head_dim);
}

std::vector<size_t> StateOffsets(const Tower& blocks) {
  std::vector<size_t> offsets = {0};
  for (const Block& block : blocks) {
    const RecurrentSpec& spec = block.recurrent;
    offsets.push_back(offsets.back() + HistorySize(spec) + spec.heads * HeadStateSize(spec));
  }
  return offsets;
}

// Scales each row to `length`.
void SetLengths(const Rows& rows, float length) {
  const LayerKernels& kernels = Dispatch<LayerKernels>();
  const auto width = static_cast<float>(rows.width);
  kernels.normalize(rows, {.epsilon = 1e-6F / width}, rows);
  kernels.add(rows, 0, rows, length / std::sqrt(width));
}

float Softplus(float x) { return x > 20 ? x : std::log1p(std::exp(x)); }

}  // namespace

RecurrentLayers::RecurrentLayers(const Tower& blocks)
    : blocks_(blocks), offsets_(StateOffsets(blocks)), pool_(offsets_.back()) {}

Rows RecurrentLayers::Mix(const StackPass& pass, size_t layer, const Rows& projected) {
  const RecurrentSpec& spec = blocks_[layer].recurrent;
  const Rows out = mixed_.Reshape(projected.count, spec.width());
  Convolve(pass, layer, projected);
  const size_t groups = spec.groups;
  ParallelFor(pass.pieces.size() * groups, [&](size_t task, int) {
    const TextPiece& piece = pass.pieces[task / groups];
    MixGroup(piece, pass.stack.layers[layer], layer, task % groups,
             projected.Slice(piece.row, piece.rows), out.Slice(piece.row, piece.rows));
  });
  return out;
}

void RecurrentLayers::Convolve(const StackPass& pass, size_t layer, const Rows& projected) const {
  constexpr size_t kBand = 512;  // Channels whose weights and history stay in cache.
  const size_t channels = blocks_[layer].recurrent.channels(),
               taps = blocks_[layer].recurrent.kernel;
  const size_t bands = (channels + kBand - 1) / kBand;
  const Rows weights = {const_cast<float*>(pass.stack.layers[layer].convolution), taps, channels,
                        channels};
  ParallelFor(pass.pieces.size() * bands, [&](size_t task, int) {
    const TextPiece& piece = pass.pieces[task / bands];
    const size_t first = task % bands * kBand, width = std::min(kBand, channels - first);
    const Rows history = {piece.state + offsets_[layer], taps - 1, channels, channels};
    Dispatch<RecurrentKernels>().convolve(
        projected.Slice(piece.row, piece.rows).Columns(first, width), weights.Columns(first, width),
        history.Columns(first, width));
  });
}

// The heads that share one query and key. A row is queries, keys, values, gates, writes and decays.
void RecurrentLayers::MixGroup(const TextPiece& piece, const Layer& weights, size_t layer,
                               size_t group, const Rows& projected, const Rows& out) const {
  const RecurrentSpec& spec = blocks_[layer].recurrent;
  const size_t depth = spec.state, dim = spec.head_dim, heads = spec.heads / spec.groups;
  const size_t values = 2 * spec.groups * depth, gates = values + spec.width();
  const size_t writes = gates + spec.width(), decays = writes + spec.heads;
  std::vector<float> decay(projected.count), write(projected.count);
  DeltaRule rule = {.queries = projected.Columns(group * depth, depth),
                    .keys = projected.Columns((spec.groups + group) * depth, depth),
                    .decays = decay.data(),
                    .writes = write.data()};
  SetLengths(rule.queries, 1 / std::sqrt(static_cast<float>(depth)));
  SetLengths(rule.keys, 1);
  for (size_t head = group * heads; head < (group + 1) * heads; ++head) {
    const float rate = std::exp(weights.log_decay_rates[head]);
    for (size_t i = 0; i < projected.count; ++i) {
      decay[i] =
          std::exp(-rate * Softplus(projected[i][decays + head] + weights.step_biases[head]));
      if (decay[i] < 1e-15F) decay[i] = 0;  // Keeps slow denormal numbers out of the state.
      write[i] = 1 / (1 + std::exp(-projected[i][writes + head]));
    }
    rule.values = projected.Columns(values + head * dim, dim);
    rule.out = out.Columns(head * dim, dim);
    rule.state = piece.state + offsets_[layer] + HistorySize(spec) + head * HeadStateSize(spec);
    Dispatch<RecurrentKernels>().apply_delta_rule(rule);
    Dispatch<LayerKernels>().normalize(rule.out, weights.recurrent_norm, rule.out);
    Dispatch<LayerKernels>().gate(rule.out, projected.Columns(gates + head * dim, dim),
                                  Activation::kSilu);
  }
}

}  // namespace trainyard
