#include "lib/kernels/layer_kernels.h"
#include "lib/kernels/simd/activations.h"

namespace trainyard {
namespace {

static_assert(kTileRows <= 6, "AttentionScratchSize allows for six rows");

constexpr size_t kWideGroup = kTileVectors < 4 ? kTileVectors : 4;

// Calls body(first, Count<vectors>()) to cover [begin, end) with groups of whole vectors.
template <typename Body>
HWY_INLINE void InVectorGroups(size_t begin, size_t end, const Body& body) {
  for (; begin + (kWideGroup - 1) * kLanes < end; begin += kWideGroup * kLanes) {
    body(begin, Count<kWideGroup>());
  }
  if constexpr (kWideGroup > 2) {
    for (; begin + kLanes < end; begin += 2 * kLanes) body(begin, Count<2>());
  }
  if (begin < end) body(begin, Count<1>());
}

// A register tile of sums, each of which takes its terms in order.
template <size_t kRows, size_t kVectors>
struct Tile {
  HWY_INLINE Tile() {
    Each([&](size_t r, size_t v) { sums[r][v] = hn::Zero(kF); });
  }

  template <typename Body>
  HWY_INLINE static void Each(const Body& body) {
    TRAINYARD_UNROLLED
    for (size_t r = 0; r < kRows; ++r) {
      TRAINYARD_UNROLLED
      for (size_t v = 0; v < kVectors; ++v) body(r, v);
    }
  }

  // sums[r][v] += left[r][column] × right(v)
  template <typename Right>
  HWY_INLINE void Add(const Rows& left, size_t column, const Right& right) {
    Each([&](size_t r, size_t v) {
      sums[r][v] = hn::MulAdd(Splat(left[r][column]), right(v), sums[r][v]);
    });
  }

  Floats sums[kRows][kVectors];
};

// Of paired words, the low halves or the high ones.
template <bool kPaired>
HWY_INLINE Floats LoadStored(const float* at, bool low) {
  const Floats words = hn::Load(kF, at);
  if constexpr (!kPaired) return words;
  return hn::BitCast(
      kF, hn::And(hn::ShiftLeftSame(hn::BitCast(kI, words), low ? 16 : 0), hn::Set(kI, -65536)));
}

struct KeyRange {
  size_t begin, end;
};

size_t PositionOf(const Attention& a, size_t query) {
  return a.first_position + (a.across_heads ? 0 : query);
}

KeyRange VisibleKeys(const Attention& a, size_t query) {
  if (!a.causal) return {0, a.key_count};
  const size_t end = PositionOf(a, query) + 1;
  return {a.window != 0 && end > a.window ? end - a.window : 0, end};
}

// scores[r][key] = queries[r] · key. Lanes past the last key get whatever their page holds.
template <size_t kRows, bool kPaired>
void ScoreKeys(const Attention& a, const Rows queries, KeyRange keys, const Rows scores) {
  InVectorGroups(keys.begin, keys.end, [&](size_t first, auto vectors) {
    const float* columns[vectors.kIs];
    for (size_t v = 0; v < vectors.kIs; ++v) {
      const size_t key = first + v * kLanes;
      columns[v] = a.pages[key / kPageTokens] + a.keys_offset + key % kPageTokens;
    }
    Tile<kRows, vectors.kIs> tile;
    const size_t words = queries.width / (kPaired ? 2 : 1);
    for (size_t d = 0; d < words; ++d) {
      tile.Add(queries, d,
               [&](size_t v) { return LoadStored<kPaired>(columns[v] + d * kPageTokens, true); });
      if constexpr (kPaired) {
        tile.Add(queries, words + d,
                 [&](size_t v) { return LoadStored<true>(columns[v] + d * kPageTokens, false); });
      }
    }
    tile.Each([&](size_t r, size_t v) {
      hn::StoreU(tile.sums[r][v], kF, scores[r] + first + v * kLanes);
    });
  });
}

// Turns one query's scores over `keys` into weights, zero where it may not look, and returns their
// sum. A key always falls in the same lane, so the sum does not depend on `keys`.
float Exponentiate(const Attention& a, size_t query, KeyRange keys, float* scores) {
  const KeyRange visible = VisibleKeys(a, query);
  const float* bias = a.bias != nullptr ? a.bias - PositionOf(a, query) : nullptr;
  const Ints lanes = hn::Iota(kI, 0);
  const float sink = a.sinks != nullptr ? a.sinks[a.across_heads ? query : 0] : -kInfinity;
  Floats max = Splat(sink), sum = hn::Zero(kF);
  for (size_t key = keys.begin; key < keys.end; key += kLanes) {
    Floats score = hn::Mul(hn::LoadU(kF, scores + key), Splat(a.scale));
    if (a.cap != 0) score = Capped(score, a.cap);
    if (bias != nullptr) score = hn::Add(score, hn::LoadU(kF, bias + key));
    if (key < visible.begin || key + kLanes > visible.end) {
      const Ints at = hn::Add(lanes, hn::Set(kI, static_cast<int32_t>(key)));
      const auto seen = hn::AndNot(hn::Lt(at, hn::Set(kI, static_cast<int32_t>(visible.begin))),
                                   hn::Lt(at, hn::Set(kI, static_cast<int32_t>(visible.end))));
      score = hn::IfThenElse(hn::RebindMask(kF, seen), score, Splat(-kInfinity));
    }
    hn::StoreU(score, kF, scores + key);
    max = hn::Max(max, score);
  }
  max = Splat(Largest(max));
  for (size_t key = keys.begin; key < keys.end; key += kLanes) {
    const Floats weight = Exp(hn::Sub(hn::LoadU(kF, scores + key), max));
    hn::StoreU(weight, kF, scores + key);
    sum = hn::Add(sum, weight);
  }
  return Total(sum) + (a.sinks != nullptr ? hn::GetLane(Exp(hn::Sub(Splat(sink), max))) : 0);
}

// out[r] = weights[r] · values / totals[r]
template <size_t kRows, bool kPaired>
void MixValues(const Attention& a, const Rows weights, const float* totals, KeyRange keys,
               const Rows out) {
  const size_t stride = PaddedHeadDim(out.width) / (kPaired ? 2 : 1);
  InVectorGroups(0, out.width, [&](size_t first, auto vectors) {
    Tile<kRows, vectors.kIs> tile;
    for (size_t key = keys.begin; key < keys.end; ++key) {
      const float* value =
          a.pages[key / kPageTokens] + a.values_offset + key % kPageTokens * stride;
      tile.Add(weights, key, [&](size_t v) {
        const size_t d = first + v * kLanes;
        return LoadStored<kPaired>(value + (kPaired && d >= stride ? d - stride : d), d < stride);
      });
    }
    float mixed[kRows][vectors.kIs * kLanes];
    tile.Each([&](size_t r, size_t v) { hn::StoreU(tile.sums[r][v], kF, mixed[r] + v * kLanes); });
    for (size_t r = 0; r < kRows; ++r) {
      const Floats inverse = Splat(1 / totals[r]);
      for (size_t d = 0; d < vectors.kIs * kLanes; d += kLanes) {
        StoreSome(hn::Mul(hn::LoadU(kF, mixed[r] + d), inverse), out[r] + first + d,
                  out.width - first - d);
      }
    }
  });
}

template <bool kPaired>
void AttendTo(const Attention& a) {
  const size_t stride = (a.key_count + kPageTokens - 1) / kPageTokens * kPageTokens;
  const Rows scores = {a.scratch, kTileRows, a.key_count, stride};
  for (size_t first = 0; first < a.queries.count; first += kTileRows) {
    const size_t rows = Smaller(kTileRows, a.queries.count - first);
    const KeyRange keys = {VisibleKeys(a, first).begin / kPageTokens * kPageTokens,
                           VisibleKeys(a, first + rows - 1).end};
    WithRowCount(rows, [&](auto fixed) {
      ScoreKeys<fixed.kIs, kPaired>(a, a.queries.Slice(first, rows), keys, scores);
      float totals[fixed.kIs];
      for (size_t r = 0; r < fixed.kIs; ++r)
        totals[r] = Exponentiate(a, first + r, keys, scores[r]);
      MixValues<fixed.kIs, kPaired>(a, scores, totals, keys, a.out.Slice(first, rows));
    });
  }
}

void Attend(const Attention& a) { a.paired ? AttendTo<true>(a) : AttendTo<false>(a); }

void PairHalves(const Rows& in, const Rows& out) {
  for (size_t row = 0; row < in.count; ++row) {
    for (size_t i = 0; i < out.width; i += kLanes) {
      hn::StoreU(PairBfloat16(hn::LoadU(kF, in[row] + i), hn::LoadU(kF, in[row] + out.width + i)),
                 kF, out[row] + i);
    }
  }
}

void Normalize(const Rows& in, const Norm& norm, const Rows& out) {
  const size_t width = in.width;
  for (size_t row = 0; row < in.count; ++row) {
    const float* x = in[row];
    Floats sum = hn::Zero(kF), squares = hn::Zero(kF);
    for (size_t i = 0; norm.subtracts_mean && i < width; i += kLanes) {
      sum = hn::Add(sum, LoadSome(x + i, width - i));
    }
    const float mean = Total(sum) / static_cast<float>(width);
    for (size_t i = 0; i < width; i += kLanes) {
      const Floats centred = hn::Sub(LoadSome(x + i, width - i, mean), Splat(mean));
      squares = hn::MulAdd(centred, centred, squares);
    }
    const Floats inverse =
        Splat(1 / __builtin_sqrtf(Total(squares) / static_cast<float>(width) + norm.epsilon));
    for (size_t i = 0; i < width; i += kLanes) {
      Floats y = hn::Mul(hn::Sub(LoadSome(x + i, width - i), Splat(mean)), inverse);
      if (norm.scale != nullptr) y = hn::Mul(y, LoadSome(norm.scale + i, width - i));
      if (norm.bias != nullptr) y = hn::Add(y, LoadSome(norm.bias + i, width - i));
      StoreSome(y, out[row] + i, width - i);
    }
  }
}

void Rotate(const Rows& heads, const float* turns) {
  const size_t half = heads.width / 2;
  for (size_t i = 0; i < half; i += kLanes) {
    const size_t left = half - i;
    const Floats cosine = LoadSome(turns + i, left), sine = LoadSome(turns + half + i, left);
    for (size_t head = 0; head < heads.count; ++head) {
      float* at = heads[head] + i;
      const Floats x = LoadSome(at, left), y = LoadSome(at + half, left);
      StoreSome(hn::NegMulAdd(y, sine, hn::Mul(x, cosine)), at, left);
      StoreSome(hn::MulAdd(x, sine, hn::Mul(y, cosine)), at + half, left);
    }
  }
}

void Gate(const Rows& values, const Rows& gates, Activation activation) {
  for (size_t row = 0; row < values.count; ++row) {
    for (size_t i = 0; i < values.width; i += kLanes) {
      const size_t left = values.width - i;
      const Floats gate = Activate(activation, LoadSome(gates[row] + i, left));
      StoreSome(hn::Mul(LoadSome(values[row] + i, left), gate), values[row] + i, left);
    }
  }
}

void AddRows(const Rows& from, float factor, const Rows& to, float scale) {
  for (size_t row = 0; row < to.count; ++row) {
    for (size_t i = 0; i < to.width; i += kLanes) {
      const size_t left = to.width - i;
      const Floats sum =
          hn::MulAdd(LoadSome(from[row] + i, left), Splat(factor), LoadSome(to[row] + i, left));
      StoreSome(hn::Mul(sum, Splat(scale)), to[row] + i, left);
    }
  }
}

}  // namespace

template <>
const LayerKernels& KernelTable<LayerKernels, kTargetIsa>() {
  static constexpr LayerKernels kTable = {Attend, PairHalves, Normalize, Rotate, Gate, AddRows};
  return kTable;
}

}  // namespace trainyard
