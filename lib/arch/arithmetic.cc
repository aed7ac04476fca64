// The settings that bear on what a model computes, and not on its size.

#include <algorithm>
#include <cmath>

#include "lib/arch/families.h"
#include "lib/base/suggest.h"
#include "lib/json/field_reader.h"

namespace trainyard {
namespace {

Activation ActivationNamed(std::string_view name, std::string_view key, FieldReader& read) {
  if (name == "relu") return Activation::kRelu;
  if (name == "gelu") return Activation::kGeluErf;
  if (name == "gelu_new" || name == "gelu_fast" || name == "gelu_pytorch_tanh")
    return Activation::kGeluTanh;
  if (name == "silu" || name == "swish") return Activation::kSilu;
  read.Refuse(key, Cat("the activation ", Quote(name), " is not supported"));
  return Activation::kNone;
}

float NumberOrDefault(FieldReader& read, std::string_view key, double fallback) {
  const double value = read.Number(key).value_or(fallback);
  if (!(value >= 0 && value < 1e30)) read.Refuse(key, "must be a finite number, not below 0");
  return static_cast<float>(value);
}

void RefuseIfSet(FieldReader& read, std::string_view key) {
  if (read.Bool(key).value_or(false)) read.Refuse(key, "is not supported");
}

void ReadT5Settings(const Json& traits, FieldReader& read, ModelSpec& model) {
  std::string name = read.Text("feed_forward_proj").value_or("relu");
  name = name == "gated-gelu" ? "gelu_new" : name.substr(name.find('-') + 1);
  model.usual_block.feed_forward.activation =
      ActivationNamed(read.Text("dense_act_fn").value_or(name), "feed_forward_proj", read);
  model.norm.epsilon = NumberOrDefault(read, "layer_norm_epsilon", 1e-6);
  model.relative_max_distance =
      read.Int("relative_attention_max_distance", 1, 1 << 24).value_or(128);
  if (model.relative_buckets < 4 || model.relative_max_distance <= model.relative_buckets / 2) {
    read.Refuse("relative_attention_num_buckets",
                "must be 4 or more, and below twice the distance");
  }
  // transformers 5 calls every T5 tied, and keeps the scaling in a key of its own.
  if (read.Bool("scale_decoder_outputs")
          .value_or(model.tied_head && !BoolOr(traits["unscaled_logits"], false))) {
    model.logit_scale = static_cast<float>(1 / std::sqrt(model.hidden_size));
  }
  model.start_token = read.Int("decoder_start_token_id", 0, model.vocab_size - 1).value_or(0);
  if (model.end_tokens.empty()) model.end_tokens = {1};
}

void ReadGpt2Settings(FieldReader& read, ModelSpec& model) {
  model.norm.epsilon = NumberOrDefault(read, "layer_norm_epsilon", 1e-5);
  if (!read.Bool("scale_attn_weights").value_or(true)) model.usual_block.attention.scale = 1;
  RefuseIfSet(read, "scale_attn_by_inverse_layer_idx");
  RefuseIfSet(read, "add_cross_attention");
}

void ReadDecoderSettings(FamilyReader& read, ModelSpec& model) {
  const Json& traits = read.family()["traits"];
  AttentionSpec& attention = model.usual_block.attention;
  FeedForwardSpec& feed = model.usual_block.feed_forward;
  model.norm.epsilon = NumberOrDefault(read, "rms_norm_eps", 1e-6);
  model.norm.adds_one = read.Trait("norms_add_one");
  RefuseIfSet(read, "rope_interleaved");
  const Json& two_way = read.config()["use_bidirectional_attention"];
  if (two_way == true || two_way == "all")
    read.Refuse("use_bidirectional_attention", "is not supported");
  if (read.Number("clip_qkv")) read.Refuse("clip_qkv", "is not supported");
  for (const std::string& kind : read.Texts("layer_types")) {
    if (kind != "full_attention" && kind != "sliding_attention" &&
        (kind != "linear_attention" || traits["recurrent"].is_null()))
      read.Refuse("layer_types", Cat(Quote(kind), " is not supported"));
  }
  if (read.Trait("scales_embedding")) {
    model.embedding_scale = static_cast<float>(std::sqrt(model.hidden_size));
    model.logit_cap = NumberOrDefault(read, "final_logit_softcapping", 0);
  }
  if (const std::string_view key = TextOr(traits["scale_key"]); !key.empty()) {
    attention.scale = 1 / std::sqrt(NumberOrDefault(read, key, 1));
    if (!read.Trait("ignores_attention_cap"))
      attention.cap = NumberOrDefault(read, "attn_logit_softcapping", 0);
  }
  if (read.Trait("unscaled_attention")) attention.scale = 1;
  if (feed.clamped) {
    feed.gate_limit = NumberOrDefault(read, "swiglu_limit", 0);
    feed.gate_slope = NumberOrDefault(read, "swiglu_alpha", 1);
  }
  if (!read.Trait("multipliers")) return;
  attention.scale = NumberOrDefault(read, "attention_multiplier", 1);
  model.embedding_scale = NumberOrDefault(read, "embedding_multiplier", 1);
  model.usual_block.residual_scale = NumberOrDefault(read, "residual_multiplier", 1);
  model.logit_scale = 1 / NumberOrDefault(read, "logits_scaling", 1);
}

absl::Status ReadRotaries(FamilyReader& read, std::string_view name, ModelSpec& model) {
  const std::vector<int64_t> listed = read.Ints("no_rope_layers", 0, 1);  // 1 means that it has.
  int64_t interval = IntOr(read.family()["traits"]["no_rope_layer_interval"], 0);
  if (interval > 0) interval = read.Int("no_rope_layer_interval", 1).value_or(interval);
  for (int64_t i = 0; i < std::ssize(model.decoder); ++i) {
    Block& block = model.decoder[i];
    if (block.roles.Has(TensorRole::kAttentionOutput) &&
        (i < std::ssize(listed) ? listed[i] == 1 : interval == 0 || (i + 1) % interval != 0))
      RETURN_IF_ERROR(ReadRotary(read, name, block.attention, model));
  }
  return absl::OkStatus();
}

// Gives each block what was read into the usual one, and what its family says of all.
void SpreadOverBlocks(FamilyReader& read, ModelSpec& model) {
  const Block& usual = model.usual_block;
  for (Tower* tower : {&model.encoder, &model.decoder}) {
    for (Block& block : *tower) {
      block.attention.scale = usual.attention.scale;
      block.attention.cap = usual.attention.cap;
      block.attention.norms_values = read.Trait("norms_values");
      block.attention.fused_by_head = read.Trait("fused_by_head");
      block.feed_forward.activation = usual.feed_forward.activation;
      block.feed_forward.gate_limit = usual.feed_forward.gate_limit;
      block.feed_forward.gate_slope = usual.feed_forward.gate_slope;
      block.feed_forward.normalises_routing = read.Trait("normalises_routing");
      block.residual_scale = usual.residual_scale;
      block.is_scaled = read.Trait("scales_blocks");
    }
  }
}

// Sizes that the shape allows, and the forward pass cannot use.
void RefuseMisfits(FamilyReader& read, const ModelSpec& model) {
  for (size_t i = 0; i < model.decoder.size(); ++i) {
    const Block& block = model.decoder[i];
    const RecurrentSpec& recurrent = block.recurrent;
    if (recurrent.kind != RecurrentSpec::Kind::kNone) {
      if (recurrent.groups == 0 || recurrent.state == 0 || recurrent.heads % recurrent.groups != 0)
        read.Refuse("linear_num_key_heads", "must divide linear_num_value_heads, and have a size");
      if (block.feed_forward.activation != Activation::kSilu)
        read.Refuse("hidden_act", "must be silu with linear attention");
    } else if (KeySourceOf(model.decoder, i) > i) {
      read.Refuse("num_kv_shared_layers", Cat("leaves no keys for layer ", i));
    }
  }
  if (!model.first_extras.empty() && read.Size("vocab_size_per_layer_input") < model.vocab_size)
    read.Refuse("vocab_size_per_layer_input", "is less than vocab_size");
}

bool Runs(std::string_view model_type) { return BoolOr(FindFamily(model_type)["runs"], false); }

absl::Status RefuseOtherModels(const Json& config, std::string_view name) {
  constexpr std::string_view kWayForward =
      "; --serve or --exec hands checkpoints to another program";
  FieldReader read(config, name);
  const std::string type = read.Require("model_type").Text("model_type").value_or("");
  if (!Runs(type)) {
    std::vector<std::string> types = KnownModelTypes();
    std::erase_if(types, [](const std::string& known) { return !Runs(known); });
    read.Refuse("model_type", Cat(Quote(type), " is not one of ", Join(types, ", "), kWayForward));
  }
  if (const std::string_view text = TextOr(config["text_config"]["model_type"], type); !Runs(text))
    read.Refuse("text_config", Cat("a ", Quote(text), " tower is not supported", kWayForward));
  if (const Json& stated = config["quantization_config"];
      !stated.is_null() && stated["quant_method"] != "mxfp4") {
    read.Refuse("quantization_config",
                Cat("of quantised weights, only mxfp4 is supported", kWayForward));
  }
  for (const std::string& head : read.Texts("architectures")) {
    if (head.ends_with("Classification") || head.ends_with("QuestionAnswering") ||
        head.ends_with("EncoderModel")) {
      read.Refuse("architectures", Cat(head, " is not a language model", kWayForward));
    }
  }
  return read.status();
}

absl::Status ReadArithmetic(FamilyReader& read, std::string_view name, ModelSpec& model) {
  Block& usual = model.usual_block;
  if (model.has_encoder()) {
    ReadT5Settings(read.family()["traits"], read, model);
  } else {
    if (read.Bool("is_causal") == false) read.Refuse("is_causal", "false is not supported");
    std::string activation = read.Text("hidden_act").value_or("");
    if (activation == "gelu" && read.Trait("gelu_is_tanh")) activation = "gelu_new";
    usual.feed_forward.activation = ActivationNamed(activation, "hidden_act", read);
    usual.attention.scale = static_cast<float>(1 / std::sqrt(usual.attention.head_dim));
    if (model.learned_positions > 0) {
      ReadGpt2Settings(read, model);
    } else {
      ReadDecoderSettings(read, model);
      RETURN_IF_ERROR(ReadRotaries(read, name, model));
    }
  }
  SpreadOverBlocks(read, model);
  RefuseMisfits(read, model);
  return read.status();
}

}  // namespace

size_t KeySourceOf(const Tower& tower, size_t block) {
  const auto heads_of = [&](size_t i) {
    const AttentionSpec& attention = tower[i].attention;
    return std::tuple(attention.window, attention.kv_heads, attention.head_dim);
  };
  for (size_t i = block + 1; i-- > 0;) {
    const RoleSet& roles = tower[i].roles;
    if ((roles.Has(TensorRole::kKey) || roles.Has(TensorRole::kQueryKeyValue)) &&
        heads_of(i) == heads_of(block))
      return i;
  }
  return SIZE_MAX;
}

absl::StatusOr<ModelSpec> ParseRunnableSpec(const Json& config, std::string_view name) {
  RETURN_IF_ERROR(RefuseOtherModels(config, name));
  LanguageConfig language;
  ASSIGN_OR_RETURN(ModelSpec model, ReadShape(config, name, language));
  FieldReader ends(config["eos_token_id"].is_null() ? language.config : config, name);
  for (const int64_t token : ends.Ints("eos_token_id", 0, INT32_MAX))
    model.end_tokens.push_back(static_cast<int32_t>(token));
  RETURN_IF_ERROR(ends.status());
  FamilyReader read(language.config, language.family, name);
  RETURN_IF_ERROR(ReadArithmetic(read, name, model));
  if (FindFamily(model.model_type)["traits"]["ignores_logit_cap"] == true) model.logit_cap = 0;
  return model;
}

}  // namespace trainyard
