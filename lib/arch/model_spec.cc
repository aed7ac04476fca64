#include "lib/arch/model_spec.h"

#include <algorithm>

#include "lib/arch/families.h"
#include "lib/arch/formulas.h"
#include "lib/base/suggest.h"
#include "lib/json/paths.h"

namespace trainyard {
namespace {

// A null is a value of its own for these, and for other keys is as none.
constexpr std::string_view kNullableKeys[] = {"sliding_window", "num_key_value_heads",
                                              "q_lora_rank", "mamba_d_ssm",
                                              "block_ffn_dim_multiplier"};

// The config under the common key names, over the family's stock values, with what follows from
// them. As in transformers, a common name that is given wins over the family's own.
absl::StatusOr<Json> WithCommonKeys(const Json& config, const Json& family, std::string_view name) {
  Json::Members members = family["stock"].members();
  for (const auto& [key, value] : config.members()) {
    if (!value.is_null() || std::ranges::count(kNullableKeys, key) > 0)
      members.emplace_back(key, value);
  }
  Json merged = Json::ObjectOfLast(std::move(members));
  for (const auto& [common, others] : family["keys"].members()) {
    for (const Json& other : others.items()) {
      const Json& value = config[other.as_string()];
      if (!value.is_null() && config[common].is_null()) merged.Set(common, value);
    }
  }
  RETURN_IF_ERROR(At(name, Derive(family["derive"], merged)));
  return merged;
}

Quantization ReadQuantization(const Json& stated) {
  Quantization quantization = {std::string(TextOr(stated["quant_method"], "unnamed"))};
  const Json::Members& groups = stated["config_groups"].members();
  const Json& weights = groups.empty() ? stated : groups.front().second["weights"];
  const double usual_bits = quantization.method == "fp8" || stated["load_in_8bit"] == true ? 8 : 4;
  quantization.bits =
      std::clamp(NumberOr(weights["bits"], NumberOr(weights["num_bits"], usual_bits)), 1.0, 16.0);
  quantization.group_size = std::max(NumberOr(weights["group_size"], 0), 0.0);
  quantization.double_quantized = stated["bnb_4bit_use_double_quant"] == true;
  return quantization;
}

// What the whole file says, whether or not it has a config for each tower.
void ReadStorage(const Json& config, ModelSpec& model) {
  model.dtype = TextOr(config["dtype"], TextOr(config["torch_dtype"], model.dtype));
  if (config["quantization_config"].is_object())
    model.quantization = ReadQuantization(config["quantization_config"]);
}

// All that lies outside the blocks.
void ReadEnds(FamilyReader& read, ModelSpec& model) {
  const Json &config = read.config(), &traits = read.family()["traits"];
  ReadStorage(config, model);
  model.tied_head = read.Bool("tie_word_embeddings").value_or(false);
  model.head_bias = read.Trait("head_bias");
  model.capped_logits = read.AnyPositive({"final_logit_softcapping"});
  model.float32_logits = model.kind == ModelKind::kDecoder && !read.Trait("narrow_logits");
  model.norm = {0, read.Trait("rms_norm"), read.Trait("norm_bias"),
                read.Trait("float32_norm_weight"), read.Trait("centered_norm")};
  model.transposed = read.Trait("transposed");
  model.has_sdpa = model.kind != ModelKind::kEncoderDecoder && !read.Trait("lacks_sdpa");
  model.adapts_experts = read.Trait("adapts_experts");
  model.experts_module = TextOr(traits["experts_module"], "mlp.experts");
  model.vocab_size = read.Width("vocab_size", 1);
  model.extra_tokens = IntOr(traits["extra_tokens"], 0);
  model.hidden_size = read.Width("hidden_size", 1);
  model.max_positions = read.Int("max_position_embeddings", 1, INT32_MAX).value_or(0);
  model.relative_buckets = read.Width("relative_attention_num_buckets", 0);
  model.bias_in_every_block = read.Trait("bias_in_every_layer");
  model.token_types = read.Width("type_vocab_size", 0);
  if (!read.family()["before"]["position_embedding"].is_null() &&
      !BoolOr(config["attn_config"]["alibi"], false)) {
    model.learned_positions = model.max_positions + IntOr(traits["extra_positions"], 0);
  }
  if (model.kind == ModelKind::kEncoder && model.model_class.ends_with("Classification")) {
    const int64_t named = std::ssize(config["id2label"].members());
    model.labels = read.Width("num_labels", named > 0 ? named : 2);
  }
  if (model.model_type == "opt" &&
      read.Int("word_embed_proj_dim").value_or(model.hidden_size) != model.hidden_size) {
    read.Refuse("word_embed_proj_dim", "a projected embedding is not supported");
  }
  if (traits["rough"].is_string())
    model.rough.push_back(ReplaceAll(traits["rough"].as_string(), "{type}", model.model_type));
}

// A model of one family. `common` is from WithCommonKeys.
absl::Status ReadFamily(const Json& common, const Json& family, std::string_view name,
                        ModelSpec& model) {
  if (family["kind"] == "encoder") model.kind = ModelKind::kEncoder;
  if (family["kind"] == "encoder_decoder") model.kind = ModelKind::kEncoderDecoder;
  FamilyReader read(common, family, name);
  ReadEnds(read, model);
  RETURN_IF_ERROR(ReadTowers(read, name, model));
  NameTensors(family, model);
  for (const auto& [key, extras] : {std::pair("before", &model.first_extras),
                                    {"after", &model.last_extras},
                                    {"unused", &model.unused_extras}}) {
    ASSIGN_OR_RETURN(*extras, At(name, ListExtras(family["extras"][key], common)));
  }
  return absl::OkStatus();
}

absl::StatusOr<LanguageConfig> ReadLanguageModel(const Json& config, std::string_view type,
                                                 std::string_view name, ModelSpec& model) {
  Json family = FindFamily(type);
  const bool known = !family["before"].is_null();
  if (!known) family = FindFamily("*");
  ASSIGN_OR_RETURN(Json common, WithCommonKeys(config, family, name));
  for (const char* key :
       {"hidden_size", "num_hidden_layers", "num_attention_heads", "vocab_size"}) {
    if (known || !common[key].is_null()) continue;
    return UnsupportedError(name, ": model_type: ", Quote(type),
                            " is no known family, and without ", key, " there is no rough answer",
                            DidYouMean(type, KnownModelTypes()));
  }
  RETURN_IF_ERROR(ReadFamily(common, family, name, model));
  return LanguageConfig{std::move(common), std::move(family)};
}

// `whole` has the text tower's config already. Null if the config describes a tower of another
// kind.
absl::StatusOr<std::shared_ptr<const VisionSpec>> ReadVision(Json whole, const Json& family,
                                                             std::string_view name) {
  const Json& given =
      whole["vision_config"].is_object() ? whole["vision_config"] : family["stock"]["usual_vision"];
  // Some files repeat the whole model's type there.
  Json tower_family = FindFamily(TextOr(given["model_type"]));
  if (tower_family["extras"]["before"].is_null() || !tower_family["before"].is_null())
    tower_family = FindFamily(family["vision"].as_string());
  ASSIGN_OR_RETURN(const Json common, WithCommonKeys(given, tower_family, name));
  auto vision = std::make_shared<VisionSpec>();
  ModelSpec& tower = vision->tower;
  RETURN_IF_ERROR(ReadFamily(common, tower_family, name, tower));
  PrefixNames("", family["vision_prefix"].as_string(), tower);
  whole.Set("vision_config", common);
  ASSIGN_OR_RETURN(whole, WithCommonKeys(whole, family, name));
  ASSIGN_OR_RETURN(vision->projector, At(name, ListExtras(family["extras"]["projector"], whole)));
  FamilyReader read(common, tower_family, name);
  vision->patch_size = read.Width("patch_size", 1);
  vision->image_size = read.Trait("any_image_size") ? 0 : read.Width("image_size", 1);
  vision->extra_patches = read.Size("extra_patches");
  vision->rotates = read.Trait("rotates");
  vision->patches_per_token = std::max(NumberOr(whole["patches_per_token"], 1), 1.0);
  vision->unused_layers = std::clamp<int64_t>(IntOr(whole["unused_layers"], 0), 0, tower.layers());
  vision->masks_images = BoolOr(family["traits"]["masks_images"], false);
  RETURN_IF_ERROR(read.status());
  return vision;
}

// A model with a config for each tower. `family` is null if only its text tower may be known.
absl::StatusOr<LanguageConfig> ReadTowersApart(const Json& config, const Json& family,
                                               std::string_view name, ModelSpec& model) {
  const Json& traits = family["traits"];
  // Older files of some have the text tower's keys at the top.
  const bool is_flat = !config["text_config"].is_object();
  const Json& given = !is_flat                         ? config["text_config"]
                      : config["hidden_size"].is_int() ? config
                                                       : family["stock"]["usual_text"];
  std::string_view type = is_flat ? "" : TextOr(given["model_type"]);
  if (!family.is_null() && (type.empty() || type == model.model_type))
    type = family["text"].as_string();
  Json whole = config;
  ASSIGN_OR_RETURN(LanguageConfig language, ReadLanguageModel(given, type, name, model));
  whole.Set("text_config", language.config);
  ReadStorage(config, model);
  if (traits["ties_as_text"] != true && !family.is_null()) {
    model.tied_head = BoolOr(config["tie_word_embeddings"],
                             BoolOr(family["stock"]["tie_word_embeddings"], false)) ||
                      (traits["ties_if_text"] == true && model.tied_head);
  }
  PrefixNames("model.", TextOr(family["text_prefix"], "model.language_model."), model);
  const bool has_vision = config["vision_config"].is_object();
  if (!family.is_null() && (has_vision || traits["may_lack_vision"] != true)) {
    ASSIGN_OR_RETURN(model.vision, ReadVision(std::move(whole), family, name));
  } else if (has_vision) {
    model.rough.emplace_back("its vision tower");
  }
  if (config["audio_config"].is_object()) model.rough.emplace_back("its audio tower");
  return language;
}

}  // namespace

absl::StatusOr<ModelSpec> ReadShape(const Json& config, std::string_view name,
                                    LanguageConfig& language) {
  ModelSpec model;
  FieldReader header(config, name);
  model.model_type = header.Require("model_type").Text("model_type").value_or("");
  const std::vector<std::string> classes = header.Texts("architectures");
  RETURN_IF_ERROR(header.status());
  const Json family = FindFamily(model.model_type);
  const bool has_towers =
      family["text"].is_string() || (family.is_null() && config["text_config"].is_object());
  if (!classes.empty()) model.model_class = classes.front();
  if (model.model_class.empty()) {
    model.model_class = Cat(TextOr(family["class"], model.model_type),
                            has_towers ? "ForConditionalGeneration" : "ForCausalLM");
    model.model_class[0] = static_cast<char>(std::toupper(model.model_class[0]));
  }
  ASSIGN_OR_RETURN(language, has_towers ? ReadTowersApart(config, family, name, model)
                                        : ReadLanguageModel(config, model.model_type, name, model));
  return model;
}

absl::StatusOr<ModelSpec> ParseModelSpec(const Json& config, std::string_view name) {
  LanguageConfig language;
  return ReadShape(config, name, language);
}

}  // namespace trainyard
