#pragma once

// Which samples share a row. That needs only their lengths.

#include <span>
#include <vector>

#include "lib/samples/rules.h"

namespace trainyard {

struct PackedPiece {
  size_t sample, begin, size;
};
using PackedRow = std::vector<PackedPiece>;

// The rows of one group of samples. Only kJoined and kBlocks split a sample.
std::vector<PackedRow> Pack(const BatchRules& rules, std::span<const size_t> lengths);

inline bool SplitsSamples(Packing packing) {
  return packing == Packing::kJoined || packing == Packing::kBlocks;
}

}  // namespace trainyard
