#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "lib/kernels/matrix.h"
#include "lib/kernels/packed_matrix.h"

namespace trainyard {

// Answers questions about logits = hidden × weightsᵀ without storing them. No answer depends on the
// other rows or on the number of threads. Among equal logits the lowest token comes first.
// For one caller at a time.
class OutputLayer {
 public:
  struct Candidate {
    float logit;
    int32_t token;
  };
  struct Distribution {
    double log_sum_exp = 0;
    double logit_sum = 0;  // Not finite if any logit is not.
    float target_logit = 0;
    std::vector<Candidate> top;  // Likeliest first.
  };

  // The memory of `weights` must outlive this. They are exact, and have no low-rank change. If
  // `cap` is not 0, a logit x becomes cap × tanh(x / cap).
  explicit OutputLayer(const PackedMatrix& weights, float cap = 0)
      : weights_(weights),
        finish_{.kind = cap != 0 ? Epilogue::kCap : Epilogue::kStore, .limit = cap} {}

  // For each row. `targets` is empty or has a token for each row; `top_count` is at least 1.
  std::vector<Distribution> Distributions(const Rows& hidden, std::span<const int32_t> targets,
                                          size_t top_count);

  // The likeliest token of each row, or -1 where the logits are not finite. It is exactly the one
  // that Distributions gives before any cap, but an int8 pass with a proven error bound rules out
  // most of the rest.
  std::vector<int32_t> Likeliest(const Rows& hidden);

  // All the logits, valid until the next call.
  Rows Logits(const Rows& hidden);

 private:
  std::vector<Distribution> Scan(const Rows& hidden, std::span<const int32_t> targets,
                                 size_t top_count, bool with_log_sum_exp);
  void ComputePanels(const Rows& hidden, size_t first_panel, size_t panel_count, const Rows& out,
                     bool capped) const;
  int32_t SearchPanels(const Rows& row, float* ceilings) const;

  PackedMatrix weights_;
  Epilogue finish_;
  Matrix scratch_;
  Arena screen_arena_;
  PackedMatrix screen_;  // The int8 copy, made on first use.
  std::vector<PackedMatrix::PanelNorms> norms_;
};

}  // namespace trainyard
