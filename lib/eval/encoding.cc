#include "lib/eval/encoding.h"

#include <algorithm>

#include "lib/base/hash.h"
#include "lib/eval/metrics/metrics.h"
#include "lib/kernels/parallel.h"
#include "lib/samples/special_tokens.h"
#include "lib/text/chat/conversation.h"
#include "lib/text/tokenizer/normalizer.h"

namespace trainyard {
namespace {

constexpr size_t kDefaultNewTokens = 256;
constexpr size_t kMaxEncoderTokens = 16384;  // Attention's time grows with the square.

struct EncodedExample {
  std::string input;
  std::vector<Token> prompt;
  std::vector<ScoreRequest> requests;
  bool truncated = false;
  absl::Status status;
};

class ExampleEncoder {
 public:
  ExampleEncoder(const Task& task, const TextTools& tools, const TokenRules& rules)
      : task_(task),
        tokenizer_(tools.tokenizer),
        chat_(tools.chat),
        trainer_(tools.trainer),
        rules_(rules) {
    const size_t positions =
        rules.has_encoder || rules.max_positions == 0 ? SIZE_MAX / 2 : rules.max_positions;
    max_input_ = std::min<size_t>(
        IntOr(task["max_input_tokens"], rules.has_encoder ? kMaxEncoderTokens : INT64_MAX),
        positions);
    max_new_ = IntOr(task["max_new_tokens"],
                     static_cast<int64_t>(std::min(kDefaultNewTokens, (positions + 1) / 2)));
    max_prompt_ = std::min(max_input_, positions - std::min(positions, max_new_));
    max_target_ = IntOr(task["max_new_tokens"], kMaxEncoderTokens);
  }

  size_t max_new_tokens() const { return max_new_; }
  size_t max_prompt_tokens() const { return max_prompt_; }

  EncodedExample Encode(const Example& example) const {
    if (task_.harness && task_.type != TaskType::kPerplexity) return EncodeAsHarness(example);
    EncodedExample out = {example.input};
    if (chat_ != nullptr) {
      Json conversation = ConversationOf(example, {});
      absl::StatusOr<std::string> prompt = chat_->Render(conversation, true);
      if (!prompt.ok()) return {.status = prompt.status()};
      out.input = *std::move(prompt);
    }
    if (task_.type == TaskType::kPerplexity) {
      AddRollingWindows(out.input, out);
      return out;
    }
    if (task_.type == TaskType::kGenerate) out.prompt = Prompt(out.input, out);
    if (!NeedsScores(task_)) return out;
    if (AddAsTrained(example, out)) return out;
    ScoreRequest& request = out.requests.emplace_back();
    if (rules_.has_encoder) request.encoder_input = Closed(out.input, max_input_, out);
    for (const std::string& text :
         example.choices.empty() ? std::span(example.references).first(1) : example.choices) {
      request.texts.push_back(
          rules_.has_encoder ? AsTarget(text, out)
          : chat_ != nullptr ? AsAnswer(example, text, out)
          : example.is_completion
              ? AsCompletion(text, out)
              : AsContinuation(out.input, Cat(GapBefore(example, text), text), out));
    }
    if (example.earlier_answers && !rules_.has_encoder) AddEarlierAnswers(example, out);
    return WithChoicesAlone(example, std::move(out));
  }

 private:
  // False if there is no trainer, or it would not take this row.
  bool AddAsTrained(const Example& example, EncodedExample& out) const {
    if (trainer_ == nullptr || rules_.has_encoder ||
        (example.answer.is_null() && !example.is_completion))
      return false;
    const absl::StatusOr<TokenSequence> trained = trainer_->Of(example.row);
    if (absl::IsInvalidArgument(trained.status())) return false;
    out.status.Update(trained.status());
    if (trained.ok()) AddSpans(trained->ids, trained->loss, out);
    return true;
  }

  void AddEarlierAnswers(const Example& example, EncodedExample& out) const {
    absl::StatusOr<ChatSample> sample = chat_->Encode(ConversationOf(example, example.answer));
    if (!sample.ok() || sample->answers.empty()) return;
    sample->answers.pop_back();
    const size_t added = Start(false, sample->ids);
    for (TokenSpan& span : sample->answers) span = {span.begin + added, span.end + added};
    AddSpans(sample->ids, sample->answers, out);
  }

  // Each is scored after all that comes before it. Nothing predicts the first token.
  void AddSpans(std::span<const Token> ids, const TokenSpans& spans, EncodedExample& out) const {
    for (const auto& [begin, end] : spans) {
      const size_t given = std::max<size_t>(begin, 1);
      if (given < end)
        out.requests.push_back({.texts = {Fitted({ids.begin(), ids.begin() + end}, given, out)}});
    }
  }

  // There, a chat is only a way to write the input: no end token is scored, by any kind of model.
  EncodedExample EncodeAsHarness(const Example& example) const {
    EncodedExample out;
    out.input = InputText(example, {example.input, example.turns}, out);
    if (task_.type == TaskType::kGenerate) out.prompt = Prompt(out.input, out);
    if (!NeedsScores(task_)) return out;
    if (rules_.has_encoder && !example.choice_inputs.empty())
      return {.status = UnsupportedError("choices that are inputs need a decoder")};
    ScoreRequest& request = out.requests.emplace_back();
    const std::string_view context = StripRight(out.input);
    if (rules_.has_encoder) request.encoder_input = Closed(context, max_input_, out);
    for (const Example::Input& input : example.choice_inputs) {
      request.texts.push_back(AsContinuation(InputText(example, input, out),
                                             Cat(GapBefore(example, ""), example.ending), out));
    }
    if (!request.texts.empty()) return WithChoicesAlone(example, std::move(out));
    for (const std::string& text :
         example.choices.empty() ? std::span(example.references).first(1) : example.choices) {
      const std::string target = Cat(GapBefore(example, text), text);
      request.texts.push_back(
          rules_.has_encoder ? AsContinuation("", out.input.substr(context.size()) + target, out)
                             : AsContinuation(out.input, target, out));
    }
    return WithChoicesAlone(example, std::move(out));
  }

  // A last turn by the assistant is left open. A template that refuses a system turn gets none.
  std::string InputText(const Example& example, Example::Input input, EncodedExample& out) const {
    if (chat_ == nullptr) return std::move(input.text);
    constexpr std::string_view kCut = "CUT_THE_TURN_HERE ";
    Json& last = input.turns.mutable_items().back();
    const bool is_open = last["role"] == "assistant";
    if (is_open) last.Set("content", Cat(TextOr(last["content"]), kCut));
    Json conversation = example.variables;
    conversation.Set("messages", std::move(input.turns));
    absl::StatusOr<std::string> text = chat_->Render(conversation, !is_open);
    if (absl::IsAborted(text.status())) {
      std::erase_if(conversation.Slot("messages").mutable_items(),
                    [](const Json& turn) { return turn["role"] == "system"; });
      text = chat_->Render(conversation, !is_open);
    }
    out.status.Update(text.status());
    if (!text.ok() || !is_open) return text.value_or("");
    const size_t cut = text->rfind(Trim(kCut));
    if (cut == std::string::npos)
      out.status.Update(InvalidError("the chat template does not write the answer's start"));
    const std::string_view kept = std::string_view(*text).substr(0, cut);
    return std::string(text->rfind(kCut) == cut ? kept : StripRight(kept));
  }

  // Adds each choice once more, with no input, if a metric asks for that.
  EncodedExample WithChoicesAlone(const Example& example, EncodedExample out) const {
    if (!NeedsChoicesAlone(task_)) return out;
    if (rules_.has_encoder)
      return {.status = UnsupportedError("accuracy_mutual_info needs a decoder")};
    for (const std::string& choice : example.choices)
      out.requests[0].texts.push_back(
          AsContinuation("", Cat(GapBefore(example, choice), choice), out));
    return out;
  }

  static Json ConversationOf(const Example& example, const Json& answer) {
    Json conversation = example.variables;
    conversation.Set("messages", example.turns);
    for (const Json& turn : answer.items()) conversation.Slot("messages").Push(turn);
    return conversation;
  }

  // Gives how many tokens it put before them.
  size_t Start(bool is_empty, std::vector<Token>& tokens) const {
    const bool wants =
        BoolOr(task_["add_bos"], GetsBos(tokenizer_, chat_ != nullptr && !task_.harness));
    if (!is_empty && (!wants || (!tokens.empty() && tokens[0] == rules_.start_token))) return 0;
    tokens.insert(tokens.begin(), rules_.start_token);
    return 1;
  }

  std::vector<Token> Plain(std::string_view text, EncodedExample& out) const {
    std::vector<Token> tokens;
    out.status.Update(tokenizer_.Encode(text, tokens));
    return tokens;
  }

  // T5X keeps the start of a text, and then adds EOS.
  std::vector<Token> Closed(std::string_view text, size_t limit, EncodedExample& out) const {
    std::vector<Token> tokens = Plain(text, out);
    out.truncated |= tokens.size() >= limit;
    tokens.resize(std::min(tokens.size(), limit - 1));
    tokens.push_back(rules_.end_token);
    return tokens;
  }

  // A decoder keeps the end. Returns how many tokens went.
  static size_t KeepEnd(std::vector<Token>& tokens, size_t limit, EncodedExample& out) {
    const size_t dropped = tokens.size() - std::min(tokens.size(), limit);
    tokens.erase(tokens.begin(), tokens.begin() + dropped);
    out.truncated |= dropped > 0;
    return dropped;
  }

  std::vector<Token> Prompt(std::string_view input, EncodedExample& out) const {
    if (rules_.has_encoder) return Closed(input, max_input_, out);
    std::vector<Token> tokens = Plain(input, out);
    Start(tokens.empty(), tokens);
    KeepEnd(tokens, max_prompt_, out);
    return tokens;
  }

  ScoreRequest::Text AsTarget(std::string_view target, EncodedExample& out) const {
    std::vector<Token> tokens = Closed(target, max_target_, out);
    tokens.insert(tokens.begin(), rules_.start_token);
    return {std::move(tokens), 1};
  }

  // The joined text is cut where the context's own tokens end, and the context's final white space
  // belongs to the target.
  ScoreRequest::Text AsContinuation(std::string_view context, std::string_view target,
                                    EncodedExample& out) const {
    std::vector<Token> tokens = Plain(StripRight(context), out);
    const std::vector<Token> joined = Plain(Cat(context, target), out);
    const size_t given = tokens.size();
    tokens.insert(tokens.end(), joined.begin() + std::min(given, joined.size()), joined.end());
    return Scored(std::move(tokens), given, out);
  }

  ScoreRequest::Text AsCompletion(std::string_view target, EncodedExample& out) const {
    std::vector<Token> tokens = Plain(out.input + WithEndText(tokenizer_, target), out);
    const size_t given = CommonPrefixLength(Plain(out.input, out), tokens);
    return Scored(std::move(tokens), given, out);
  }

  // The last answer of the conversation as the template renders it, and so as it was trained on.
  ScoreRequest::Text AsAnswer(const Example& example, std::string_view target,
                              EncodedExample& out) const {
    const Json answer =
        example.answer.is_null() ? Json::List({ChatTurn("assistant", target)}) : example.answer;
    absl::StatusOr<ChatSample> sample = chat_->Encode(ConversationOf(example, answer));
    out.status.Update(sample.status());
    if (!sample.ok()) return {};
    size_t given = CommonPrefixLength(Plain(out.input, out), sample->ids);
    if (!example.is_completion && !sample->answers.empty()) {
      given = std::max(given, sample->answers.back().begin);
      sample->ids.resize(sample->answers.back().end);
    }
    if (given >= sample->ids.size())
      out.status.Update(InvalidError("the chat template does not write the answer"));
    return Scored(std::move(sample->ids), given, out);
  }

  ScoreRequest::Text Scored(std::vector<Token> tokens, size_t given, EncodedExample& out) const {
    given += Start(given == 0, tokens);
    return Fitted(std::move(tokens), given, out);
  }

  ScoreRequest::Text Fitted(std::vector<Token> tokens, size_t given, EncodedExample& out) const {
    const size_t dropped = KeepEnd(tokens, max_input_ + 1, out);
    if (dropped >= given) {
      out.status.Update(
          LimitError("the target alone is over the limit of ", max_input_, " tokens"));
    }
    return {std::move(tokens), given - std::min(dropped, given - 1)};
  }

  // Each token is scored once. The last window is filled up with earlier context. As in the
  // harness, a BOS that the tokenizer adds is one of the text's tokens, after the one that starts
  // it off.
  void AddRollingWindows(std::string_view text, EncodedExample& out) const {
    std::vector<Token> tokens = Plain(text, out);
    if (GetsBos(tokenizer_, false) && task_["add_bos"] != false) Start(false, tokens);
    tokens.insert(tokens.begin(), rules_.start_token);
    for (size_t next = 1; next < tokens.size();) {
      const size_t end = std::min(next + max_input_, tokens.size());
      const size_t begin = end - std::min(end, max_input_ + 1);
      out.requests.push_back(
          {.texts = {{{tokens.begin() + begin, tokens.begin() + end}, next - begin}}});
      next = end;
    }
  }

  const Task& task_;
  const Tokenizer& tokenizer_;
  const ChatTemplate* chat_;
  const TrainerLabels* trainer_;
  const TokenRules& rules_;
  size_t max_input_, max_new_, max_prompt_, max_target_;
};

}  // namespace

TokenRules RulesFor(const ModelSpec& config, const TextTools& tools) {
  const Token start = StartToken(tools.tokenizer, config), end = EndToken(tools.tokenizer, config);
  const auto in_vocabulary = [&](Token token) { return token < config.vocab_size ? token : 0; };
  return {tools.tokenizer.fingerprint(),
          tools.chat != nullptr ? tools.chat->fingerprint() : 0,
          tools.trainer != nullptr ? tools.trainer->fingerprint() : 0,
          config.has_encoder(),
          static_cast<size_t>(config.max_positions),
          in_vocabulary(start),
          in_vocabulary(end)};
}

absl::StatusOr<EncodedTask> EncodeTask(const Task& task, std::span<const Example> examples,
                                       const TextTools& tools, const TokenRules& rules,
                                       BadRows& refused) {
  if (task.type == TaskType::kPerplexity && rules.has_encoder) {
    return InvalidError(task.file,
                        ": the type perplexity needs a decoder; for an encoder-decoder, ",
                        "use the type score with the metric perplexity");
  }
  const ExampleEncoder encoder(task, tools, rules);
  if (task.type == TaskType::kGenerate && encoder.max_prompt_tokens() == 0) {
    return InvalidError(task.file,
                        ": max_new_tokens leaves no room for an input among the model's ",
                        rules.max_positions, " positions");
  }
  std::vector<EncodedExample> all(examples.size());
  ParallelForRanges(examples.size(), 32, [&](size_t first, size_t count) {
    for (size_t i = first; i < first + count; ++i) all[i] = encoder.Encode(examples[i]);
  });
  EncodedTask encoded = {.rules = rules, .max_new_tokens = encoder.max_new_tokens()};
  for (size_t i = 0; i < all.size(); ++i) {
    if (!all[i].status.ok()) {
      refused.Add(At(examples[i].place, all[i].status));
      continue;
    }
    encoded.inputs.push_back(std::move(all[i].input));
    if (task.type == TaskType::kGenerate) encoded.prompts.push_back(std::move(all[i].prompt));
    std::ranges::move(all[i].requests, std::back_inserter(encoded.requests));
    encoded.example_of_request.resize(encoded.requests.size(), encoded.kept.size());
    encoded.kept.push_back(i);
    encoded.truncated += all[i].truncated ? 1 : 0;
  }
  if (encoded.kept.empty() && refused.count > 0) return refused.first[0];
  return encoded;
}

uint64_t HashTokens(const EncodedTask& encoded) {
  uint64_t hash = encoded.prompts.empty() ? 0 : encoded.max_new_tokens;
  const auto add = [&](std::string_view role, std::span<const Token> tokens) {
    hash = Hash64({reinterpret_cast<const char*>(tokens.data()), tokens.size_bytes()},
                  Hash64(role, hash));
  };
  for (const std::vector<Token>& prompt : encoded.prompts) add("prompt", prompt);
  for (size_t i = 0; i < encoded.requests.size(); ++i) {
    add(Cat("example ", encoded.example_of_request[i]), encoded.requests[i].encoder_input);
    for (const ScoreRequest::Text& text : encoded.requests[i].texts)
      add(Cat("scored from ", text.first_scored), text.tokens);
  }
  return hash;
}

}  // namespace trainyard
