#include "lib/model/weight_source.h"

namespace trainyard {

Tensor ComputedTensor(std::string name, Shape shape,
                      std::function<absl::Status(uint64_t first, std::span<float> out)> fill) {
  return {
      std::move(name), Dtype::kFloat32, std::move(shape),
      [fill = std::move(fill)](uint64_t first, std::span<char> bytes) {
        return fill(first, {reinterpret_cast<float*>(bytes.data()), bytes.size() / sizeof(float)});
      }};
}

Tensor PartOf(const Tensor& whole, uint64_t first, Shape shape, uint64_t stride) {
  const uint64_t run =
      stride == static_cast<uint64_t>(shape.back()) ? ElementCount(shape) : shape.back();
  const auto read = [whole, first, run, stride](uint64_t at, std::span<char> out) {
    const size_t element_bytes = DtypeBytes(whole.dtype);
    while (!out.empty()) {
      const size_t count = std::min<size_t>(out.size() / element_bytes, run - at % run);
      RETURN_IF_ERROR(
          whole.ReadBytes(first + at / run * stride + at % run, out.first(count * element_bytes)));
      out = out.subspan(count * element_bytes);
      at += count;
    }
    return absl::OkStatus();
  };
  return {whole.name, whole.dtype, std::move(shape), read, whole.grain};
}

absl::StatusOr<std::vector<float>> ReadWholeTensor(const Tensor& tensor) {
  std::vector<float> values(tensor.count());
  RETURN_IF_ERROR(tensor.ReadFloats(0, values));
  return values;
}

absl::Status CheckWeightShape(const Tensor& tensor, const Shape& wanted) {
  if (tensor.shape != wanted) {
    return InvalidError("tensor ", Quote(tensor.name), " has shape ", ShapeText(tensor.shape),
                        " where the model's config needs ", ShapeText(wanted));
  }
  if (!IsFloat(tensor.dtype) || DtypeBytes(tensor.dtype) < 2) {
    return UnsupportedError("tensor ", Quote(tensor.name), " is ", DtypeName(tensor.dtype),
                            "; quantised weights are not supported");
  }
  return absl::OkStatus();
}

}  // namespace trainyard
