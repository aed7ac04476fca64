#include "lib/model/lora.h"

#include <algorithm>
#include <map>

#include "lib/base/regex.h"
#include "lib/model/lora_config.h"
#include "lib/model/low_rank.h"
#include "lib/model/tensor_names.h"

namespace trainyard {
namespace {

// The name that the tensor has in adapter_model.safetensors, whatever saved it. Only a module with
// two adapted parameters keeps "base_layer", which tells them apart.
std::string AdapterName(std::string_view stored) {
  static const Regex extra = *Regex::Compile(
      R"(\.(?:(?:token_adapter\.)?base_layer(?!\.lora_)|modules_to_save|default)(?=\.|$))");
  const std::string name = PlainName(stored);
  return ReplaceAll(extra.Replace(name, "").value_or(name), "_vector.weight", "_vector");
}

// `base` with some of its rows taken from `rows`. Read it by whole rows.
absl::StatusOr<Tensor> WithRows(const Tensor& base, const Tensor& rows, const Json& tokens) {
  const int64_t width = base.shape[1];
  RETURN_IF_ERROR(CheckWeightShape(rows, {std::ssize(tokens.items()), width}));
  std::map<uint64_t, uint64_t> places;
  for (size_t i = 0; i < tokens.items().size(); ++i) {
    const int64_t token = IntOr(tokens.items()[i], -1);
    if (token < 0 || token >= base.shape[0]) {
      return InvalidError("trainable_token_indices: ", Describe(tokens.items()[i]),
                          " is not one of the base's ", base.shape[0], " tokens");
    }
    places[token * width] = i * width;
  }
  return ComputedTensor(base.name, base.shape, [=](uint64_t first, std::span<float> out) {
    RETURN_IF_ERROR(base.ReadFloats(first, out));
    for (auto place = places.lower_bound(first);
         place != places.end() && place->first < first + out.size(); ++place)
      RETURN_IF_ERROR(rows.ReadFloats(place->second, out.subspan(place->first - first, width)));
    return absl::OkStatus();
  });
}

class LoraOverlay : public WeightSource {
 public:
  LoraOverlay(std::unique_ptr<WeightSource> base, const TensorStore& adapter, LoraConfig config)
      : base_(std::move(base)), config_(std::move(config)) {
    for (const Tensor& tensor : adapter.tensors()) tensors_[AdapterName(tensor.name)] = {&tensor};
  }

  absl::StatusOr<Weight> Find(const TensorSpec& spec) override {
    const std::string module = spec.name.substr(0, spec.name.rfind('.'));
    absl::StatusOr<Weight> found = base_->Find(spec);  // Even if replaced, it then has a place.
    if (const Tensor* saved = Take(spec.name)) {
      RETURN_IF_ERROR(CheckWeightShape(*saved, spec.shape));
      found = Weight{.tensor = *saved, .is_adapters = true};
    } else if (config_.SavesWhole(module)) {
      NoteMisfit(Cat("lacks ", Quote(spec.name), ", which its modules_to_save names"));
    }
    ASSIGN_OR_RETURN(Weight weight, std::move(found));
    if (spec.is_bias || spec.shape.size() != 2) return weight;
    if (spec.form != TensorForm::kValues) {
      ASSIGN_OR_RETURN(weight.change, FindChange(spec, module));
    }
    const bool is_plain =
        spec.is_linear() && spec.layer >= 0 && spec.expert < 0 && spec.role != TensorRole::kRouter;
    if (is_plain && config_.Adapts(module) == !weight.change) {
      NoteMisfit(Cat(weight.change ? "has" : "lacks", " tensors for ", Quote(module),
                     ", which its target_modules ", weight.change ? "does not name" : "names"));
    }
    if (spec.expert >= 0 && !weight.change) {
      ASSIGN_OR_RETURN(weight.change, FindChangeInStack(spec));
    }
    if (spec.form == TensorForm::kTable || spec.role == TensorRole::kHead)
      RETURN_IF_ERROR(ChangeVocabulary(spec, module, weight));
    return weight;
  }

  absl::Status Finish() override {
    static const Regex not_for_text = *Regex::Compile(
        R"(^(vision|visual|audio|embed_vision|embed_audio|multi_modal|connector|mtp)|\.original_module\.)");
    bool changes_text = false;
    for (const auto& [name, entry] : tensors_) {
      changes_text |= entry.used;
      if (entry.used || not_for_text.FoundIn(name)) continue;
      return InvalidError("the adapter's tensor ", Quote(entry.tensor->name),
                          " belongs to no part of the base model; is it the right base?");
    }
    RETURN_IF_ERROR(misfit_);
    if (changes_text) return base_->Finish();
    return InvalidError("the adapter changes nothing that a text passes through");
  }

 private:
  struct Entry {
    const Tensor* tensor = nullptr;
    bool used = false;
    std::shared_ptr<const std::vector<float>> values;  // Once read, if many experts share it.
  };

  const Tensor* Take(const std::string& name) {
    const auto found = tensors_.find(PlainName(name));
    if (found == tensors_.end()) return nullptr;
    found->second.used = true;
    return found->second.tensor;
  }

  // It is told only at the end, since a wrong base is the likelier cause.
  void NoteMisfit(std::string_view what) { misfit_.Update(InvalidError("the adapter ", what)); }

  absl::StatusOr<std::optional<LowRank>> FindChange(const TensorSpec& spec,
                                                    const std::string& module) {
    const Tensor* a = Take(module + (spec.is_linear() ? ".lora_A.weight" : ".lora_embedding_A"));
    if (a == nullptr) return std::nullopt;
    const Tensor* b = Take(module + (spec.is_linear() ? ".lora_B.weight" : ".lora_embedding_B"));
    if (b == nullptr) return MissingError("tensor ", Quote(a->name), " has no partner B");
    const bool inputs_first = spec.transposed || !spec.is_linear();
    const int64_t inputs = spec.shape[inputs_first ? 0 : 1],
                  outputs = spec.shape[inputs_first ? 1 : 0];
    const int64_t rank = a->shape.empty() ? 1 : std::max<int64_t>(a->shape[0], 1);
    RETURN_IF_ERROR(CheckWeightShape(*a, {rank, inputs}));
    RETURN_IF_ERROR(CheckWeightShape(*b, {outputs, rank}));
    LowRank change = {*a, *b};
    ASSIGN_OR_RETURN(change.scale, config_.ScaleOf(module, rank));
    if (!config_.has_magnitudes()) return change;
    const Tensor* magnitudes = Take(module + ".lora_magnitude_vector");
    if (magnitudes == nullptr)
      return MissingError("tensor ", Quote(a->name), " has no magnitudes, which DoRA needs");
    RETURN_IF_ERROR(CheckWeightShape(*magnitudes, {outputs}));
    change.magnitudes = *magnitudes;
    return change;
  }

  // For stacked experts, A is [experts][rank][inputs] and B is [outputs][rank][experts]. Only their
  // shapes say which of the module's two stacks they belong to.
  absl::StatusOr<std::optional<LowRank>> FindChangeInStack(const TensorSpec& spec) {
    const std::string stack = StackedName(spec);
    const bool is_half = spec.role == TensorRole::kExpertGate || spec.role == TensorRole::kExpertUp;
    const int64_t own = spec.shape[0], inputs = spec.shape[1], experts = spec.copies;
    for (const char* depth : {"", ".base_layer"}) {
      const std::string module = PlainName(stack.substr(0, stack.rfind('.')) + depth);
      const auto a = tensors_.find(module + ".lora_A.weight");
      const auto b = tensors_.find(module + ".lora_B.weight");
      if (a == tensors_.end() || b == tensors_.end()) continue;
      const Tensor &all_a = *a->second.tensor, &all_b = *b->second.tensor;
      const int64_t rank = all_a.shape.empty() ? 0 : all_a.shape[0] / experts;
      if (rank == 0 || !CheckWeightShape(all_a, {rank * experts, inputs}).ok() ||
          !CheckWeightShape(all_b, {is_half ? 2 * own : own, rank * experts}).ok())
        continue;
      a->second.used = b->second.used = true;
      std::shared_ptr<const std::vector<float>>& values = b->second.values;
      if (values == nullptr) {
        ASSIGN_OR_RETURN(std::vector<float> read, ReadWholeTensor(all_b));
        values = std::make_shared<const std::vector<float>>(std::move(read));
      }
      const int64_t start =
          (spec.role == TensorRole::kExpertUp ? own * rank * experts : 0) + spec.expert;
      const auto pick = [values, start, experts](uint64_t first, std::span<float> out) {
        for (size_t i = 0; i < out.size(); ++i) out[i] = (*values)[start + (first + i) * experts];
        return absl::OkStatus();
      };
      ASSIGN_OR_RETURN(const float scale, config_.ScaleOf(stack, rank));
      return LowRank{PartOf(all_a, spec.expert * rank * inputs, {rank, inputs}, inputs),
                     ComputedTensor(all_b.name, {own, rank}, pick), scale};
    }
    return std::nullopt;
  }

  // A tied head stops being the embedding once the adapter changes either, but shares its new rows.
  absl::Status ChangeVocabulary(const TensorSpec& spec, const std::string& module, Weight& weight) {
    const Tensor* rows = Take(module + ".token_adapter.trainable_tokens_delta");
    const Json* tokens = &config_.TrainedTokens(module, spec.role == TensorRole::kEmbedding);
    if (rows == nullptr && !tokens->items().empty() && !weight.is_embedding)
      NoteMisfit("lacks the rows of its trainable_token_indices");
    if (spec.role == TensorRole::kEmbedding) {
      embedding_changed_ = weight.is_adapters || weight.change;
      embedding_rows_ = {rows, tokens};
    }
    if (rows != nullptr && tokens->is_null())
      tokens = embedding_rows_.second;  // A tied head's copy.
    if (weight.is_embedding && embedding_rows_.first != nullptr)
      std::tie(rows, tokens) = embedding_rows_;
    weight.is_embedding &= !embedding_changed_ && !weight.change && rows == embedding_rows_.first;
    weight.is_adapters |= rows != nullptr || weight.change;
    if (rows != nullptr) {
      ASSIGN_OR_RETURN(weight.tensor, WithRows(weight.tensor, *rows, *tokens));
    }
    if (!weight.change) return absl::OkStatus();
    ASSIGN_OR_RETURN(weight.tensor, Merged(weight.tensor, *std::exchange(weight.change, {}),
                                           weight.transposed == spec.is_linear()));
    return absl::OkStatus();
  }

  std::unique_ptr<WeightSource> base_;
  LoraConfig config_;
  std::map<std::string, Entry> tensors_;
  absl::Status misfit_;
  std::pair<const Tensor*, const Json*> embedding_rows_;
  bool embedding_changed_ = false;
};

}  // namespace

absl::StatusOr<std::unique_ptr<WeightSource>> WithLora(std::unique_ptr<WeightSource> base,
                                                       const TensorStore& adapter,
                                                       const Json& config,
                                                       std::string_view config_name) {
  ASSIGN_OR_RETURN(LoraConfig read, LoraConfig::Read(config, config_name));
  return std::make_unique<LoraOverlay>(std::move(base), adapter, std::move(read));
}

std::optional<int64_t> VocabularyOfAdapter(const TensorStore& adapter, const ModelSpec& base) {
  const std::string embedding = PlainName(base.names.at(TensorRole::kEmbedding) + ".weight");
  for (const Tensor& tensor : adapter.tensors()) {
    const std::string name = AdapterName(tensor.name);
    if ((name == embedding || name == HeadSpec(base).name) && tensor.shape.size() == 2 &&
        tensor.shape[0] > 0 && tensor.shape[0] <= 1 << 24)
      return tensor.shape[0];
  }
  return std::nullopt;
}

}  // namespace trainyard
