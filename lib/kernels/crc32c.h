#pragma once

#include <cstddef>
#include <cstdint>

namespace trainyard {

struct Crc32cKernels {
  // CRC-32C (Castagnoli), the checksum of TFRecord, OCDBT and zarr shards.
  uint32_t (*checksum)(const char* bytes, size_t size);
};

}  // namespace trainyard
