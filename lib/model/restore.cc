#include "lib/model/restore.h"

#include <cmath>
#include <numbers>

#include "lib/base/hash.h"
#include "lib/base/random.h"
#include "lib/model/tensor_names.h"
#include "lib/model/weight_source.h"

namespace trainyard {
namespace {

double DrawNormal(Random& random) {
  const double radius = std::sqrt(-2 * std::log(1 - random.Uniform()));
  return radius * std::cos(2 * std::numbers::pi * random.Uniform());
}

double DrawInitialValue(const TensorSpec& spec, double head_dim, Random& random) {
  using enum TensorRole;
  if (spec.shape.size() == 1) return spec.is_bias ? 0 : 1;
  if (spec.role == kRelativeBias) {
    return (2 * random.Uniform() - 1) *
           std::sqrt(6.0 / static_cast<double>(spec.shape[0] + spec.shape[1]));
  }
  if (!spec.is_linear()) return DrawNormal(random);
  const double deviation = 1 / std::sqrt(spec.shape[spec.transposed ? 0 : 1]);
  if (spec.role == kQuery || spec.role == kCrossQuery) {
    return DrawNormal(random) * deviation / std::sqrt(head_dim);
  }
  if (spec.part == ModelPart::kAttention) return DrawNormal(random) * deviation;
  constexpr double kTruncatedDeviation = 0.87962566103423978;  // Of a unit normal cut at 2.
  double value = DrawNormal(random);
  while (std::abs(value) > 2) value = DrawNormal(random);
  return value * deviation / kTruncatedDeviation;
}

}  // namespace

absl::StatusOr<Restorer> Restorer::Create(const TensorStore& store, const RestoreOptions& options,
                                          char separator) {
  static const Regex python_group = *Regex::Compile(R"(\\(?|(\d+)|g<(\w+)>))");
  Restorer restorer;
  restorer.store_ = &store;
  for (const Tensor& tensor : store.tensors())
    restorer.by_plain_name_.emplace(PlainName(tensor.name), &tensor);
  restorer.seed_ = options.fallback_seed;
  restorer.separator_ = separator;
  for (RestoreOptions::Rule rule : options.assignment_map) {
    ASSIGN_OR_RETURN(GivenRegex whole,
                     At("assignment_map", GivenRegex::Compile(Cat("^(?:", rule.pattern, ")\\z"))));
    if (rule.replacement) {
      ASSIGN_OR_RETURN(rule.replacement,
                       python_group.Replace(ReplaceAll(*rule.replacement, "$", "$$"), "$${$1}"));
    }
    restorer.rules_.push_back({std::move(rule), std::move(whole)});
  }
  RETURN_IF_ERROR(restorer.FirstMatch("state/step").status());
  return restorer;
}

absl::StatusOr<Restorer::CompiledRule*> Restorer::FirstMatch(const std::string& name) {
  for (CompiledRule& rule : rules_) {
    ASSIGN_OR_RETURN(const bool matches, At("assignment_map", rule.whole.FoundIn(name)));
    if (!matches) continue;
    rule.used = true;
    return &rule;
  }
  return nullptr;
}

absl::StatusOr<const Tensor*> Restorer::FindStored(const std::string& name) {
  const auto [first, end] = by_plain_name_.equal_range(PlainName(name));
  for (auto entry = first; entry != end; ++entry) used_.insert(entry->second);
  if (const Tensor* exact = store_->Find(name); exact != nullptr || first == end) return exact;
  if (std::next(first) == end) return first->second;
  return InvalidError("both ", Quote(first->second->name), " and ",
                      Quote(std::next(first)->second->name), " could be ", Quote(name),
                      "; choose with --assignment-map");
}

std::vector<const Tensor*> Restorer::Unused(std::string_view start) const {
  std::vector<const Tensor*> unused;
  for (const auto& [name, tensor] : by_plain_name_) {
    if (name.starts_with(start) && !used_.contains(tensor)) unused.push_back(tensor);
  }
  return unused;
}

absl::StatusOr<const Tensor*> Restorer::Lookup(const std::string& name) {
  const std::string spelled = ReplaceAll(name, ".", separator_);
  // Rules written for T5X also speak of the optimizer's state, which we never read.
  if (spelled.starts_with("target/")) {
    for (const char* slot : {"m", "v", "v_row", "v_col"}) {
      RETURN_IF_ERROR(
          FirstMatch(Cat("state/param_states/", spelled.substr(7), "/", slot)).status());
    }
  }
  ASSIGN_OR_RETURN(const CompiledRule* match, FirstMatch(spelled));
  if (match == nullptr) return FindStored(name);
  if (!match->rule.replacement) return nullptr;
  ASSIGN_OR_RETURN(const std::string stored,
                   match->whole.Replace(spelled, *match->rule.replacement));
  const Tensor* tensor = store_->Find(ReplaceAll(stored, separator_, "."));
  if (tensor != nullptr) return tensor;
  return MissingError("assignment_map sends ", Quote(spelled), " to ", Quote(stored),
                      ", which is not in the checkpoint");
}

absl::StatusOr<Tensor> Restorer::Initialise(const std::string& name, const TensorSpec& spec,
                                            const ModelSpec& shape) {
  if (!seed_) return MissingError("tensor ", Quote(name), " is missing");
  initialised_.push_back(name);
  const auto fill = [spec, head_dim = shape.usual_block.attention.head_dim,
                     seed = Hash64(spec.name, *seed_)](uint64_t first, std::span<float> out) {
    for (size_t i = 0; i < out.size(); ++i) {
      Random random(Random(seed + first + i).Next());
      out[i] = static_cast<float>(DrawInitialValue(spec, static_cast<double>(head_dim), random));
    }
    return absl::OkStatus();
  };
  return ComputedTensor(name, spec.shape, fill);
}

absl::Status Restorer::CheckRulesWereUsed() const {
  for (const CompiledRule& rule : rules_) {
    if (!rule.used)
      return InvalidError("assignment_map: ", Quote(rule.rule.pattern), " matches no weight");
  }
  return absl::OkStatus();
}

}  // namespace trainyard
