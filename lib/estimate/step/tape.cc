#include "lib/estimate/step/tape.h"

#include <algorithm>

namespace trainyard {
namespace {

Effect EffectOf(const std::vector<TensorChange>& events, bool keeps_gradients) {
  const auto counts = [&](const TensorChange& event) {
    return !keeps_gradients || event.use != Use::kGradients || event.bytes > 0;
  };
  Effect effect;
  size_t peak_end = 0;
  for (size_t i = 0; i < events.size(); ++i) {
    if (counts(events[i])) effect.net_total += events[i].bytes;
    if (effect.net_total > effect.peak_total)
      effect.peak_total = effect.net_total, peak_end = i + 1;
  }
  for (size_t i = 0; i < events.size(); ++i) {
    if (counts(events[i])) effect.net[events[i].use] += events[i].bytes;
    if (i + 1 == peak_end) effect.at_peak = effect.net;
  }
  return effect;
}

}  // namespace

// Turns the operations into events.
class Tape::Player {
 public:
  enum class Keep { kNothing, kPinned, kSaved };

  Player(Tape& tape, std::vector<TensorChange>& events) : tape_(tape), events_(events) {}

  // Plays the first `count` operations, and passes over those whose results are there.
  void Forward(size_t count, Keep keep, int16_t output) {
    const auto is_kept = [&](int16_t id) {
      const Storage& storage = tape_.storages_[id];
      return id == output || id == Module::kInput || (keep == Keep::kSaved && storage.saves > 0) ||
             (keep == Keep::kPinned && storage.pinned);
    };
    for (size_t i = 0; i < count; ++i) {
      const Operation& operation = tape_.operations_[i];
      Make(operation.output);
      Make(operation.side);
      Pass(operation.scratch_bytes, operation.output < 0 ? Use::kNorms : At(operation.output).use);
      const auto free_if_last = [&](int16_t id) {
        if (id >= 0 && At(id).last_read <= static_cast<int>(i) && !is_kept(id)) Free(id);
      };
      for (const int16_t id : operation.reads) free_if_last(id);
      free_if_last(operation.output);
      free_if_last(operation.side);
    }
    if (count == tape_.operations_.size()) return;
    for (size_t id = 0; id < tape_.storages_.size(); ++id) {
      if (!is_kept(static_cast<int16_t>(id)) && id != Module::kOutputGradient)
        Free(static_cast<int16_t>(id));
    }
  }

  // Undoes the operations from `end` down to `begin`, and gives the bytes of their weights'
  // gradients. A gradient's holders are counted in `saves`.
  double Backward(size_t begin, size_t end) {
    double gradient_bytes = 0;
    while (end > begin) {
      const Operation* operation = &tape_.operations_[--end];
      if (operation->node < 0) continue;
      const int16_t incoming = tape_.nodes_[operation->node].gradient;
      std::array<int16_t, 4> made = {-1, -1, -1, -1};
      if (incoming >= 0) {
        for (size_t i = 0; i < made.size(); ++i) made[i] = Gradient(*operation, i, incoming);
        Pass(operation->backward_scratch_bytes, Use::kActivationGradients);
        Release(incoming);
      }
      for (int16_t i = 0; i < operation->save_count; ++i) Release(operation->saves[i]);
      for (size_t i = 0; i < made.size() && incoming >= 0; ++i) {
        if (operation->nodes[i] < 0) continue;
        Node& node = tape_.nodes_[operation->nodes[i]];
        if (node.is_weight) gradient_bytes += node.bytes;
        if (made[i] >= 0) node.is_weight ? Release(made[i]) : Accumulate(node, made[i]);
      }
    }
    return gradient_bytes;
  }

  int16_t New(double bytes, Use use) {
    const int16_t id = tape_.NewStorage(bytes, use);
    At(id).saves = 1;
    Make(id);
    return id;
  }
  void Make(int16_t id) {
    if (id < 0 || At(id).bytes <= 0 || std::exchange(At(id).live, true)) return;
    events_.push_back({At(id).bytes, id, At(id).use});
  }
  void Free(int16_t id) {
    if (std::exchange(At(id).live, false)) events_.push_back({-At(id).bytes, id, At(id).use});
  }
  void Release(int16_t id) {
    if (--At(id).saves == 0) Free(id);
  }

 private:
  Storage& At(int16_t id) { return tape_.storages_[id]; }

  void Pass(double bytes, Use use) {
    if (bytes > 0) Release(New(bytes, use));
  }

  int16_t Gradient(const Operation& operation, size_t input, int16_t incoming) {
    if (operation.nodes[input] < 0) return -1;
    const Node& node = tape_.nodes_[operation.nodes[input]];
    if (node.is_weight) return tape_.buffered_ ? int16_t{-1} : New(node.bytes, Use::kGradients);
    if (operation.back == Back::kFills && node.gradient >= 0) return -1;
    if (operation.back == Back::kOverwrites && input == 0) {
      ++At(operation.reads[0]).saves;
      return operation.reads[0];
    }
    if (operation.back == Back::kPasses && node.bytes == At(incoming).bytes) {
      ++At(incoming).saves;
      return incoming;
    }
    return New(node.bytes, Use::kActivationGradients);
  }

  void Accumulate(Node& node, int16_t gradient) {
    const int16_t earlier = std::exchange(node.gradient, gradient);
    if (earlier < 0) return;
    node.gradient = New(node.bytes, Use::kActivationGradients);
    Release(earlier);
    Release(gradient);
  }

  Tape& tape_;
  std::vector<TensorChange>& events_;
};

Tape::Tape(bool training, bool buffered) : training_(training), buffered_(buffered) {
  operations_.reserve(96);
  storages_.reserve(320);
  nodes_.reserve(128);
  NewStorage(0, Use::kLayerInputs);
  NewStorage(0, Use::kActivationGradients);
}

int16_t Tape::NewStorage(double bytes, Use use) {
  storages_.push_back({bytes, use});
  return static_cast<int16_t>(storages_.size() - 1);
}

int16_t Tape::NewNode(double bytes, bool is_weight) {
  nodes_.push_back({bytes, is_weight});
  return static_cast<int16_t>(nodes_.size() - 1);
}

Value Tape::Input(double elements, double width, bool needs_gradient) {
  storages_[Module::kInput].bytes = elements * width;
  storages_[Module::kInput].live = elements > 0;
  if (training_ && needs_gradient) input_node_ = NewNode(elements * width, false);
  return {elements, width, input_node_, Module::kInput};
}

Value Tape::Weight(double elements, double width, bool trained) {
  return {elements, width, training_ && trained ? NewNode(elements * width, true) : int16_t{-1}};
}

Value Tape::Op(std::initializer_list<Value> inputs, double elements, double width,
               const Rule& rule) {
  const auto index = static_cast<int16_t>(operations_.size());
  Operation operation = {.reads = {-1, -1, -1, -1},
                         .nodes = {-1, -1, -1, -1},
                         .output = NewStorage(elements * width, use_),
                         .side = -1,
                         .node = -1,
                         .save_count = 0,
                         .back = rule.back,
                         .pinned = rule.pinned,
                         .scratch_bytes = rule.scratch_bytes,
                         .backward_scratch_bytes = rule.backward_scratch_bytes};
  double read_bytes = 0, gradient_bytes = 0;
  bool needs_gradient = false;
  for (size_t i = 0; const Value& input : inputs) {
    operation.reads[i] = input.storage;
    operation.nodes[i++] = input.node;
    if (input.storage >= 0) storages_[input.storage].last_read = index;
    read_bytes += input.bytes();
    needs_gradient |= input.needs_gradient();
    if (input.needs_gradient()) gradient_bytes += input.bytes();
  }
  const Load traffic = use_ == Use::kLoss ? Load::kLossBytes : Load::kLayerBytes;
  const double made_bytes = elements * width + rule.side_bytes;
  if (needs_gradient) {
    operation.node = NewNode(elements * width, false);
    if (rule.side_bytes > 0) operation.side = NewStorage(rule.side_bytes, use_);
    const auto save = [&](int16_t id) {
      if (id < 0 || storages_[id].remade) return;
      operation.saves[operation.save_count++] = id;
      ++storages_[id].saves;
    };
    double saved_bytes = rule.saves_output ? elements * width : 0;
    for (const Value& saved : rule.saves) save(saved.storage), saved_bytes += saved.bytes();
    save(operation.side);
    if (rule.saves_output) save(operation.output);
    if (operation.save_count > 0) before_last_save_ = forward_;
    if (operation.save_count > 0 || saved_bytes > 0) past_last_save_ = operations_.size() + 1;
    const bool is_free = rule.back == Back::kPasses && operation.save_count == 0;
    if (!is_free) backward_[traffic] += rule.passes * (made_bytes + saved_bytes + gradient_bytes);
    backward_[Load::kOperations] += rule.operations;
  }
  storages_[operation.output].pinned = rule.pinned;
  forward_[traffic] += rule.passes * (read_bytes + made_bytes);
  forward_[Load::kOperations] += rule.operations;
  operations_.push_back(operation);
  return {elements, width, operation.node, operation.output};
}

Value Tape::Part(const Value& whole, double elements) {
  if (whole.needs_gradient()) backward_[Load::kLayerBytes] += 2 * elements * whole.width;
  return AsViewOf(whole, Op({whole}, elements, whole.width, {.back = Back::kFills, .passes = 0}));
}

Value Tape::Join(const Value& main, const Value& small) {
  return AsViewOf(
      main, Op({main, small}, main.elements, main.width, {.back = Back::kPasses, .passes = 0}));
}

// Takes back the storage of the operation just recorded.
Value Tape::AsViewOf(const Value& base, Value made) {
  storages_.pop_back();
  operations_.back().output = -1;
  made.storage = base.storage;
  return made;
}

Value Tape::Beside(const Value& x, Rule rule) {
  rule.back = Back::kPasses;
  rule.passes = 0;
  return AsViewOf(x, Op({x}, x.elements, x.width, rule));
}

Value Tape::Remade(const Value& x) {
  storages_[x.storage].remade = true;
  return x;
}

void Tape::Hold(const Value& value) {
  if (value.storage < 0) return;
  storages_[value.storage].last_read = static_cast<int16_t>(operations_.size());
  operations_.push_back({{value.storage, -1, -1, -1}, {}, {}, -1, -1, -1, 0});
}

Value Tape::Cast(const Value& x, double width) {
  return x.width == width ? x : Op({x}, x.elements, width, {});
}

Value Tape::Add(const Value& a, const Value& b) {
  return Op({a, b}, std::max(a.elements, b.elements), std::max(a.width, b.width),
            {.back = Back::kPasses});
}

Value Tape::Multiply(const Value& a, const Value& b) {
  const double elements = std::max(a.elements, b.elements), width = std::max(a.width, b.width);
  // The gradient of a smaller or narrower input is first made at the output's size.
  const auto widened = [&](const Value& x) {
    return x.needs_gradient() && x.bytes() < elements * width ? elements * width : 0;
  };
  const double scratch = widened(a) + widened(b);
  backward_[Load::kLayerBytes] += 2 * scratch;
  return Op({a, b}, elements, width,
            {.saves = {b.needs_gradient() ? a : Value(), a.needs_gradient() ? b : Value()},
             .backward_scratch_bytes = scratch});
}

Module Tape::Finish(const Value& output, const Keeping& keeping, double gradient_bytes) {
  using Again = Keeping::Again;
  using Keep = Player::Keep;
  Module module = {.output = output.storage,
                   .input_bytes = storages_[Module::kInput].bytes,
                   .output_bytes = storages_[output.storage].bytes,
                   .has_backward = output.needs_gradient()};
  storages_[output.storage].use = Use::kLayerInputs;
  const bool runs_again = module.has_backward && keeping.again != Again::kNothing;
  const bool on_host = module.has_backward && keeping.on_host;
  Storage& input = storages_[Module::kInput];
  if (runs_again) ++input.saves;

  module.forward.events.reserve(3 * operations_.size());
  Player forward(*this, module.forward.events);
  forward.Forward(operations_.size(),
                  on_host                          ? Keep::kNothing
                  : !runs_again                    ? Keep::kSaved
                  : keeping.again == Again::kCheap ? Keep::kPinned
                                                   : Keep::kNothing,
                  output.storage);
  if (storages_[Module::kInput].saves == 0 || on_host) forward.Free(Module::kInput);
  storages_[output.storage].live = false;  // It is the next module's now.
  module.forward.work = forward_;

  if (module.has_backward) {
    module.backward.events.reserve((runs_again ? 8 : 5) * operations_.size());
    Player backward(*this, module.backward.events);
    module.backward.work = backward_;
    storages_[Module::kOutputGradient] = {output.bytes(), Use::kActivationGradients, 1, -1, true};
    nodes_[output.node].gradient = Module::kOutputGradient;
    if (on_host) {
      double moved = runs_again ? module.input_bytes : 0;
      for (const Storage& storage : storages_)
        moved += !runs_again && storage.saves > 0 ? storage.bytes : 0;
      module.forward.work[Load::kHostBytes] += moved;
      module.backward.work[Load::kHostBytes] += moved;
      if (storages_[Module::kInput].saves > 0) backward.Make(Module::kInput);
    }
    const bool to_end = keeping.again == Again::kAll;
    // The forward pass runs again only when the backward pass first asks for something saved.
    const size_t asks_at = runs_again && !to_end ? past_last_save_ : operations_.size();
    module.gradient_bytes = backward.Backward(asks_at, operations_.size());
    if (runs_again || on_host) {
      size_t count = operations_.size();
      while (!to_end && count > 0 && operations_[count - 1].save_count == 0) --count;
      backward.Forward(count, Keep::kSaved, to_end ? output.storage : int16_t{-1});
    }
    if (runs_again) module.backward.work.Add(to_end ? forward_ : before_last_save_);
    if (keeping.again == Again::kCheap) module.backward.work.Add(pinned_, -1);
    module.backward.work[Load::kUsefulFlops] = backward_[Load::kUsefulFlops];
    if (to_end) ++storages_[Module::kOutputGradient].saves, ++storages_[output.storage].saves;
    module.gradient_bytes += backward.Backward(0, asks_at);
    if (const double rest = gradient_bytes - module.gradient_bytes; rest > 0) {
      module.gradient_bytes += rest;
      if (!buffered_) backward.Release(backward.New(rest, Use::kGradients));
    }
    if (input_node_ >= 0) {
      // One that no operation reads, or that is handed on, is still the module's to make.
      const int16_t given = nodes_[input_node_].gradient;
      module.input_gradient = given > Module::kOutputGradient
                                  ? given
                                  : backward.New(module.input_bytes, Use::kActivationGradients);
    }
    for (size_t id = 0; id < storages_.size(); ++id) {
      if (static_cast<int>(id) != module.input_gradient) backward.Free(static_cast<int16_t>(id));
    }
    module.backward.adding = EffectOf(module.backward.events, false);
    module.backward.keeping = EffectOf(module.backward.events, true);
  }
  module.forward.keeping = module.forward.adding = EffectOf(module.forward.events, false);
  module.tensors = static_cast<int16_t>(storages_.size());
  return module;
}

}  // namespace trainyard
