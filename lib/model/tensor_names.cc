#include "lib/model/tensor_names.h"

#include <algorithm>
#include <vector>

#include "lib/base/strings.h"

namespace trainyard {

std::string PlainName(std::string_view name) {
  constexpr std::string_view kWrappers[] = {"_orig_mod", "_fsdp_wrapped_module",
                                            "_checkpoint_wrapped_module"};
  constexpr std::string_view kHolders[] = {"module",     "model",       "base_model",
                                           "state_dict", "app",         "language_model",
                                           "text_model", "transformer", "gpt_neox"};
  std::vector<std::string_view> kept;
  for (const std::string_view part : Split(name, '.')) {
    if (std::ranges::count(kWrappers, part) > 0) continue;
    if (kept.empty() && std::ranges::count(kHolders, part) > 0) continue;
    // These two have one name on disk, and another in transformers 5's memory.
    kept.push_back(part == "block_sparse_moe" ? "mlp" : part == "embed_out" ? "lm_head" : part);
  }
  return Join(kept, ".");
}

std::string StackedName(const TensorSpec& expert) {
  constexpr std::string_view kModule = ".experts.";
  return Cat(expert.name.substr(0, expert.name.find(kModule)), kModule,
             expert.role == TensorRole::kExpertDown ? "down_proj" : "gate_up_proj",
             expert.is_bias ? "_bias" : "");
}

}  // namespace trainyard
