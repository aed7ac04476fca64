#pragma once

// Where a model's weights come from: a checkpoint's naming and layout, and whatever is laid over
// it.

#include <optional>
#include <string>
#include <string_view>

#include "lib/arch/model_spec.h"
#include "lib/formats/checkpoint/tensor.h"

namespace trainyard {

// An adapter's change to a matrix: scale × b · a. With DoRA's magnitudes, each output's weights are
// then scaled to that length.
struct LowRank {
  Tensor a, b;  // [rank][inputs] and [outputs][rank]
  float scale = 1;
  std::optional<Tensor> magnitudes;
};

struct Weight {
  Tensor tensor;              // Named as the checkpoint names it.
  bool transposed = false;    // A matrix whose rows and columns are the reverse of the spec's.
  bool is_embedding = false;  // Given for the head, this says that it is the embedding itself.
  bool is_adapters = false;   // `tensor` is not the base model's.
  // For MXFP4: [outputs][blocks]. `tensor` is then [outputs][16 × blocks], and both are bytes.
  std::optional<Tensor> block_scales;
  std::optional<LowRank> change;
};

class WeightSource {
 public:
  virtual ~WeightSource() = default;

  // With `spec.shape` elements; an expert's is asked for alone. An error if it is missing or has
  // another shape.
  virtual absl::StatusOr<Weight> Find(const TensorSpec& spec) = 0;

  // Called after the last Find, for faults that only then show.
  virtual absl::Status Finish() { return absl::OkStatus(); }
};

// A float32 tensor whose elements `fill(first, out)` makes.
Tensor ComputedTensor(std::string name, Shape shape,
                      std::function<absl::Status(uint64_t first, std::span<float> out)> fill);

// A matrix or vector made of some of a tensor's elements: rows of shape.back() elements, `stride`
// apart, from `first` on.
Tensor PartOf(const Tensor& whole, uint64_t first, Shape shape, uint64_t stride);

absl::StatusOr<std::vector<float>> ReadWholeTensor(const Tensor& tensor);

// An error unless `tensor` has this shape and holds floating-point numbers.
absl::Status CheckWeightShape(const Tensor& tensor, const Shape& wanted);

}  // namespace trainyard
