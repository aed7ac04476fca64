#include "lib/kernels/matmul.h"

#include <algorithm>
#include <vector>

#include "lib/kernels/isa.h"
#include "lib/kernels/matrix.h"
#include "lib/kernels/parallel.h"

namespace trainyard {

void MatMul(const Rows& input, const PackedMatrix& weights, const Rows& out, Epilogue epilogue) {
  if (input.count == 0) return;
  const ProductKernels& kernels = Dispatch<ProductKernels>();
  const Panels& panels = weights.panels();

  Rows words = input;
  const float* row_scales = nullptr;
  if (panels.precision != Precision::kFloat32) {
    thread_local Matrix narrowed;
    thread_local std::vector<float> scale_storage;
    scale_storage.resize(input.count);
    float* scales = scale_storage.data();
    words = narrowed.Reshape(input.count, panels.steps);
    row_scales = scales;
    ParallelForRanges(input.count, 16, [&](size_t first, size_t count) {
      for (size_t row = first; row < first + count; ++row) {
        scales[row] = kernels.narrow_row(panels.precision, input[row], input.width, words[row]);
      }
    });
  }

  // A task is a block of rows and a run of panels. There are enough for threads to finish together.
  const RowBlocks blocks(input.count);
  const size_t threads = AvailableThreads();
  const bool tiny = input.count * weights.outputs() * weights.inputs() < (32 << 10);
  const size_t tasks_wanted = threads == 1 || tiny ? 1 : threads * (input.count < 48 ? 1 : 16);
  const size_t runs =
      std::min(weights.panel_count(), (tasks_wanted + blocks.count - 1) / blocks.count);
  const size_t columns_per_panel = epilogue.kind == Epilogue::kPanelMax ? 1
                                   : epilogue.kind == Epilogue::kGate   ? weights.panel_width() / 2
                                                                        : weights.panel_width();
  ParallelFor(blocks.count * runs, [&](size_t task, int) {
    const size_t first_row = blocks.first(task / runs), rows = blocks.size(task / runs);
    const size_t first_panel = task % runs * weights.panel_count() / runs;
    const size_t end_panel = (task % runs + 1) * weights.panel_count() / runs;
    Rows target = out.Slice(first_row, rows);
    target.data += first_panel * columns_per_panel;
    kernels.multiply({panels, first_panel, end_panel - first_panel, words.Slice(first_row, rows),
                      row_scales != nullptr ? row_scales + first_row : nullptr, target, epilogue});
  });
}

}  // namespace trainyard
