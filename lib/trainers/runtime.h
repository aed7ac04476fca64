#pragma once

// What a framework does at run time, as far as memory and speed go.

#include <string_view>

#include "lib/job/settings.h"

namespace trainyard {

struct Runtime {
  // Whose model code runs. Each has a few constants of speed of its own.
  enum class Code { kTransformers, kMegatron, kTorchtitan, kLlmFoundry, kOther };
  // How it keeps the state of training, where the job names neither FSDP nor ZeRO 2 or 3.
  enum class State {
    kAsLoaded,      // Gradients and optimizer state have the weights' type, or are DeepSpeed's.
    kFloat32Buffer  // Megatron's: 16-bit weights, a lasting buffer of gradients, float32 masters.
  };

  Code code = Code::kOther;
  State state = State::kAsLoaded;
  bool fuses_layers = false;      // Norms and rotary positions are one kernel each,
  bool fuses_activation = false;  // and so is a gated activation,
  bool fuses_mixers = false;      // and a recurrent mixer's scan.
  bool fuses_delta_rule = false;  // That of linear attention, if no other.
  LossKernel usual_loss = LossKernel::kStock;
  bool tiles_head = false;           // Its fused head sums the weight's gradient in float32.
  bool narrows_adapters = false;     // Over quantised weights they have 16 bits, not 32.
  bool widens_some_weights = false;  // As axolotl's loader does; see Setup::wide_ends.
  bool widens_copies = false;  // Under autocast, modules that train beside adapters are float32.
  bool names_linear_layers = false;  // For all-linear, it gives PEFT the names of those it finds.
  bool freezes_vision = false;       // Unless the job says otherwise.
  bool expands_segments = false;     // Its command switches that on in the allocator.
  bool broadcasts_shards = false;  // Updated weights return one shard at a time, and hide nothing.
  bool splits_models = false;      // It has tensor, pipeline, context and expert parallelism.

  bool is_transformers() const { return code == Code::kTransformers; }
};

// By train.framework; null if we do not know it.
const Runtime* FindRuntime(std::string_view framework);

// Of the trainers that are built on transformers' Trainer.
extern const Runtime kTrlRuntime, kAxolotlRuntime, kLlamaFactoryRuntime, kSwiftRuntime;

}  // namespace trainyard
