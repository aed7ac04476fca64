#include "lib/estimate/speed.h"

#include <algorithm>
#include <cmath>

#include "lib/estimate/collectives.h"
#include "lib/estimate/step/pipeline.h"

namespace trainyard {
namespace {

using Seconds = Totals<Spent>;
using Code = Runtime::Code;

constexpr double kHostLinkBytesPerSecond = 20e9;           // PCIe 4, as achieved.
constexpr double kHostOptimizerParametersPerSecond = 1e9;  // Of one process's CPU Adam.
constexpr double kOverlappedShare = 0.5;  // Of tensor parallelism's time, where it is overlapped.
constexpr double kGenerationEfficiency = 0.6;  // The share of memory's rate at which vLLM decodes.

double AllOf(const Seconds& seconds) { return seconds.Sum(Spent::kMatmul, Spent::kHost); }

// What is left of a transfer that runs beside `busy` seconds of other work.
double Exposed(double transfer, double busy, double share) {
  return std::max(transfer - busy, 0.0) + std::min(share, 1.0) * std::min(transfer, busy);
}

class Prices {
 public:
  Prices(const Setup& setup, const Constants& constants)
      : setup_(setup),
        layout_(setup.layout),
        constants_(constants),
        gpu_(*setup.gpu),
        is_megatron_(setup.runtime.code == Code::kMegatron),
        tensor_(GroupOf(layout_.tensor, 1)),
        context_(GroupOf(layout_.context, layout_.tensor)),
        expert_(GroupOf(layout_.expert, layout_.expert_tensor)),
        pipeline_(GroupOf(layout_.pipeline, setup.gpus / layout_.pipeline)),
        dense_(SharersOf(DenseShards(setup), layout_.tensor)),
        routed_(SharersOf(ExpertShards(setup), layout_.expert * layout_.expert_tensor)) {
    // Newer and faster chips are harder to keep busy.
    const auto by_generation = [&](double ampere, double hopper, double blackwell) {
      return gpu_.flops > 1500e12 ? blackwell : gpu_.flops > 500e12 ? hopper : ampere;
    };
    matmul_rate_ =
        gpu_.flops * by_generation(constants.matmul_efficiency, constants.matmul_efficiency_hopper,
                                   constants.matmul_efficiency_blackwell);
    float32_rate_ =
        setup.tf32 ? matmul_rate_ / 2 : gpu_.float32_flops * constants.matmul_efficiency;
    // Kernels that were written for Ampere leave much of a later chip idle.
    const double age =
        setup.attention == Setup::Attention::kNewer ? 1 : constants.old_attention_share;
    attention_rate_ =
        (setup.compute_bytes() == 4 ? float32_rate_ : gpu_.flops) *
        by_generation(constants.attention_efficiency, age * constants.attention_efficiency_hopper,
                      age * constants.attention_efficiency_blackwell) *
        (setup.runtime.code == Code::kLlmFoundry ? constants.llm_foundry_attention_share : 1);
    exposed_share_ =
        is_megatron_ ? constants.megatron_exposed_share : constants.sharding_exposed_share;
  }

  // One micro-batch, forward and backward. `forward_share` is of the result.
  Seconds OfPart(const StepWork::Part& part, double& forward_share) const {
    Seconds seconds = OfWork(part.forward);
    const double forward = AllOf(seconds);
    seconds.Add(OfWork(part.backward));
    const double busy = AllOf(seconds);
    forward_share = busy > 0 ? forward / busy : 0;
    const double chunks = static_cast<double>(layout_.chunks);
    seconds[Spent::kCommunication] += Exposed(ShardingSeconds(part), busy, exposed_share_) +
                                      Exposed(2 * pipeline_.SendSeconds(1, part.sent_bytes), busy,
                                              chunks > 1 ? exposed_share_ : 1);
    const bool has_hooks = setup_.gathers_weights() && setup_.runtime.is_transformers();
    // FSDP 1 wraps each adapter by itself.
    const double hooks =
        part.blocks * constants_.host_hook_seconds +
        (setup_.fsdp() && !setup_.fsdp2 ? part.adapters * constants_.host_adapter_seconds : 0);
    const double operations = part.forward[Load::kOperations] + part.backward[Load::kOperations];
    const double issuing =
        setup_.runtime.is_transformers() && !setup_.compiled
            ? operations * constants_.host_operation_seconds + (has_hooks ? hooks : 0)
            : part.blocks * constants_.host_layer_seconds;
    seconds[Spent::kHost] = std::max(issuing - AllOf(seconds), 0.0);
    return seconds;
  }

  // What a stage does once a step. Its last backward pass and first forward pass can hide some.
  Seconds OfUpdate(const UnitState& state, double forward_seconds, double backward_seconds) const {
    Seconds seconds;
    seconds[Spent::kOptimizer] =
        setup_.offloads()
            ? state.updated * (1 / kHostOptimizerParametersPerSecond + 4 / kHostLinkBytesPerSecond)
            : state.updated * constants_.optimizer_traffic / gpu_.memory_bytes_per_second;
    const double calls = std::ceil(state.reduced / 200e6);
    double reducing = Across(&Sharers::copies, 2 * calls,
                             2 * (state.reduced - state.expert_reduced) / dense_.count,
                             2 * state.expert_reduced / routed_.count);
    double gathering = 0;
    if (!reduces_each_batch())
      reducing += Across(&Sharers::shards, calls, state.reduced - state.expert_reduced,
                         state.expert_reduced);
    if (!gathers_each_batch() && state.gathered > 0) {
      const double share =
          setup_.fsdp() ? 1 : state.gradients / state.gathered;  // What has changed.
      gathering = Across(&Sharers::shards, calls, share * (state.gathered - state.expert_gathered),
                         share * state.expert_gathered);
    }
    if (setup_.runtime.broadcasts_shards && dense_.shards.crosses_network())
      gathering += dense_.count * constants_.broadcast_seconds;
    seconds[Spent::kCommunication] =
        setup_.deepspeed() && !setup_.runtime.broadcasts_shards
            ? reducing + gathering
            : Exposed(reducing, backward_seconds, exposed_share_) +
                  Exposed(gathering, is_megatron_ ? forward_seconds : 0, exposed_share_);
    return seconds;
  }

  // Each new token reads all the weights and every sequence's cache.
  Seconds OfGeneration(const StepWork& work) const {
    Seconds seconds;
    const Objective& objective = setup_.objective;
    if (objective.generated_tokens == 0) return seconds;
    double weights = 0, operations = 0;
    for (const StepWork::Part& part : work.parts) {
      weights += part.state.gathered;
      operations +=
          part.forward[Load::kOperations] / (1 + objective.own_passes + objective.reference_passes);
    }
    const double cache = CacheBytes(setup_, setup_.length - objective.generated_tokens / 2);
    const double reading = (weights + setup_.batch * setup_.accumulation * cache) /
                           gpu_.memory_bytes_per_second / kGenerationEfficiency;
    seconds[Spent::kOther] = objective.generated_tokens * reading;
    if (!objective.server_share)
      seconds[Spent::kHost] =
          objective.generated_tokens *
          std::max(operations * constants_.host_operation_seconds - reading, 0.0);
    return seconds;
  }

 private:
  // The GPUs that have the same weights: groups that shard them, and the copies of those groups.
  struct Sharers {
    double count;
    GpuGroup shards, copies;
  };

  GpuGroup GroupOf(int64_t size, int64_t stride) const {
    return {setup_, constants_, static_cast<double>(size), static_cast<double>(stride)};
  }
  Sharers SharersOf(double shards, int64_t ways) const {
    const auto stride = static_cast<double>(ways);
    const double all =
        static_cast<double>(setup_.gpus) / static_cast<double>(layout_.pipeline) / stride;
    const double share = setup_.fsdp() ? constants_.fsdp_link_share : 1;
    return {shards,
            {setup_, constants_, shards, stride, share},
            {setup_, constants_, std::max(all / shards, 1.0), stride * shards, share}};
  }
  double Across(GpuGroup Sharers::*group, double calls, double dense_bytes,
                double routed_bytes) const {
    return (dense_.*group).RingSeconds(calls, dense_bytes) +
           (routed_bytes > 0 ? (routed_.*group).RingSeconds(calls, routed_bytes) : 0);
  }

  bool gathers_each_batch() const {
    return setup_.gathers_weights() && (layout_.pipeline == 1 || !setup_.fsdp());
  }
  bool reduces_each_batch() const {
    if (setup_.fsdp())
      return layout_.pipeline == 1 &&
             (setup_.sync_each_batch || setup_.accumulation == 1 || setup_.offloads());
    return setup_.sharding == Sharding::kZero2 || setup_.sharding == Sharding::kZero3;
  }

  double ShardingSeconds(const StepWork::Part& part) const {
    const UnitState& state = part.state;
    double seconds = 0;
    if (reduces_each_batch())
      seconds += Across(&Sharers::shards, part.blocks, state.reduced - state.expert_reduced,
                        state.expert_reduced);
    if (!gathers_each_batch()) return seconds;
    const double dense = state.gathered - state.expert_gathered;
    const double first =
        Across(&Sharers::shards, part.blocks, dense + part.gathered, state.expert_gathered);
    const double second =
        setup_.sharding == Sharding::kShardGradOp ? 0
        : layout_.secondary_shards > 0
            ? GroupOf(layout_.secondary_shards, 1).RingSeconds(part.blocks, state.gathered)
            : Across(&Sharers::shards, part.blocks, dense, state.expert_gathered);
    const double loading =
        setup_.offload_parameters ? 2 * state.gathered / dense_.count / kHostLinkBytesPerSecond : 0;
    return seconds + first + second + loading;
  }

  Seconds OfWork(const Loads& work) const {
    const double rate = gpu_.memory_bytes_per_second;
    const double narrow = work[Load::kFlops] + work[Load::kFp8Flops];
    const double grouping = narrow > 0 ? 1 + (constants_.expert_cost - 1) *
                                                 std::min(work[Load::kExpertFlops] / narrow, 1.0)
                                       : 1;
    Seconds seconds;
    seconds[Spent::kMatmul] =
        (work[Load::kFlops] + work[Load::kFp8Flops] / constants_.fp8_speedup) * grouping /
            matmul_rate_ +
        work[Load::kFloat32Flops] / float32_rate_ +
        work[Load::kOperandBytes] * constants_.operand_traffic / rate;
    seconds[Spent::kAttention] = work[Load::kAttentionFlops] / attention_rate_;
    const double layers = setup_.runtime.is_transformers() ? constants_.layer_traffic
                                                           : constants_.tuned_layer_traffic;
    seconds[Spent::kOther] =
        (work[Load::kLayerBytes] * layers +
         work[Load::kLossBytes] * (is_megatron_ ? layers : constants_.loss_traffic) +
         work[Load::kDequantizedBytes] * constants_.dequantize_traffic) /
        rate;
    double exchanging =
        Exposed(work[Load::kHostBytes] / kHostLinkBytesPerSecond, AllOf(seconds), 0);
    if (layout_.replica() * layout_.expert > 1) {
      const double tensor = tensor_.RingSeconds(work[Load::kTensorCalls], work[Load::kTensorBytes]);
      const double share = layout_.overlaps_tensor
                               ? (*layout_.overlaps_tensor ? kOverlappedShare : 1)
                           : layout_.sequence ? constants_.tensor_exposed_share
                                              : 1;
      exchanging += Exposed(tensor, seconds[Spent::kMatmul], share);
      exchanging +=
          layout_.ring
              ? Exposed(context_.SendSeconds(work[Load::kContextCalls], work[Load::kContextBytes]),
                        seconds[Spent::kAttention], exposed_share_)
              : context_.AllToAllSeconds(work[Load::kContextCalls], work[Load::kContextBytes]);
      exchanging += constants_.expert_exposed_share *
                    expert_.AllToAllSeconds(work[Load::kExpertCalls], work[Load::kExpertBytes]);
    }
    seconds[Spent::kCommunication] = exchanging;
    return seconds;
  }

  const Setup& setup_;
  const Layout& layout_;
  const Constants& constants_;
  const Gpu& gpu_;
  bool is_megatron_;
  GpuGroup tensor_, context_, expert_, pipeline_;
  Sharers dense_, routed_;
  double matmul_rate_, float32_rate_, attention_rate_, exposed_share_;
};

void AddState(const UnitState& more, UnitState& sum) {
  for (const auto member :
       {&UnitState::gathered, &UnitState::gradients, &UnitState::reduced,
        &UnitState::expert_gathered, &UnitState::expert_reduced, &UnitState::updated})
    sum.*member += more.*member;
}

}  // namespace

StepWork WorkOf(const Step& step) {
  StepWork work = {step.setup, std::vector<StepWork::Part>(step.stages() * step.chunks())};
  const Layout& layout = step.setup.layout;
  for (size_t index = 0; index < work.parts.size(); ++index) {
    StepWork::Part& part = work.parts[index];
    for (const Chain::Link& link : step.trained.Part(index)) {
      if (link.module < 0) continue;
      const Module& module = step.trained.modules[link.module];
      part.forward.Add(module.forward.work);
      part.backward.Add(module.backward.work);
      AddState(step.trained.states[link.state], part.state);
      part.blocks += link.unit->place == Unit::Place::kBlock ? 1 : 0;
      part.adapters += static_cast<double>(link.unit->adapted.size());
      // Each GPU of a tensor-parallel group sends only its part.
      part.sent_bytes = std::max(module.input_bytes, module.output_bytes) /
                        static_cast<double>(layout.sequence ? 1 : layout.tensor);
    }
    for (const Chain& other : step.others) {
      for (const Chain::Link& link : other.Part(index)) {
        if (link.module < 0) continue;
        part.forward.Add(other.modules[link.module].forward.work, other.times);
        part.gathered += other.times * other.states[link.state].gathered;
      }
    }
  }
  return work;
}

std::string_view Speed::bound() const {
  const double compute = seconds[Spent::kMatmul] + seconds[Spent::kAttention];
  const double memory = seconds[Spent::kOther] + seconds[Spent::kOptimizer];
  const double network = seconds[Spent::kCommunication];
  if (seconds[Spent::kHost] > 0.1 * step_seconds) return "host";  // The GPU waits for it.
  return network > std::max(compute, memory) ? "network" : memory > compute ? "memory" : "compute";
}

Speed PredictSpeed(const StepWork& work, const Constants& constants) {
  const Setup& setup = work.setup;
  const Prices prices(setup, constants);
  const auto stages = static_cast<size_t>(setup.layout.pipeline);
  std::vector<PassSeconds> passes(work.parts.size());
  Speed speed;
  Seconds longest_update;
  double useful_flops = 0;
  for (size_t stage = 0; stage < stages; ++stage) {
    Seconds busy;
    UnitState state;
    PassSeconds both;
    for (size_t index = stage; index < work.parts.size(); index += stages) {
      const StepWork::Part& part = work.parts[index];
      double forward_share = 0;
      const Seconds seconds = prices.OfPart(part, forward_share);
      passes[index] = {AllOf(seconds) * forward_share, AllOf(seconds) * (1 - forward_share)};
      both.forward += passes[index].forward;
      both.backward += passes[index].backward;
      busy.Add(seconds, setup.accumulation);
      AddState(part.state, state);
      useful_flops += part.forward[Load::kUsefulFlops] + part.backward[Load::kUsefulFlops];
    }
    // While the pipeline fills and drains, a stage is in its passes for as many micro-batches.
    const double span =
        setup.layout.chunks > 1 ? std::min(setup.accumulation, static_cast<double>(stages)) : 1;
    const Seconds update = prices.OfUpdate(state, span * both.forward, span * both.backward);
    if (AllOf(update) > AllOf(longest_update)) longest_update = update;
    if (AllOf(busy) > AllOf(speed.seconds)) speed.seconds = busy;
  }
  if (stages > 1) {
    const double whole = PipelineSeconds(passes, stages, setup.accumulation);
    speed.seconds[Spent::kBubble] = std::max(whole - AllOf(speed.seconds), 0.0);
  }
  speed.seconds.Add(longest_update);
  speed.seconds.Add(prices.OfGeneration(work));
  speed.step_seconds = AllOf(speed.seconds);
  const double micro_batches_per_second = setup.accumulation / speed.step_seconds;
  speed.tokens_per_second = micro_batches_per_second * setup.batch * setup.objective.sequences *
                            setup.length * setup.replicas();
  speed.mfu =
      micro_batches_per_second * useful_flops / static_cast<double>(stages) / setup.gpu->flops;
  return speed;
}

}  // namespace trainyard
