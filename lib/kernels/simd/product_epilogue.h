#pragma once

// For product.cc: from a finished tile of sums to the output.

#include "lib/kernels/product_kernels.h"
#include "lib/kernels/simd/activations.h"
#include "lib/kernels/simd/product_steps.h"

namespace trainyard {
namespace {

HWY_INLINE Floats Gated(const Epilogue& epilogue, Floats gate, Floats partner) {
  if (epilogue.kind == Epilogue::kGate)
    return hn::Mul(Activate(epilogue.activation, gate), partner);
  const auto at_most = [&](Floats x) {  // Unlike Min, this keeps a NaN.
    return hn::IfThenElse(hn::Gt(x, Splat(epilogue.limit)), Splat(epilogue.limit), x);
  };
  gate = at_most(gate);
  return hn::Mul(TimesSigmoid(gate, hn::Mul(gate, Splat(epilogue.scale))),
                 hn::Sub(Splat(1), at_most(hn::Neg(at_most(partner)))));
}

// `panel` and `first_row` count from the start of the block.
void StoreTile(const ProductBlock& block, size_t panel, size_t first_row, size_t rows,
               const float* tile) {
  const Epilogue epilogue = block.epilogue;
  const size_t packed_column = (block.first_panel + panel) * kPanelWidth;
  const float* bias = block.weights.bias + packed_column;
  const float* scales = block.more != nullptr ? block.more->scales + packed_column : nullptr;
  for (size_t row = first_row; row < first_row + rows; ++row, tile += kPanelWidth) {
    const auto sum = [&](size_t column) {
      Floats value = hn::Load(kF, tile + column);
      if (scales != nullptr) value = hn::Mul(value, hn::Load(kF, scales + column));
      return hn::Add(value, hn::Load(kF, bias + column));
    };
    float* out = block.out[row];
    if (epilogue.kind == Epilogue::kStore) {
      out += panel * kPanelWidth;
      for (size_t c = 0; c < kPanelWidth; c += kLanes) {
        hn::StoreU(Activate(epilogue.activation, sum(c)), kF, out + c);
      }
    } else if (epilogue.gates()) {
      constexpr size_t kHalf = kPanelWidth / 2;
      out += panel * kHalf;
      for (size_t c = 0; c < kHalf; c += kLanes) {
        hn::StoreU(Gated(epilogue, sum(c), sum(kHalf + c)), kF, out + c);
      }
    } else if (epilogue.kind == Epilogue::kAdd) {
      out += panel * kPanelWidth;
      for (size_t c = 0; c < kPanelWidth; c += kLanes) {
        hn::StoreU(hn::MulAdd(sum(c), Splat(epilogue.scale), hn::LoadU(kF, out + c)), kF, out + c);
      }
    } else if (epilogue.kind == Epilogue::kCap) {
      out += panel * kPanelWidth;
      for (size_t c = 0; c < kPanelWidth; c += kLanes) {
        hn::StoreU(Capped(sum(c), epilogue.limit), kF, out + c);
      }
    } else {
      Floats max = sum(0);
      for (size_t c = kLanes; c < kPanelWidth; c += kLanes) max = hn::Max(max, sum(c));
      out[panel] = Largest(max);
    }
  }
}

}  // namespace
}  // namespace trainyard
