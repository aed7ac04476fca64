#pragma once

#include <memory>
#include <span>
#include <vector>

#include "lib/kernels/arena.h"
#include "lib/kernels/product_kernels.h"

namespace trainyard {

// Where a layer's gates lie among its outputs, for Epilogue::kGate.
enum class Gating {
  kNone,
  kHalves,     // All the gates, and then their partners.
  kAlternate,  // Each gate just before its partner.
};

// A linear layer's weights and bias, in the layout of the active instruction set's products.
// It is a handle: the memory belongs to the arena that it was made in.
class PackedMatrix {
 public:
  // A piece of a weight matrix as some file stores it. Either `input_stride` is 1, and the block
  // has every input, or it has any inputs of each output.
  struct Block {
    const float* data;
    size_t first_output, outputs, output_stride;
    size_t first_input, inputs, input_stride;
  };
  // Over the outputs of one panel, the largest Euclidean norms.
  struct PanelNorms {
    float weights, rounding_error;
  };
  struct Change;

  PackedMatrix() = default;

  // With a bias of zero; Fill must then cover every weight. `storage` is not int8, and in place
  // of bfloat16 an odd number of inputs gets float32.
  PackedMatrix(Arena& arena, size_t outputs, size_t inputs, Gating gating = Gating::kNone,
               Storage storage = Storage::kFloat32);

  // Threads may fill different blocks at once. Weights are rounded to the storage.
  void Fill(const Block& block);
  // One output of an MXFP4 matrix: half a byte for each input, and a scale for each block.
  void FillMxfp4(size_t output, const char* codes, const char* scales);
  void SetBias(size_t first_output, std::span<const float> bias);

  // Lets products with bfloat16 weights round their input too, where that is faster.
  void AllowRoundedInput();

  PackedMatrix InInt8(Arena& arena, Storage storage = Storage::kInt8,
                      std::vector<PanelNorms>* norms = nullptr) const;

  // A layer that shares these weights W, and has gains × (W + up · down). Both of those are
  // float32, `up` is gated as this is, and there is a gain for each output.
  PackedMatrix Changed(Arena& arena, const PackedMatrix& down, const PackedMatrix& up,
                       std::span<const float> gains) const;

  // Copies out one output's weights, which must be float32 or 16-bit. So an embedding is a matrix
  // like any other, and a tied one needs no table of its own.
  void CopyOutput(size_t output, float* to) const;

  size_t outputs() const { return outputs_; }
  size_t inputs() const { return inputs_; }
  size_t panel_width() const { return panel_width_; }
  size_t panel_count() const { return panel_count_; }
  size_t size_bytes() const { return panel_count_ * panels_.steps * panels_.step_bytes; }
  const Panels& panels() const { return panels_; }
  const Change* change() const { return change_.get(); }  // Null if there is none.

 private:
  size_t ColumnOf(size_t output) const;
  size_t ColumnOfUnit(size_t unit, bool is_partner) const;
  size_t column_bytes() const { return panels_.storage == Storage::kFloat16 ? 2 : 4; }
  char* StartOf(size_t column) const;  // In step 0.
  // `block.first_output` counts the gates alone, or the partners, or all of an ungated layer.
  void FillUnits(const Block& block, bool is_partner);
  void FillRun(const Block& block, char* start) const;

  size_t outputs_ = 0, inputs_ = 0, panel_width_ = 0, panel_count_ = 0;
  Gating gating_ = Gating::kNone;
  Panels panels_;
  std::shared_ptr<const Change> change_;
};

struct PackedMatrix::Change {
  PackedMatrix down, up;  // The latter's `scales` are the gains.
};

}  // namespace trainyard
