#pragma once

#include <cstddef>

namespace trainyard {

// A borrowed row-major matrix of float32.
struct Rows {
  float* data = nullptr;
  size_t count = 0, width = 0;
  size_t stride = 0;  // Floats from one row to the next.

  [[gnu::always_inline]] float* operator[](size_t row) const { return data + row * stride; }
  [[gnu::always_inline]] Rows Slice(size_t first, size_t rows) const {
    return {data + first * stride, rows, width, stride};
  }
  [[gnu::always_inline]] Rows Columns(size_t first, size_t columns) const {
    return {data + first, count, columns, stride};
  }
};

}  // namespace trainyard
