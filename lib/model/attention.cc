#include "lib/model/attention.h"

#include <algorithm>

#include "lib/kernels/isa.h"
#include "lib/kernels/parallel.h"

namespace trainyard {
namespace {

// Where each head's parts lie in a projected row. A query's gate follows it.
struct HeadColumns {
  explicit HeadColumns(const AttentionSpec& spec)
      : dim(spec.head_dim),
        query_step(dim * (spec.fused_by_head ? 3
                          : spec.gated       ? 2
                                             : 1)),
        key_step(spec.fused_by_head ? query_step : dim),
        keys(spec.fused_by_head ? dim : spec.heads * query_step),
        values(keys + (spec.fused_by_head ? 1 : spec.kv_heads) * dim) {}

  size_t dim, query_step, key_step, keys, values;
};

// Moves the even elements to the first half. Queries and keys are reordered alike, so their
// products do not change.
void SeparateNeighbours(const Rows& heads) {
  thread_local std::vector<float> odd;
  odd.resize(heads.width / 2);
  for (size_t head = 0; head < heads.count; ++head) {
    for (size_t i = 0; i < odd.size(); ++i) {
      odd[i] = heads[head][2 * i + 1];
      heads[head][i] = heads[head][2 * i];
    }
    std::ranges::copy(odd, heads[head] + odd.size());
  }
}

void GrowQueries(const RotarySpec& rotary, size_t position, const Rows& queries) {
  if (rotary.query_growth == 0) return;
  const double periods = std::floor(static_cast<double>(position) / rotary.query_period);
  const auto gain = static_cast<float>(1 + rotary.query_growth * std::log1p(periods));
  for (size_t head = 0; head < queries.count; ++head) {
    for (float& value : std::span(queries[head], queries.width)) value *= gain;
  }
}

}  // namespace

AttentionLayers::AttentionLayers(const Model& model, bool is_decoder)
    : shape_(model.config),
      blocks_(is_decoder ? shape_.decoder : shape_.encoder),
      layout_(std::span(blocks_).first(is_decoder || blocks_.empty() ? blocks_.size() : 1),
              is_decoder && model.precision != Precision::kFloat32),
      pool_(layout_.page_size()) {
  for (const RotarySpec& rotary : shape_.rotaries) {
    turns_[0].emplace_back(rotary.frequencies, rotary.gain);
    turns_[1].emplace_back(
        rotary.long_frequencies.empty() ? rotary.frequencies : rotary.long_frequencies,
        rotary.gain);
  }
  std::shared_ptr<RelativeBias> bias;
  for (size_t i = 0; i < blocks_.size(); ++i) {
    slots_.push_back(is_decoder ? KeySourceOf(blocks_, i) : 0);
    if (const float* table = (is_decoder ? model.decoder : model.encoder).layers[i].relative_bias) {
      bias = std::make_shared<RelativeBias>(table, blocks_[i].attention.heads, !is_decoder,
                                            shape_.relative_buckets, shape_.relative_max_distance);
    }
    biases_.push_back(bias);
  }
}

void AttentionLayers::Cover(size_t length, bool is_long) {
  for (RotaryTurns& turns : turns_[is_long]) turns.Cover(length);
  for (const std::shared_ptr<RelativeBias>& bias : biases_) {
    if (bias != nullptr) bias->Cover(length);
  }
}

// `heads` are queries or keys of one of the piece's rows.
void AttentionLayers::Prepare(const Rows& heads, const Norm& norm, const AttentionSpec& spec,
                              const TextPiece& piece, size_t row) const {
  const LayerKernels& kernels = Dispatch<LayerKernels>();
  if (norm.scale != nullptr && !spec.wide_norms) kernels.normalize(heads, norm, heads);
  if (spec.rotary < 0) return;
  const RotaryTurns& turns = turns_[piece.is_long][spec.rotary];
  const Rows turned = heads.Columns(0, turns.width());
  if (shape_.rotaries[spec.rotary].pairs_neighbours) SeparateNeighbours(turned);
  kernels.rotate(turned, turns.At(piece.position + row));
}

void AttentionLayers::StoreKeys(const StackPass& pass, size_t layer, const Rows& projected) {
  const Layer& weights = pass.stack.layers[layer];
  const AttentionSpec& spec = blocks_[layer].attention;
  const HeadColumns at(spec);
  const size_t kv_heads = spec.kv_heads, group = spec.heads / kv_heads;
  const bool has_keys = projected.width > at.keys;
  if (spec.wide_norms) {
    const Rows queries = projected.Columns(0, at.keys);
    const Rows keys = projected.Columns(at.keys, kv_heads * at.dim);
    Normalise(queries, weights.query_norm, queries);
    Normalise(keys, weights.key_norm, keys);
  }
  const size_t tasks = pass.pieces.size() * kv_heads;
  ParallelForRanges(tasks, GrainFor(tasks), [&](size_t first, size_t count) {
    for (size_t task = first; task < first + count; ++task) {
      const TextPiece& piece = pass.pieces[task / kv_heads];
      const size_t head = task % kv_heads;
      const Rows rows = projected.Slice(piece.row, piece.rows);
      for (size_t i = 0; i < rows.count; ++i) {
        const Rows queries = {rows[i] + head * group * at.query_step, group, at.dim, at.query_step};
        Prepare(queries, weights.query_norm, spec, piece, i);
        if (spec.rotary >= 0)
          GrowQueries(shape_.rotaries[spec.rotary], piece.position + i, queries);
      }
      if (!has_keys) continue;
      const Rows keys = rows.Columns(at.keys + head * at.key_step, at.dim);
      const Rows values = rows.Columns(at.values + head * at.key_step, at.dim);
      for (size_t i = 0; i < rows.count; ++i)
        Prepare(keys.Slice(i, 1), weights.key_norm, spec, piece, i);
      if (spec.norms_values)
        Dispatch<LayerKernels>().normalize(values, {.epsilon = shape_.norm.epsilon}, values);
      layout_.Store(&pass.page_table[piece.pages], SlotOf(layer), head, piece.position, keys,
                    values);
    }
  });
}

Rows AttentionLayers::AttendToSelf(const StackPass& pass, size_t layer, const Rows& projected) {
  const AttentionSpec& spec = blocks_[layer].attention;
  const Rows out = mixed_.Reshape(pass.rows, spec.heads * spec.head_dim);
  std::vector<Attention> attentions;
  for (const TextPiece& piece : pass.pieces) {
    attentions.push_back({.queries = projected.Slice(piece.row, piece.rows),
                          .out = out.Slice(piece.row, piece.rows),
                          .pages = &pass.page_table[piece.pages],
                          .key_count = piece.position + piece.rows,
                          .first_position = piece.position,
                          .causal = pass.is_decoder,
                          .window = spec.window,
                          .sinks = pass.stack.layers[layer].sinks});
  }
  Attend(attentions, layer, biases_[layer].get());
  return out;
}

void AttentionLayers::StoreInput(float* const* pages, size_t layer,
                                 const Rows& keys_and_values) const {
  const size_t dim = blocks_[layer].attention.head_dim, heads = blocks_[layer].attention.kv_heads;
  for (size_t head = 0; head < heads; ++head) {
    layout_.Store(pages, layer, head, 0, keys_and_values.Columns(head * dim, dim),
                  keys_and_values.Columns((heads + head) * dim, dim));
  }
}

Rows AttentionLayers::AttendToInput(const StackPass& pass, size_t layer, const Rows& queries) {
  const Rows out = mixed_.Reshape(pass.rows, queries.width);
  std::vector<Attention> attentions;
  const KvCache* previous = nullptr;
  for (const TextPiece& piece : pass.pieces) {
    if (std::exchange(previous, piece.input) == piece.input) {  // Beams or choices of one input.
      attentions.back().out.count = attentions.back().queries.count += piece.rows;
      continue;
    }
    attentions.push_back({.queries = queries.Slice(piece.row, piece.rows),
                          .out = out.Slice(piece.row, piece.rows),
                          .pages = &pass.page_table[piece.input_pages],
                          .key_count = piece.input->length});
  }
  Attend(attentions, layer, nullptr);
  return out;
}

// Each of `first_heads` describes whole rows; this runs it for every head.
void AttentionLayers::Attend(std::span<const Attention> first_heads, size_t layer,
                             const RelativeBias* bias) {
  const LayerKernels& kernels = Dispatch<LayerKernels>();
  const AttentionSpec& spec = blocks_[layer].attention;
  const HeadColumns at(spec);
  const size_t heads = spec.heads, group = heads / spec.kv_heads, slot = SlotOf(layer);
  const size_t most_keys = std::ranges::max(first_heads, {}, &Attention::key_count).key_count;
  const Rows scratch = scores_.Reshape(AvailableThreads(), AttentionScratchSize(most_keys));
  const size_t tasks = first_heads.size() * heads, grain = GrainFor(tasks);
  ParallelFor((tasks + grain - 1) / grain, [&](size_t range, int thread) {
    for (size_t task = range * grain; task < std::min(tasks, (range + 1) * grain); ++task) {
      const size_t head = task % heads;
      Attention attention = first_heads[task / heads];
      attention.queries = attention.queries.Columns(head * at.query_step, at.dim);
      attention.out = attention.out.Columns(head * at.dim, at.dim);
      // At a lone position, the heads that share keys read them together.
      attention.across_heads = attention.queries.count == 1 && bias == nullptr;
      if (attention.across_heads) {
        if (head % group != 0) continue;
        attention.queries = {attention.queries.data, group, at.dim, at.query_step};
        attention.out = {attention.out.data, group, at.dim, at.dim};
      }
      attention.keys_offset = layout_.keys_offset(slot, head / group);
      attention.values_offset = layout_.values_offset(slot, head / group);
      attention.paired = layout_.paired(slot);
      attention.scale = spec.scale;
      attention.cap = spec.cap;
      attention.bias = bias != nullptr ? bias->OfHead(head) : nullptr;
      if (attention.sinks != nullptr) attention.sinks += head;
      attention.scratch = scratch[thread];
      kernels.attend(attention);
      if (spec.gated)
        kernels.gate(attention.out, attention.queries.Columns(at.dim, at.dim),
                     Activation::kSigmoid);
    }
  });
}

}  // namespace trainyard
