#include "lib/kernels/packed_matrix.h"

#include <algorithm>
#include <cstring>

#include "lib/kernels/isa.h"
#include "lib/kernels/matrix.h"
#include "lib/kernels/parallel.h"
#include "lib/kernels/transpose.h"
#include "lib/kernels/widen.h"

namespace trainyard {

PackedMatrix::PackedMatrix(Arena& arena, size_t outputs, size_t inputs, Gating gating,
                           Storage storage)
    : outputs_(outputs),
      inputs_(inputs),
      panel_width_(Dispatch<ProductKernels>().panel_width),
      panel_count_((outputs + panel_width_ - 1) / panel_width_),
      gating_(gating) {
  if (storage == Storage::kBfloat16 && inputs % 2 != 0) storage = Storage::kFloat32;
  const size_t columns = panel_count_ * panel_width_;
  panels_ = {.storage = storage, .steps = inputs / InputsPerStep(storage)};
  panels_.step_bytes =
      panel_width_ * (storage == Storage::kMxfp4 ? kMxfp4Block / 2 + 1 : column_bytes());
  panels_.data = arena.Allocate<char>(size_bytes());
  panels_.bias = arena.Allocate<float>(columns);
  std::fill_n(panels_.bias, columns, 0.0F);
  if (columns > outputs)
    std::memset(StartOf(columns - panel_width_), 0, panels_.steps * panels_.step_bytes);
}

// In a gated matrix, each panel holds some gates and then their partners.
size_t PackedMatrix::ColumnOfUnit(size_t unit, bool is_partner) const {
  if (gating_ == Gating::kNone) return unit;
  const size_t half = panel_width_ / 2;
  return unit / half * panel_width_ + unit % half + (is_partner ? half : 0);
}

size_t PackedMatrix::ColumnOf(size_t output) const {
  if (gating_ == Gating::kNone) return output;
  if (gating_ == Gating::kAlternate) return ColumnOfUnit(output / 2, output % 2 == 1);
  return ColumnOfUnit(output % (outputs_ / 2), output >= outputs_ / 2);
}

char* PackedMatrix::StartOf(size_t column) const {
  return panels_.data + column / panel_width_ * panels_.steps * panels_.step_bytes +
         column % panel_width_ * column_bytes();
}

void PackedMatrix::Fill(const Block& block) {
  if (gating_ == Gating::kNone) return FillUnits(block, false);
  const size_t first = block.first_output, end = first + block.outputs, units = outputs_ / 2;
  const bool alternates = gating_ == Gating::kAlternate;
  for (const size_t partner : {0, 1}) {
    const auto units_before = [&](size_t output) {
      const size_t start = partner * units;
      return alternates ? (output + 1 - partner) / 2
                        : std::clamp(output, start, start + units) - start;
    };
    Block part = block;
    part.first_output = units_before(first);
    part.outputs = units_before(end) - part.first_output;
    if (part.outputs == 0) continue;
    const size_t output =
        alternates ? 2 * part.first_output + partner : part.first_output + partner * units;
    part.data += (output - first) * block.output_stride;
    part.output_stride *= alternates ? 2 : 1;
    FillUnits(part, partner == 1);
  }
}

// Takes runs of outputs that lie side by side in a panel.
void PackedMatrix::FillUnits(const Block& block, bool is_partner) {
  const size_t group = panel_width_ / (gating_ == Gating::kNone ? 1 : 2);
  Block run = block;
  for (size_t done = 0; done < block.outputs; done += run.outputs) {
    const size_t unit = block.first_output + done;
    run.data = block.data + done * block.output_stride;
    run.outputs = std::min(block.outputs - done, group - unit % group);
    FillRun(run, StartOf(ColumnOfUnit(unit, is_partner)));
  }
}

void PackedMatrix::FillRun(const Block& block, char* start) const {
  const ProductKernels& kernels = Dispatch<ProductKernels>();
  const Storage storage = panels_.storage;
  thread_local Matrix scratch;
  Block by_input = block;
  if (block.input_stride == 1 && block.inputs == inputs_) {
    Rows rows = {const_cast<float*>(block.data), block.outputs, inputs_, block.output_stride};
    if (storage == Storage::kBfloat16) {
      const Rows pairs = scratch.Reshape(rows.count, panels_.steps);
      for (size_t i = 0; i < rows.count; ++i)
        kernels.narrow_row(storage, rows[i], inputs_, pairs[i]);
      rows = pairs;
    }
    if (storage != Storage::kFloat16)
      return Transpose(rows, reinterpret_cast<float*>(start), panel_width_);
    float* turned = scratch.Reshape(1, inputs_ * rows.count).data;
    Transpose(rows, turned, rows.count);
    by_input = {turned, 0, rows.count, 1, 0, inputs_, rows.count};
  }
  for (size_t i = 0; i < block.inputs; ++i) {
    const size_t input = block.first_input + i;
    char* to = start + input / InputsPerStep(storage) * panels_.step_bytes;
    const float* values = by_input.data + i * by_input.input_stride;
    float gathered[64];
    if (by_input.output_stride != 1) {
      for (size_t c = 0; c < block.outputs; ++c) gathered[c] = values[c * by_input.output_stride];
      values = gathered;
    }
    uint16_t halves[64 + 16];
    if (storage != Storage::kFloat32) kernels.narrow_row(storage, values, block.outputs, halves);
    if (storage == Storage::kBfloat16) {
      for (size_t c = 0; c < block.outputs; ++c)
        std::memcpy(to + 4 * c + input % 2 * 2, &halves[c], 2);
    } else {
      std::memcpy(to, storage == Storage::kFloat16 ? static_cast<const void*>(halves) : values,
                  block.outputs * column_bytes());
    }
  }
}

void PackedMatrix::FillMxfp4(size_t output, const char* codes, const char* scales) {
  const size_t column = ColumnOf(output), lane = column % panel_width_;
  char* step = StartOf(column - lane);
  for (size_t s = 0; s < panels_.steps; ++s, step += panels_.step_bytes) {
    for (size_t word = 0; word < 4; ++word, codes += 4)
      std::memcpy(step + 4 * (word * panel_width_ + lane), codes, 4);
    step[16 * panel_width_ + lane] = scales[s];
  }
}

void PackedMatrix::SetBias(size_t first_output, std::span<const float> bias) {
  for (size_t i = 0; i < bias.size(); ++i) panels_.bias[ColumnOf(first_output + i)] = bias[i];
}

void PackedMatrix::AllowRoundedInput() {
  panels_.narrows_input =
      panels_.storage == Storage::kBfloat16 && Dispatch<ProductKernels>().multiplies_bfloat16();
}

PackedMatrix PackedMatrix::InInt8(Arena& arena, Storage storage,
                                  std::vector<PanelNorms>* norms) const {
  const ProductKernels& kernels = Dispatch<ProductKernels>();
  const size_t columns = panel_count_ * panel_width_;
  PackedMatrix narrow = *this;
  Panels& to = narrow.panels_;
  const size_t step_inputs = InputsPerStep(storage);
  to = {.storage = storage,
        .narrows_input = true,
        .steps = (inputs_ + step_inputs - 1) / step_inputs,
        .step_bytes = panel_width_ * step_inputs,
        .bias = arena.Allocate<float>(columns),
        .scales = arena.Allocate<float>(columns),
        .sums = arena.Allocate<int32_t>(columns)};
  to.data = arena.Allocate<char>(narrow.size_bytes());
  std::copy_n(panels_.bias, columns, to.bias);
  std::vector<PanelNorms> found(panel_count_);
  ParallelFor(panel_count_, [&](size_t panel, int) {
    thread_local Matrix scratch;
    float* wide = scratch.Reshape(1, inputs_ * panel_width_).data;
    kernels.widen_panel(panels_, panel, wide);
    kernels.narrow_panel(wide, inputs_, to, panel, &found[panel].weights,
                         &found[panel].rounding_error);
  });
  if (norms != nullptr) *norms = std::move(found);
  return narrow;
}

PackedMatrix PackedMatrix::Changed(Arena& arena, const PackedMatrix& down, const PackedMatrix& up,
                                   std::span<const float> gains) const {
  Change change = {down, up};
  float* scales = change.up.panels_.scales = arena.Allocate<float>(panel_count_ * panel_width_);
  std::fill_n(scales, panel_count_ * panel_width_, 1.0F);
  for (size_t output = 0; output < outputs_; ++output) scales[ColumnOf(output)] = gains[output];
  PackedMatrix changed = *this;
  changed.change_ = std::make_shared<Change>(std::move(change));
  return changed;
}

void PackedMatrix::CopyOutput(size_t output, float* to) const {
  const char* from = StartOf(ColumnOf(output));
  const bool wide = panels_.storage == Storage::kFloat32;
  std::vector<char> halves(wide ? 0 : 2 * inputs_);
  char* out = wide ? reinterpret_cast<char*>(to) : halves.data();
  for (size_t s = 0; s < panels_.steps; ++s, from += panels_.step_bytes)
    column_bytes() == 2 ? std::memcpy(out + 2 * s, from, 2) : std::memcpy(out + 4 * s, from, 4);
  if (wide) return;
  const WidenKernels& widen = Dispatch<WidenKernels>();
  (panels_.storage == Storage::kBfloat16 ? widen.bfloat16 : widen.float16)(halves.data(), inputs_,
                                                                           to);
}

}  // namespace trainyard
