#pragma once

// What one unit of a model does in a step: the tensors that it makes and frees, and its work.

#include <array>
#include <cstdint>
#include <string_view>
#include <vector>

namespace trainyard {

// Numbers indexed by an enum that ends with kCount.
template <typename Key>
struct Totals {
  static constexpr size_t kSize = static_cast<size_t>(Key::kCount);
  std::array<double, kSize> values{};

  double& operator[](Key key) { return values[static_cast<size_t>(key)]; }
  double operator[](Key key) const { return values[static_cast<size_t>(key)]; }
  void Add(const Totals& other, double times = 1) {
    for (size_t i = 0; i < kSize; ++i) values[i] += times * other.values[i];
  }
  double Sum(Key first, Key last) const {
    double sum = 0;
    for (auto i = static_cast<size_t>(first); i <= static_cast<size_t>(last); ++i) sum += values[i];
    return sum;
  }
};

// What a tensor is for, in the five groups that an estimate reports.
enum class Use : uint8_t {
  kWeights,
  kOtherModels,
  kGradients,
  kOptimizerState,
  kLayerInputs,  // Activations, from here
  kNorms,
  kMixers,
  kFeedForward,
  kLoss,
  kActivationGradients,  // to here.
  kGathered,             // The rest are temporary.
  kWeightCopies,
  kBuffers,
  kOptimizerStep,
  kGeneration,
  kCount
};
using Bytes = Totals<Use>;
inline double Total(const Bytes& bytes) { return bytes.Sum(Use::kWeights, Use::kGeneration); }

enum class Load : uint8_t {
  kFlops,  // Of products in 16 bits,
  kFp8Flops,
  kFloat32Flops,
  kExpertFlops,   // and those among them that are grouped by expert.
  kOperandBytes,  // Of those products.
  kAttentionFlops,
  kLayerBytes,  // Read and written by all else in layers,
  kLossBytes,
  kDequantizedBytes,
  kOperations,  // That the host issues.
  kHostBytes,   // To or from the host.
  // Collectives, and the whole size of what each gathers or scatters. An all-reduce is two.
  kTensorCalls,
  kTensorBytes,
  kContextCalls,
  kContextBytes,
  kExpertCalls,
  kExpertBytes,
  kUsefulFlops,  // What utilisation counts.
  kCount
};
using Loads = Totals<Load>;

struct TensorChange {
  double bytes;  // Below 0 frees.
  int16_t tensor;
  Use use;  // A gradient of weights is freed at once only if it is added to an earlier one.
};

// What a run of events does to the bytes that are live.
struct Effect {
  Bytes net, at_peak;
  double net_total = 0, peak_total = 0;
};

struct Trace {
  std::vector<TensorChange> events;
  Effect adding;   // With gradients of weights added to earlier ones,
  Effect keeping;  // and with those kept.
  Loads work;
};

// The forward pass takes over tensor kInput, and leaves `output` to the next module. The backward
// pass does the same with kOutputGradient and `input_gradient`.
struct Module {
  static constexpr int16_t kInput = 0, kOutputGradient = 1;

  Trace forward, backward;
  int16_t tensors = 0, output = -1, input_gradient = -1;  // -1 for none.
  double input_bytes = 0, output_bytes = 0;
  double gradient_bytes = 0;  // Of its weights.
  double cached_bytes = 0;    // Casts of weights that autocast holds until the forward pass ends.
  bool has_backward = false;
};

}  // namespace trainyard
