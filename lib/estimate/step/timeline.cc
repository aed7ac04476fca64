#include "lib/estimate/step/timeline.h"

#include <algorithm>

#include "lib/estimate/step/layers.h"
#include "lib/estimate/step/pipeline.h"

namespace trainyard {
namespace {

// DeepSpeed's stock sub_group_size and stage3_max_reuse_distance, in parameters.
constexpr double kZero3Group = 1e9, kZero3ReuseDistance = 1e9;

class Timeline {
 public:
  Timeline(const Step& step, size_t stage, Watcher& watcher)
      : step_(step),
        setup_(step.setup),
        chain_(step.trained),
        stage_(stage),
        watcher_(watcher),
        micro_batches_(static_cast<size_t>(std::min(
            setup_.accumulation, static_cast<double>(step.stages() == 1 ? 2 : 2 * step.stages())))),
        stays_gathered_(setup_.fsdp() && step.stages() > 1),
        links_(chain_.links.size()) {}

  void Load() {
    step_.ForEachLink(chain_, stage_, [&](const Link& link) {
      const UnitState& state = StateOf(link);
      Make(Use::kWeights, state.weights, setup_.gathers_weights() ? 1 : link.unit->matrices);
      if (setup_.buffered() || setup_.sharding == Sharding::kZero3)
        Make(Use::kGradients, state.kept_gradients);
      if (is_ddp()) Make(Use::kBuffers, state.gradients, link.unit->matrices);
      if (stays_gathered_) Make(Use::kGathered, state.gathered);
      totals_.gradients += state.gradients;
      totals_.kept_gradients += state.kept_gradients;
      totals_.updated += state.updated;
      totals_.step_bytes += state.step_bytes;
      totals_.gathered += state.gathered;
      largest_tensor_ = std::max(largest_tensor_, link.unit->largest_tensor);
    });
    for (const Chain& other : step_.others) {
      if (!other.has_weights) continue;
      step_.ForEachLink(other, stage_, [&](const Link& link) {
        Make(Use::kOtherModels, other.states[link.state].weights, link.unit->matrices);
      });
    }
    if (setup_.buffered() && setup_.full()) Make(Use::kBuffers, StandInGradientBytes());
    if (setup_.sharding == Sharding::kZero3) Make(Use::kBuffers, BucketBytes());
    Make(Use::kGeneration, setup_.objective.server_share.value_or(0) * setup_.capacity_bytes);
  }

  void MakeOptimizerState() {
    step_.ForEachLink(chain_, stage_, [&](const Link& link) {
      const double pieces = setup_.fsdp() && !setup_.fsdp2 ? 1 : link.unit->matrices;
      Make(Use::kOptimizerState, StateOf(link).optimizer, 2 * pieces);
    });
  }

  void Train() {
    Generate();
    const Held pixels = Make(Use::kLayerInputs, stage_ == 0 ? PixelBytes() : 0);
    for (const Turn& turn : TurnsOf(step_.stages(), step_.chunks(), stage_, micro_batches_))
      turn.backward ? Backward(turn) : Forward(turn);
    Free(pixels);
  }

  void Update() {
    watcher_.StartPhase("optimizer");
    const Optimizer& optimizer = setup_.optimizer;
    if (setup_.deepspeed() && !setup_.offloads()) {
      // It flattens the gradients of what it steps, widens them, and frees all but the last copy.
      const bool by_group = setup_.sharding == Sharding::kZero3;
      const double count = by_group ? std::min(totals_.updated, kZero3Group) : totals_.updated;
      const Held flat = Make(Use::kOptimizerStep, count * setup_.compute_bytes());
      const Held wide = Make(Use::kOptimizerStep, setup_.compute_bytes() < 4 ? 4 * count : 0);
      Free(flat);
      if (!by_group) DropGradients();
      Free(Make(Use::kOptimizerStep, 4 * count * optimizer.step_copies));
      Free(wide);
    } else if (!setup_.offloads() && !setup_.optimizer_in_backward) {
      const double widened = setup_.buffered() && setup_.float16 ? 4 * totals_.updated : 0;
      const double one = optimizer.tensor_step_bytes * (setup_.dtype_bytes == 4 ? 0.5 : 1) *
                         std::min(largest_tensor_, totals_.updated);
      Free(Make(Use::kOptimizerStep, optimizer.step_copies * totals_.step_bytes + widened + one,
                static_cast<double>(links_.size())));
    }
    DropGradients();
  }

  void Evaluate() {
    if (!step_.evaluation) return;
    watcher_.StartPhase("evaluation");
    const double width = setup_.mixed_precision ? 4 : setup_.dtype_bytes;
    const double sample =
        setup_.target_length * static_cast<double>(setup_.model().vocab_size) * width;
    const double earlier = std::max(setup_.evaluation.kept_samples - setup_.evaluation.batch, 0.0);
    const Held kept = Make(Use::kLoss, earlier * sample);
    for (size_t chunk = 0; chunk < step_.chunks(); ++chunk) Infer(*step_.evaluation, chunk);
    // The last batch's logits are joined to the earlier ones in a new tensor.
    if (earlier > 0) Free(Make(Use::kLoss, (earlier + 2 * setup_.evaluation.batch) * sample, 2));
    Free(kept);
  }

 private:
  using Link = Chain::Link;
  struct LinkTensors {
    Held gathered, sums;
    double gradient_bytes = 0;  // Of those that the watcher keeps.
  };

  const UnitState& StateOf(const Link& link) const { return chain_.states[link.state]; }
  int IndexOf(const Link& link) const { return static_cast<int>(&link - chain_.links.data()); }
  static bool IsBlock(const Link& link) { return link.unit->place == Unit::Place::kBlock; }
  bool is_ddp() const {
    return setup_.gpus > setup_.layout.tensor * setup_.layout.pipeline &&
           setup_.sharding == Sharding::kNone && !setup_.buffered();
  }
  double BucketBytes() const { return setup_.bucket_elements * setup_.compute_bytes(); }

  Held Make(Use use, double bytes, double pieces = 1) {
    return bytes > 0 ? watcher_.Make(use, bytes, pieces) : Held();
  }
  void Free(const Held& held) {
    if (held.bytes > 0) watcher_.Free(held);
  }
  void Drop(Held& held) { Free(std::exchange(held, {})); }

  // Transformer Engine keeps one unfilled gradient for each shape of weight.
  double StandInGradientBytes() const {
    double bytes = 0;
    std::vector<const Unit*> seen;
    step_.ForEachLink(chain_, stage_, [&](const Link& link) {
      if (!IsBlock(link) || std::ranges::count(seen, link.unit) > 0) return;
      seen.push_back(link.unit);
      const UnitState& state = StateOf(link);
      const double experts =
          std::max(1.0, static_cast<double>(link.unit->block->feed_forward.experts) /
                            static_cast<double>(setup_.layout.expert));
      bytes = std::max(bytes, state.gathered - state.expert_gathered * (1 - 1 / experts));
    });
    return bytes;
  }

  // The Trainer fetches all of a step's batches at once, and its loader is one ahead.
  double PixelBytes() const {
    if (setup_.images == 0) return 0;
    const ExtraTensor& embedding = setup_.model().vision->tower.first_extras.front();
    const double batches = setup_.runtime.is_transformers() ? setup_.accumulation + 1 : 1;
    return batches * setup_.batch * setup_.objective.sequences * setup_.images *
           PatchesOfImage(setup_) * static_cast<double>(4 * embedding.shape.back());
  }

  void Generate() {
    const Objective& objective = setup_.objective;
    if (objective.generated_tokens == 0 || objective.server_share) return;
    watcher_.StartPhase("generation");
    const Held whole =
        Make(Use::kGathered, setup_.sharding == Sharding::kZero3 ? totals_.gathered : 0);
    Free(Make(Use::kGeneration,
              setup_.batch * setup_.accumulation * CacheBytes(setup_, setup_.length),
              2 * static_cast<double>(setup_.model().layers())));
    Free(whole);
  }

  Held PlayForward(const Module& module, size_t run, const Held& input) {
    return watcher_.Play(module, module.forward, run, input,
                         {Module::kInput, module.output, Use::kLayerInputs, module.output_bytes},
                         -1);
  }

  // What the stage before sends, if there is one.
  Held Receive(const Chain& chain, std::span<const Link> part) {
    const auto first =
        std::ranges::find_if(part, [](const Link& link) { return link.module >= 0; });
    return Make(Use::kLayerInputs,
                first == part.end() ? 0 : chain.modules[first->module].input_bytes);
  }

  // A forward pass that keeps nothing.
  void Infer(const Chain& chain, size_t chunk) {
    const std::span<const Link> part = chain.Part(chunk * step_.stages() + stage_);
    Held x = Receive(chain, part), embedded;
    for (const Link& link : part) {
      if (link.module < 0) continue;
      // transformers' models name their embeddings until the last block is done.
      if (link.unit->place != Unit::Place::kBlock) Drop(embedded);
      const Held gathered =
          Make(Use::kGathered, setup_.gathers_weights() ? chain.states[link.state].gathered : 0);
      x = PlayForward(chain.modules[link.module], 0, x);
      Free(gathered);
      if (IsBlock(link) && embedded.bytes == 0 && setup_.runtime.is_transformers())
        embedded = Make(Use::kLayerInputs, chain.modules[link.module].input_bytes);
    }
    Free(embedded);
    Free(x);
  }

  size_t RunOf(const Turn& turn, const Link& link) const {
    return 1 + turn.micro_batch * links_.size() + static_cast<size_t>(IndexOf(link));
  }

  void Gather(const Link& link) {
    Held& gathered = links_[IndexOf(link)].gathered;
    if (!setup_.gathers_weights() || stays_gathered_ || gathered.bytes > 0) return;
    gathered = Make(Use::kGathered, StateOf(link).gathered);
  }

  // Whether a unit's weights stay whole from the forward pass to the backward one. `later` is the
  // size of the units after it.
  bool StaysWhole(const Link& link, double later) const {
    if (setup_.sharding == Sharding::kZero3)
      return 2 * later + StateOf(link).gathered < kZero3ReuseDistance * setup_.compute_bytes();
    return setup_.sharding == Sharding::kShardGradOp || !IsBlock(link);
  }

  void Forward(const Turn& turn) {
    const std::span<const Link> part = chain_.Part(turn.chunk * step_.stages() + stage_);
    Held x = Receive(chain_, part);
    std::vector<Held> casts;
    double later = totals_.gathered;
    watcher_.StartPhase("forward");
    for (const Link& link : part) {
      if (setup_.fsdp() && !IsBlock(link)) Gather(link);  // The ends are wrapped as one.
    }
    for (const Link& link : part) {
      later -= StateOf(link).gathered;
      if (link.module < 0) continue;
      const Module& module = chain_.modules[link.module];
      if (&link == &chain_.links.back()) watcher_.StartPhase("loss");
      Gather(link);
      // FSDP 2 gathers into a buffer and copies from that, and has the next gather under way.
      const bool has_buffers = setup_.fsdp() && setup_.fsdp2 && IsBlock(link) && !stays_gathered_;
      Held buffers = Make(Use::kGathered, has_buffers ? StateOf(link).gathered : 0);
      x = PlayForward(module, RunOf(turn, link), x);
      Free(Make(Use::kGathered, buffers.bytes));
      Free(buffers);
      if (!StaysWhole(link, later)) Drop(links_[IndexOf(link)].gathered);
      if (module.cached_bytes > 0)
        casts.push_back(Make(Use::kWeightCopies, module.cached_bytes, link.unit->matrices));
    }
    Free(x);
    watcher_.StartPhase("forward");
    for (const Chain& other : step_.others) Infer(other, turn.chunk);
    for (const Held& held : casts) Free(held);
  }

  void FreeGradients(const Link& link) {
    double& bytes = links_[IndexOf(link)].gradient_bytes;
    if (bytes > 0) watcher_.FreeGradients(IndexOf(link), std::exchange(bytes, 0));
  }

  void KeepSums(const Link& link) {
    Held& sums = links_[IndexOf(link)].sums;
    if (sums.bytes == 0) sums = Make(Use::kGradients, StateOf(link).kept_gradients);
  }

  // FSDP copies a unit's gradients into one tensor, and scatters that. Its second version frees the
  // tensor only when the next unit is done.
  void Scatter(std::span<const Link* const> links) {
    double bytes = 0;
    for (const Link* link : links) {
      bytes += StateOf(*link).reduced;
      Drop(links_[IndexOf(*link)].gathered);
    }
    Drop(scattering_);
    scattering_ = Make(Use::kBuffers, bytes);
    for (const Link* link : links) FreeGradients(*link);
    for (const Link* link : links) KeepSums(*link);
    if (!setup_.fsdp2) Drop(scattering_);
  }

  void Backward(const Turn& turn) {
    const std::span<const Link> part = chain_.Part(turn.chunk * step_.stages() + stage_);
    const bool is_last = turn.micro_batch + 1 == micro_batches_;
    const bool syncs =
        is_last || (!stays_gathered_ && (setup_.sync_each_batch || setup_.offloads()));
    const bool is_zero1 = setup_.deepspeed() && setup_.sharding == Sharding::kZero1;
    // Whether each gradient is reduced as it comes, and only this rank's part of it kept.
    const bool reduces_now =
        setup_.sharding == Sharding::kZero2 || (is_zero1 && is_last && setup_.overlaps_reduction);
    const bool keeps = !setup_.buffered() && !setup_.optimizer_in_backward && !reduces_now &&
                       setup_.sharding != Sharding::kZero3;
    const bool buckets = reduces_now || (is_zero1 && is_last);
    Held bucket;
    std::vector<Held> until_end;
    std::vector<const Link*> ends;
    Held gradient;
    for (size_t i = part.size(); i-- > 0;) {
      const Link& link = part[i];
      LinkTensors& tensors = links_[IndexOf(link)];
      if (setup_.fsdp() && !IsBlock(link)) ends.push_back(&link);
      if (link.module < 0) continue;
      const Module& module = chain_.modules[link.module];
      if (!module.has_backward) continue;
      watcher_.StartPhase(&link == &chain_.links.back() ? "loss" : "backward");
      if (gradient.bytes == 0) gradient = Make(Use::kActivationGradients, module.output_bytes);
      Gather(link);
      const bool prefetches = setup_.fsdp() && setup_.fsdp2 && i > 0 && IsBlock(part[i - 1]) &&
                              setup_.sharding != Sharding::kShardGradOp && !stays_gathered_;
      const Held next = Make(Use::kGathered, prefetches ? StateOf(part[i - 1]).gathered : 0);
      const bool is_first = keeps && tensors.gradient_bytes == 0;
      const double input_bytes = module.input_gradient < 0 ? 0 : module.input_bytes;
      gradient = watcher_.Play(
          module, module.backward, RunOf(turn, link), gradient,
          {Module::kOutputGradient, module.input_gradient, Use::kActivationGradients, input_bytes},
          is_first ? IndexOf(link) : -1);
      if (is_first) tensors.gradient_bytes = module.gradient_bytes;
      // DeepSpeed makes it when the first gradient arrives.
      if (buckets && bucket.bytes == 0) {
        bucket = Make(Use::kBuffers, BucketBytes() * (setup_.overlaps_reduction ? 2 : 1));
        // ZeRO 2 collects a later micro-batch's part whole, before it adds that to the sums.
        if (!is_zero1 && turn.micro_batch > 0)
          until_end.push_back(Make(Use::kGradients, totals_.kept_gradients));
      }
      // A tied head's gradient waits for the embedding's before it is added to the earlier ones.
      if (!is_first && !setup_.buffered() && &link == &chain_.links.back() &&
          setup_.model().tied_head && setup_.full())
        until_end.push_back(Make(Use::kGradients, module.gradient_bytes));
      if (reduces_now) FreeGradients(link), KeepSums(link);
      if (setup_.fsdp() && IsBlock(link) && syncs) Scatter(std::array{&link});
      if (IsBlock(link) || !setup_.fsdp()) Drop(tensors.gathered);
      Free(next);
      // Over frozen weights, with the recomputation of transformers 4, FSDP 1 frees no block's
      // input, nor its gradient, until the pass ends.
      if (setup_.fsdp() && !setup_.fsdp2 && !setup_.full() && setup_.maybe_before_v5 &&
          setup_.recompute == Recompute::kBlocks && IsBlock(link)) {
        until_end.push_back(Make(Use::kLayerInputs, module.input_bytes));
        until_end.push_back(Make(Use::kActivationGradients, module.input_bytes));
      }
    }
    Free(gradient);
    for (const Held& held : until_end) Free(held);
    if (setup_.fsdp() && syncs) Scatter(ends);
    Drop(scattering_);
    for (const Link& link : part) {
      Drop(links_[IndexOf(link)].gathered);
      if (!buckets || reduces_now) continue;
      FreeGradients(link);  // ZeRO 1 keeps only its own part from here on.
      KeepSums(link);
    }
    Free(bucket);
  }

  void DropGradients() {
    step_.ForEachLink(chain_, stage_, [&](const Link& link) {
      FreeGradients(link);
      Drop(links_[IndexOf(link)].sums);
    });
  }

  const Step& step_;
  const Setup& setup_;
  const Chain& chain_;
  size_t stage_;
  Watcher& watcher_;
  size_t micro_batches_;
  bool stays_gathered_;  // In a pipeline, FSDP gathers and scatters once a step.
  std::vector<LinkTensors> links_;
  UnitState totals_;
  double largest_tensor_ = 0;
  Held scattering_;
};

}  // namespace

void FollowStep(const Step& step, size_t stage, bool from_start, Watcher& watcher) {
  Timeline timeline(step, stage, watcher);
  timeline.Load();
  // PyTorch's optimizers make their state in their first step; the others' have it from the start.
  const bool is_lazy = from_start && !step.setup.deepspeed() && !step.setup.buffered();
  if (is_lazy) timeline.Train();
  timeline.MakeOptimizerState();
  if (is_lazy) timeline.Update();
  timeline.Train();
  timeline.Update();
  timeline.Evaluate();
}

}  // namespace trainyard
