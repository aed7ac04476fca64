#include "lib/base/numbers.h"

#include <charconv>
#include <cmath>

#include "absl/strings/str_format.h"

namespace trainyard {
namespace {

template <typename T>
std::optional<T> ParseWhole(std::string_view text) {
  if (text.starts_with('+') && !text.starts_with("+-")) text.remove_prefix(1);
  T value{};
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error != std::errc() || end != text.data() + text.size()) return std::nullopt;
  return value;
}

}  // namespace

std::optional<int64_t> ParseInt(std::string_view text) { return ParseWhole<int64_t>(text); }
std::optional<double> ParseDouble(std::string_view text) { return ParseWhole<double>(text); }

std::string HumanBytes(double bytes) {
  if (!(std::abs(bytes) >= 1024)) return absl::StrFormat("%.0f B", bytes);
  const char* unit = "KMGTPE";
  for (bytes /= 1024; std::abs(bytes) >= 1024 && unit[1] != '\0'; bytes /= 1024) ++unit;
  return absl::StrFormat("%.1f %ciB", bytes, *unit);
}

std::string HumanSeconds(double seconds) {
  if (seconds < 0.9995e-3) return absl::StrFormat("%.3g µs", seconds * 1e6);
  if (seconds < 0.9995) return absl::StrFormat("%.3g ms", seconds * 1e3);
  if (!(seconds >= 120)) return absl::StrFormat("%.3g s", seconds);
  const double minutes = std::round(seconds / 60);
  if (minutes < 60) return absl::StrFormat("%.0f min", minutes);
  if (minutes >= 48 * 60) return absl::StrFormat("%.1f days", seconds / 86400);
  return absl::StrFormat("%.0f h %.0f min", std::floor(minutes / 60), std::fmod(minutes, 60));
}

std::string HumanCount(int64_t count) {
  std::string text = std::to_string(count);
  const int first_digit = count < 0 ? 1 : 0;
  for (int at = static_cast<int>(text.size()) - 3; at > first_digit; at -= 3)
    text.insert(at, 1, ',');
  return text;
}

std::string HumanNumber(double value) {
  if (std::isnan(value)) return "NaN";
  if (std::isinf(value)) return value > 0 ? "Infinity" : "-Infinity";
  if (std::abs(value) >= 1000 && std::abs(value) < 1e15) return HumanCount(std::llround(value));
  return absl::StrFormat("%.5g", value);
}

}  // namespace trainyard
