#include "lib/samples/hold_out.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <numeric>

namespace trainyard {
namespace {

// PCG64, seeded through NumPy's SeedSequence.
class NumPyRandom {
 public:
  explicit NumPyRandom(uint64_t seed) {
    uint32_t factor = 0x43B0D7E5;
    const auto hash = [&](uint32_t value, uint32_t multiplier) {
      value ^= factor;
      value *= factor *= multiplier;
      return value ^ (value >> 16);
    };
    std::array<uint32_t, 4> pool = {static_cast<uint32_t>(seed), static_cast<uint32_t>(seed >> 32)};
    for (uint32_t& word : pool) word = hash(word, 0x931E8875);
    for (const uint32_t& from : pool) {
      for (uint32_t& to : pool) {
        if (&from == &to) continue;
        to = 0xCA01F9DD * to - 0x4973F715 * hash(from, 0x931E8875);
        to ^= to >> 16;
      }
    }
    factor = 0x8B51F9DD;
    std::array<uint64_t, 4> words = {};
    for (size_t i = 0; i < 8; ++i)
      words[i / 2] |= uint64_t{hash(pool[i % 4], 0x58F38DED)} << (i % 2 * 32);
    increment_ = Wide(words[2], words[3]) << 1 | 1;
    state_ = increment_ + Wide(words[0], words[1]);
    Step();
  }

  // From 0 to `most`, which is below 2^32.
  uint32_t UpTo(uint32_t most) {
    const auto mask = static_cast<uint32_t>((uint64_t{1} << std::bit_width(most)) - 1);
    while (true) {
      has_half_ = !has_half_;
      bits_ = has_half_ ? Step() : bits_ >> 32;
      if ((bits_ & mask) <= most) return bits_ & mask;
    }
  }

 private:
  static __uint128_t Wide(uint64_t high, uint64_t low) { return __uint128_t{high} << 64 | low; }

  uint64_t Step() {
    state_ = state_ * Wide(0x2360ED051FC65DA4, 0x4385DF649FCCF645) + increment_;
    return std::rotr(static_cast<uint64_t>(state_ >> 64 ^ state_), static_cast<int>(state_ >> 122));
  }

  __uint128_t state_, increment_;
  uint64_t bits_ = 0;
  bool has_half_ = false;
};

// numpy.random.default_rng(seed).permutation(size), which is how datasets shuffles.
std::vector<size_t> NumPyPermutation(uint64_t seed, size_t size) {
  std::vector<size_t> order(size);
  std::iota(order.begin(), order.end(), 0);
  NumPyRandom random(seed);
  for (size_t i = size; i-- > 1;) std::swap(order[i], order[random.UpTo(i)]);
  return order;
}

}  // namespace

std::vector<bool> HeldOut(const HoldOut& rule, const std::vector<bool>& is_dropped) {
  std::vector<size_t> order;
  for (size_t i = 0; i < is_dropped.size(); ++i) {
    if (rule.shuffles_dropped || !is_dropped[i]) order.push_back(i);
  }
  if (rule.seed) {
    std::vector<size_t> shuffled = NumPyPermutation(*rule.seed, order.size());
    for (size_t& place : shuffled) place = order[place];
    order = std::move(shuffled);
  }
  if (!rule.counts_dropped) std::erase_if(order, [&](size_t i) { return is_dropped[i]; });
  if (!rule.takes_first) std::ranges::reverse(order);
  const auto all = static_cast<double>(order.size());
  order.resize(
      static_cast<size_t>(std::min(all, rule.size > 1 ? rule.size : std::ceil(rule.size * all))));
  std::vector<bool> held(is_dropped.size());
  for (const size_t i : order) held[i] = true;
  return held;
}

}  // namespace trainyard
