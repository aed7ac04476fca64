#pragma once

#include "lib/kernels/rows.h"

namespace trainyard {

// to[j * to_stride + i] = from[i][j]
void Transpose(const Rows& from, float* to, size_t to_stride);

}  // namespace trainyard
