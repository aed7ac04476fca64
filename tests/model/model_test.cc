#include <cmath>

#include "lib/model/model_files.h"
#include "lib/model/positions.h"
#include "lib/model/tensor_names.h"
#include "lib/model/transformer.h"
#include "lib/model/weight_reader.h"
#include "tests/support/json.h"
#include "tests/support/memory_file_system.h"

namespace trainyard {
namespace {

// A fixture model on a store with no rename or mapping, at "m".
struct StoredModel {
  explicit StoredModel(const std::string& name) { files.CopyIn("testdata/" + name, "m"); }

  absl::StatusOr<std::unique_ptr<Model>> Load(const OpenOptions& options = {}) {
    ASSIGN_OR_RETURN(ModelFiles opened, ModelFiles::Open(files, "m", options));
    return opened.Load({});
  }

  MemoryFileSystem files;
};

std::vector<float> WeightsOfOutput(const PackedMatrix& matrix, size_t output) {
  std::vector<float> weights(matrix.inputs());
  matrix.CopyOutput(output, weights.data());
  return weights;
}

}  // namespace

TEST_CASE("position buckets start where T5's do", "[model]") {
  const auto starts = [](bool bidirectional) {
    std::vector<int> found;
    for (int n = bidirectional ? 8 : 16; n < 300; ++n) {
      if (RelativeBucket(-n, bidirectional, 32, 128) !=
          RelativeBucket(1 - n, bidirectional, 32, 128))
        found.push_back(n);
    }
    return found;
  };
  CHECK(starts(true) == std::vector{8, 12, 16, 23, 32, 46, 64, 91});
  CHECK(starts(false) ==
        std::vector{16, 19, 21, 24, 27, 31, 35, 40, 46, 52, 59, 67, 77, 87, 99, 113});
  CHECK(RelativeBucket(3, true, 32, 128) == 19);
}

TEST_CASE("restoring in a narrow type rounds to the nearest, ties to even", "[model]") {
  CHECK(RoundTo(Dtype::kBfloat16, 1 + 0x1p-8F) == 1);
  CHECK(RoundTo(Dtype::kBfloat16, 1 + 3 * 0x1p-8F) == 1 + 0x1p-6F);
  CHECK(RoundTo(Dtype::kFloat16, 0.1F) == 0.0999755859375F);
  CHECK(RoundTo(Dtype::kFloat16, 0x1.8p-24F) == 0x1p-23F);
  CHECK(RoundTo(Dtype::kFloat16, -65520) == -INFINITY);
}

TEST_CASE("a sequence gets the same bits however it is fed or forked", "[model]") {
  StoredModel stored(GENERATE("models/mistral", "families/qwen3_5_moe_text", "families/gemma4_text",
                              "families/gpt_oss"));
  const std::unique_ptr<Model> model = Must(stored.Load());
  Transformer transformer(*model);
  const auto last_row = [&](Sequence& sequence, std::span<const Token> tokens) {
    const Transformer::Feed feed = {&sequence, tokens, 1};
    const Rows hidden = transformer.Decode({&feed, 1});
    return std::vector<float>(hidden[0], hidden[0] + hidden.width);
  };
  std::vector<Token> tokens(900);  // More than one pass takes.
  for (size_t i = 0; i < tokens.size(); ++i) tokens[i] = static_cast<Token>(i * 37 % 421);
  {
    Sequence whole, parts;
    const std::vector<float> want = last_row(whole, tokens);
    last_row(parts, std::span(tokens).first(898));
    Sequence fork = parts;
    last_row(parts, std::span(tokens).subspan(898, 1));
    CHECK(last_row(fork, std::vector<Token>{5, 6}) !=
          want);  // It wrote to the page that they shared.
    CHECK(last_row(parts, std::span(tokens).last(1)) == want);
  }
  CHECK(transformer.pages_in_use() == 0);
}

TEST_CASE("what we would not compute exactly is refused by name", "[model]") {
  const auto refusal = [](std::string_view config) {
    return Outcome(ParseRunnableSpec(JsonOf(config), "c"));
  };
  CHECK(refusal(R"({"model_type":"bloom"})")
            .starts_with("c:1: model_type: \"bloom\" is not one of llama, "));
  CHECK(refusal(R"({"model_type":"llama","rope_scaling":{"type":"axial"}})")
            .starts_with("c: rope_type: \"axial\" is not one of default, "));
  CHECK(refusal(R"({"model_type":"phi3","rope_scaling":{"type":"su","short_factor":[1]}})") ==
        "c:1: short_factor: must list 48 numbers above 0");
  CHECK(refusal(R"({"model_type":"mistral3","text_config":{"model_type":"nemotron"}})")
            .starts_with("c:1: text_config: a \"nemotron\" tower is not supported"));
  CHECK(refusal(R"({"model_type":"gemma4_text","num_kv_shared_layers":26})") ==
        "c:1: num_kv_shared_layers: leaves no keys for layer 5");
  CHECK(refusal(R"({"model_type":"gpt2","scale_attn_by_inverse_layer_idx":true})") ==
        "c:1: scale_attn_by_inverse_layer_idx: is not supported");
  CHECK(refusal(R"({"model_type":"llama","hidden_act":"mish"})") ==
        "c:1: hidden_act: the activation \"mish\" is not supported");
}

TEST_CASE("YaRN extends the context that a config leaves as it was", "[model]") {
  const Json config = JsonOf(R"({"model_type":"qwen3","max_position_embeddings":40960,
      "rope_scaling":{"rope_type":"yarn","factor":4,"original_max_position_embeddings":32768}})");
  CHECK(Must(ParseRunnableSpec(config, "c")).max_positions == 131072);
}

TEST_CASE("a wrong shape, a missing weight and a NaN are each named", "[model]") {
  StoredModel stored("models/llama3");
  CHECK(Outcome(stored.Load({.config = JsonOf(R"({"intermediate_size":21})")})) ==
        "m: tensor \"model.layers.0.mlp.gate_proj.weight\" has shape [20, 12] where the model's "
        "config needs [21, 12]");
  CHECK(Outcome(stored.Load({.config = JsonOf(R"({"num_hidden_layers":3})")})) ==
        "m: tensor \"model.layers.2.input_layernorm.weight\" is missing");
  CHECK(Outcome(stored.Load({.config = JsonOf(R"({"num_hidden_layers":1})")})) ==
        "m: holds \"model.layers.1.input_layernorm.weight\", for which its config has no place");
  std::string bytes = Must(stored.files.ReadFile("m/model.safetensors", 1 << 20));
  bytes.replace(bytes.size() - 2, 2, "\xC0\x7F");
  stored.files.Put("m/model.safetensors", bytes);
  CHECK(Outcome(stored.Load()) ==
        "m: tensor \"model.norm.weight\" holds NaN at element 11; did the run diverge?");
}

TEST_CASE("an assignment map renames weights, and what it skips can be drawn afresh", "[model]") {
  StoredModel stored("models/t5x");
  const std::unique_ptr<Model> plain = Must(stored.Load());
  const RestoreOptions::Rule swap = {"target/encoder/layers_1/(.*)",
                                     R"(target/encoder/layers_0/\1)"};
  const std::unique_ptr<Model> swapped = Must(stored.Load({.restore = {{swap, {"state.*"}}}}));
  CHECK(WeightsOfOutput(swapped->encoder.layers[1].down, 3) ==
        WeightsOfOutput(plain->encoder.layers[0].down, 3));
  CHECK(Outcome(stored.Load({.restore = {{{"layers_1"}}}})) ==
        "m: assignment_map: \"layers_1\" matches no weight");

  const RestoreOptions::Rule skip = {".*logits_dense.*"};
  CHECK(Outcome(stored.Load({.restore = {{skip}}})) ==
        "m: tensor \"target.decoder.logits_dense.kernel\" is missing");
  const auto drawn = [&](uint64_t seed) {
    const std::unique_ptr<Model> model = Must(stored.Load({.restore = {{skip}, seed}}));
    double squares = 0;
    for (size_t token = 0; token < 270; ++token) {
      for (const float weight : WeightsOfOutput(model->head, token)) squares += weight * weight;
    }
    return squares / (270 * 12);
  };
  CHECK(drawn(1) == Approx(1.0 / 12).epsilon(0.1));  // The variance is one over the inputs.
  CHECK(drawn(1) != drawn(2));
}

TEST_CASE("an adapter needs its own base", "[model]") {
  StoredModel stored("models/gpt2-lora");
  stored.files.CopyIn("testdata/models/llama3", "other");
  CHECK(Outcome(stored.Load()).ends_with("name its base with --base-model"));
  CHECK(Outcome(stored.Load({.base_model = "other"}))
            .ends_with("belongs to no part of the base model; is it the right base?"));
}

TEST_CASE("a run's adapters share their base until its files change", "[model]") {
  StoredModel stored("families/lora-experts");
  stored.files.CopyIn("testdata/families/mixtral", "base");
  const OpenOptions options = {.base_model = "base"};
  const auto router = [](const std::unique_ptr<Model>& model) {
    return model->decoder.layers[0].router.panels().data;
  };
  const std::unique_ptr<Model> first = Must(stored.Load(options));
  CHECK(router(Must(stored.Load(options))) == router(first));
  std::string bytes = Must(stored.files.ReadFile("base/model.safetensors", 1 << 20));
  bytes[bytes.size() - 2] ^= 1;
  stored.files.Put("base/model.safetensors", bytes);
  CHECK(router(Must(stored.Load(options))) != router(first));
}

TEST_CASE("wrappers and holders leave a tensor's plain name", "[model]") {
  for (const char* name : {"module.model.layers.0._checkpoint_wrapped_module.mlp.gate.weight",
                           "_orig_mod.language_model.model.layers.0.block_sparse_moe.gate.weight",
                           "state_dict.model.model.language_model.layers.0.mlp.gate.weight"})
    CHECK(PlainName(name) == "layers.0.mlp.gate.weight");
  CHECK(PlainName("model.vision_tower.model.norm") == "vision_tower.model.norm");
}

}  // namespace trainyard
