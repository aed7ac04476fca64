#pragma once

#include <cstdint>
#include <cstring>
#include <optional>
#include <string>
#include <string_view>

namespace trainyard {

// The whole of `text` as a decimal number, or nullopt. No white space is allowed.
std::optional<int64_t> ParseInt(std::string_view text);
std::optional<double> ParseDouble(std::string_view text);

// nullopt on overflow. For sizes that a file declares.
inline std::optional<uint64_t> CheckedProduct(uint64_t a, uint64_t b) {
  uint64_t product = 0;
  if (__builtin_mul_overflow(a, b, &product)) return std::nullopt;
  return product;
}

template <typename T>
constexpr T CeilDiv(T value, T divisor) {
  return (value + divisor - 1) / divisor;
}

// Reads a little-endian number at any alignment. We build for little-endian machines only.
template <typename T>
T LoadLittleEndian(const char* bytes) {
  T value;
  std::memcpy(&value, bytes, sizeof value);
  return value;
}

// For people: "1.5 GiB", "3 h 20 min", "1,234,567", and five significant digits.
std::string HumanBytes(double bytes);
std::string HumanSeconds(double seconds);
std::string HumanCount(int64_t count);
std::string HumanNumber(double value);

}  // namespace trainyard
