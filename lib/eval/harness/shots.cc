#include "lib/eval/harness/shots.h"

#include <algorithm>
#include <bit>
#include <numeric>

namespace trainyard {
namespace {

// The Mersenne Twister's seeding from a list of words, in the shape of a seed sequence.
struct SeedWords {
  using result_type = uint32_t;  // NOLINT(readability-identifier-naming)

  template <typename Iterator>
  void generate(Iterator state, Iterator end) const {  // NOLINT(readability-identifier-naming)
    const auto size = static_cast<uint32_t>(end - state);
    const auto spread = [&](uint32_t at) -> uint32_t { return state[at] ^ (state[at] >> 30); };
    state[0] = 19650218;
    for (uint32_t i = 1; i < size; ++i) state[i] = 1812433253U * spread(i - 1) + i;
    uint32_t at = 1;
    for (uint32_t step = 0; step < 2 * size - 1; ++step) {
      const auto word = static_cast<uint32_t>(step % words.size());
      state[at] = step < size ? (state[at] ^ (spread(at - 1) * 1664525U)) + words[word] + word
                              : (state[at] ^ (spread(at - 1) * 1566083941U)) - at;
      if (++at < size) continue;
      state[0] = state[size - 1];
      at = 1;
    }
    state[0] = 1U << 31;
  }

  std::vector<uint32_t> words;
};

}  // namespace

PythonRandom::PythonRandom(int64_t seed) {
  const uint64_t magnitude = seed < 0 ? -static_cast<uint64_t>(seed) : seed;
  SeedWords words = {{static_cast<uint32_t>(magnitude)}};
  if (magnitude >> 32 != 0) words.words.push_back(magnitude >> 32);
  twister_.seed(words);
}

size_t PythonRandom::Below(size_t bound) {
  while (true) {
    const size_t drawn = twister_() >> (32 - std::bit_width(bound));
    if (drawn < bound) return drawn;
  }
}

// Python takes from a copy of a small population, and draws again after a repeat in a large one.
std::vector<size_t> PythonRandom::Sample(size_t size, size_t count) {
  size_t table = 1;
  while (table < 3 * count) table *= 4;
  std::vector<size_t> chosen;
  if (size <= 21 + (count > 5 ? table : 0)) {
    std::vector<size_t> left(size);
    std::iota(left.begin(), left.end(), 0);
    for (; chosen.size() < count; left.pop_back())
      chosen.push_back(std::exchange(left[Below(left.size())], size_t{left.back()}));
  }
  while (chosen.size() < count) {
    const size_t drawn = Below(size);
    if (std::ranges::count(chosen, drawn) == 0) chosen.push_back(drawn);
  }
  return chosen;
}

absl::StatusOr<std::vector<size_t>> ShotSampler::Draw(size_t count, const Json* own) {
  const auto is_own = [&](size_t at) { return own != nullptr && pool_[at] == *own; };
  const size_t with_spare = count + (own != nullptr ? 1 : 0);
  if (!takes_first_ && with_spare <= pool_.size()) {
    std::vector<size_t> drawn = random_.Sample(pool_.size(), with_spare);
    std::erase_if(drawn, is_own);
    drawn.resize(std::min(drawn.size(), count));
    if (drawn.size() == count) return drawn;
  }
  std::vector<size_t> others;
  for (size_t at = 0; at < pool_.size() && !(takes_first_ && others.size() == count); ++at) {
    if (!is_own(at)) others.push_back(at);
  }
  if (others.size() < count)
    return InvalidError("num_fewshot: is ", count, ", and there are ", others.size(), " to draw");
  if (takes_first_) return others;
  std::vector<size_t> drawn = random_.Sample(others.size(), count);
  for (size_t& at : drawn) at = others[at];
  return drawn;
}

}  // namespace trainyard
