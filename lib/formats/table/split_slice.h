#pragma once

// A part of a split, as the datasets library writes one: train[:10%], train[100:200], train[-50:].

#include <cstdint>
#include <string_view>

#include "absl/functional/function_ref.h"

#include "lib/base/status.h"

namespace trainyard {

struct RowRange {
  uint64_t first = 0, end = UINT64_MAX;
};

inline std::string_view WithoutSlice(std::string_view split) {
  return split.substr(0, split.find('['));
}

// The rows that `split` takes. `count_rows` is called only if they depend on the count of all.
absl::StatusOr<RowRange> RowsOfSlice(std::string_view split,
                                     absl::FunctionRef<uint64_t()> count_rows);

}  // namespace trainyard
