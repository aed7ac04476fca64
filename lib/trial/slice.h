#pragma once

// Part of an array, chosen as in NumPy: "0,2:5,::2". Steps must be positive.

#include <optional>
#include <string_view>
#include <vector>

#include "absl/functional/function_ref.h"

#include "lib/trial/item.h"

namespace trainyard {

class Slice {
 public:
  // An empty text takes everything. Errors are UsageErrors.
  static absl::StatusOr<Slice> Parse(std::string_view text);
  bool is_all() const { return axes_.empty(); }

  // The shape of the part. An error, naming no place, if an index is out of range.
  absl::StatusOr<Shape> ShapeIn(const Shape& whole) const;

  // Gives `take` the bytes of the part's elements in row-major order, a bounded piece at a time.
  absl::Status Read(const Item& item, absl::FunctionRef<absl::Status(std::string_view)> take) const;

 private:
  struct Axis {
    std::optional<int64_t> start, stop;
    int64_t step = 1;
    bool is_index = false;
  };
  struct Range {
    int64_t start, count, step;
  };
  absl::StatusOr<std::vector<Range>> RangesIn(const Shape& whole) const;

  std::vector<Axis> axes_;
};

}  // namespace trainyard
