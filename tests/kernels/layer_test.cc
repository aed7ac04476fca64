#include <algorithm>

#include "lib/kernels/layer_kernels.h"
#include "tests/kernels/samples.h"
#include "tests/support/each_isa.h"

namespace trainyard {

TEST_CASE("attention equals the plain loop, and one query alone gets the same bits", "[kernels]") {
  constexpr size_t kKeys = 83, kQueries = 15, kFirst = kKeys - kQueries;
  const size_t dim = GENERATE(3, 40, 64), padded = PaddedHeadDim(dim);
  const int window = GENERATE(-1, 0, 21);  // -1 is not causal.
  const RandomMatrix q(kQueries, dim, 1), k(kKeys, dim, 2), v(kKeys, dim, 3), biases(1, 300, 4);
  const RandomMatrix storage(6, 2 * padded * kPageTokens, 5, NAN);  // Unused positions are poison.
  std::vector<const float*> pages;
  for (size_t key = 0; key < kKeys; ++key) {
    float* page = storage.rows[key / kPageTokens];
    if (key % kPageTokens == 0) pages.push_back(page);
    for (size_t d = 0; d < dim; ++d) {
      page[d * kPageTokens + key % kPageTokens] = k.rows[key][d];
      page[(kPageTokens + key % kPageTokens) * padded + d] = v.rows[key][d];
    }
  }
  const float* bias = biases.rows[0] + 150;
  const auto plain = [&](size_t row, size_t d) {
    double mixed = 0, total = 0;
    for (size_t key = 0; key < kKeys; ++key) {
      const int distance = static_cast<int>(kFirst + row) - static_cast<int>(key);
      if (window >= 0 && (distance < 0 || (window > 0 && distance >= window))) continue;
      const double weight =
          std::exp(0.7 * PlainDot(q.rows[row], k.rows[key], dim) + bias[-distance]);
      mixed += weight * v.rows[key][d];
      total += weight;
    }
    return mixed / total;
  };
  const RandomMatrix want(kQueries, dim, 0);
  for (size_t i = 0; i < kQueries * dim; ++i) want.rows[i / dim][i % dim] = plain(i / dim, i % dim);

  OnEachIsa([&] {
    const RandomMatrix together(kQueries, dim, 6), alone(kQueries, dim, 7);
    std::vector<float> scratch(AttentionScratchSize(kKeys));
    const auto attend = [&](size_t first, size_t count, const Rows& out) {
      Dispatch<LayerKernels>().attend({q.rows.Slice(first, count), out.Slice(first, count),
                                       pages.data(), 0, kPageTokens * padded, kKeys, kFirst + first,
                                       window >= 0, static_cast<size_t>(std::max(window, 0)), 0.7F,
                                       bias, scratch.data()});
    };
    attend(0, kQueries, together.rows);
    for (size_t row = 0; row < kQueries; ++row) attend(row, 1, alone.rows);
    CHECK(WorstError(together.rows, [&](size_t r, size_t d) { return want.rows[r][d]; }) < 2e-6);
    CHECK(WorstError(together.rows, [&](size_t r, size_t d) { return alone.rows[r][d]; }) == 0);
  });
}

TEST_CASE("paired keys and values give what their bfloat16 roundings would", "[kernels]") {
  constexpr size_t kKeys = 13;
  const size_t dim = GENERATE(32, 96, 128), half = dim / 2;
  const RandomMatrix q(7, dim, 1), k(kKeys, dim, 2), v(kKeys, dim, 3);
  const auto rounded = [](double x) {  // To eight significant bits.
    const double unit = std::ldexp(1.0, std::ilogb(x) - 7);
    return std::nearbyint(x / unit) * unit;
  };
  const auto plain = [&](size_t row, size_t d) {
    double mixed = 0, total = 0;
    for (size_t key = 0; key < kKeys; ++key) {
      double score = 0;
      for (size_t i = 0; i < dim; ++i) score += q.rows[row][i] * rounded(k.rows[key][i]);
      mixed += std::exp(score) * rounded(v.rows[key][d]);
      total += std::exp(score);
    }
    return mixed / total;
  };
  OnEachIsa([&] {
    const RandomMatrix storage(1, dim * kPageTokens, 4, NAN), keys(kKeys, half, 5), out(7, dim, 6);
    float* const page = storage.rows[0];
    const LayerKernels& kernels = Dispatch<LayerKernels>();
    kernels.pair(k.rows, keys.rows);
    for (size_t i = 0; i < kKeys * half; ++i)
      page[i % half * kPageTokens + i / half] = keys.rows[i / half][i % half];
    kernels.pair(v.rows, {page + half * kPageTokens, kKeys, half, half});
    std::vector<float> scratch(AttentionScratchSize(kKeys));
    kernels.attend({.queries = q.rows,
                    .out = out.rows,
                    .pages = &page,
                    .values_offset = half * kPageTokens,
                    .key_count = kKeys,
                    .scratch = scratch.data(),
                    .paired = true});
    CHECK(WorstError(out.rows, plain) < 1e-5);
  });
}

TEST_CASE("both norms equal their formulas", "[kernels]") {
  const bool centred = GENERATE(false, true);
  const RandomMatrix x(3, 37, 1), weights(2, 37, 2);
  OnEachIsa([&] {
    const RandomMatrix out(3, 37, 3);
    const Norm norm = {weights.rows[0], centred ? weights.rows[1] : nullptr, centred, 0.01F};
    Dispatch<LayerKernels>().normalize(x.rows, norm, out.rows);
    CHECK(WorstError(out.rows, [&](size_t r, size_t c) {
            double mean = 0;
            for (size_t i = 0; centred && i < 37; ++i) mean += x.rows[r][i] / 37.0;
            const double variance = PlainDot(x.rows[r], x.rows[r], 37) / 37 - mean * mean;
            return (x.rows[r][c] - mean) / std::sqrt(variance + 0.01) * weights.rows[0][c] +
                   (centred ? weights.rows[1][c] : 0);
          }) < 1e-6);
  });
}

TEST_CASE("rotary positions turn each element with its partner half a head away", "[kernels]") {
  const RandomMatrix before(2, 38, 1);
  std::vector<float> turns(38);
  for (int i = 0; i < 19; ++i) {
    turns[i] = std::cos(i);
    turns[19 + i] = std::sin(i);
  }
  OnEachIsa([&] {
    const RandomMatrix heads(2, 38, 1);
    Dispatch<LayerKernels>().rotate(heads.rows, turns.data());
    CHECK(WorstError(heads.rows, [&](size_t r, size_t c) {
            const double x = before.rows[r][c % 19], y = before.rows[r][c % 19 + 19];
            const double angle = std::atan2(y, x) + static_cast<double>(c % 19);
            return std::hypot(x, y) * (c < 19 ? std::cos(angle) : std::sin(angle));
          }) < 1e-6);
  });
}

}  // namespace trainyard
