#include "lib/kernels/matmul.h"

#include <algorithm>
#include <vector>

#include "lib/kernels/isa.h"
#include "lib/kernels/matrix.h"
#include "lib/kernels/parallel.h"

namespace trainyard {
namespace {

// The input as narrow weights take it. It lasts until this thread's next product.
Rows Narrowed(const Rows& input, const Panels& panels) {
  thread_local Matrix storage;
  const bool rounds = IsInt8(panels.storage);
  const Rows words =
      storage.Reshape(input.count, rounds ? RoundedRow::Words(panels.steps) : panels.steps);
  ParallelForRanges(input.count, 16, [&](size_t first, size_t count) {
    const ProductKernels& kernels = Dispatch<ProductKernels>();
    for (size_t row = first; row < first + count; ++row) {
      if (rounds) {
        kernels.round_row(panels.storage, input[row], input.width, words[row]);
      } else {
        kernels.narrow_row(panels.storage, input[row], input.width, words[row]);
      }
    }
  });
  return words;
}

// The input times the first matrix of each group's low-rank change.
Rows Reduced(const Rows& input, std::span<const ProductGroup> groups) {
  std::vector<ProductGroup> downs;
  size_t rank = 0;
  for (const ProductGroup& group : groups) {
    const PackedMatrix::Change* change = group.weights->change();
    if (change == nullptr) continue;
    downs.push_back({&change->down, group.first_row, group.rows});
    rank = std::max(rank, change->down.outputs());
  }
  if (downs.empty()) return {};
  thread_local Matrix storage;
  const Rows reduced = storage.Reshape(input.count, rank);
  MatMul(input, downs, reduced);
  return reduced;
}

// A block of rows and a run of panels.
struct ProductTask {
  const PackedMatrix* weights;
  size_t first_row, rows, first_panel, panels;
};

// There are enough for threads to finish together.
std::vector<ProductTask> ShareOut(std::span<const ProductGroup> groups) {
  size_t rows = 0, blocks = 0, products = 0;
  for (const ProductGroup& group : groups) {
    rows += group.rows;
    blocks += RowBlocks(group.rows).count;
    products += group.rows * group.weights->outputs() * group.weights->inputs();
  }
  const size_t threads = AvailableThreads();
  const size_t tasks_wanted = threads == 1 || products < (32 << 10)
                                  ? 1
                                  : threads * (rows < 48 && groups.size() == 1 ? 1 : 16);
  std::vector<ProductTask> tasks;
  for (const ProductGroup& group : groups) {
    const RowBlocks own(group.rows);
    const size_t panels = group.weights->panel_count();
    for (size_t block = 0; block < own.count; ++block) {
      const size_t runs = std::min(panels, (tasks_wanted + blocks - 1) / blocks);
      for (size_t run = 0; run < runs; ++run) {
        const size_t first = run * panels / runs;
        tasks.push_back({group.weights, group.first_row + own.first(block), own.size(block), first,
                         (run + 1) * panels / runs - first});
      }
    }
  }
  return tasks;
}

}  // namespace

void MatMul(const Rows& input, std::span<const ProductGroup> groups, const Rows& out,
            Epilogue epilogue) {
  const std::vector<ProductTask> tasks = ShareOut(groups);
  if (tasks.empty()) return;
  const Rows reduced = Reduced(input, groups);
  const auto narrowing = std::ranges::find_if(
      groups, [](const ProductGroup& group) { return group.weights->panels().narrows_input; });
  const Rows narrow =
      narrowing == groups.end() ? Rows() : Narrowed(input, narrowing->weights->panels());
  ParallelFor(tasks.size(), [&](size_t index, int) {
    const auto& [weights, first_row, rows, first_panel, panels] = tasks[index];
    const size_t columns_per_panel = epilogue.kind == Epilogue::kPanelMax
                                         ? 1
                                         : weights->panel_width() / (epilogue.gates() ? 2 : 1);
    ProductBlock block = {
        weights->panels(),          first_panel, panels, input.Slice(first_row, rows),
        out.Slice(first_row, rows), epilogue};
    block.out.data += first_panel * columns_per_panel;
    if (block.weights.narrows_input) block.input = narrow.Slice(first_row, rows);
    if (const PackedMatrix::Change* change = weights->change()) {
      block.more = &change->up.panels();
      block.more_input = reduced.Slice(first_row, rows);
    }
    Dispatch<ProductKernels>().multiply(block);
  });
}

void MatMul(const Rows& input, const PackedMatrix& weights, const Rows& out, Epilogue epilogue) {
  const ProductGroup all = {&weights, 0, input.count};
  MatMul(input, {&all, 1}, out, epilogue);
}

}  // namespace trainyard
