#pragma once

// Where the assistant's turns are in a rendering whose template does not mark them.

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "lib/text/chat/turn_contents.h"
#include "lib/text/tokenizer/tokenizer.h"

namespace trainyard {

// In bytes. The header ends at `head`. From there to `begin` is what the generation prompt writes
// for the model, such as an empty think block. `end` is after the end token.
struct AnswerPlace {
  size_t turn, head, begin, end;
};

// It learns from a few small conversations what a template writes between turns. An answer is then
// all from the generation prompt to the last end token before the next turn's content, so that its
// thoughts and calls are found however they are written.
class AnswerFinder {
 public:
  AnswerFinder() = default;
  AnswerFinder(const Tokenizer& tokenizer, TurnRenderer render_turns);

  // One for each of the assistant's turns that `text` shows.
  std::vector<AnswerPlace> Find(const Json& turns, std::string_view text,
                                TurnRenderer render) const;

  std::string_view EnderOf(std::string_view answer) const;  // The token that it ends with, if any.
  // The token that would end it, in a template where only the next turn's start does; else empty.
  std::string_view EnderFromNextTurn(const Json& answer) const;
  // The empty think block that the generation prompt writes after a question, if it does.
  std::string_view PromptedThought() const;

  bool prompt_ends_thought() const { return user_.prompt.find("</think>") != std::string::npos; }

  std::optional<Token> end_token() const { return end_token_; }
  // What stands between a turn's reasoning_content and its content; empty if that is not shown.
  const std::string& thought_end() const { return thought_end_; }
  // Whether an answer is written otherwise once another question follows it.
  bool rewrites_history() const { return rewrites_history_; }

 private:
  // What is between an answer and the content of a user's turn, or of a tool's.
  struct Border {
    std::string header, prompt;  // Before the answer; the prompt starts with the header.
    std::string opener;          // After the answer and its end token.
  };

  void LearnFromQuestions(const Tokenizer& tokenizer, TurnRenderer render);
  void LearnFromCalls(const Tokenizer& tokenizer, TurnRenderer render);
  const Border& BorderOf(const Json& turn) const { return turn["role"] == "tool" ? tool_ : user_; }
  size_t EndIn(std::string_view region, std::string_view opener) const;

  Border user_, tool_;
  std::string joint_;  // Between two answers in a row.
  std::vector<std::string> enders_;
  std::string thought_end_;
  std::optional<Token> end_token_;
  bool rewrites_history_ = false, is_ended_by_next_ = false;
};

size_t SharedBytes(std::string_view a, std::string_view b);  // At their starts.
size_t SharedEndBytes(std::string_view a, std::string_view b);

}  // namespace trainyard
