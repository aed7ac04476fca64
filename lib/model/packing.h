#pragma once

// From stored tensors to packed matrices.

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "lib/kernels/packed_matrix.h"
#include "lib/model/weight_source.h"

namespace trainyard {

struct LoadOptions {
  Precision precision = Precision::kFloat32;  // Of the layers' products.
  std::optional<Dtype> round_to;  // Float16 or bfloat16: rounds weights as they are read.
};

// Packed matrices by the name of their first part, with the memory that they lie in.
struct MatrixStore {
  MatrixStore();

  std::map<std::string, PackedMatrix> matrices;
  // Each thread fills one of its own, or two would wait for the same fresh huge page.
  std::vector<Arena> arenas;
};

// One packed matrix, and the stored tensors that go into it, in the order of their outputs.
struct PackingJob {
  struct Part {
    Weight weight;
    bool inputs_first;  // Stored as [in][out].
    size_t first_output, outputs;
    std::optional<Tensor> bias;
  };

  // A bias is added after its weight.
  void Add(const TensorSpec& spec, Weight weight);

  PackedMatrix* target = nullptr;
  Gating gating = Gating::kNone;
  bool stays_exact = false;  // Whatever the precision.
  TensorSpec first;
  std::vector<Part> parts;
  size_t outputs = 0, inputs = 0;
  bool is_bases = true;
};

// Fills each job's target, on all threads. The base model's matrices are looked for in `base`, and
// put there; an adapter's go to `own`. A weight that is not finite is an error, which starts with
// `name`.
absl::Status PackAll(std::vector<PackingJob> jobs, const LoadOptions& options,
                     std::string_view name, MatrixStore& base, MatrixStore& own);

}  // namespace trainyard
