#include "lib/kernels/packed_matrix.h"

#include <algorithm>

#include "lib/kernels/isa.h"
#include "lib/kernels/parallel.h"
#include "lib/kernels/transpose.h"

namespace trainyard {

PackedMatrix::PackedMatrix(Arena& arena, size_t outputs, size_t inputs, bool gated)
    : outputs_(outputs),
      inputs_(inputs),
      panel_width_(Dispatch<ProductKernels>().panel_width),
      panel_count_((outputs + panel_width_ - 1) / panel_width_),
      gated_(gated) {
  const size_t columns = panel_count_ * panel_width_;
  panels_ = {.data = reinterpret_cast<char*>(arena.Allocate<float>(columns * inputs)),
             .steps = inputs,
             .step_bytes = panel_width_ * sizeof(float),
             .bias = arena.Allocate<float>(columns)};
  std::fill_n(panels_.bias, columns, 0.0F);
  if (columns > outputs)
    std::fill_n(WeightsOf(columns - panel_width_), panel_width_ * inputs, 0.0F);
}

// In a gated matrix, each panel holds some gates and then their partners.
size_t PackedMatrix::ColumnOf(size_t output) const {
  if (!gated_) return output;
  const size_t half = panel_width_ / 2, unit = output % (outputs_ / 2);
  return unit / half * panel_width_ + unit % half + (unit == output ? 0 : half);
}

float* PackedMatrix::WeightsOf(size_t column) const {
  return reinterpret_cast<float*>(panels_.data) + column / panel_width_ * panel_width_ * inputs_ +
         column % panel_width_;
}

void PackedMatrix::Fill(const Block& block) {
  // Takes runs of outputs that lie side by side in a panel.
  const size_t part = gated_ ? outputs_ / 2 : outputs_, group = panel_width_ / (gated_ ? 2 : 1);
  for (size_t done = 0, run = 0; done < block.outputs; done += run) {
    const size_t output = block.first_output + done, unit = output % part;
    run = std::min({block.outputs - done, group - unit % group, part - unit});
    const float* from = block.data + done * block.output_stride;
    float* to = WeightsOf(ColumnOf(output)) + block.first_input * panel_width_;
    if (block.input_stride == 1) {
      Transpose({const_cast<float*>(from), run, block.inputs, block.output_stride}, to,
                panel_width_);
      continue;
    }
    for (size_t input = 0; input < block.inputs; ++input) {
      std::copy_n(from + input * block.input_stride, run, to + input * panel_width_);
    }
  }
}

void PackedMatrix::SetBias(size_t first_output, std::span<const float> bias) {
  for (size_t i = 0; i < bias.size(); ++i) panels_.bias[ColumnOf(first_output + i)] = bias[i];
}

PackedMatrix PackedMatrix::Narrowed(Arena& arena, Precision precision,
                                    std::vector<PanelNorms>* norms) const {
  const size_t columns = panel_count_ * panel_width_;
  PackedMatrix narrow = *this;
  Panels& to = narrow.panels_;
  to = {.precision = precision,
        .steps = (inputs_ + 1) / 2,
        .step_bytes = panel_width_ * (precision == Precision::kInt8 ? 2 : 4),
        .bias = arena.Allocate<float>(columns),
        .scales = arena.Allocate<float>(columns)};
  to.data = arena.Allocate<char>(panel_count_ * to.steps * to.step_bytes);
  std::copy_n(panels_.bias, columns, to.bias);
  std::vector<PanelNorms> found(panel_count_);
  ParallelFor(panel_count_, [&](size_t panel, int) {
    Dispatch<ProductKernels>().narrow_panel(WeightsOf(panel * panel_width_), inputs_, to, panel,
                                            &found[panel].weights, &found[panel].rounding_error);
  });
  if (norms != nullptr) *norms = std::move(found);
  return narrow;
}

void PackedMatrix::CopyOutput(size_t output, float* to) const {
  const float* from = WeightsOf(ColumnOf(output));
  for (size_t input = 0; input < inputs_; ++input) to[input] = from[input * panel_width_];
}

}  // namespace trainyard
