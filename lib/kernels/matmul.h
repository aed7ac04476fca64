#pragma once

#include <span>

#include "lib/kernels/packed_matrix.h"
#include "lib/kernels/rows.h"

namespace trainyard {

// out = epilogue(input × weightsᵀ + bias), on all available threads.
//
//   input  [rows][weights.inputs()]
//   out    [rows][weights.outputs(), or half that if gated], from a Matrix: whole panels are stored
//
// Each sum runs over the inputs in order, so a row's result does not depend on the other rows or
// on the number of threads.
void MatMul(const Rows& input, const PackedMatrix& weights, const Rows& out,
            Epilogue epilogue = {});

// The same for several runs of rows at once, each with weights of its own, as experts have.
struct ProductGroup {
  const PackedMatrix* weights;
  size_t first_row, rows;
};
void MatMul(const Rows& input, std::span<const ProductGroup> groups, const Rows& out,
            Epilogue epilogue = {});

// How a product's rows are shared out: evenly, in blocks of at most kMaxBlockRows.
struct RowBlocks {
  explicit RowBlocks(size_t total)
      : rows(total), count((total + kMaxBlockRows - 1) / kMaxBlockRows) {}
  size_t first(size_t block) const { return block * rows / count; }
  size_t size(size_t block) const { return first(block + 1) - first(block); }
  size_t rows, count;
};

}  // namespace trainyard
