#include "lib/kernels/product_kernels.h"
#include "lib/kernels/simd/math.h"
#include "lib/kernels/simd/product_epilogue.h"
#include "lib/kernels/simd/product_int8.h"
#include "lib/kernels/simd/product_steps.h"
#include "lib/kernels/simd/product_storage.h"

namespace trainyard {
namespace {

// Adds `steps` steps to a tile of sums, [kPanels][kRows][kPanelWidth], which starts at zero if
// `fresh`. Each sum takes its steps one by one, in order, so its bits do not depend on the tile's
// shape.
//
// With one panel, it meanwhile fetches weights that a later tile will need, from `ahead` on.
// Several panels follow each other, and are taken whole.
template <typename Step, size_t kRows, size_t kPanels = 1>
HWY_NOINLINE void MultiplyTile(const float* input, size_t stride, const char* weights, size_t steps,
                               bool fresh, float* tile, const char* ahead = nullptr,
                               size_t ahead_stride = 0) {
  constexpr typename Step::SumTag kSum;
  constexpr size_t kStepBytes = kPanelWidth * Step::kWeightBytes;
  hn::Vec<decltype(kSum)> sums[kPanels * kRows][kTileVectors];
  TRAINYARD_UNROLLED
  for (size_t r = 0; r < kPanels * kRows; ++r) {
    TRAINYARD_UNROLLED
    for (size_t v = 0; v < kTileVectors; ++v) {
      const float* saved = tile + r * kPanelWidth + v * kLanes;
      sums[r][v] = hn::BitCast(kSum, fresh ? hn::Zero(kF) : hn::Load(kF, saved));
    }
  }
#pragma GCC unroll 2
  for (size_t s = 0; s < steps; ++s, weights += kStepBytes, ahead += ahead_stride) {
    if constexpr (kPanels == 1) __builtin_prefetch(ahead, 0, 2);
    TRAINYARD_UNROLLED
    for (size_t i = 0; i < Step::kParts * kPanels; ++i) {
      const size_t part = i / kPanels, panel = i % kPanels;
      const char* step = weights + panel * steps * kStepBytes;
      if (kPanels > 1 && part == 0) __builtin_prefetch(step + 1024);
      decltype(Step::LoadWeights(step, 0)) column[kTileVectors];
      TRAINYARD_UNROLLED
      for (size_t v = 0; v < kTileVectors; ++v) {
        column[v] = Step::LoadWeights(step + v * kLanes * Step::kWeightBytes, part);
      }
      TRAINYARD_UNROLLED
      for (size_t r = 0; r < kRows; ++r) {
        const auto word = Step::LoadInput(input + r * stride + s * Step::kParts + part);
        auto& row = sums[panel * kRows + r];
        TRAINYARD_UNROLLED
        for (size_t v = 0; v < kTileVectors; ++v) row[v] = Step::MulAdd(word, column[v], row[v]);
      }
    }
  }
  TRAINYARD_UNROLLED
  for (size_t r = 0; r < kPanels * kRows; ++r) {
    TRAINYARD_UNROLLED
    for (size_t v = 0; v < kTileVectors; ++v) {
      hn::Store(hn::BitCast(kF, sums[r][v]), kF, tile + r * kPanelWidth + v * kLanes);
    }
  }
}

void FinishTile(const ProductBlock& block, size_t panel, size_t row, size_t rows, float* tile) {
  const size_t index = block.first_panel + panel;
  for (size_t r = 0; r < rows && IsInt8(block.weights.storage); ++r)
    FinishInt8Sums(block.input[row + r], block.weights, index, tile + r * kPanelWidth);
  if (const Panels* more = block.more) {
    const char* weights = more->data + index * more->steps * more->step_bytes;
    WithRowCount(rows, [&](auto fixed) {
      MultiplyTile<Float32Step, fixed.kIs>(block.more_input[row], block.more_input.stride, weights,
                                           more->steps, false, tile, weights, 0);
    });
  }
  StoreTile(block, panel, row, rows, tile);
}

// A few rows wait for memory, which gives a core more when it reads in several places at once.
// Returns how many of the block's panels it has done.
template <typename Step>
size_t MultiplyFewRows(const ProductBlock& block) {
  size_t done = 0;
  if (block.input.count > kTileRows / 2) return done;
  WithRowCount<kTileRows / 2>(block.input.count, [&](auto rows) {
    constexpr size_t kPanels = Smaller(kTileRows / rows.kIs, 4);
    const Panels& weights = block.weights;
    alignas(64) float tile[kTileRows * kPanelWidth];
    for (; done + kPanels <= block.panel_count; done += kPanels) {
      MultiplyTile<Step, rows.kIs, kPanels>(
          block.input.data, block.input.stride,
          weights.data + (block.first_panel + done) * weights.steps * weights.step_bytes,
          weights.steps, true, tile);
      for (size_t i = 0; i < kPanels; ++i)
        FinishTile(block, done + i, 0, rows.kIs, tile + i * rows.kIs * kPanelWidth);
    }
  });
  return done;
}

// A stretch of a panel stays in cache while every row tile passes over it. Between them, those
// tiles fetch the next stretch from memory. With kWidens, each stretch is first made float32.
template <typename Step, bool kWidens = false>
void MultiplyPanels(const ProductBlock& block) {
  constexpr size_t kMaxStretchWords = 768;  // Of a row of the input.
  const size_t step_words = kWidens ? InputsPerStep(block.weights.storage) : Step::kParts;
  const size_t step_bytes = block.weights.step_bytes, most_steps = kMaxStretchWords / step_words;
  const size_t steps = block.weights.steps, rows = block.input.count;
  const size_t stretches = (steps + most_steps - 1) / most_steps;
  const size_t stretch_steps = (steps + stretches - 1) / stretches;
  const size_t tiles = (rows + kTileRows - 1) / kTileRows;
  const size_t parts = kWidens ? step_words : 1;  // A tile's steps for each stored one.
  const size_t ahead_stride = (step_bytes + parts * tiles - 1) / (parts * tiles);
  alignas(64) float sums[kMaxBlockRows * kPanelWidth];
  alignas(64) float widened[kWidens ? kMaxStretchWords * kPanelWidth : 1];

  for (size_t panel = kWidens ? 0 : MultiplyFewRows<Step>(block); panel < block.panel_count;
       ++panel) {
    for (size_t step = 0; step < steps; step += stretch_steps) {
      const size_t count = Smaller(stretch_steps, steps - step);
      const char* stored =
          block.weights.data + ((block.first_panel + panel) * steps + step) * step_bytes;
      if constexpr (kWidens) WidenSteps(block.weights, stored, count, widened);
      const char* weights = kWidens ? reinterpret_cast<const char*>(widened) : stored;
      for (size_t t = 0, row = 0; t < tiles; ++t) {
        const size_t tile_rows = (rows - row + tiles - t - 1) / (tiles - t);  // As even as can be.
        float* tile = sums + (stretches > 1 ? row * kPanelWidth : 0);
        WithRowCount(tile_rows, [&](auto fixed) {
          MultiplyTile<Step, fixed.kIs>(block.input[row] + step * step_words, block.input.stride,
                                        weights, count * parts, step == 0, tile,
                                        stored + count * (step_bytes + t * parts * ahead_stride),
                                        ahead_stride);
        });
        if (step + count == steps) FinishTile(block, panel, row, tile_rows, tile);
        row += tile_rows;
      }
    }
  }
}

bool MultipliesBfloat16() {
#if HWY_TARGET == HWY_AVX3
  return __builtin_cpu_supports("avx512bf16");
#else
  return false;
#endif
}

void Multiply(const ProductBlock& block) {
  const Storage storage = block.weights.storage;
#if HWY_TARGET == HWY_AVX3
  if (IsInt8(storage) && __builtin_cpu_supports("avx512vnni")) {
    return storage == Storage::kInt8 ? MultiplyPanels<VnniStep>(block)
                                     : MultiplyPanels<VnniPairStep>(block);
  }
  if (storage == Storage::kBfloat16 && block.weights.narrows_input) {
    return MultiplyPanels<NativeBfloat16Step>(block);
  }
#endif
  if (storage == Storage::kInt8) return MultiplyPanels<Int8Step>(block);
  if (storage == Storage::kInt8Pairs) return MultiplyPanels<Int8PairStep>(block);
  if (storage == Storage::kFloat32) return MultiplyPanels<Float32Step>(block);
  if (storage == Storage::kBfloat16) return MultiplyPanels<Bfloat16Step>(block);
  if (storage == Storage::kFloat16) return MultiplyPanels<Float16Step>(block);
  MultiplyPanels<Float32Step, true>(block);
}

RowSummary Summarize(const float* values, size_t count, bool with_sum_of_exp) {
  Floats max = Splat(-kInfinity), sum = hn::Zero(kF), sum_of_exp = hn::Zero(kF);
  for (size_t i = 0; i < count; i += kLanes) {
    max = hn::Max(max, LoadSome(values + i, count - i, -kInfinity));
    sum = hn::Add(sum, LoadSome(values + i, count - i));
  }
  max = Splat(Largest(max));
  for (size_t i = 0; with_sum_of_exp && i < count; i += kLanes) {
    sum_of_exp =
        hn::Add(sum_of_exp, Exp(hn::Sub(LoadSome(values + i, count - i, -kInfinity), max)));
  }
  return {hn::GetLane(max), Total(sum), Total(sum_of_exp)};
}

double Spin(size_t rounds) {
  constexpr size_t kChains = 12;
  volatile float unknown = 0.5F;
  const Floats factor = Splat(unknown);
  Floats chains[kChains];
  for (Floats& chain : chains) chain = Splat(unknown);
  for (size_t i = 0; i < rounds; ++i) {
#pragma GCC unroll 12
    for (Floats& chain : chains) chain = hn::MulAdd(chain, factor, factor);
  }
  for (const Floats& chain : chains) unknown = Total(chain);
  return 2.0 * kChains * kLanes * static_cast<double>(rounds);
}

}  // namespace

template <>
const ProductKernels& KernelTable<ProductKernels, kTargetIsa>() {
  static constexpr ProductKernels kTable = {kPanelWidth, Multiply,  MultipliesBfloat16,
                                            NarrowRow,   RoundRow,  WidenPanel,
                                            NarrowPanel, Summarize, Spin};
  return kTable;
}

}  // namespace trainyard
