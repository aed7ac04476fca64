#include "lib/model/weight_reader.h"

#include <algorithm>
#include <cmath>

#include "lib/base/numbers.h"
#include "lib/kernels/isa.h"
#include "lib/kernels/parallel.h"
#include "lib/kernels/product_kernels.h"

namespace trainyard {

float RoundTo(Dtype dtype, float value) {
  if (value == 0 || !std::isfinite(value)) return value;
  const bool half = dtype == Dtype::kFloat16;
  const int fraction_bits = half ? 10 : 7, lowest_exponent = half ? -14 : -126;
  const int last_bit = std::max(std::ilogb(value), lowest_exponent) - fraction_bits;
  const float rounded = std::ldexp(std::nearbyint(std::ldexp(value, -last_bit)), last_bit);
  return half && std::abs(rounded) > 65504 ? std::copysign(INFINITY, value) : rounded;
}

absl::Status WeightReader::ReadChecked(const Tensor& tensor, uint64_t first,
                                       std::span<float> out) const {
  RETURN_IF_ERROR(tensor.ReadFloats(first, out));
  if (round_to_ && *round_to_ != Dtype::kFloat32 && *round_to_ != tensor.dtype) {
    for (float& value : out) value = RoundTo(*round_to_, value);
  }
  if (std::isfinite(Dispatch<ProductKernels>().summarize(out.data(), out.size(), false).sum)) {
    return absl::OkStatus();
  }
  const auto bad = std::ranges::find_if(out, [](float value) { return !std::isfinite(value); });
  if (bad == out.end()) return absl::OkStatus();  // Only their sum overflowed.
  return InvalidError(model_name_, ": tensor ", Quote(tensor.name), " holds ", HumanNumber(*bad),
                      " at element ", first + (bad - out.begin()), "; did the run diverge?");
}

absl::Status WeightReader::ForEachBlock(const Tensor& tensor,
                                        absl::FunctionRef<void(size_t, const Rows&)> visit) const {
  constexpr size_t kBlockRows = 64;
  constexpr size_t kTaskFloats = 2 << 20;  // A few huge pages, so threads seldom share one.
  const size_t width = tensor.shape.back(), rows = tensor.count() / width;
  const size_t block_rows = tensor.grain > 1
                                ? CeilDiv<size_t>(std::max<size_t>(tensor.grain, 1 << 16), width)
                                : kBlockRows;
  const size_t task_rows = block_rows * CeilDiv(kTaskFloats, block_rows * width);
  std::vector<absl::Status> results(CeilDiv(rows, task_rows));
  ParallelForRanges(rows, task_rows, [&](size_t first, size_t count) {
    const auto buffer =
        std::make_unique_for_overwrite<float[]>(std::min(block_rows, count) * width);
    absl::Status& result = results[first / task_rows];
    for (size_t row = first; row < first + count && result.ok(); row += block_rows) {
      const Rows block = {buffer.get(), std::min(block_rows, first + count - row), width, width};
      result = ReadChecked(tensor, row * width, {block.data, block.count * width});
      if (result.ok()) visit(row, block);
    }
  });
  for (const absl::Status& result : results) RETURN_IF_ERROR(result);
  return absl::OkStatus();
}

}  // namespace trainyard
