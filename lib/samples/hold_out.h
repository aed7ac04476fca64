#pragma once

#include <cstdint>
#include <optional>
#include <vector>

namespace trainyard {

// Which samples are set aside for validation: those at one end of a seeded shuffle.
struct HoldOut {
  double size = 0;  // Up to 1, a share; above, a count.
  std::optional<uint64_t> seed;
  bool takes_first = false;
  bool shuffles_dropped = true, counts_dropped = false;
};

// For each sample of a data set, whether it is for validation.
std::vector<bool> HeldOut(const HoldOut& rule, const std::vector<bool>& is_dropped);

}  // namespace trainyard
