#pragma once

// Scores and texts from a server's completions route. What each engine does was read from vLLM
// 0.36, SGLang 1.0, llama.cpp b6191 to b9222, and llama-cpp-python 0.3.16:
//
//                     prompt   scores                            what it wrote
//   vLLM, SGLang      ids      echoed with the prompt            ids, under return_token_ids
//   llama.cpp         ids      only of a token that it writes    ids, with the log-probabilities
//   llama-cpp-python  text     echoed, but right only after BOS  text

#include "lib/eval/predictor.h"
#include "lib/eval/server/client.h"

namespace trainyard {

class ServedPredictor : public Predictor {
 public:
  // Borrows `client` and `tokenizer`.
  ServedPredictor(ServerClient& client, ServedModel model, const Tokenizer& tokenizer)
      : client_(client), model_(std::move(model)), tokenizer_(tokenizer) {}

  const ServedModel& model() const { return model_; }

  // A hash of what it makes of one sentence, by which other weights under the same name are told
  // apart. An error if it reads our ids as other words.
  absl::StatusOr<uint64_t> Probe();

  // Those of the rules' keys that it cannot be asked to follow.
  std::vector<std::string> RulesNotFollowed(const DecodingRules& rules) const;

  // Scores lack what only training metrics need.
  absl::StatusOr<Scores> Score(std::span<const ScoreRequest> requests,
                               const BatchOptions& options) override;
  absl::StatusOr<std::vector<Generation>> Generate(std::span<const std::vector<Token>> prompts,
                                                   const DecodeSettings& settings,
                                                   const BatchOptions& options) override;

 private:
  // Each runs on one of a few threads. The first error ends them all.
  absl::Status ForEach(size_t count, const BatchOptions& options,
                       absl::FunctionRef<absl::Status(size_t)> each) const;
  // The answer's one choice, with its `usage`. Keys that `settings` lacks are those of greedy
  // decoding, since servers have defaults of their own.
  absl::StatusOr<Json> Complete(std::span<const Token> prompt, size_t new_tokens,
                                const Json& settings);
  absl::StatusOr<Json> PromptAsText(std::span<const Token> prompt);

  // In served_scores.cc.
  absl::StatusOr<trainyard::Score> ScoreByEcho(const ScoreRequest::Text& text);
  absl::StatusOr<trainyard::Score> ScoreByForcing(std::span<const Token> before, Token token);
  absl::Status CannotScore(std::string_view why) const;

  // In served_texts.cc.
  Json DecodingKeys(const DecodeSettings& settings, size_t index, size_t prompt_tokens) const;
  absl::StatusOr<Generation> Write(std::span<const Token> prompt, const DecodeSettings& settings,
                                   const Json& keys);

  ServerClient& client_;
  ServedModel model_;
  const Tokenizer& tokenizer_;
};

}  // namespace trainyard
