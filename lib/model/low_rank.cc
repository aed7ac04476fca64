#include "lib/model/low_rank.h"

#include <algorithm>
#include <cmath>

#include "lib/kernels/matmul.h"
#include "lib/kernels/matrix.h"
#include "lib/kernels/transpose.h"

namespace trainyard {
namespace {

// The change to a stored [rows][columns] matrix: scale × left · right.
struct Factors {
  std::vector<float> left;  // [rows][rank]
  Arena arena;
  PackedMatrix right;  // rank inputs, columns outputs.
  float scale = 1;
};

absl::Status ReadChangedRows(const Tensor& base, const Factors& change, uint64_t first,
                             std::span<float> out) {
  RETURN_IF_ERROR(base.ReadFloats(first, out));
  const size_t columns = change.right.outputs(), rank = change.right.inputs();
  const size_t rows = out.size() / columns;
  thread_local Matrix storage;
  const Rows product = storage.Reshape(rows, columns);
  MatMul({const_cast<float*>(&change.left[first / columns * rank]), rows, rank, rank}, change.right,
         product);
  for (size_t row = 0; row < rows; ++row) {
    for (size_t c = 0; c < columns; ++c) out[row * columns + c] += change.scale * product[row][c];
  }
  return absl::OkStatus();
}

absl::StatusOr<Tensor> WithoutGains(const Tensor& base, const LowRank& change, bool inputs_first) {
  ASSIGN_OR_RETURN(std::vector<float> a, ReadWholeTensor(change.a));
  ASSIGN_OR_RETURN(std::vector<float> b, ReadWholeTensor(change.b));
  const size_t rank = change.a.shape[0], rows = base.shape[0], columns = base.shape[1];
  auto factors = std::make_shared<Factors>();
  factors->scale = change.scale;
  factors->right = PackedMatrix(factors->arena, columns, rank);
  if (inputs_first) {
    factors->left.resize(rows * rank);
    Transpose({a.data(), rank, rows, rows}, factors->left.data(), rank);
    factors->right.Fill({b.data(), 0, columns, rank, 0, rank, 1});
  } else {
    factors->left = std::move(b);
    factors->right.Fill({a.data(), 0, columns, 1, 0, rank, columns});
  }
  return ComputedTensor(base.name, base.shape,
                        [base, factors](uint64_t first, std::span<float> out) {
                          return ReadChangedRows(base, *factors, first, out);
                        });
}

}  // namespace

absl::StatusOr<std::vector<float>> GainsOf(const Tensor& base, const LowRank& change,
                                           bool inputs_first) {
  if (!change.magnitudes) return std::vector<float>(change.b.shape[0], 1);
  ASSIGN_OR_RETURN(std::vector<float> gains, ReadWholeTensor(*change.magnitudes));
  ASSIGN_OR_RETURN(const Tensor changed, WithoutGains(base, change, inputs_first));
  constexpr size_t kBlockRows = 64;
  const size_t rows = base.shape[0], columns = base.shape[1];
  std::vector<double> squares(gains.size());
  std::vector<float> block;
  for (size_t first = 0; first < rows; first += kBlockRows) {
    const size_t count = std::min(kBlockRows, rows - first);
    block.resize(count * columns);
    RETURN_IF_ERROR(changed.ReadFloats(first * columns, block));
    for (size_t row = 0; row < count; ++row) {
      for (size_t c = 0; c < columns; ++c) {
        const double value = block[row * columns + c];
        squares[inputs_first ? c : first + row] += value * value;
      }
    }
  }
  for (size_t i = 0; i < gains.size(); ++i) gains[i] /= static_cast<float>(std::sqrt(squares[i]));
  return gains;
}

absl::StatusOr<Tensor> Merged(const Tensor& base, const LowRank& change, bool inputs_first) {
  ASSIGN_OR_RETURN(Tensor changed, WithoutGains(base, change, inputs_first));
  if (!change.magnitudes) return changed;
  ASSIGN_OR_RETURN(const std::vector<float> gains, GainsOf(base, change, inputs_first));
  return ComputedTensor(base.name, base.shape, [=](uint64_t first, std::span<float> out) {
    RETURN_IF_ERROR(changed.ReadFloats(first, out));
    const size_t columns = changed.shape[1];
    for (size_t i = 0; i < out.size(); ++i)
      out[i] *= gains[inputs_first ? i % columns : (first + i) / columns];
    return absl::OkStatus();
  });
}

}  // namespace trainyard
