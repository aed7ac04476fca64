#pragma once

#include <span>
#include <vector>

#include "lib/kernels/arena.h"
#include "lib/kernels/product_kernels.h"

namespace trainyard {

// A linear layer's weights and bias, in the layout of the active instruction set's products.
// It is a handle: the memory belongs to the arena that it was made in.
class PackedMatrix {
 public:
  // A piece of a weight matrix as some file stores it. One of the two strides must be 1.
  struct Block {
    const float* data;
    size_t first_output, outputs, output_stride;
    size_t first_input, inputs, input_stride;
  };
  // Over the outputs of one panel, the largest Euclidean norms.
  struct PanelNorms {
    float weights, rounding_error;
  };

  PackedMatrix() = default;

  // Float32, with a bias of zero; Fill must then cover every weight. If `gated`, the first half of
  // the outputs are gates and the second half their partners, for Epilogue::kGate.
  PackedMatrix(Arena& arena, size_t outputs, size_t inputs, bool gated = false);

  // Threads may fill different blocks at once.
  void Fill(const Block& block);
  void SetBias(size_t first_output, std::span<const float> bias);

  // A copy of float32 weights in a narrow precision. `norms` is for int8.
  PackedMatrix Narrowed(Arena& arena, Precision precision,
                        std::vector<PanelNorms>* norms = nullptr) const;

  // Copies out one output's float32 weights, so that a tied embedding needs no table of its own.
  void CopyOutput(size_t output, float* to) const;

  size_t outputs() const { return outputs_; }
  size_t inputs() const { return inputs_; }
  size_t panel_width() const { return panel_width_; }
  size_t panel_count() const { return panel_count_; }
  const Panels& panels() const { return panels_; }

 private:
  size_t ColumnOf(size_t output) const;
  float* WeightsOf(size_t column) const;  // For input 0; the next is panel_width_ floats on.

  size_t outputs_ = 0, inputs_ = 0, panel_width_ = 0, panel_count_ = 0;
  bool gated_ = false;
  Panels panels_;
};

}  // namespace trainyard
