#include "lib/trainers/translator.h"

#include <algorithm>

#include "lib/base/suggest.h"
#include "lib/json/paths.h"
#include "lib/trainers/sharding.h"

namespace trainyard {
namespace {

// Every trainer passes these two on to transformers or PyTorch, which take many spellings.
void NormalizeSpellings(Json& settings) {
  if (const std::string_view given = TextOr(kTrain.torch_dtype.JsonIn(settings)); !given.empty()) {
    const std::string name = ReplaceAll(given, "torch.", "");
    const Json plain = name == "auto"                     ? Json()
                       : name == "bf16"                   ? "bfloat16"
                       : name == "fp16" || name == "half" ? "float16"
                       : name == "fp32"                   ? "float32"
                                                          : Json(name);
    if (plain != given) SetPath(settings, kTrain.torch_dtype.path(), plain);
  }
  const std::string name(TextOr(kTrain.attn_implementation.JsonIn(settings)));
  static const std::vector<std::string_view> kNames =
      Split(FindField(kTrain.fields, kTrain.attn_implementation.name)->choices, ' ');
  if (name.empty() || std::ranges::count(kNames, name) > 0 || Nearest(name, kNames)) return;
  // A kernel from the hub, such as kernels-community/flash-attn2.
  const auto has = [&](const char* part) { return name.find(part) != std::string::npos; };
  const bool is_flash = has("/") && has("flash-attn");
  SetPath(settings, kTrain.attn_implementation.path(),
          is_flash ? Cat("flash_attention_", has("attn3")   ? 3
                                             : has("attn4") ? 4
                                                            : 2)
                   : Json());
  if (!is_flash) AddFeature(settings, Cat("the attention kernel ", name));
}

}  // namespace

Json FactsOf(const Json& record) {
  const Json& verb = kSource.launch.JsonIn(record)["verb"];
  return Json::Object({{"$verb", verb.is_null() ? kTrain.objective.JsonIn(record) : verb},
                       {"$trl_version", kTrain.trl_version.JsonIn(record)},
                       {"$transformers_version", kTrain.transformers_version.JsonIn(record)}});
}

Translator::Translator(const Trainer& trainer, const Json& record)
    : trainer_(trainer),
      table_(DialectTables()[trainer.name], trainer.locate, FactsOf(record)),
      files_(kSource.files.JsonIn(record)),
      launcher_(kSource.launch.JsonIn(record)["options"]) {}

absl::StatusOr<Json> Translator::Decode(const Json& config) const {
  Json resolved, settings = Json::Object();
  if (trainer_.resolve != nullptr) {
    ASSIGN_OR_RETURN(resolved, trainer_.resolve(config));
  }
  const Json& readable = trainer_.resolve != nullptr ? resolved : config;
  RETURN_IF_ERROR(table_.CheckValues(readable));
  table_.Decode(readable, settings);
  RETURN_IF_ERROR(DecodeLauncher(launcher_, files_, settings));
  if (trainer_.decode != nullptr)
    RETURN_IF_ERROR(trainer_.decode({table_, readable, files_}, settings));
  NormalizeSpellings(settings);
  for (const Section* section : SettingSections()) {  // Errors are left for CompleteJob to place.
    if (settings.Find(section->name) == nullptr) continue;
    for (auto& [key, value] : settings.Slot(section->name).mutable_members()) {
      if (const Field* field = FindField(section->fields, key))
        CheckField(*field, value).IgnoreError();
    }
  }
  return settings;
}

Json Translator::Encoded(std::string_view path, const Json& wanted, const Json& config) const {
  if (IsShardingPath(path) && LauncherShards()) return config;
  Json changed = config;
  if (trainer_.encode == nullptr || !trainer_.encode(table_, path, wanted, changed))
    table_.Encode(path, GetPath(wanted, path), changed);
  const KnownKeys* known = KnownKeys::Of(trainer_.name);
  const bool adds_unknown =
      known != nullptr && known->UnknownIn(changed).size() > known->UnknownIn(config).size();
  return adds_unknown ? config : changed;
}

bool Translator::LauncherShards() const {
  Json settings;
  DecodeLauncher(launcher_, files_, settings).IgnoreError();
  return kTrain.sharding.In(settings) != Sharding::kNone;
}

}  // namespace trainyard
