#include "lib/kernels/recurrent_kernels.h"
#include "tests/kernels/samples.h"
#include "tests/support/each_isa.h"

namespace trainyard {

TEST_CASE("a convolution goes on from its history", "[kernels]") {
  const RandomMatrix before(9, 19, 1), weights(4, 19, 2);
  OnEachIsa([&] {
    const RandomMatrix x(9, 19, 1), history(3, 19, 3, 0);
    Dispatch<RecurrentKernels>().convolve(x.rows.Slice(0, 2), weights.rows, history.rows);
    Dispatch<RecurrentKernels>().convolve(x.rows.Slice(2, 7), weights.rows, history.rows);
    CHECK(WorstError(x.rows, [&](size_t r, size_t c) {
            double sum = 0;
            for (size_t back = 0; back < 4 && back <= r; ++back)
              sum += before.rows[r - back][c] * weights.rows[3 - back][c];
            return sum / (1 + std::exp(-sum));
          }) < 1e-6);
  });
}

TEST_CASE("the delta rule equals the plain loop", "[kernels]") {
  constexpr size_t kPositions = 6, kDepth = 5, kWidth = 117;
  const RandomMatrix q(kPositions, kDepth, 1), k(kPositions, kDepth, 2), v(kPositions, kWidth, 3);
  const RandomMatrix rates(2, kPositions, 4);
  const auto plain = [&](size_t last, size_t column) {
    float state[kDepth] = {};
    for (size_t t = 0; t <= last; ++t) {
      for (float& value : state) value *= rates.rows[0][t];
      const double change =
          rates.rows[1][t] * (v.rows[t][column] - PlainDot(state, k.rows[t], kDepth));
      for (size_t i = 0; i < kDepth; ++i) state[i] += static_cast<float>(k.rows[t][i] * change);
    }
    return PlainDot(state, q.rows[last], kDepth);
  };
  OnEachIsa([&] {
    const RandomMatrix state(1, DeltaStateSize(kDepth, kWidth), 5, 0), out(kPositions, kWidth, 6);
    Dispatch<RecurrentKernels>().apply_delta_rule(
        {q.rows, k.rows, v.rows, out.rows, rates.rows[0], rates.rows[1], state.rows[0]});
    CHECK(WorstError(out.rows, plain) < 1e-5);
  });
}

}  // namespace trainyard
