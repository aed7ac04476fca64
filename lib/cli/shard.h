#pragma once

#include <cstdint>
#include <string_view>

#include "lib/base/status.h"

namespace trainyard {

// This process takes one share, `index` from 0, of the work.
struct Shard {
  int64_t index = 0, count = 1;
};

// From "I/N" or "auto/N". The error is a UsageError.
absl::StatusOr<Shard> ParseShard(std::string_view text);

}  // namespace trainyard
