#include "lib/model/lora.h"

#include <algorithm>
#include <cmath>
#include <map>

#include "lib/base/regex.h"
#include "lib/json/field_reader.h"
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
  LoraOverlay(std::unique_ptr<WeightSource> base, const TensorStore& adapter)
      : base_(std::move(base)) {
    for (const Tensor& tensor : adapter.tensors()) tensors_[AdapterName(tensor.name)] = {&tensor};
  }

  absl::Status ReadConfig(const Json& config, std::string_view name) {
    FieldReader read(config, name);
    if (const std::string type = read.Text("peft_type").value_or("LORA"); type != "LORA") {
      read.Refuse("peft_type",
                  Cat(Quote(type), " is not supported, only LORA; merge the adapter first"));
    }
    for (const char* key :
         {"use_qalora", "lora_bias", "layer_replication", "alora_invocation_tokens", "use_bdlora",
          "arrow_config", "kasa_config"}) {
      const Json& value = config[key];
      if (value == true || !value.items().empty() || !value.members().empty()) {
        read.Refuse(key, "is not supported; merge the adapter first");
      }
    }
    // Others start by changing the base's weights, which the adapter's files do not show.
    const std::string init = Lower(TextOr(config["init_lora_weights"], "true"));
    if (std::ranges::count(Split("true false gaussian eva orthogonal mica nora", ' '), init) == 0) {
      read.Refuse("init_lora_weights",
                  Cat(Quote(init), " is not supported; merge the adapter first"));
    }
    alpha_ = read.Number("lora_alpha").value_or(8);
    has_magnitudes_ = read.Bool("use_dora").value_or(false);
    trained_tokens_ = &config["trainable_token_indices"];
    rank_stabilised_ = read.Bool("use_rslora").value_or(false);
    for (const auto& [pattern, alpha] : config["alpha_pattern"].members()) {
      ASSIGN_OR_RETURN(GivenRegex regex,
                       At(name, GivenRegex::Compile(Cat("^(.*\\.)?(", pattern, ")$"))));
      if (!alpha.is_number())
        return InvalidError(name, ": alpha_pattern: ", Describe(alpha), " is not a number");
      alpha_patterns_.emplace_back(std::move(regex), alpha.as_double());
    }
    return read.status();
  }

  absl::StatusOr<Weight> Find(const TensorSpec& spec) override {
    absl::StatusOr<Weight> found = base_->Find(spec);  // Even if replaced, it then has a place.
    if (const Tensor* saved = Take(spec.name)) {
      RETURN_IF_ERROR(CheckWeightShape(*saved, spec.shape));
      found = Weight{.tensor = *saved, .is_adapters = true};
    }
    ASSIGN_OR_RETURN(Weight weight, std::move(found));
    if (spec.is_bias || spec.shape.size() != 2) return weight;
    const std::string module = spec.name.substr(0, spec.name.rfind('.'));
    if (spec.form != TensorForm::kValues) {
      ASSIGN_OR_RETURN(weight.change, FindChange(spec, module));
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

  absl::StatusOr<float> ScaleOf(const std::string& module, int64_t rank) const {
    double alpha = alpha_;
    // Patterns speak of the names in transformers' memory.
    const std::string name = ReplaceAll(module, ".block_sparse_moe.", ".mlp.");
    for (const auto& [pattern, own_alpha] : alpha_patterns_) {
      ASSIGN_OR_RETURN(const bool matches, pattern.FoundIn(name));
      if (!matches) continue;
      alpha = own_alpha;
      break;
    }
    return static_cast<float>(alpha /
                              (rank_stabilised_ ? std::sqrt(rank) : static_cast<double>(rank)));
  }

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
    ASSIGN_OR_RETURN(change.scale, ScaleOf(module, rank));
    if (!has_magnitudes_) return change;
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
      ASSIGN_OR_RETURN(const float scale, ScaleOf(stack, rank));
      return LowRank{PartOf(all_a, spec.expert * rank * inputs, {rank, inputs}, inputs),
                     ComputedTensor(all_b.name, {own, rank}, pick), scale};
    }
    return std::nullopt;
  }

  // A tied head stops being the embedding once the adapter changes either, but shares its new rows.
  absl::Status ChangeVocabulary(const TensorSpec& spec, const std::string& module, Weight& weight) {
    const Tensor* rows = Take(module + ".token_adapter.trainable_tokens_delta");
    const Json* tokens = trained_tokens_;
    for (const auto& [key, listed] : trained_tokens_->members()) {
      if (Cat(".", module).ends_with(Cat(".", key))) tokens = &listed;
    }
    if (spec.role == TensorRole::kEmbedding) {
      embedding_changed_ = weight.is_adapters || weight.change;
      embedding_rows_ = {rows, tokens};
    }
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
  std::map<std::string, Entry> tensors_;
  double alpha_ = 0;
  std::vector<std::pair<GivenRegex, double>> alpha_patterns_;
  const Json* trained_tokens_ = nullptr;
  std::pair<const Tensor*, const Json*> embedding_rows_;
  bool rank_stabilised_ = false, has_magnitudes_ = false, embedding_changed_ = false;
};

}  // namespace

absl::StatusOr<std::unique_ptr<WeightSource>> WithLora(std::unique_ptr<WeightSource> base,
                                                       const TensorStore& adapter,
                                                       const Json& config,
                                                       std::string_view config_name) {
  auto overlay = std::make_unique<LoraOverlay>(std::move(base), adapter);
  RETURN_IF_ERROR(overlay->ReadConfig(config, config_name));
  return overlay;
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
