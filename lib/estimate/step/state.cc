#include "lib/estimate/step/state.h"

#include <algorithm>

namespace trainyard {
namespace {

// A part of a unit that is `ways` times divided and sharded over `shards` GPUs.
struct Share {
  const Counts& counts;
  double ways, shards, quantized_bytes;
  bool is_routed;
};

void AddShare(const Setup& setup, const Unit& unit, bool trains, const Share& share,
              UnitState& state) {
  const Counts& counts = share.counts;
  const double own = counts.split / share.ways + counts.whole / (share.is_routed ? share.ways : 1);
  if (own + counts.copied + counts.adapted_span == 0) return;
  const double portion = counts.split > 0 ? own / (counts.split + counts.whole) : 1 / share.ways;
  const double all_trained = unit.frozen ? 0 : setup.Trainable(counts),
               trained = all_trained * portion;
  const bool casts_all = setup.deepspeed() || setup.buffered();
  const bool is_widened =
      share.is_routed ? setup.wide_experts : setup.wide_ends && unit.place != Unit::Place::kBlock;
  const double plain = setup.upcast || is_widened ? 4
                       : casts_all                ? setup.compute_bytes()
                                                  : setup.dtype_bytes;
  const double seen = setup.weight_bytes(unit);
  // FSDP keeps float32 shards of what it trains under mixed precision.
  const bool widens = setup.fsdp() && (setup.mixed_precision ||
                                       setup.runtime.state == Runtime::State::kFloat32Buffer);
  const double whole_width = widens || setup.has_wide_copies() ? 4 : plain;
  const double adapters = setup.full() ? 0 : (all_trained - counts.copied) * portion;
  const double trained_bytes =
      adapters * AdapterBytes(setup, false) + (trained - adapters) * whole_width;
  const double gradients = adapters * AdapterBytes(setup, true) +
                           (trained - adapters) * (setup.has_wide_copies() ? 4 : seen);
  const double quantized = share.quantized_bytes > 0 ? counts.linear / share.ways : 0;
  const double frozen = setup.full() && !unit.frozen ? 0 : own - quantized;
  const double weights = trained_bytes + frozen * plain + quantized * share.quantized_bytes;
  const double gathered = gradients + frozen * seen + quantized * share.quantized_bytes;

  const Optimizer& optimizer = setup.optimizer;
  // DeepSpeed and Megatron step a float32 copy of narrower weights.
  const double step_bytes = casts_all ? 4 * trained : trained_bytes;
  const double master = step_bytes > trained_bytes ? step_bytes : 0;
  const double states = optimizer.factored
                            ? (setup.full() ? 4 * counts.factored * portion : 0)
                            : optimizer.states * step_bytes + optimizer.state_bytes * trained;
  const double kept = master + (trains ? states : 0);
  const double reduced = !trains                              ? 0
                         : setup.buffered() && !setup.float16 ? 4 * trained
                         : setup.float32_reduce               ? 4 * trained
                                                              : gradients;
  const bool splits_gradients = setup.fsdp() || setup.deepspeed();
  const double weight_shards = setup.gathers_weights() ? share.shards : 1;
  state.weights += weights / weight_shards;
  if (setup.sharding == Sharding::kZero3 && setup.layout.secondary_shards > 0)
    state.weights += gathered / static_cast<double>(setup.layout.secondary_shards);
  state.optimizer += kept / share.shards;
  state.gathered += gathered;
  state.reduced += reduced;
  if (share.is_routed) state.expert_gathered = gathered, state.expert_reduced = reduced;
  state.stored +=
      (frozen * plain + quantized * share.quantized_bytes + (setup.full() ? trained * plain : 0)) /
      portion;
  state.checkpoint += (trained_bytes + kept) / portion;
  if (!trains) return;
  state.gradients += gradients;
  state.kept_gradients +=
      setup.buffered() ? reduced : trained_bytes / (splits_gradients ? share.shards : 1);
  state.updated += trained / share.shards;
  state.step_bytes += step_bytes / share.shards;
}

double Limited(const Setup& setup, int64_t group) {
  if (setup.sharding == Sharding::kNone) return 1;
  if (setup.sharding == Sharding::kHybridShard)
    group = std::min(group, setup.gpus / setup.node_count() / setup.layout.tensor);
  if (setup.layout.optimizer_shards > 0) group = std::min(group, setup.layout.optimizer_shards);
  return static_cast<double>(std::max<int64_t>(group, 1));
}

}  // namespace

double DenseShards(const Setup& setup) {
  return Limited(setup, setup.gpus / setup.layout.tensor / setup.layout.pipeline);
}

double ExpertShards(const Setup& setup) {
  const Layout& layout = setup.layout;
  return Limited(setup, setup.gpus / layout.expert / layout.expert_tensor / layout.pipeline);
}

// PEFT makes adapters in float32.
double AdapterBytes(const Setup& setup, bool computed) {
  if (setup.deepspeed() || setup.buffered()) return setup.compute_bytes();
  if (setup.runtime.narrows_adapters && setup.quantized_bytes > 0) return 2;
  if (!setup.runtime.is_transformers()) return setup.residual_bytes();
  return computed && setup.fsdp() && setup.mixed_precision ? 2 : 4;
}

UnitState StateOf(const Setup& setup, const Unit& unit, bool runs) {
  const Layout& layout = setup.layout;
  UnitState state;
  const bool trains = runs && !unit.frozen;
  AddShare(setup, unit, trains,
           {unit.dense, static_cast<double>(layout.tensor), DenseShards(setup),
            setup.quantized_bytes, false},
           state);
  AddShare(setup, unit, trains,
           {unit.routed, static_cast<double>(layout.expert * layout.expert_tensor),
            ExpertShards(setup), setup.quantized_expert_bytes, true},
           state);
  state.weights +=
      unit.unused * setup.residual_bytes() / (setup.gathers_weights() ? DenseShards(setup) : 1);
  if (setup.offloads()) {
    state.host += std::exchange(state.optimizer, 0) + std::exchange(state.step_bytes, 0);
    if (!setup.buffered()) state.host += std::exchange(state.kept_gradients, 0);
  }
  if (setup.offload_parameters && setup.gathers_weights())
    state.host += std::exchange(state.weights, 0);
  if (setup.optimizer.paged) state.host += std::exchange(state.optimizer, 0);
  return state;
}

}  // namespace trainyard
