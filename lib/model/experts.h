#pragma once

#include <vector>

#include "lib/kernels/matmul.h"
#include "lib/model/pass.h"

namespace trainyard {

// What the first product of a feed-forward or an expert ends with.
Epilogue ActivationOf(const FeedForwardSpec& feed);

// A mixture of experts. Rows are sorted by expert, so that each layer takes two grouped products.
class Experts {
 public:
  // For each row, the weighted sum of the experts that the router chooses from `router_input`.
  void Mix(const FeedForwardSpec& feed, const Layer& weights, const Rows& router_input,
           const Rows& input, const Rows& out);

 private:
  struct Choice {
    size_t expert;
    float share;
    size_t row;  // Among the sorted ones.
  };

  void Route(const FeedForwardSpec& feed, const Layer& weights, const Rows& logits);
  std::vector<ProductGroup> GroupByExpert(size_t experts);

  std::vector<Choice> choices_;  // [rows][experts_per_token]
  Matrix sorted_, wide_;
};

}  // namespace trainyard
