#pragma once

// A job's settings as plain numbers: all that a step is built from.

#include <string>

#include "lib/estimate/census.h"
#include "lib/estimate/layout.h"
#include "lib/estimate/optimizers.h"
#include "lib/job/gpus.h"

namespace trainyard {

// A model with a choice of adapted modules.
struct Network {
  ModelSpec model;
  Census census;
  std::string folder;
};

// What the backward pass makes again, so that the forward pass need not keep it.
enum class Recompute {
  kNone,
  kAttention,    // Megatron's "selective": the scores of eager attention.
  kCheapOps,     // torchtitan's: all but attention and every other product.
  kOtherBlocks,  // Every second block.
  kBlocks
};

struct Adapters {
  double rank = 0;  // 0 for full tuning.
  bool dropout = false, dora = false;
  bool fused = false;  // One kernel does a layer and its adapter, and keeps only their input.
};

// What runs besides one forward and backward pass for each sample.
struct Objective {
  double sequences = 1;         // For each sample: 2 for a pair.
  bool scores = false;          // The head gives one number.
  double own_passes = 0;        // Forward passes of the trained model, with no gradient,
  double reference_passes = 0;  // and of the model as it was; with adapters, that is its base.
  const Network* teacher = nullptr;
  double generated_tokens = 0;  // Of each sequence.
  // The share of the card that vLLM keeps; nullopt if the trained model generates.
  std::optional<double> server_share;
};

struct Evaluation {
  double batch = 0;         // 0 for none.
  double kept_samples = 0;  // Those whose logits are gathered on the GPU.
};

struct Setup {
  const Network* network = nullptr;  // Borrowed, as are the teacher and the GPU.
  const Gpu* gpu = nullptr;
  double capacity_bytes = 0;
  double network_bytes_per_second = 0;  // Of a node.
  int64_t gpus = 0;                     // 0 until it is chosen.
  int64_t nodes = 0;                    // 0 if the job does not say.
  Layout layout;

  Runtime runtime;
  double batch = 1, accumulation = 1;
  double global_batch = 0;               // Above 0, the accumulation follows from it.
  double length = 1, target_length = 1;  // The latter is the decoder's, in an encoder-decoder.
  bool padded = false;                   // Rows end in padding, so attention needs a mask.
  double images = 0, image_size = 0;     // For each sequence, and the side of one in pixels.
  Objective objective;
  Evaluation evaluation;

  double dtype_bytes = 4;
  bool mixed_precision = false, float16 = false, fp8 = false, tf32 = false, float32_reduce = false;
  // Per weight, of linear layers and of experts; 0 if they are not quantised.
  double quantized_bytes = 0, quantized_expert_bytes = 0;
  double doubtful_bytes = 0;  // What experts would add, if it is not known that they are quantised.
  bool upcast = false;        // All other weights are then float32.
  // Whether the embeddings, the head and the norms are float32 among narrower matrices, and so the
  // activations between layers too; and whether experts that are not quantised are.
  bool wide_ends = false, wide_experts = false;
  Adapters adapters;

  enum class Attention { kEager, kSdpa, kFlash2, kNewer } attention = Attention::kSdpa;
  LossKernel loss = LossKernel::kStock;
  bool fused_layers = false, fused_activation = false, fused_mixers = false, compiled = false;
  Recompute recompute = Recompute::kNone;
  std::optional<int64_t> recomputed_layers;  // The first of each part of the pipeline, if not all.
  bool offloads_activations = false, expandable_segments = false;
  // How transformers 4 differs: experts run in turn, and a recomputed block runs to its end.
  bool before_v5 = false;
  // That, or the record names its framework and no release, and so may describe a run on any.
  bool maybe_before_v5 = false;
  bool keeps_logits = false;  // Through the loss's backward pass, from 4.46 to 4.48.

  Optimizer optimizer;
  bool optimizer_in_backward = false;

  Sharding sharding = Sharding::kNone;
  bool fsdp2 = false, offload = false, offload_parameters = false, sync_each_batch = false;
  double bucket_elements = 0;       // DeepSpeed's.
  bool overlaps_reduction = false;  // ZeRO 1 or 2 fills a second bucket while it reduces one.

  const ModelSpec& model() const { return network->model; }
  const Census& census() const { return network->census; }
  bool full() const { return adapters.rank == 0; }

  // On one GPU the Trainer does not use FSDP, and so does not offload.
  bool fsdp() const { return gpus > 1 && IsFsdp(sharding); }
  bool buffered() const {
    return runtime.state == Runtime::State::kFloat32Buffer &&
           (sharding == Sharding::kNone || sharding == Sharding::kZero1);
  }
  bool deepspeed() const { return IsZero(sharding) && !buffered(); }
  bool has_wide_copies() const {
    return runtime.widens_copies && mixed_precision && !full() && !fsdp() && !deepspeed();
  }
  bool gathers_weights() const { return fsdp() || sharding == Sharding::kZero3; }
  bool offloads() const { return offload && (fsdp() || IsZero(sharding)); }

  int64_t node_count() const {
    return nodes > 0 ? nodes : (gpus + gpu->per_node - 1) / gpu->per_node;
  }
  // The replicas of the model, each with samples of its own.
  double replicas() const {
    return static_cast<double>(std::max<int64_t>(gpus / layout.replica(), 1));
  }
  void ShareGlobalBatch();  // Sets the accumulation for the present batch and GPUs.

  double compute_bytes() const { return mixed_precision ? 2 : dtype_bytes; }
  double residual_bytes() const;                // Of the activations between layers.
  double weight_bytes(const Unit& unit) const;  // Of its weights, as its code sees them.

  double Trainable(const Counts& counts) const;
  double trainable() const;
};

// `teacher` is null unless the job names one. Each default that is used, and each setting that is
// not modelled, goes into `assumptions`.
absl::StatusOr<Setup> ReadSetup(const Job& job, const Network& network, const Network* teacher,
                                const GpuList& gpus, Assumptions& assumptions);

// What the job changes about its model.
Tuning TuningOf(const Job& job);

}  // namespace trainyard
