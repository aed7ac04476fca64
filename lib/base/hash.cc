#include "lib/base/hash.h"

#include <xxhash.h>

#include "absl/strings/str_format.h"

namespace trainyard {

uint64_t Hash64(std::string_view bytes, uint64_t seed) {
  return XXH3_64bits_withSeed(bytes.data(), bytes.size(), seed);
}

std::string HexHash(uint64_t hash) { return absl::StrFormat("%016x", hash); }

}  // namespace trainyard
