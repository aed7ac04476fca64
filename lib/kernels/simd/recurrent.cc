#include "lib/kernels/recurrent_kernels.h"
#include "lib/kernels/simd/activations.h"

namespace trainyard {
namespace {

void Convolve(const Rows& channels, const Rows& weights, const Rows& history) {
  for (size_t row = 0; row < channels.count; ++row) {
    for (size_t i = 0; i < channels.width; i += kLanes) {
      const size_t left = channels.width - i;
      Floats value = LoadSome(channels[row] + i, left);
      Floats sum = hn::Mul(value, LoadSome(weights[history.count] + i, left));
      for (size_t tap = history.count; tap-- > 0;) {
        const Floats earlier = LoadSome(history[tap] + i, left);
        StoreSome(value, history[tap] + i, left);
        sum = hn::MulAdd(earlier, LoadSome(weights[tap] + i, left), sum);
        value = earlier;
      }
      StoreSome(TimesSigmoid(sum, sum), channels[row] + i, left);
    }
  }
}

constexpr size_t kVectors = 4, kColumns = kVectors * kLanes;
static_assert(kStateColumns % kColumns == 0);

// The state's columns do not meet. A few at a time lie together, and stay in the first-level cache.
void ApplyToColumns(const DeltaRule& rule, size_t first) {
  const size_t depth = rule.keys.width, width = rule.values.width;
  float* const state = rule.state + first * depth;
  const auto each = [](const auto& body) {
    TRAINYARD_UNROLLED
    for (size_t v = 0; v < kVectors; ++v) body(v);
  };
  for (size_t row = 0; row < rule.values.count; ++row) {
    const float *key = rule.keys[row], *query = rule.queries[row];
    const Floats decay = Splat(rule.decays[row]);
    Floats change[kVectors], out[kVectors];
    each([&](size_t v) { change[v] = out[v] = hn::Zero(kF); });
    for (size_t k = 0; k < depth; ++k) {
      each([&](size_t v) {
        change[v] =
            hn::MulAdd(Splat(key[k]), hn::Load(kF, state + k * kColumns + v * kLanes), change[v]);
      });
    }
    each([&](size_t v) {
      const size_t at = first + v * kLanes;
      const Floats value = at < width ? LoadSome(rule.values[row] + at, width - at) : hn::Zero(kF);
      change[v] = hn::Mul(hn::NegMulAdd(decay, change[v], value), Splat(rule.writes[row]));
    });
    for (size_t k = 0; k < depth; ++k) {
      const Floats from_key = Splat(key[k]), from_query = Splat(query[k]);
      each([&](size_t v) {
        float* at = state + k * kColumns + v * kLanes;
        const Floats next = hn::MulAdd(from_key, change[v], hn::Mul(hn::Load(kF, at), decay));
        hn::Store(next, kF, at);
        out[v] = hn::MulAdd(from_query, next, out[v]);
      });
    }
    each([&](size_t v) {
      const size_t at = first + v * kLanes;
      if (at < width) StoreSome(out[v], rule.out[row] + at, width - at);
    });
  }
}

void ApplyDeltaRule(const DeltaRule& rule) {
  for (size_t first = 0; first < rule.values.width; first += kColumns) ApplyToColumns(rule, first);
}

}  // namespace

template <>
const RecurrentKernels& KernelTable<RecurrentKernels, kTargetIsa>() {
  static constexpr RecurrentKernels kTable = {Convolve, ApplyDeltaRule};
  return kTable;
}

}  // namespace trainyard
