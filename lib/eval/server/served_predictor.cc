#include "lib/eval/server/served_predictor.h"

#include <atomic>
#include <cmath>
#include <mutex>

#include "lib/json/write.h"
#include "lib/kernels/parallel.h"

namespace trainyard {
namespace {

constexpr size_t kUsualRequestsAtOnce = 32, kMostRequestsAtOnce = 512;

}  // namespace

absl::Status ServedPredictor::ForEach(size_t count, const BatchOptions& options,
                                      absl::FunctionRef<absl::Status(size_t)> each) const {
  const size_t usual = model_.slots > 0 ? model_.slots : kUsualRequestsAtOnce;
  const size_t lanes = std::min({count, kMostRequestsAtOnce,
                                 options.max_examples < INT32_MAX ? options.max_examples : usual});
  std::atomic<size_t> next = 0;
  std::mutex mutex;
  absl::Status first_error;
  const auto lane = [&](size_t, int) {
    for (size_t i = next++; i < count; i = next++) {
      const absl::Status status = each(i);
      const std::lock_guard lock(mutex);
      first_error.Update(status);
      if (!status.ok()) next = count;
      if (options.on_done) options.on_done(1);
    }
  };
  ParallelFor(lanes, lane, static_cast<int>(lanes));
  return first_error;
}

// It is sent only if the server makes the same ids of it. The server may add BOS itself.
absl::StatusOr<Json> ServedPredictor::PromptAsText(std::span<const Token> prompt) {
  for (size_t skipped = prompt[0] == tokenizer_.specials().bos ? 2 : 1; skipped-- > 0;) {
    const Json text =
        tokenizer_.Decode(prompt.subspan(skipped), Tokenizer::DecodeStyle::kEverything);
    ASSIGN_OR_RETURN(
        const Json read,
        client_.Ask("../extras/tokenize", Json::Object({{"model", model_.id}, {"input", text}})));
    if (read["tokens"] == Json::ListOf(prompt)) return text;
  }
  return InvalidError(client_.url(), ": takes only text, and makes other tokens than ours of ",
                      Quote(tokenizer_.Decode(prompt, Tokenizer::DecodeStyle::kEverything)),
                      "; llama.cpp's own server takes token ids");
}

absl::StatusOr<Json> ServedPredictor::Complete(std::span<const Token> prompt, size_t new_tokens,
                                               const Json& settings) {
  if (model_.max_positions > 0 && prompt.size() + new_tokens > model_.max_positions) {
    return LimitError(client_.url(), ": holds ", model_.max_positions,
                      " tokens, and an example needs ", prompt.size() + new_tokens,
                      "; give it more, or lower --max-input-tokens");
  }
  Json body = Json::Object({{"model", model_.id},
                            {"prompt", Json::ListOf(prompt)},
                            {"max_tokens", new_tokens},
                            {"temperature", 0},
                            {"presence_penalty", 0},
                            {"frequency_penalty", 0}});
  const bool is_llama =
      model_.engine == Engine::kLlamaCpp || model_.engine == Engine::kLlamaCppPython;
  body.Set(is_llama ? "repeat_penalty" : "repetition_penalty", 1.0);
  for (const auto& [key, value] : settings.members()) body.Set(key, value);
  if (model_.engine == Engine::kLlamaCppPython) {
    ASSIGN_OR_RETURN(Json text, PromptAsText(prompt));
    body.Set("prompt", std::move(text));
  }
  ASSIGN_OR_RETURN(Json answer, client_.Ask("completions", body));
  if (answer["choices"].items().size() != 1 || !answer["choices"].items()[0]["text"].is_string())
    return InvalidError(client_.url(), ": its answer holds no completion");
  const int64_t read = IntOr(answer["usage"]["prompt_tokens"], std::ssize(prompt));
  if (read != std::ssize(prompt)) {
    return InvalidError(client_.url(), ": was given ", prompt.size(), " tokens, and read ", read);
  }
  Json choice = std::move(answer.Slot("choices").mutable_items()[0]);
  const Json& end = choice["finish_reason"];
  if (end.is_string() && end != "stop" && end != "length")
    return InvalidError(client_.url(), ": broke off a completion: ", Describe(end));
  choice.Set("usage", answer["usage"]);
  return choice;
}

absl::StatusOr<uint64_t> ServedPredictor::Probe() {
  constexpr std::string_view kWords = "quick brown fox";
  std::vector<Token> prompt;
  RETURN_IF_ERROR(tokenizer_.EncodeWithSpecials(Cat("The ", kWords), prompt));
  if (prompt.empty()) prompt = {0};
  const bool is_llama_cpp = model_.engine == Engine::kLlamaCpp;
  Json settings = Json::Object({{"logprobs", 1}});
  settings.Set(is_llama_cpp ? "cache_prompt" : "echo", !is_llama_cpp);
  if (is_llama_cpp) {  // It fails on a text that is not UTF-8, which a young model may write.
    std::vector<Token> letter = {0};
    RETURN_IF_ERROR(tokenizer_.Encode("a", letter));
    settings.Set("logit_bias", Json::List({Json::List({letter.back(), 1e4})}));
  }
  // Text is the one prompt that llama-cpp-python's tokens cannot differ on.
  absl::StatusOr<Json> asked = model_.engine != Engine::kLlamaCppPython
                                   ? Complete(prompt, 8, settings)
                                   : client_.Ask("completions", Json::Object({{"model", model_.id},
                                                                              {"prompt", kWords},
                                                                              {"max_tokens", 8},
                                                                              {"temperature", 0},
                                                                              {"logprobs", 1}}));
  ASSIGN_OR_RETURN(Json choice, std::move(asked));
  if (!choice["choices"].items().empty()) choice = choice["choices"].items()[0];

  Json read = choice["text"];
  if (is_llama_cpp) {
    ASSIGN_OR_RETURN(
        read, client_.Ask("../detokenize",
                          Json::Object({{"model", model_.id}, {"tokens", Json::ListOf(prompt)}})));
    read = read["content"];
  }
  const auto has_words = [&](std::string_view text) {
    return text.find(kWords) != std::string_view::npos;
  };
  if (model_.engine != Engine::kOther && model_.engine != Engine::kLlamaCppPython &&
      !has_words(TextOr(read)) &&
      has_words(tokenizer_.Decode(prompt, Tokenizer::DecodeStyle::kPlain))) {
    return InvalidError(client_.url(), ": its model does not have the tokenizer ",
                        tokenizer_.path(), "; name the right one with --tokenizer");
  }
  Json heard = Json::List({choice["text"]});
  const auto add = [&](const Json& score) { heard.Push(std::round(NumberOr(score, 1) * 1000)); };
  for (const Json& score : choice["logprobs"]["token_logprobs"].items()) add(score);
  for (const Json& token : choice["logprobs"]["content"].items()) add(token["logprob"]);
  return HashJson(heard);
}

}  // namespace trainyard
