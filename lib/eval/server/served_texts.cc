// How ServedPredictor generates.

#include <algorithm>

#include "lib/eval/server/served_predictor.h"

namespace trainyard {
namespace {

constexpr size_t kMostServedStops = 4;  // OpenAI's limit. Any others are applied here.

// Nullopt unless the choice has the id of every token that was written.
std::optional<std::vector<Token>> WrittenTokens(const Json& choice) {
  Json ids = choice["token_ids"];
  for (const Json& token : choice["logprobs"]["content"].items()) ids.Push(token["id"]);
  if (!ids.is_array() || std::ssize(ids.items()) != IntOr(choice["usage"]["completion_tokens"], -1))
    return std::nullopt;
  std::vector<Token> tokens;
  for (const Json& id : ids.items()) {
    if (IntOr(id, -1) < 0 || id.as_int() > INT32_MAX) return std::nullopt;
    tokens.push_back(static_cast<Token>(id.as_int()));
  }
  return tokens;
}

}  // namespace

std::vector<std::string> ServedPredictor::RulesNotFollowed(const DecodingRules& rules) const {
  std::vector<std::string> keys;
  for (const auto& [key, value] : rules.followed.members()) {
    // SGLang's penalty spares the prompt's tokens, and llama-cpp-python's all but the last 64.
    const bool has_penalty = model_.engine == Engine::kVllm || model_.engine == Engine::kLlamaCpp;
    const bool has_minimum = model_.engine == Engine::kVllm || model_.engine == Engine::kSglang;
    if (key == "repetition_penalty" ? !has_penalty : !has_minimum || !key.starts_with("min_"))
      keys.push_back(key);
  }
  return keys;
}

Json ServedPredictor::DecodingKeys(const DecodeSettings& settings, size_t index,
                                   size_t prompt_tokens) const {
  const bool is_llama_cpp = model_.engine == Engine::kLlamaCpp;
  const bool is_llama = is_llama_cpp || model_.engine == Engine::kLlamaCppPython;
  const DecodingRules rules = settings.rules != nullptr ? *settings.rules : DecodingRules();
  Json keys = Json::Object();
  if (is_llama_cpp) {
    keys = Json::Object({{"n_probs", 1},
                         {"repeat_penalty", Json::Float32(rules.repetition_penalty)},
                         {"repeat_last_n", rules.repetition_penalty == 1 ? 0 : -1},
                         {"samplers", Json::List({"penalties", "temperature", "top_k", "top_p"})}});
  } else if (!is_llama) {
    keys = Json::Object(
        {{"return_token_ids", true}, {"stop_token_ids", Json::ListOf(settings.end_tokens)}});
  }
  if (model_.engine == Engine::kVllm)
    keys.Set("repetition_penalty", Json::Float32(rules.repetition_penalty));
  const size_t least =
      rules.min_new_tokens.value_or(rules.min_length - std::min(rules.min_length, prompt_tokens));
  if (least > 0 && (model_.engine == Engine::kVllm || model_.engine == Engine::kSglang))
    keys.Set("min_tokens", std::min(least, settings.max_new_tokens));
  if (settings.method != DecodeSettings::kSample) return keys;
  keys.Set("temperature", settings.temperature);
  keys.Set("top_k", settings.top_k > 0 ? static_cast<int64_t>(settings.top_k) : is_llama ? 0 : -1);
  keys.Set("top_p", settings.top_p);
  keys.Set("min_p", 0);
  keys.Set("seed", (Random(settings.seed).Next() ^ Random(index).Next()) >> 33);
  return keys;
}

// The text ends where it would have in our own search, which may be before the server's end.
absl::StatusOr<Generation> ServedPredictor::Write(std::span<const Token> prompt,
                                                  const DecodeSettings& settings,
                                                  const Json& keys) {
  ASSIGN_OR_RETURN(const Json choice, Complete(prompt, settings.max_new_tokens, keys));
  Generation generation = {.ended = choice["finish_reason"] == "stop"};
  if (std::optional<std::vector<Token>> tokens = WrittenTokens(choice)) {
    generation.tokens = *std::move(tokens);
  } else {
    generation.text = choice["text"].as_string();
    RETURN_IF_ERROR(tokenizer_.Encode(*generation.text, generation.tokens));
  }
  std::vector<Token>& tokens = generation.tokens;
  for (size_t count = 1; count <= tokens.size(); ++count) {
    const bool is_end =
        !generation.text && std::ranges::count(settings.end_tokens, tokens[count - 1]) > 0;
    if (!is_end && !(settings.stops && settings.stops(std::span(tokens).first(count)))) continue;
    tokens.resize(is_end ? count - 1 : count);
    generation.ended = true;
    return generation;
  }
  if (!generation.ended || keys["stop"].is_null()) return generation;
  // The server may have stopped inside a think block, where a stop text does not count.
  std::vector<Token> stopped = tokens;
  RETURN_IF_ERROR(tokenizer_.Encode(settings.stop_texts[0], stopped));
  if (settings.stops(stopped)) return generation;
  Json unstopped = keys;
  unstopped.Erase("stop");
  return Write(prompt, settings, unstopped);
}

absl::StatusOr<std::vector<Generation>> ServedPredictor::Generate(
    std::span<const std::vector<Token>> prompts, const DecodeSettings& settings,
    const BatchOptions& options) {
  std::vector<Generation> generations(prompts.size());
  RETURN_IF_ERROR(ForEach(prompts.size(), options, [&](size_t i) -> absl::Status {
    Json keys = DecodingKeys(settings, i, prompts[i].size());
    for (const std::string& stop : settings.stop_texts) {
      if (keys["stop"].items().size() < kMostServedStops) keys.Slot("stop").Push(stop);
    }
    ASSIGN_OR_RETURN(generations[i], Write(prompts[i], settings, keys));
    return absl::OkStatus();
  }));
  return generations;
}

}  // namespace trainyard
