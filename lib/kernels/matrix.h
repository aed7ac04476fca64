#pragma once

#include "lib/kernels/arena.h"
#include "lib/kernels/rows.h"

namespace trainyard {

// Reusable storage for activations. Each row is followed by spare room, which lets a product store
// whole panels, and keeps rows from competing for the same cache sets.
class Matrix {
 public:
  // The contents are unspecified, and earlier views are invalid.
  Rows Reshape(size_t count, size_t width) {
    const size_t stride = (width + 63) / 64 * 64 + 16;
    arena_.Reset();
    return {arena_.Allocate<float>(count * stride), count, width, stride};
  }

 private:
  Arena arena_;
};

}  // namespace trainyard
