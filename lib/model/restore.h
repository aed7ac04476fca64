#pragma once

// T5X's ways of restoring a model from a checkpoint that does not quite match it.

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "lib/arch/model_spec.h"
#include "lib/base/regex.h"
#include "lib/formats/checkpoint/tensor_store.h"

namespace trainyard {

struct RestoreOptions {
  // A pattern for a whole name of the model's, and the checkpoint's name for it, in which \1 is a
  // group. Without a replacement, the checkpoint's weight is passed over. The first match wins.
  struct Rule {
    std::string pattern;
    std::optional<std::string> replacement;
  };
  std::vector<Rule> assignment_map;
  // If given, weights that are missing or passed over get random initial values.
  std::optional<uint64_t> fallback_seed;
};

// Looks weights up in a store under those options.
class Restorer {
 public:
  // Borrows `store`. Rules see names whose parts are joined by `separator`.
  static absl::StatusOr<Restorer> Create(const TensorStore& store, const RestoreOptions& options,
                                         char separator);

  // The stored tensor for one of the model's names, under any name with the same PlainName; null if
  // there is none.
  absl::StatusOr<const Tensor*> Lookup(const std::string& name);

  // For a weight that Lookup did not find: initial values as T5X draws them, though not from JAX's
  // generator, or an error if the options allow none.
  absl::StatusOr<Tensor> Initialise(const std::string& name, const TensorSpec& spec,
                                    const ModelSpec& shape);

  // The tensors whose plain names start so, and that Lookup has never given.
  std::vector<const Tensor*> Unused(std::string_view start) const;

  // An error if a rule matched nothing.
  absl::Status CheckRulesWereUsed() const;

  const std::vector<std::string>& initialised() const { return initialised_; }

 private:
  struct CompiledRule {
    RestoreOptions::Rule rule;
    GivenRegex whole;
    bool used = false;
  };
  Restorer() = default;
  absl::StatusOr<const Tensor*> FindStored(const std::string& name);
  absl::StatusOr<CompiledRule*> FirstMatch(const std::string& name);

  const TensorStore* store_ = nullptr;
  std::multimap<std::string, const Tensor*, std::less<>> by_plain_name_;
  std::set<const Tensor*> used_;
  std::vector<CompiledRule> rules_;
  std::optional<uint64_t> seed_;
  std::string separator_;
  std::vector<std::string> initialised_;
};

}  // namespace trainyard
