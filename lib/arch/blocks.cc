// Reads the blocks of a model's towers.

#include <algorithm>

#include "lib/arch/families.h"
#include "lib/arch/formulas.h"
#include "lib/json/paths.h"

namespace trainyard {
namespace {

constexpr int64_t kMaxLayers = 4096;
constexpr int64_t kMaxExperts = 4096;

void ReadLatent(FamilyReader& read, AttentionSpec& attention) {
  attention.latent_rank = read.Size("kv_lora_rank");
  if (attention.latent_rank == 0) return;
  attention.query_rank = read.Size("q_lora_rank");
  attention.shared_key_dim = read.Size("qk_rope_head_dim");
  attention.head_dim = read.Width("qk_nope_head_dim", 1) + attention.shared_key_dim;
  attention.value_dim = read.Width("v_head_dim", attention.head_dim);
  attention.kv_heads = attention.heads;
}

AttentionSpec ReadAttention(FamilyReader& read, const ModelSpec& model) {
  AttentionSpec attention = {
      .heads = read.Width("num_attention_heads", 1),
      .window = static_cast<size_t>(read.Holds("slides") ? read.Int("window", 0).value_or(0) : 0),
      .qkv_bias = read.Trait("qkv_bias"),
      .output_bias = read.Trait("output_bias"),
      .wide_norms = read.Trait("wide_qk_norm"),
      .gated = read.Trait("gated_attention"),
      .rotates_part = read.Trait("rotates_part"),
      .capped = read.AnyPositive({"attn_logit_softcapping"}),
      .dropout = read.AnyPositive({"dropout_rate", "attn_pdrop", "attention_dropout"}),
      .float32_softmax = model.kind == ModelKind::kDecoder && !read.Trait("narrow_softmax")};
  attention.kv_heads = read.Width("num_key_value_heads", attention.heads);
  attention.value_dim = attention.head_dim =
      read.Width("head_dim", model.hidden_size / attention.heads);
  if (read.Trait("fused_by_head")) {
    attention.kv_heads = attention.heads;
    attention.value_dim = attention.head_dim = model.hidden_size / attention.heads;
  }
  if (read.Trait("multi_query") && !read.Bool("new_decoder_architecture").value_or(false)) {
    attention.kv_heads = read.Bool("multi_query").value_or(false) ? 1 : attention.heads;
  }
  if (!read.family()["layer"]["latent"].is_null()) ReadLatent(read, attention);
  if (attention.head_dim == 0) read.Refuse("num_attention_heads", "is more than hidden_size");
  if (attention.heads % attention.kv_heads != 0) {
    read.Refuse("num_key_value_heads",
                Cat(attention.kv_heads, " does not divide ", attention.heads, " heads"));
  }
  return attention;
}

RecurrentSpec ReadRecurrent(FamilyReader& read) {
  using enum RecurrentSpec::Kind;
  const Json& kind = read.family()["traits"]["recurrent"];
  if (kind.is_null() || !read.Holds("recurrent")) return {};
  return {.kind = kind == "gated_delta"      ? kGatedDelta
                  : kind == "state_space"    ? kStateSpace
                  : kind == "selective_scan" ? kSelectiveScan
                                             : kShortConvolution,
          .heads = read.Width("recurrent_heads", 1),
          .head_dim = read.Width("recurrent_head_dim", 1),
          .groups = read.Size("recurrent_groups"),
          .state = read.Size("recurrent_state"),
          .inputs = read.Width("recurrent_inputs", 1),
          .norm_width = read.Size("recurrent_norm"),
          .kernel = read.Width("conv_kernel", 1),
          .chunk = read.Width("chunk_size", 64),
          .input_bias = read.Trait("recurrent_bias"),
          .output_bias = read.Trait("recurrent_output_bias"),
          .convolution_bias = read.Trait("conv_bias")};
}

FeedForwardSpec ReadFeedForward(FamilyReader& read, const ModelSpec& model) {
  const Json& config = read.config();
  FeedForwardSpec feed = {
      .width =
          read.Width("intermediate_size", read.Width("expansion_ratio", 4) * model.hidden_size),
      .gated = model.kind == ModelKind::kEncoderDecoder
                   ? read.Text("feed_forward_proj").value_or("").starts_with("gated")
                   : read.Trait("gated_mlp"),
      .bias = read.Trait("mlp_bias"),
      .dropout = read.AnyPositive({"dropout_rate"})};
  if (read.Trait("width_counts_gate")) feed.width /= 2;
  using enum FeedForwardSpec::Keeps;
  const std::string_view name = TextOr(config["feed_forward_proj"], TextOr(config["hidden_act"]));
  if (name.ends_with("relu") || name == "relu2") feed.activation_keeps = kOutput;
  if (name == "relu2") feed.squared = true;
  if (name == "quick_gelu") feed.activation_keeps = kInputAndSigmoid;
  if (name == "gelu_new" || name == "gated-gelu" || name == "gelu_fast" || name == "xielu")
    feed.activation_keeps = kEachStep;
  if (read.family()["layer"]["router"].is_null() || !read.Holds("routed")) return feed;
  feed.experts = read.Int("num_local_experts", 1, kMaxExperts).value_or(1);
  feed.experts_per_token = read.Int("num_experts_per_tok", 1, feed.experts).value_or(1);
  feed.expert_width = read.Width("moe_intermediate_size", feed.width);
  feed.expert_inputs = read.Width("moe_latent_size", model.hidden_size);
  feed.shared_expert_width = read.Size("shared_expert_intermediate_size");
  feed.expert_bias = read.Trait("expert_bias");
  feed.clamped = read.Trait("clamped_gate");
  feed.float32_router = read.Trait("float32_router");
  feed.linear_router = read.Trait("linear_router");
  feed.runs_every_expert = read.Trait("runs_every_expert");
  return feed;
}

// `config` has one layer's own values over the model's.
absl::StatusOr<Block> ReadBlock(const Json& config, const Json& family, std::string_view name,
                                const ModelSpec& model) {
  FamilyReader read(config, family, name);
  Block block = {
      .attention = ReadAttention(read, model),
      .recurrent = ReadRecurrent(read),
      .feed_forward = ReadFeedForward(read, model),
      .parallel = read.Trait("parallel_block"),
      .residual_dropout = read.AnyPositive({"dropout_rate", "resid_pdrop", "hidden_dropout"})};
  const FeedForwardSpec& feed = block.feed_forward;
  const auto widest =
      static_cast<double>(std::max({block.attention.heads * block.attention.head_dim, feed.width,
                                    feed.experts * feed.expert_width, block.recurrent.width()}));
  const auto inputs = static_cast<double>(
      std::max({model.hidden_size, feed.expert_inputs, block.attention.latent_rank,
                block.attention.query_rank, block.recurrent.kernel}));
  if (widest * inputs * NumberOr(config["num_hidden_layers"], 1) > 1e15 ||
      block.attention.heads * block.attention.value_dim > 1 << 30 ||
      block.recurrent.groups * block.recurrent.state > 1 << 30) {
    read.Refuse("hidden_size", "the model is over the limit of 10^15 parameters");
  }
  block.roles = RolesOfBlock(read, block);
  RETURN_IF_ERROR(read.status());
  ASSIGN_OR_RETURN(block.extras, At(name, ListExtras(family["extras"]["layer"], config)));
  return block;
}

absl::StatusOr<Tower> ReadTower(const Json& config, const Json& family, std::string_view name,
                                int64_t count, const ModelSpec& model) {
  ASSIGN_OR_RETURN(const Json layers, At(name, DescribeLayers(family["each"], config, count)));
  Tower tower;
  for (const Json& layer : layers.items()) {
    const size_t first = std::ranges::find(layers.items(), layer) - layers.items().begin();
    if (first < tower.size()) {
      tower.push_back(Block(tower[first]));
    } else {
      Json own = config;
      Overlay(own, layer);
      ASSIGN_OR_RETURN(tower.emplace_back(), ReadBlock(own, family, name, model));
    }
    if (tower.size() > 1 && !model.bias_in_every_block)
      tower.back().roles.Set(TensorRole::kRelativeBias, false);
  }
  return tower;
}

}  // namespace

absl::Status ReadTowers(FamilyReader& read, std::string_view name, ModelSpec& model) {
  const int64_t layers = read.Int("num_hidden_layers", 1, kMaxLayers).value_or(1);
  const int64_t decoder_layers = read.Int("num_decoder_layers", 1, kMaxLayers).value_or(layers);
  RETURN_IF_ERROR(read.status());
  Tower& first = model.kind == ModelKind::kDecoder ? model.decoder : model.encoder;
  ASSIGN_OR_RETURN(first, ReadTower(read.config(), read.family(), name, layers, model));
  if (model.kind == ModelKind::kEncoderDecoder) {
    Json family = read.family();
    family.Slot("each").Set("crosses", "true");
    ASSIGN_OR_RETURN(model.decoder, ReadTower(read.config(), family, name, decoder_layers, model));
  }
  model.usual_block = first.front();
  model.stated_kv_heads = read.Width("num_key_value_heads", model.usual_block.attention.heads);
  return read.status();
}

}  // namespace trainyard
