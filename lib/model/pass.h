#pragma once

// What the parts of the forward pass share.

#include <memory>
#include <span>
#include <vector>

#include "lib/kernels/matrix.h"
#include "lib/model/kv_cache.h"
#include "lib/model/model.h"

namespace trainyard {

// The part of one text that a pass takes.
struct TextPiece {
  std::span<const Token> tokens;
  size_t position;   // Of its first row.
  size_t row, rows;  // Its rows in the activations. Unwanted ones are dropped near the end.
  size_t outputs;
  size_t pages;          // Where its self-attention pages start in the page table.
  const KvCache* input;  // Null without cross-attention.
  size_t input_pages;
  float* state;  // Of its recurrent layers, if the model has any.
  bool is_long;  // See ModelSpec::long_text_tokens.
};

// Some hundreds of tokens on their way through a stack of layers.
struct StackPass {
  const LayerStack& stack;
  const Tower& blocks;
  bool is_decoder;
  std::vector<TextPiece> pieces;
  std::vector<float*> page_table;
  size_t rows = 0;
};

// These three use all threads. In the first, `out` may be `in`.
void Normalise(const Rows& in, const Norm& norm, const Rows& out);
void Gate(const Rows& values, const Rows& gates, Activation activation);
// to = (to + factor × from) × scale
void AddTo(const Rows& to, const Rows& from, float factor = 1, float scale = 1);

// `in` under the norm, in `storage`; or `in` itself, if the family has no such norm.
Rows Normalised(const Rows& in, const Norm& norm, Matrix& storage);

Rows Projected(const Rows& in, const PackedMatrix& weights, Matrix& storage);

// Hands out many small items in groups, so that each thread gets a few dozen turns.
size_t GrainFor(size_t count);

}  // namespace trainyard
