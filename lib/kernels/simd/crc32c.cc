#include "lib/kernels/crc32c.h"

#include "lib/kernels/simd/target.h"

#if defined(__SSE4_2__)
#include <immintrin.h>
#endif

namespace trainyard {
namespace {

#if defined(__SSE4_2__)

uint32_t AddCrcWord(uint32_t crc, uint64_t word) { return _mm_crc32_u64(crc, word); }
uint32_t AddCrcByte(uint32_t crc, uint8_t byte) { return _mm_crc32_u8(crc, byte); }

#else

// of[k][b] is the remainder of byte b followed by k zero bytes.
struct CrcRemainders {
  constexpr CrcRemainders() {
    for (uint32_t byte = 0; byte < 256; ++byte) {
      uint32_t crc = byte;
      for (auto& row : of) {
        for (int bit = 0; bit < 8; ++bit) crc = (crc >> 1) ^ ((crc & 1) * 0x82F63B78);
        row[byte] = crc;
      }
    }
  }
  uint32_t of[8][256] = {};
};
constexpr CrcRemainders kCrcRemainders;

uint32_t AddCrcWord(uint32_t crc, uint64_t word) {
  word ^= crc;
  uint32_t next = 0;
  for (int i = 0; i < 8; ++i) next ^= kCrcRemainders.of[7 - i][(word >> (8 * i)) & 0xFF];
  return next;
}
uint32_t AddCrcByte(uint32_t crc, uint8_t byte) {
  return (crc >> 8) ^ kCrcRemainders.of[0][(crc ^ byte) & 0xFF];
}

#endif

uint32_t CrcOfBytes(const char* bytes, size_t size) {
  uint32_t crc = 0xFFFFFFFF;
  for (; size >= 8; bytes += 8, size -= 8) {
    uint64_t word = 0;
    hwy::CopyBytes<8>(bytes, &word);
    crc = AddCrcWord(crc, word);
  }
  for (; size > 0; ++bytes, --size) crc = AddCrcByte(crc, *bytes);
  return ~crc;
}

}  // namespace

template <>
const Crc32cKernels& KernelTable<Crc32cKernels, kTargetIsa>() {
  static constexpr Crc32cKernels kTable = {CrcOfBytes};
  return kTable;
}

}  // namespace trainyard
