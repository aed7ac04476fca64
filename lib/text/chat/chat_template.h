#pragma once

#include <optional>
#include <string>
#include <vector>

#include "lib/text/chat/answer_finder.h"
#include "lib/text/chat/trl_variants.h"
#include "lib/text/jinja/jinja.h"
#include "lib/text/tokenizer/tokenizer.h"

namespace trainyard {

struct TokenSpan {
  size_t begin, end;
  bool operator==(const TokenSpan&) const = default;
};

// A conversation as a trainer sees it.
struct ChatSample {
  std::string text;
  std::vector<Token> ids;  // As apply_chat_template gives them: nothing is added around the text.
  std::vector<TokenSpan> answers;
};

// A model's own way of writing conversations. Any number of threads may use one at once.
//
// A conversation is {"messages": [...]} with any other variables of the template, as
// AddRowVariables gives them. If the template refuses one, the error is Aborted.
class ChatTemplate {
 public:
  // What the answers are in a template that has no {% generation %} to mark them.
  enum class Answers {
    kNotWanted,
    kTurns,  // From the generation prompt through the end token.
    // As in the variant that TRL swaps in for assistant_only_loss, which may also replace the
    // template's own marks. See trl_variants.yaml.
    kAsTrlMarks,
  };

  // From `file` if that is not empty; else from chat_template.jinja or tokenizer_config.json in the
  // tokenizer's folder, and NotFound if neither has one. Borrows `tokenizer`. `variables` are
  // those that a conversation need not set.
  static absl::StatusOr<ChatTemplate> Load(FileSystem& files, const Tokenizer& tokenizer,
                                           const std::string& file = "",
                                           const Json& variables = {});
  static absl::StatusOr<ChatTemplate> Parse(std::string_view source, const std::string& name,
                                            const Tokenizer& tokenizer, const Json& variables);

  // The text. It adds the template's own variables to `conversation`.
  absl::StatusOr<std::string> Render(Json& conversation, bool add_generation_prompt) const;

  absl::StatusOr<ChatSample> Encode(Json conversation, Answers wanted = Answers::kTurns) const;

  const JinjaTemplate& jinja() const { return jinja_; }
  bool marks_answers() const { return jinja_.has_generation_blocks(); }
  bool has_trl_variant() const { return trl_variant_.has_value(); }
  // The token that follows an answer, if there is one.
  std::optional<Token> end_token() const { return finder_.end_token(); }
  const std::string& thought_end() const { return finder_.thought_end(); }

  uint64_t fingerprint() const { return fingerprint_; }

 private:
  ChatTemplate() = default;
  absl::StatusOr<Rendering> RenderMarked(Json& conversation, bool add_generation_prompt) const;
  // `conversation` with other turns; empty if the template refuses them.
  std::string RenderOther(Json& conversation, Json turns, bool add_generation_prompt) const;
  void FindAnswers(Json& conversation, bool has_own_variables, Answers wanted,
                   Rendering& rendering) const;
  void MarkAsTrl(const Json& turns, const AnswerFinder& finder, TurnRenderer render,
                 Rendering& rendering) const;

  const Tokenizer* tokenizer_ = nullptr;
  JinjaTemplate jinja_;
  std::optional<JinjaTemplate> for_tools_;  // Some models have a second template for those.
  Json variables_;                          // bos_token and the like.
  AnswerFinder finder_;
  std::optional<TrlVariant> trl_variant_;
  uint64_t fingerprint_ = 0;
};

}  // namespace trainyard
