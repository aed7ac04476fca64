#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace trainyard {

// XXH3-64. The value is the same in every release and on every machine, so it may be stored.
// To hash several parts, pass each hash as the next one's seed.
uint64_t Hash64(std::string_view bytes, uint64_t seed = 0);

// Sixteen lower-case hex digits.
std::string HexHash(uint64_t hash);

}  // namespace trainyard
