#include "lib/kernels/matmul.h"

#include <algorithm>
#include <numeric>

#include "lib/kernels/output_layer.h"
#include "lib/kernels/transpose.h"
#include "tests/kernels/samples.h"
#include "tests/support/each_isa.h"

namespace trainyard {
namespace {

// `weights` is [outputs][inputs]. It is packed in two blocks, the second from a transposed copy.
PackedMatrix PackInTwoWays(Arena& arena, const Rows& weights, Gating gating = Gating::kNone,
                           Storage storage = Storage::kFloat32) {
  PackedMatrix packed(arena, weights.count, weights.width, gating, storage);
  const size_t first = weights.count / 3, rest = weights.count - first;
  packed.Fill({weights.data, 0, first, weights.stride, 0, weights.width, 1});
  std::vector<float> transposed(weights.width * (rest + 1));
  Transpose(weights.Slice(first, rest), transposed.data(), rest + 1);
  packed.Fill({transposed.data(), first, rest, 1, 0, weights.width, rest + 1});
  return packed;
}

double PlainActivation(Activation activation, double x) {
  switch (activation) {
    case Activation::kRelu:
      return std::max(x, 0.0);
    case Activation::kGeluTanh:
      return x / 2 * (1 + std::tanh(std::sqrt(2 / M_PI) * (x + 0.044715 * x * x * x)));
    case Activation::kGeluErf:
      return x / 2 * (1 + std::erf(x / std::sqrt(2.0)));
    case Activation::kSilu:
      return x / (1 + std::exp(-x));
    default:
      return x;
  }
}

}  // namespace

TEST_CASE("a product equals the plain loop in every shape and precision", "[kernels]") {
  struct Shape {
    size_t rows, outputs, inputs;
  };
  const Shape shape =
      GENERATE(Shape{1, 1, 1}, Shape{5, 67, 33}, Shape{197, 70, 8}, Shape{13, 17, 1601},
               Shape{7, 17, 1602}, Shape{1, 600, 6}, Shape{2, 450, 6}, Shape{3, 300, 6});
  const RandomMatrix x(shape.rows, shape.inputs, 1), w(shape.outputs, shape.inputs, 2);
  const RandomMatrix bias(1, shape.outputs, 3);
  // Rounding errors of relative size e add up to about e × sqrt(inputs) / 3.
  const auto [precision, rounding] =
      GENERATE(std::pair{Precision::kFloat32, 2e-6}, std::pair{Precision::kBfloat16, 6e-3},
               std::pair{Precision::kInt8, 16e-3});
  const Precision chosen = precision;
  const double tolerance = rounding * std::sqrt(shape.inputs);
  OnEachIsa([&] {
    Arena arena;
    PackedMatrix packed =
        PackInTwoWays(arena, w.rows, Gating::kNone,
                      chosen == Precision::kBfloat16 ? Storage::kBfloat16 : Storage::kFloat32);
    packed.SetBias(0, {bias.rows[0], shape.outputs});
    packed.AllowRoundedInput();
    if (chosen == Precision::kInt8) packed = packed.InInt8(arena);
    const RandomMatrix out(shape.rows, shape.outputs, 4);
    MatMul(x.rows, packed, out.rows);
    CHECK(WorstError(out.rows, [&](size_t r, size_t c) {
            return PlainDot(x.rows[r], w.rows[c], shape.inputs) + bias.rows[0][c];
          }) < tolerance);
  });
}

TEST_CASE("int8 sums do not overflow when every term is as large as it can be", "[kernels]") {
  const RandomMatrix ones(1, 5000, 0);
  std::fill_n(ones.rows[0], 5000, 1.0F);
  OnEachIsa([&] {
    Arena arena;
    const RandomMatrix out(1, 1, 0);
    MatMul(ones.rows, PackInTwoWays(arena, ones.rows).InInt8(arena), out.rows);
    CHECK(out.rows[0][0] == Approx(5000).epsilon(1e-3));
  });
}

TEST_CASE("in int8, a few large activations do not coarsen the others", "[kernels]") {
  const size_t inputs = GENERATE(1021, 1024);
  const RandomMatrix x(7, inputs, 1), w(70, inputs, 2), out(7, 70, 0);
  for (size_t row = 0; row < 6; ++row) {
    for (size_t i = 0; i <= row; ++i) x.rows[row][inputs - 1 - 101 * i] = i % 2 == 0 ? 900 : -70;
  }
  // These weights are exact in int8, so all the error is that of the activations.
  for (size_t c = 0; c < 70; ++c) {
    for (size_t i = 0; i < inputs; ++i)
      w.rows[c][i] = i == 0 ? 1 : std::round(127 * w.rows[c][i]) / 127;
  }
  x.rows[6][5] = NAN;
  OnEachIsa([&] {
    Arena arena;
    MatMul(x.rows, PackInTwoWays(arena, w.rows).InInt8(arena), out.rows);
    // A step is at most 4 / 126, so a sum's error has a deviation of that × sqrt(1024 / 12 / 3).
    CHECK(WorstError(out.rows.Slice(0, 6), [&](size_t r, size_t c) {
            return PlainDot(x.rows[r], w.rows[c], inputs);
          }) < 4 * 0.17);
    CHECK(std::isnan(out.rows[6][0]));
  });
}

TEST_CASE("each epilogue equals its formula", "[kernels]") {
  const RandomMatrix x(7, 9, 1, 6), w(74, 9, 2);
  const auto sum = [&](size_t r, size_t c) { return PlainDot(x.rows[r], w.rows[c], 9); };
  const Activation activation =
      GENERATE(Activation::kRelu, Activation::kGeluTanh, Activation::kGeluErf, Activation::kSilu);
  OnEachIsa([&] {
    Arena arena;
    const RandomMatrix out(7, 74, 3), before(7, 74, 3), gated(7, 37, 4);
    MatMul(x.rows, PackInTwoWays(arena, w.rows), out.rows, {.kind = Epilogue::kAdd, .scale = 0.25});
    CHECK(WorstError(out.rows,
                     [&](size_t r, size_t c) { return before.rows[r][c] + sum(r, c) / 4; }) < 1e-5);
    MatMul(x.rows, PackInTwoWays(arena, w.rows), out.rows, {.activation = activation});
    CHECK(WorstError(out.rows, [&](size_t r, size_t c) {
            return PlainActivation(activation, sum(r, c));
          }) < 1e-5);
    MatMul(x.rows, PackInTwoWays(arena, w.rows, Gating::kHalves), gated.rows,
           {Epilogue::kGate, activation});
    CHECK(WorstError(gated.rows, [&](size_t r, size_t c) {
            return PlainActivation(activation, sum(r, c)) * sum(r, 37 + c);
          }) < 1e-4);
  });
}

TEST_CASE("a clamped gate and a cap equal their formulas", "[kernels]") {
  const RandomMatrix x(7, 9, 1, 3), w(74, 9, 2);
  const auto sum = [&](size_t r, size_t c) { return PlainDot(x.rows[r], w.rows[c], 9); };
  OnEachIsa([&] {
    Arena arena;
    const RandomMatrix gated(7, 37, 3), capped(7, 74, 4);
    MatMul(x.rows, PackInTwoWays(arena, w.rows, Gating::kAlternate), gated.rows,
           {.kind = Epilogue::kClampedGate, .scale = 1.7F, .limit = 2});
    CHECK(WorstError(gated.rows, [&](size_t r, size_t c) {
            const double gate = std::min(sum(r, 2 * c), 2.0);
            return gate / (1 + std::exp(-1.7 * gate)) *
                   (std::clamp(sum(r, 2 * c + 1), -2.0, 2.0) + 1);
          }) < 1e-5);
    MatMul(x.rows, PackInTwoWays(arena, w.rows), capped.rows, {.kind = Epilogue::kCap, .limit = 3});
    CHECK(WorstError(capped.rows,
                     [&](size_t r, size_t c) { return 3 * std::tanh(sum(r, c) / 3); }) < 1e-5);
  });
}

TEST_CASE("weights that are kept narrow give the bits of float32 ones", "[kernels]") {
  constexpr size_t kOutputs = 21, kInputs = 832;
  constexpr float kFloat4[] = {0, 0.5, 1, 1.5, 2, 3, 4, 6};
  const size_t rows = GENERATE(1, 2, 20);
  const RandomMatrix x(rows, kInputs, 1), w(kOutputs, kInputs, 2);
  // Each weight is exact in all three forms, and some are float16's denormal numbers.
  std::vector<char> codes(kOutputs * kInputs / 2), scales(kOutputs * kInputs / kMxfp4Block);
  Random random(3);
  for (size_t i = 0; i < kOutputs * kInputs; ++i) {
    const int code = static_cast<int>(random.Next() % 16),
              exponent = -static_cast<int>(i / 32 % 20);
    codes[i / 2] = static_cast<char>(codes[i / 2] | code << (4 * (i % 2)));
    scales[i / kMxfp4Block] = static_cast<char>(127 + exponent);
    w.rows[i / kInputs][i % kInputs] =
        std::ldexp(code < 8 ? kFloat4[code] : -kFloat4[code - 8], exponent);
  }
  OnEachIsa([&] {
    Arena arena;
    const RandomMatrix want(rows, kOutputs, 4);
    MatMul(x.rows, PackInTwoWays(arena, w.rows), want.rows);
    PackedMatrix in_blocks(arena, kOutputs, kInputs, Gating::kNone, Storage::kMxfp4);
    for (size_t i = 0; i < kOutputs; ++i)
      in_blocks.FillMxfp4(i, &codes[i * kInputs / 2], &scales[i * kInputs / kMxfp4Block]);
    for (const PackedMatrix& narrow :
         {PackInTwoWays(arena, w.rows, Gating::kNone, Storage::kBfloat16),
          PackInTwoWays(arena, w.rows, Gating::kNone, Storage::kFloat16), in_blocks}) {
      CHECK(narrow.size_bytes() <= narrow.panel_count() * narrow.panel_width() * kInputs * 2);
      const RandomMatrix got(rows, kOutputs, 5);
      MatMul(x.rows, narrow, got.rows);
      CHECK(WorstError(got.rows, [&](size_t r, size_t c) { return want.rows[r][c]; }) == 0);
    }
  });
}

TEST_CASE("each group of rows meets its own weights, and their low-rank change", "[kernels]") {
  const RandomMatrix x(11, 10, 1), first(19, 10, 2), second(19, 10, 3);
  const RandomMatrix down(3, 10, 4), up(19, 3, 5), gains(1, 19, 6);
  const bool in_int8 = GENERATE(false, true);
  OnEachIsa([&] {
    Arena arena;
    const auto pack = [&](const RandomMatrix& weights) {
      return PackInTwoWays(arena, weights.rows);
    };
    const PackedMatrix plain = pack(first),
                       base = in_int8 ? pack(second).InInt8(arena) : pack(second);
    const PackedMatrix changed = base.Changed(arena, pack(down), pack(up), {gains.rows[0], 19});
    const ProductGroup groups[] = {{&plain, 0, 4}, {&changed, 4, 0}, {&changed, 4, 7}};
    const RandomMatrix out(11, 19, 7);
    MatMul(x.rows, groups, out.rows);
    CHECK(WorstError(out.rows, [&](size_t r, size_t c) {
            if (r < 4) return PlainDot(x.rows[r], first.rows[c], 10);
            double sum = PlainDot(x.rows[r], second.rows[c], 10);
            for (size_t i = 0; i < 3; ++i)
              sum += up.rows[c][i] * PlainDot(x.rows[r], down.rows[i], 10);
            return sum * gains.rows[0][c];
          }) < (in_int8 ? 0.04 : 1e-5));
  });
}

TEST_CASE("a row's bits depend on neither its batch nor the threads", "[kernels]") {
  const RandomMatrix x(53, 800, 1), w(70, 800, 2);
  OnEachIsa([&] {
    Arena arena;
    const PackedMatrix packed = PackInTwoWays(arena, w.rows);
    const RandomMatrix together(53, 70, 3), alone(53, 70, 4);
    const ThreadsInUse three(3);
    MatMul(x.rows, packed, together.rows);
    const ThreadsInUse one(1);
    for (size_t r = 0; r < 53; ++r) MatMul(x.rows.Slice(r, 1), packed, alone.rows.Slice(r, 1));
    CHECK(WorstError(together.rows, [&](size_t r, size_t c) { return alone.rows[r][c]; }) == 0);
  });
}

TEST_CASE("the output layer's distributions equal those of stored logits", "[kernels]") {
  const RandomMatrix hidden(3, 20, 1, 8), w(777, 20, 2);
  const std::vector<int32_t> targets = {0, 300, 776};
  OnEachIsa([&] {
    Arena arena;
    OutputLayer layer(PackInTwoWays(arena, w.rows));
    const auto found = layer.Distributions(hidden.rows, targets, 5);
    for (size_t r = 0; r < 3; ++r) {
      std::vector<double> logits(777);
      double sum_of_exp = 0;
      for (size_t t = 0; t < 777; ++t)
        sum_of_exp += std::exp(logits[t] = PlainDot(hidden.rows[r], w.rows[t], 20));
      CHECK(found[r].log_sum_exp == Approx(std::log(sum_of_exp)).margin(2e-5).epsilon(0));
      CHECK(found[r].logit_sum ==
            Approx(std::accumulate(logits.begin(), logits.end(), 0.0)).margin(2e-3));
      CHECK(found[r].target_logit == Approx(logits[targets[r]]).margin(2e-5));
      REQUIRE(found[r].top.size() == 5);
      for (const OutputLayer::Candidate& candidate : found[r].top) {
        CHECK(candidate.token == std::ranges::max_element(logits) - logits.begin());
        logits[candidate.token] = -1e9;
      }
    }
  });
}

TEST_CASE("screening never changes the likeliest token, however close the rivals", "[kernels]") {
  // Each token of the second half differs from its twin by far less than int8 can tell.
  const RandomMatrix hidden(60, 24, 1), w(3001, 24, 2), nudges(1500, 24, 3, 1e-4);
  for (size_t t = 0; t < 1500; ++t) {
    for (size_t i = 0; i < 24; ++i)
      w.rows[1501 + t][i] = w.rows[t][i] + (t % 3 == 0 ? 0 : nudges.rows[t][i]);
  }
  std::fill_n(hidden.rows[1], 24, 0.0F);  // All tied.
  hidden.rows[2][5] = NAN;
  OnEachIsa([&] {
    Arena arena;
    OutputLayer layer(PackInTwoWays(arena, w.rows));
    const std::vector<int32_t> screened = layer.Likeliest(hidden.rows);
    const Rows logits = layer.Logits(hidden.rows);
    for (size_t r = 0; r < 60; ++r) {
      CHECK(screened[r] ==
            (r == 2 ? -1 : std::max_element(logits[r], logits[r] + 3001) - logits[r]));
    }
  });
}

}  // namespace trainyard
