#include "lib/text/jinja/jinja_interpreter.h"

#include <algorithm>

#include "lib/text/jinja/jinja_builtins.h"

namespace trainyard::jinja {
namespace {

class Interpreter {
 public:
  explicit Interpreter(JinjaStyle style) : style_(style) {}

  absl::StatusOr<Rendering> Run(const Node& root, const Json& variables, const Json& defaults,
                                std::string_view name) {
    names_.reserve(variables.members().size() + defaults.members().size() + 8);
    out_.text.reserve(1000);
    for (const auto& [key, value] : defaults.members()) {
      if (variables.Find(key) == nullptr) names_.emplace_back(key, run_.FromJson(value));
    }
    for (const auto& [key, value] : variables.members())
      names_.emplace_back(key, run_.FromJson(value));
    Execute(root);
    if (run_.ok()) return std::move(out_);
    return At(Cat(name, ":", run_.fault_position().line, ":", run_.fault_position().column),
              run_.status());
  }

 private:
  enum class Flow { kOn, kBreak, kContinue };

  // Names set inside a loop's turn or a macro are forgotten when it ends.
  struct Scope {
    explicit Scope(Interpreter& owner)
        : self(owner), outer_start(std::exchange(owner.scope_start_, owner.names_.size())) {
      if (++self.depth_ == 1) self.global_count_ = self.names_.size();
    }
    ~Scope() {
      self.names_.resize(std::exchange(self.scope_start_, outer_start));
      --self.depth_;
    }
    Interpreter& self;
    size_t outer_start;
  };

  // A macro sees its own names and the template's, and not its caller's.
  Value Lookup(std::string_view name) const {
    for (size_t i = names_.size(); i-- > 0;) {
      if ((i >= macro_start_ || i < global_count_) && names_[i].first == name)
        return names_[i].second;
    }
    Value missing(IsFunction(name) ? Value::kMacro : Value::kUndefined);
    missing.text = name;
    return missing;
  }

  void Bind(std::string_view name, const Value& value) {
    run_.Spend(names_.size() / 16);
    const auto own = std::find_if(names_.begin() + scope_start_, names_.end(),
                                  [&](const auto& entry) { return entry.first == name; });
    (own != names_.end() ? *own : names_.emplace_back(name, Value())).second = value;
  }

  void Assign(const Node& target, const Value& value) {
    if (target.kind == Node::kName) return Bind(target.name, value);
    if (target.kind == Node::kAttribute) {
      const Value object = Evaluate(target.parts[0]);
      if (object.type == Value::kNamespace)
        return run_.SetMember(object, std::string_view(target.name), value);
      return void(run_.Fail("only a namespace's attributes can be set"));
    }
    const std::span<const Value> items = run_.Iterate(value);
    if (items.size() != target.parts.size())
      run_.Fail("cannot unpack ", items.size(), " values into ", target.parts.size());
    for (size_t i = 0; i < items.size() && run_.ok(); ++i) Assign(target.parts[i], items[i]);
  }

  void Write(std::string_view text) {
    if (run_.Spend(0, text.size())) out_.text += text;
  }

  // What a block writes, as a value.
  Value Capture(const Node& block) {
    const size_t start = out_.text.size(), spans = out_.generated.size();
    Execute(block);
    const Value text = run_.Text(out_.text.substr(start));
    out_.text.resize(start);
    out_.generated.resize(spans);
    return text;
  }

  Flow Execute(const Node& node) {
    if (!run_.Spend(1)) return Flow::kBreak;
    const std::vector<Node>& parts = node.parts;
    switch (node.kind) {
      case Node::kText:
        Write(node.name);
        break;
      case Node::kPrint:
        Write(run_.Str(Evaluate(parts[0])));
        break;
      case Node::kIf:
        for (size_t i = 0; i < parts.size(); i += 2) {
          if (i + 1 == parts.size()) return Execute(parts[i]);
          if (Evaluate(parts[i]).truthy()) return Execute(parts[i + 1]);
        }
        break;
      case Node::kFor:
        return Loop(node);
      case Node::kSet:
        Assign(parts[0], parts[1].kind == Node::kBlock ? Capture(parts[1]) : Evaluate(parts[1]));
        break;
      case Node::kMacro: {
        Value macro(Value::kMacro);
        macro.macro = &node;
        Bind(node.name, macro);
        break;
      }
      case Node::kGeneration: {
        const size_t start = out_.text.size();
        const Scope scope(*this);
        Execute(parts[0]);
        out_.generated.push_back({start, out_.text.size()});
        break;
      }
      case Node::kBreak:
        return Flow::kBreak;
      case Node::kContinue:
        return Flow::kContinue;
      default:
        for (const Node& statement : parts) {
          if (const Flow flow = Execute(statement); flow != Flow::kOn) return flow;
        }
    }
    return Flow::kOn;
  }

  Flow Loop(const Node& node) {
    const Node &target = node.parts[0], &condition = node.parts[2];
    Values items;
    for (const Value& item : run_.Iterate(Evaluate(node.parts[1]))) {
      const Scope scope(*this);
      if (condition.kind != Node::kAbsent) Assign(target, item);
      if (condition.kind == Node::kAbsent || Evaluate(condition).truthy()) items.push_back(item);
    }
    if (items.empty()) return Execute(node.parts[4]);
    const Value loop = run_.List({}, Value::kNamespace);
    const int64_t count = std::ssize(items);
    constexpr size_t kStepsInATurn = 6;  // Filling `loop` takes about that long.
    for (int64_t i = 0; i < count && run_.Spend(kStepsInATurn); ++i) {
      *loop.items = {"index0",    i,
                     "index",     i + 1,
                     "first",     i == 0,
                     "last",      i + 1 == count,
                     "length",    count,
                     "revindex",  count - i,
                     "revindex0", count - i - 1,
                     "previtem",  i > 0 ? items[i - 1] : Value(),
                     "nextitem",  i + 1 < count ? items[i + 1] : Value()};
      const Scope scope(*this);
      Bind("loop", loop);
      Assign(target, items[i]);
      if (Execute(node.parts[3]) == Flow::kBreak) break;
    }
    return Flow::kOn;
  }

  Value CallMacro(const Node& macro, const Arguments& arguments) {
    // Recursion is bounded by the heights of the trees that are open, since they fill the stack.
    if (open_height_ + macro.height > 4 * kMaxJinjaDepth)
      return run_.Fail(LimitError("macros call each other too deeply"));
    open_height_ += macro.height;
    const Scope scope(*this);
    const size_t outer_start = std::exchange(macro_start_, names_.size());
    for (size_t i = 0; i + 1 < macro.parts.size(); ++i) {
      const Node& parameter = macro.parts[i];
      const Value given = arguments.Get(i, parameter.name);
      const bool defaults = given.type == Value::kUndefined && i >= arguments.positional.size() &&
                            !parameter.parts.empty();
      Bind(parameter.name, defaults ? Evaluate(parameter.parts[0]) : given);
    }
    const Value text = Capture(macro.parts.back());
    macro_start_ = outer_start;
    open_height_ -= macro.height;
    return text;
  }

  // A call, method, filter or test.
  Value Apply(const Node& node) {
    const bool asks_if_defined =
        node.name.ends_with("defined") || node.name == "default" || node.name == "d";
    const Value subject = node.kind == Node::kCall ? Lookup(node.name)
                          : asks_if_defined        ? ValueOf(node.parts[0])
                                                   : Evaluate(node.parts[0]);
    Arguments arguments;
    for (const Node& part : std::span(node.parts).subspan(node.kind == Node::kCall ? 0 : 1)) {
      if (part.kind == Node::kKeyword && part.name == "**") {
        const Value more = Evaluate(part.parts[0]);
        if (more.type != Value::kDict) return run_.Fail("** needs a dict");
        for (const Value& key : run_.Iterate(more))
          arguments.named.emplace_back(key.text, run_.Index(more, key));
      } else if (part.kind == Node::kKeyword) {
        arguments.named.emplace_back(part.name, Evaluate(part.parts[0]));
      } else {
        arguments.positional.push_back(Evaluate(part));
      }
    }
    run_.MoveTo(node.at);
    if (node.kind == Node::kFilter && node.name == "tojson" && style_ == JinjaStyle::kHarness)
      return HtmlSafeJson(run_, subject, arguments);
    if (node.kind == Node::kFilter) return ApplyFilter(run_, node.name, subject, arguments);
    if (node.kind == Node::kTest) return ApplyTest(run_, node.name, subject, arguments);
    if (node.kind == Node::kMethod) return CallMethod(run_, node.name, subject, arguments);
    return subject.macro != nullptr ? CallMacro(*subject.macro, arguments)
                                    : CallFunction(run_, node.name, arguments);
  }

  Value Binary(const Node& node) {
    const std::string_view operation = node.name;
    const Value left = Evaluate(node.parts[0]);
    if (operation == "and" || operation == "or")
      return left.truthy() == (operation == "or") ? left : Evaluate(node.parts[1]);
    const Value right = Evaluate(node.parts[1]);
    run_.MoveTo(node.at);
    if (operation == "~") return run_.Text(Cat(run_.Str(left), run_.Str(right)));
    if (operation == "%" && left.type == Value::kText) return FillPercents(run_, left.text, right);
    const std::optional<bool> compared = Compare(run_, operation, left, right);
    return compared ? Value(*compared) : run_.Arithmetic(operation, left, right);
  }

  Value Evaluate(const Node& node) {
    const Value value = ValueOf(node);
    if (value.type == Value::kUndefined && style_ == JinjaStyle::kHarness && !value.text.empty())
      return run_.Fail(Quote(value.text), " is undefined");
    return value;
  }

  Value ValueOf(const Node& node) {
    if (!run_.Spend(1)) return {};
    const auto part = [&](size_t index) {
      const Value value = Evaluate(node.parts[index]);
      run_.MoveTo(node.at);
      return value;
    };
    switch (node.kind) {
      case Node::kLiteral:
        return run_.FromJson(node.literal);
      case Node::kName:
        run_.MoveTo(node.at);
        return Lookup(node.name);
      case Node::kList:
      case Node::kDict: {
        const bool is_dict = node.kind == Node::kDict;
        const Value made = run_.List({}, is_dict            ? Value::kDict
                                         : node.name == "(" ? Value::kTuple
                                                            : Value::kList);
        for (size_t i = 0; i < node.parts.size() && run_.Spend(0, 2 * sizeof(Value)); ++i) {
          const Value item = part(i);
          is_dict ? run_.SetMember(made, item, part(++i)) : made.items->push_back(item);
        }
        return made;
      }
      case Node::kAttribute:
        return run_.Index(part(0), std::string_view(node.name));
      case Node::kIndex:
        return run_.Index(part(0), part(1));
      case Node::kSlice:
        return run_.Slice(part(0), part(1), part(2), part(3));
      case Node::kUnary:
        return node.name == "not" ? Value(!part(0).truthy())
                                  : run_.Arithmetic(node.name, int64_t{0}, part(0));
      case Node::kBinary:
        return Binary(node);
      case Node::kConditional:
        return part(part(0).truthy() ? 1 : 2);
      case Node::kAbsent:
        return {};
      default:
        return Apply(node);
    }
  }

  JinjaStyle style_;
  Runtime run_;
  Rendering out_;
  std::vector<std::pair<std::string_view, Value>> names_;  // Innermost last.
  size_t scope_start_ = 0, macro_start_ = 0, global_count_ = 0;
  int depth_ = 0, open_height_ = 0;
};

}  // namespace

absl::StatusOr<Rendering> Interpret(const Node& root, JinjaStyle style, const Json& variables,
                                    const Json& defaults, std::string_view name) {
  return Interpreter(style).Run(root, variables, defaults, name);
}

}  // namespace trainyard::jinja
