#include "lib/samples/axolotl_setup.h"

#include <algorithm>

#include "lib/base/numbers.h"
#include "lib/json/yaml.h"

namespace trainyard {
namespace {

constexpr std::string_view kAxolotlYaml =
#include "lib/samples/axolotl.yaml.inc"
    ;

}  // namespace

const Json& AxolotlTable() {
  static const Json table = ParseYaml(kAxolotlYaml, "axolotl.yaml")->at(0);
  return table;
}

absl::Status ChangeAxolotlTokenizer(SampleTools& tools) {
  Json changes = tools.rules["special_tokens"], added = Json::List();
  for (const Json& token : tools.rules["tokens"].items())
    added.Push(Json::Object({{"content", token}, {"special", false}, {"normalized", false}}));
  for (const Json& token : changes["additional_special_tokens"].items()) added.Push(token);
  changes.Erase("additional_special_tokens");
  changes.Set("new_tokens", std::move(added));
  changes.Set("legacy", tools.rules["tokenizer_legacy"]);
  return tools.ChangeTokenizer(changes);
}

void ChooseAxolotlTemplate(SampleTools& tools) {
  const std::string own(TextOr(tools.rules["chat_template_jinja"]));
  std::string_view name =
      TextOr(tools.rules["chat_template_name"], own.empty() ? "tokenizer_default" : "jinja");
  if (name == "jinja")
    return tools.files().IsFile(own) ? tools.UseTemplateFile(own)
                                     : tools.UseTemplate(own, "chat_template_jinja");
  constexpr std::string_view kFallback = "tokenizer_default_fallback_";
  if (name.starts_with(kFallback) && tools.tokenizer != nullptr &&
      absl::IsNotFound(ChatTemplate::Load(tools.files(), *tools.tokenizer).status())) {
    name.remove_prefix(kFallback.size());
  }
  if (name.starts_with("tokenizer_default") || !tools.rules.chat_template.empty()) return;
  const Json& named = AxolotlTable()["templates"][name];
  if (named.is_null())
    return tools.notes.push_back(Cat("axolotl's chat template ", Quote(name),
                                     " is not one that we have, so the model's own stands in"));
  tools.UseTemplate(std::string(TextOr(named["jinja"])), Cat("axolotl's template ", name),
                    Json::Object({{"form", named}}));
}

void SettleAxolotlBatches(SampleRules& rules) {
  const auto number = [&](const char* key, int64_t usual) {
    return static_cast<size_t>(std::clamp<int64_t>(IntOr(rules[key], usual), 1, 1 << 24));
  };
  const bool is_streamed = rules["type"] == "pretrain";
  BatchRules& batches = rules.batches;
  batches = {.capacity = rules.length, .rows = batches.rows};
  const size_t multiple = number("pad_to_multiple_of", 64);
  if (rules.objective != "reward" &&
      (WantsPairs(rules.objective) || WantsPrompts(rules.objective) || rules.objective == "kto")) {
    rules.hold_out.shuffles_dropped = false;
  } else if (BoolOr(rules["pad_to_sequence_len"],
                    rules.packs || rules["type"] == "bradley_terry.chat_template") &&
             rules.length > 0) {
    batches.pad_multiple =
        is_streamed && rules.packs ? rules.length : CeilDiv(rules.length, multiple) * multiple;
  } else if (rules["pad_to_sequence_len"].is_null()) {
    batches.pad_multiple = multiple;
  }
  if (rules["shuffle_merged_datasets"] != false && rules["curriculum_sampling"] != true)
    rules.hold_out.seed = IntOr(rules["seed"], 42);
  batches.group_rows = is_streamed ? number("streaming_multipack_buffer_size", 10'000)
                                   : number("sample_packing_group_size", 100'000);
  if (is_streamed && !rules.packs && rules["pretraining_sample_concatenation"] == true) {
    batches.packing = Packing::kNextFit;
    batches.least_length = rules.length;
  }
  if (!rules.packs) return;
  batches.packing = rules["sample_packing_sequentially"] == true && !is_streamed
                        ? Packing::kNextFit
                        : Packing::kFirstFit;
  batches.most_in_row = number("sample_packing_bin_size", 200);
  batches.has_positions = true;
  if (is_streamed || rules["multipack_real_batches"] != true)
    batches.capacity *= std::exchange(batches.rows, 1);
}

}  // namespace trainyard
