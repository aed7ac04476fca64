#include "lib/model/pass.h"

#include "lib/kernels/isa.h"
#include "lib/kernels/matmul.h"
#include "lib/kernels/parallel.h"

namespace trainyard {
namespace {

constexpr size_t kRowGrain = 16;

}  // namespace

void Normalise(const Rows& in, const Norm& norm, const Rows& out) {
  ParallelForRanges(in.count, kRowGrain, [&](size_t first, size_t count) {
    Dispatch<LayerKernels>().normalize(in.Slice(first, count), norm, out.Slice(first, count));
  });
}

void Gate(const Rows& values, const Rows& gates, Activation activation) {
  ParallelForRanges(values.count, kRowGrain, [&](size_t first, size_t count) {
    Dispatch<LayerKernels>().gate(values.Slice(first, count), gates.Slice(first, count),
                                  activation);
  });
}

void AddTo(const Rows& to, const Rows& from, float factor, float scale) {
  ParallelForRanges(to.count, kRowGrain, [&](size_t first, size_t count) {
    Dispatch<LayerKernels>().add(from.Slice(first, count), factor, to.Slice(first, count), scale);
  });
}

Rows Normalised(const Rows& in, const Norm& norm, Matrix& storage) {
  if (norm.scale == nullptr) return in;
  const Rows out = storage.Reshape(in.count, in.width);
  Normalise(in, norm, out);
  return out;
}

Rows Projected(const Rows& in, const PackedMatrix& weights, Matrix& storage) {
  const Rows out = storage.Reshape(in.count, weights.outputs());
  MatMul(in, weights, out);
  return out;
}

size_t GrainFor(size_t count) { return 1 + count / (32 * AvailableThreads()); }

}  // namespace trainyard
