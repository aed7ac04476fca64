#pragma once

// Records a module's operations as PyTorch's autograd does, and works out from them when each
// tensor is made and freed.

#include <initializer_list>

#include "lib/estimate/step/module.h"

namespace trainyard {

struct Value {
  double elements = 0, width = 0;  // The latter is the bytes of an element.
  int16_t node = -1;               // -1 if it needs no gradient.
  int16_t storage = -1;            // -1 for a weight, and for no value at all.

  double bytes() const { return elements * width; }
  bool needs_gradient() const { return node >= 0; }
};

// How the backward pass gets what the forward pass saved.
struct Keeping {
  enum class Again {
    kNothing,
    kUntilLastSaved,  // The forward pass runs again, as far as it must.
    kAll,             // And to its end, with its output and that one's gradient held throughout.
    kCheap            // Without the operations that are `pinned`, whose results were kept.
  };
  Again again = Again::kNothing;
  bool on_host = false;  // What would be kept waits there.
};

class Tape {
 public:
  // An operation's backward pass makes a gradient for each input, unless it
  enum class Back : uint8_t {
    kMakes,
    kPasses,     // hands on or overwrites that of its output, where the sizes agree;
    kFills,      // writes its part of one that it shares with others; or
    kOverwrites  // writes it over the first input, which it has saved.
  };
  struct Rule {
    std::initializer_list<Value> saves;
    bool saves_output = false;
    double side_bytes = 0;  // Other results that are saved, such as a mask.
    double scratch_bytes = 0, backward_scratch_bytes = 0;
    Back back = Back::kMakes;
    // How often its inputs and output pass through memory; 0 if the caller adds its work.
    double passes = 1;
    double operations = 1;  // If it stands for several.
    bool pinned = false;
  };

  // Without `training`, nothing needs a gradient. With `buffered`, gradients of weights go straight
  // into a buffer that is there already.
  Tape(bool training, bool buffered);

  void Label(Use use) { use_ = use; }  // Of the tensors that are made from here on.
  Use label() const { return use_; }

  Value Input(double elements, double width, bool needs_gradient);
  Value Weight(double elements, double width, bool trained);
  Value Op(std::initializer_list<Value> inputs, double elements, double width, const Rule& rule);
  Value Part(const Value& whole, double elements);    // A view, as `chunk` makes.
  Value Join(const Value& main, const Value& small);  // `main`, now depending on `small` too.
  Value Beside(const Value& x, Rule rule);  // `x`, with what `rule` saves or uses besides.
  Value Remade(const Value& x);             // Whatever saves it makes it again instead.
  void Hold(const Value& value);            // A variable names it until now.

  Value Cast(const Value& x, double width);
  Value Scale(const Value& x) { return Op({x}, x.elements, x.width, {}); }
  Value FromInput(const Value& x) { return Op({x}, x.elements, x.width, {.saves = {x}}); }
  Value FromOutput(const Value& x) { return Op({x}, x.elements, x.width, {.saves_output = true}); }
  Value Add(const Value& a, const Value& b);
  Value Multiply(const Value& a, const Value& b);
  Value Dropout(const Value& x) { return Op({x}, x.elements, x.width, {.side_bytes = x.elements}); }

  Loads& forward() { return forward_; }
  Loads& backward() { return backward_; }
  Loads& pinned() { return pinned_; }  // The part of `forward` that pinned operations do.

  // `gradient_bytes` is what the module's weights get in all, with those that no operation named.
  Module Finish(const Value& output, const Keeping& keeping, double gradient_bytes);

 private:
  struct Operation {
    std::array<int16_t, 4> reads, nodes;  // Storages and nodes of the inputs, or -1.
    std::array<int16_t, 6> saves;
    int16_t output, side, node, save_count;
    Back back;
    bool pinned;
    double scratch_bytes, backward_scratch_bytes;
  };
  struct Storage {
    double bytes;
    Use use;
    int16_t saves = 0, last_read = -1;
    bool live = false, pinned = false, remade = false;
  };
  struct Node {
    double bytes;
    bool is_weight;
    int16_t gradient = -1;
  };
  class Player;

  Value AsViewOf(const Value& base, Value made);
  int16_t NewStorage(double bytes, Use use);
  int16_t NewNode(double bytes, bool is_weight);

  bool training_, buffered_;
  Use use_ = Use::kNorms;
  std::vector<Operation> operations_;
  std::vector<Storage> storages_;
  std::vector<Node> nodes_;
  int16_t input_node_ = -1;
  size_t past_last_save_ = 0;  // The first operation from which none saves a tensor or a weight.
  Loads forward_, backward_, pinned_, before_last_save_;
};

}  // namespace trainyard
