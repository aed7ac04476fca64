// Products, adapters and norms, and the block that joins them.

#include "lib/estimate/step/layers.h"

#include <cmath>

#include "lib/estimate/step/state.h"

namespace trainyard {

using enum TensorRole;
using Back = Tape::Back;

double PatchesOfImage(const Setup& setup) {
  const VisionSpec& vision = *setup.model().vision;
  return TokensOfImage(setup) * vision.patches_per_token +
         static_cast<double>(vision.extra_patches);
}

double TokensOfImage(const Setup& setup) {
  const VisionSpec& vision = *setup.model().vision;
  const double side = std::floor(setup.image_size / static_cast<double>(vision.patch_size));
  return std::max(side * side / vision.patches_per_token, 1.0);
}

Layers::Layers(const Pass& pass, const Unit& unit)
    : setup_(pass.setup),
      unit_(unit),
      model_(unit.stack == Stack::kVision ? setup_.model().vision->tower : setup_.model()),
      block_(*unit.block),
      tape_(pass.training, setup_.buffered()),
      training_(pass.training),
      sequences_(pass.sequences),
      hidden_(static_cast<double>(model_.hidden_size)),
      ways_(static_cast<double>(setup_.layout.tensor)),
      compute_(setup_.compute_bytes()),
      residual_(setup_.residual_bytes()),
      autocast_(setup_.mixed_precision && !setup_.deepspeed() && !setup_.buffered()) {
  const bool reads_input = unit.stack == Stack::kEncoder || unit.place == Unit::Place::kInput;
  length_ = reads_input ? setup_.length : setup_.target_length;
  if (unit.stack == Stack::kVision) {
    sequences_ *= setup_.images;
    length_ = PatchesOfImage(setup_);
  }
  rows_ = sequences_ * length_ / static_cast<double>(setup_.layout.context);
  stream_rows_ = rows_ / (setup_.layout.sequence ? ways_ : 1);
}

Module Layers::Build(double input_bytes, bool input_needs_gradient, const Keeping& keeping,
                     double gradient_bytes) {
  const Value input = tape_.Input(input_bytes / residual_, residual_, input_needs_gradient);
  const bool is_vision = unit_.stack == Stack::kVision;
  Value output;
  if (unit_.place == Unit::Place::kBlock) {
    output = BlockOf(input);
  } else if (unit_.place == Unit::Place::kInput) {
    output = is_vision ? EmbedPatches() : Embed(input);
  } else if (is_vision) {
    const double tokens = rows_ * TokensOfImage(setup_) / length_;
    output =
        Extras(setup_.model().vision->projector, Extras(model_.last_extras, input, tokens), tokens);
  } else if (unit_.stack == Stack::kEncoder) {
    // Its result, and the gradient that all the decoder's blocks add to, last until it is undone.
    const Value encoded = tape_.Dropout(Norm(input, hidden_, kFinalNorm));
    const double targets = stream_rows_ * setup_.target_length / length_;
    output = tape_.Op({encoded}, targets * hidden_, residual_,
                      {.saves = {encoded}, .side_bytes = targets * hidden_});
  } else {
    output = Head(input);
  }
  output = tape_.Cast(output, residual_);
  if (output.storage == Module::kInput) output = tape_.Scale(output);
  Module module = tape_.Finish(output, keeping, gradient_bytes);
  if (keeping.again != Keeping::Again::kNothing) module.cached_bytes = cached_bytes_;
  return module;
}

Value Layers::Parameter(double elements, TensorRole role) {
  const bool trained = !unit_.frozen && (setup_.full() || unit_.copied.Has(role));
  return tape_.Weight(
      elements, trained && setup_.has_wide_copies() ? 4 : setup_.weight_bytes(unit_), trained);
}

Value Layers::Narrow(const Value& x) { return autocast_ ? tape_.Cast(x, compute_) : x; }

Value Layers::NarrowWeight(const Value& weight) {
  if (!autocast_ || weight.width == compute_) return weight;
  const Use label = tape_.label();
  tape_.Label(Use::kWeightCopies);
  const Value narrow = tape_.Cast(weight, compute_);
  tape_.Label(label);
  if (weight.needs_gradient()) cached_bytes_ += narrow.bytes();
  return narrow;
}

void Layers::AddProduct(Loads& work, const Shape& shape, double width, double times,
                        bool is_fp8) const {
  const double flops = 2 * times * shape.rows * shape.inputs * shape.outputs;
  work[is_fp8 ? Load::kFp8Flops : width == 4 ? Load::kFloat32Flops : Load::kFlops] += flops;
  if (shape.experts > 0) work[Load::kExpertFlops] += flops;
  work[Load::kUsefulFlops] += flops;
  work[Load::kOperandBytes] += times * width *
                               (shape.rows * (shape.inputs + shape.outputs) +
                                std::max(shape.experts, 1.0) * shape.inputs * shape.outputs);
}

Value Layers::Product(const Value& x, const Value& weight, const Shape& shape, bool may_be_fp8) {
  const bool is_fp8 = may_be_fp8 && setup_.fp8;
  const double width = x.width;
  // Under sequence parallelism Megatron keeps its own part of the input, and gathers it again.
  const double gathered =
      shape.rows * shape.inputs > 1.5 * x.elements ? shape.rows * shape.inputs * width : 0;
  const bool saves_input = weight.needs_gradient();
  is_pinned_ = may_be_fp8 && !is_pinned_;
  const Value y = tape_.Op(
      {x, weight}, shape.rows * shape.outputs, width,
      {.saves = {saves_input && !is_fp8 ? x : Value(), x.needs_gradient() ? weight : Value()},
       .side_bytes = saves_input && is_fp8 ? x.elements : 0,
       .scratch_bytes = gathered,
       .backward_scratch_bytes = 2 * gathered,
       .passes = 0,
       .pinned = is_pinned_});
  AddProduct(tape_.forward(), shape, width, 1, is_fp8);
  if (is_pinned_) AddProduct(tape_.pinned(), shape, width, 1, is_fp8);
  AddProduct(tape_.backward(), shape, width, (x.needs_gradient() ? 1 : 0) + (saves_input ? 1 : 0),
             is_fp8);
  return y;
}

// The weights are widened for the product, and again for its gradient.
Value Layers::QuantizedProduct(const Value& x, const Shape& shape, double weight_bytes) {
  const double matrix = shape.inputs * shape.outputs, all = matrix * std::max(shape.experts, 1.0);
  const Value narrow = tape_.Cast(x, compute_);
  const Value y = tape_.Op({narrow}, shape.rows * shape.outputs, compute_,
                           {.scratch_bytes = matrix * compute_,
                            .backward_scratch_bytes = matrix * compute_,
                            .passes = 0,
                            .operations = 4});
  for (Loads* work : {&tape_.forward(), &tape_.backward()}) {
    if (work == &tape_.backward() && !y.needs_gradient()) continue;
    AddProduct(*work, shape, compute_, 1, false);
    (*work)[Load::kDequantizedBytes] += all * (weight_bytes + compute_);
  }
  return tape_.Cast(y, x.width);
}

Value Layers::Linear(const Value& x, TensorRole role, const Shape& shape) {
  const bool in_block = unit_.place == Unit::Place::kBlock;
  const double quantized = !in_block || role == kRouter || unit_.copied.Has(role) ? 0
                           : shape.experts > 0 ? setup_.quantized_expert_bytes
                                               : setup_.quantized_bytes;
  Value result;
  if (quantized > 0) {
    result = QuantizedProduct(x, shape, quantized);
  } else {
    const double elements = shape.inputs * shape.outputs * std::max(shape.experts, 1.0);
    const Value weight = NarrowWeight(Parameter(elements, role));
    result = Product(tape_.Cast(x, weight.width), weight, shape, in_block && role != kRouter);
  }
  return unit_.adapted.Has(role) ? Adapter(x, result, shape, quantized > 0) : result;
}

Value Layers::Adapter(Value x, Value result, const Shape& shape, bool quantized) {
  const Adapters& adapters = setup_.adapters;
  const double width = AdapterBytes(setup_, true), copies = std::max(shape.experts, 1.0);
  const Shape down = {shape.inputs, adapters.rank, shape.rows, shape.experts};
  const Shape up = {adapters.rank, shape.outputs, shape.rows, shape.experts};
  const Value first = tape_.Weight(copies * shape.inputs * adapters.rank, width, true);
  const Value second = tape_.Weight(copies * adapters.rank * shape.outputs, width, true);
  if (adapters.fused && !adapters.dora) {
    if (adapters.dropout && training_) x = tape_.Dropout(x);
    for (const Shape& part : {down, up}) {
      AddProduct(tape_.forward(), part, compute_, 1, false);
      AddProduct(tape_.backward(), part, compute_, 2.5, false);
    }
    return tape_.Op({result, x, first, second}, result.elements, result.width,
                    {.saves = {x}, .back = Back::kPasses, .passes = 0, .operations = 3});
  }
  const Value given = x;
  if (quantized) result = tape_.Scale(result);  // PEFT copies it.
  if (!quantized || !autocast_) x = tape_.Cast(x, width);
  if (width < AdapterBytes(setup_, false) && !setup_.fsdp2) {
    // Under FSDP 1, PEFT widens the input to the type of the shards, and autocast narrows it again.
    for (Loads* work : {&tape_.forward(), &tape_.backward()})
      (*work)[Load::kLayerBytes] += 6 * x.bytes();
  }
  const Value wide = x;
  if (adapters.dropout && training_) x = tape_.Dropout(x);
  Value change = Product(Narrow(x), NarrowWeight(first), down);
  change = Product(change, NarrowWeight(second), up);
  change = adapters.dora ? Dora(x, result, change, shape) : tape_.Scale(change);
  if (quantized) change = tape_.Cast(change, autocast_ ? change.width : result.width);
  const Value sum = tape_.Add(result, change);
  result = tape_.Cast(sum, result.width);
  tape_.Hold(wide);
  tape_.Hold(given);
  return result;
}

// PEFT takes the norms of the whole adapted matrix, which it makes from an identity matrix.
Value Layers::Dora(const Value& x, const Value& result, const Value& change, const Shape& shape) {
  const double matrix = shape.inputs * shape.outputs * x.width;
  const Value scales = tape_.Op(
      {tape_.Weight(shape.outputs, x.width, true)}, shape.outputs, x.width,
      {.scratch_bytes = 4 * matrix + shape.inputs * shape.inputs * x.width, .operations = 10});
  tape_.forward()[Load::kLayerBytes] += 10 * matrix;
  Value base = result;
  if (setup_.adapters.dropout && training_) {
    const Value weight = tape_.Op({}, shape.inputs * shape.outputs, Narrow(x).width, {});
    base = Product(Narrow(x), weight, shape);
  }
  const Value kept = tape_.Multiply(scales, base);
  return tape_.Add(kept, tape_.Scale(tape_.Multiply(scales, change)));
}

Value Layers::Norm(const Value& x, double width, TensorRole role) {
  const Use label = tape_.label();
  tape_.Label(Use::kNorms);
  const Value weight = Parameter(width, role);
  const double rows = x.elements / width;
  Value y;
  if (!model_.norm.rms || setup_.fused_layers) {
    // On CUDA, autocast runs PyTorch's own layer norm in float32.
    const bool widens = !model_.norm.rms && autocast_ && setup_.runtime.is_transformers();
    const Value input = widens ? tape_.Cast(x, 4) : x;
    y = tape_.Op({input, weight}, x.elements, input.width,
                 {.saves = {input}, .side_bytes = 4 * rows});
  } else {
    const Value wide = tape_.Cast(x, 4);
    const Value squares =
        tape_.Op({wide}, x.elements, 4,
                 {.saves = {wide}, .backward_scratch_bytes = 2 * wide.bytes(), .passes = 2});
    const Value scale = tape_.Op({squares}, rows, 4, {.saves_output = true, .operations = 3});
    // T5's norm scales the input as it came.
    y = model_.kind == ModelKind::kEncoderDecoder ? x : wide;
    if (model_.norm.centered) y = tape_.Scale(y);  // The mean is taken off a second time.
    y = tape_.Multiply(y, scale);
    y = model_.norm.float32_weight ? tape_.Cast(tape_.Multiply(y, weight), x.width)
                                   : tape_.Multiply(weight, tape_.Cast(y, x.width));
  }
  tape_.Label(label);
  return y;
}

Value Layers::Enter(const Value& x) {
  if (ways_ == 1) return x;
  const double bytes = rows_ * hidden_ * compute_;
  const bool gathers_again = setup_.layout.sequence && setup_.buffered();
  const auto add = [&](Loads& work, double calls) {
    work[Load::kTensorCalls] += calls;
    work[Load::kTensorBytes] += calls * bytes;
  };
  add(tape_.forward(), setup_.layout.sequence ? 1 : 0);
  add(tape_.backward(), setup_.layout.sequence && !gathers_again ? 1 : 2);
  if (!setup_.layout.sequence || gathers_again) return x;
  return tape_.Op({x}, rows_ * hidden_, x.width, {.passes = 0});
}

Value Layers::Leave(const Value& x) {
  if (ways_ == 1) return x;
  const Value y =
      tape_.Op({x}, stream_rows_ * hidden_, x.width, {.back = Back::kPasses, .passes = 0});
  tape_.forward()[Load::kTensorCalls] += setup_.layout.sequence ? 1 : 2;
  tape_.forward()[Load::kTensorBytes] += (setup_.layout.sequence ? 1 : 2) * x.bytes();
  tape_.backward()[Load::kTensorCalls] += setup_.layout.sequence ? 1 : 0;
  tape_.backward()[Load::kTensorBytes] += setup_.layout.sequence ? x.bytes() : 0;
  return y;
}

// Adds a branch to the stream. `norm` applies to the branch, or in an encoder like BERT to the sum.
Value Layers::Join(const Value& stream, Value branch, TensorRole norm) {
  const bool has_norm = block_.roles.Has(norm);
  const bool is_of_sum = model_.kind == ModelKind::kEncoder && unit_.stack != Stack::kVision;
  if (block_.residual_dropout && training_) branch = tape_.Dropout(branch);
  if (has_norm && !is_of_sum) branch = Norm(branch, hidden_, norm);
  tape_.Label(Use::kNorms);
  const Value sum = tape_.Add(stream, branch);
  return has_norm && is_of_sum ? Norm(sum, hidden_, norm) : sum;
}

// Layers that are known by their sizes alone, taken to follow each other. Gives the last result.
Value Layers::Extras(const std::vector<ExtraTensor>& extras, Value x, double rows) {
  tape_.Label(Use::kFeedForward);
  bool follows_linear = false;
  for (const ExtraTensor& extra : extras) {
    const auto first = static_cast<double>(extra.shape.front());
    const auto last = static_cast<double>(extra.shape.back());
    const double all_rows = rows * static_cast<double>(extra.copies);
    const bool is_linear = extra.form == TensorForm::kLinear;
    // A second copy starts from another tensor of the same size.
    if (extra.copies > 1 && extra.form == TensorForm::kNorm)
      x = tape_.Op({x}, all_rows * first, residual_, {.passes = 0});
    if (extra.form == TensorForm::kNorm) x = Norm(x, first, kExtra);
    if (is_linear && follows_linear) x = tape_.FromInput(x);
    if (is_linear && x.elements != all_rows * last) x = tape_.Op({x}, all_rows * last, x.width, {});
    if (is_linear) x = Linear(x, kExtra, {last, first, all_rows});
    follows_linear = is_linear || (follows_linear && extra.form == TensorForm::kValues);
  }
  return x;
}

Value Layers::BlockOf(Value x) {
  const RoleSet& roles = block_.roles;
  const auto normed = [&](const Value& value, TensorRole norm) {
    return roles.Has(norm) ? Norm(value, hidden_, norm) : value;
  };
  const bool attends = roles.Has(kAttentionOutput), recurs = roles.Has(kRecurrentOutput);
  const Value input = x, first = normed(x, kAttentionNorm);
  if (attends || recurs) {
    Value mixed = recurs ? Recurrent(Enter(first)) : SelfAttention(Enter(first));
    if (attends && recurs) mixed = tape_.Add(mixed, SelfAttention(Enter(first)));
    tape_.Hold(first);
    x = Join(x, Leave(mixed), kPostAttentionNorm);
  }
  if (roles.Has(kCrossOutput))
    x = Join(x, Leave(CrossAttention(Enter(attends ? normed(x, kCrossNorm) : first))), kExtra);
  if (roles.Has(kDown) || roles.Has(kRouter)) {
    const Value second = !block_.parallel      ? normed(x, kMlpNorm)
                         : roles.Has(kMlpNorm) ? normed(input, kMlpNorm)
                                               : first;
    const Value fed = FeedForward(second);
    tape_.Hold(second);
    x = Join(x, fed, kPostMlpNorm);
  }
  if (block_.extras.empty() || recurs) return x;
  const Value extra = Extras(block_.extras, x, stream_rows_);
  return extra.storage == x.storage
             ? x
             : tape_.Op({x, extra}, x.elements, x.width, {.back = Back::kPasses});
}

}  // namespace trainyard
