#pragma once

#include <cstddef>

namespace trainyard {

// Exact conversions of `count` 16-bit floats, at any alignment, to float32. Subnormals, infinities
// and NaN are kept.
struct WidenKernels {
  void (*bfloat16)(const char* in, size_t count, float* out);
  void (*float16)(const char* in, size_t count, float* out);
};

}  // namespace trainyard
