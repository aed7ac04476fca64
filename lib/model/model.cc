#include "lib/model/model.h"

#include <algorithm>
#include <cmath>
#include <variant>

#include "lib/kernels/transpose.h"
#include "lib/model/weight_reader.h"

namespace trainyard {
namespace {

using Place = std::variant<std::monostate, PackedMatrix*, Norm*, const float**>;

// clang-format off
Place PlaceOfExtra(ExtraUse use, Model& model, Layer& layer) {
  using enum ExtraUse;
  switch (use) {
    case kBlockInputTable: return &model.block_inputs;
    case kBlockInputProjection: return &model.block_input_projection;
    case kBlockInputNorm: return &model.block_input_norm;
    case kBlockInputGate: return &layer.input_gate;
    case kBlockInputOutput: return &layer.input_out;
    case kPostBlockInputNorm: return &layer.post_input_norm;
    case kRouterNorm: return &layer.router_norm;
    case kExpertScales: return &layer.expert_scales;
    case kExpertsNorm: return &layer.experts_norm;
    case kPostExpertsNorm: return &layer.post_experts_norm;
    case kPostSharedExpertNorm: return &layer.post_shared_expert_norm;
    case kBlockScale: return &layer.block_scale;
    default: return {};
  }
}

Place PlaceOf(const TensorSpec& spec, Model& model) {
  using enum TensorRole;
  LayerStack& stack = spec.stack == Stack::kEncoder ? model.encoder : model.decoder;
  Layer& layer = stack.layers[std::max(spec.layer, 0)];
  switch (spec.role) {
    case kEmbedding: return &model.embedding;
    case kPositionEmbedding: return &model.positions;
    case kRelativeBias: return &layer.relative_bias;
    case kAttentionNorm: return &layer.attention_norm;
    case kQuery: case kKey: case kValue: case kQueryKeyValue: case kRecurrentInput:
    case kRecurrentGate: case kRecurrentWrite: case kRecurrentDecay: return &layer.mixer_in;
    case kAttentionOutput: case kRecurrentOutput: return &layer.mixer_out;
    case kQueryNorm: return &layer.query_norm;
    case kKeyNorm: return &layer.key_norm;
    case kSinks: return &layer.sinks;
    case kConvolution: return &layer.convolution;
    case kDecayRate: return &layer.log_decay_rates;
    case kStepBias: return &layer.step_biases;
    case kRecurrentNorm: return &layer.recurrent_norm;
    case kPostAttentionNorm: return &layer.post_attention_norm;
    case kCrossNorm: return &layer.cross_norm;
    case kCrossQuery: return &layer.cross_query;
    case kCrossKey: case kCrossValue: return &layer.cross_key_value;
    case kCrossOutput: return &layer.cross_out;
    case kMlpNorm: return &layer.mlp_norm;
    case kGate: case kUp: case kGateUp: case kSharedExpertGate: case kSharedExpertUp: return &layer.up;
    case kDown: case kSharedExpertDown: return &layer.down;
    case kPostMlpNorm: return &layer.post_mlp_norm;
    case kRouter: return &layer.router;
    case kExpertGate: case kExpertUp: case kExpertGateUp: return &layer.expert_ups[spec.expert];
    case kExpertDown: return &layer.expert_downs[spec.expert];
    case kSharedExpertScale: return &layer.shared_expert_gate;
    case kFinalNorm: return &stack.final_norm;
    case kHead: return &model.head;
    default: return PlaceOfExtra(spec.use, model, layer);
  }
}
// clang-format on

class ModelLoader {
 public:
  ModelLoader(Model& model, const LoadOptions& options, std::string_view name)
      : model_(model),
        shape_(model.config),
        options_(options),
        name_(name),
        reader_(options.round_to, name) {}

  // Every name and shape is checked before anything large is read.
  absl::Status Load(WeightSource& source) {
    model_.encoder.layers.resize(shape_.encoder.size());
    for (const Block& block : shape_.decoder) {
      Layer& layer = model_.decoder.layers.emplace_back();
      layer.expert_ups.resize(block.feed_forward.experts);
      layer.expert_downs.resize(block.feed_forward.experts);
    }
    for (const TensorSpec& listed : ListWeights(shape_)) {
      TensorSpec spec = listed;
      for (int64_t copy = 0; copy < listed.copies; ++copy) {
        if (listed.part == ModelPart::kRoutedExpert) {
          spec.expert = copy;
          spec.name = ReplaceAll(listed.name, "{e}", Cat(copy));
        }
        ASSIGN_OR_RETURN(Weight weight, At(name_, source.Find(spec)));
        RETURN_IF_ERROR(Take(spec, std::move(weight)));
      }
    }
    RETURN_IF_ERROR(At(name_, source.Finish()));
    RETURN_IF_ERROR(PackAll(std::move(jobs_), options_, name_, *model_.base, model_.own));
    if (model_.head.outputs() == 0) model_.head = model_.embedding;
    for (const auto& [matrix, job] : job_of_) model_.size_bytes += matrix->size_bytes();
    return absl::OkStatus();
  }

 private:
  absl::Status Take(const TensorSpec& spec, Weight weight) {
    if (weight.is_embedding) return absl::OkStatus();
    const Place place = PlaceOf(spec, model_);
    if (PackedMatrix* const* matrix = std::get_if<PackedMatrix*>(&place)) {
      AddToMatrix(spec, std::move(weight), **matrix);
    } else if (Norm* const* norm = std::get_if<Norm*>(&place)) {
      RETURN_IF_ERROR(ReadNorm(spec, weight, **norm));
    } else if (const float** const* table = std::get_if<const float**>(&place)) {
      weight.transposed |= spec.role == TensorRole::kConvolution;
      ASSIGN_OR_RETURN(**table, ReadTable(weight));
    } else {
      return UnsupportedError(name_, ": the forward pass has no place for ", Quote(spec.name));
    }
    return absl::OkStatus();
  }

  void AddToMatrix(const TensorSpec& spec, Weight weight, PackedMatrix& matrix) {
    using enum TensorRole;
    const auto is = [&](auto... roles) { return ((spec.role == roles) || ...); };
    const auto [entry, is_new] = job_of_.try_emplace(&matrix, jobs_.size());
    if (is_new) jobs_.push_back({&matrix});
    PackingJob& job = jobs_[entry->second];
    job.stays_exact = spec.layer < 0 || is(kRouter, kSharedExpertScale);
    if (spec.layer >= 0) {
      const Block& block = shape_.tower(spec.stack)[spec.layer];
      if (is(kGate, kGateUp, kExpertGate, kExpertGateUp, kSharedExpertGate))
        job.gating = block.feed_forward.clamped ? Gating::kAlternate : Gating::kHalves;
      // Keys that also serve as values are made twice, since each then gets a norm of its own.
      const bool twice = is(kKey) && !block.roles.Has(kValue);
      if (twice && spec.is_bias) job.parts.end()[-2].bias = weight.tensor;
      if (twice && !spec.is_bias) job.Add(spec, weight);
    }
    job.Add(spec, std::move(weight));
  }

  absl::Status ReadNorm(const TensorSpec& spec, const Weight& weight, Norm& norm) {
    ASSIGN_OR_RETURN(float* values, ReadTable(weight));
    (spec.is_bias ? norm.bias : norm.scale) = values;
    norm.subtracts_mean = !shape_.norm.rms;
    norm.epsilon = shape_.norm.epsilon;
    for (float& value : std::span(values, weight.tensor.count())) {
      if (shape_.norm.adds_one && spec.role != TensorRole::kRecurrentNorm) value += 1;
      if (spec.use == ExtraUse::kRouterNorm)
        value /= static_cast<float>(std::sqrt(shape_.hidden_size));
    }
    return absl::OkStatus();
  }

  // A vector, or a matrix as transformers lays it out.
  absl::StatusOr<float*> ReadTable(const Weight& weight) {
    auto* table = model_.own.arenas[0].Allocate<float>(weight.tensor.count());
    RETURN_IF_ERROR(reader_.ForEachBlock(weight.tensor, [&](size_t first_row, const Rows& block) {
      if (weight.transposed) return Transpose(block, table + first_row, weight.tensor.shape[0]);
      std::copy_n(block.data, block.count * block.width, table + first_row * block.width);
    }));
    return table;
  }

  Model& model_;
  const ModelSpec& shape_;
  LoadOptions options_;
  std::string name_;
  WeightReader reader_;
  std::vector<PackingJob> jobs_;
  std::map<const PackedMatrix*, size_t> job_of_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Model>> LoadModel(const ModelSpec& config, WeightSource& source,
                                                 const LoadOptions& options, std::string_view name,
                                                 std::shared_ptr<MatrixStore> base) {
  auto model = std::make_unique<Model>();
  model->config = config;
  model->precision = options.precision;
  model->base = std::move(base);
  RETURN_IF_ERROR(ModelLoader(*model, options, name).Load(source));
  return model;
}

}  // namespace trainyard
