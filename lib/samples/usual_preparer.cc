// Rows as TRL's trainers prepare them. A job with no trainer differs in three ways: only the
// assistant's turns of a conversation carry loss, nothing is dropped, and no multiple is padded to.

#include <algorithm>

#include "lib/samples/faults.h"
#include "lib/samples/preparer.h"
#include "lib/samples/special_tokens.h"

namespace trainyard {
namespace {

// For a model with no template: the turns follow each other, a line each, and an answer ends with
// EOS.
absl::StatusOr<ChatSample> JoinTurns(const Tokenizer& tokenizer, const Json& turns) {
  ChatSample sample = {.ids = tokenizer.specials().prefix};
  std::string asked;
  for (const Json& turn : turns.items()) {
    const std::string said = SpokenText(turn);
    if (!asked.empty() && !Trim(asked.substr(asked.size() - 1)).empty() &&
        !Trim(said.substr(0, 1)).empty())
      asked += '\n';
    if (turn["role"] != "assistant") {
      asked += said;
      continue;
    }
    RETURN_IF_ERROR(tokenizer.Encode(std::exchange(asked, ""), sample.ids));
    const size_t begin = sample.ids.size();
    RETURN_IF_ERROR(tokenizer.Encode(said, sample.ids));
    if (const std::optional<Token> eos = tokenizer.specials().eos) sample.ids.push_back(*eos);
    sample.answers.push_back({begin, sample.ids.size()});
  }
  RETURN_IF_ERROR(tokenizer.Encode(asked, sample.ids));
  return sample;
}

absl::StatusOr<ChatSample> EncodeTurns(const SampleTools& tools, Json conversation,
                                       ChatTemplate::Answers wanted, RowSamples& out) {
  ASSIGN_OR_RETURN(const ChatTemplate* chat, tools.Chat());
  const Json turns = tools.rules.finds_faults ? conversation["messages"] : Json();
  ASSIGN_OR_RETURN(ChatSample sample, chat != nullptr
                                          ? chat->Encode(std::move(conversation), wanted)
                                          : JoinTurns(*tools.tokenizer, conversation["messages"]));
  RETURN_IF_ERROR(NoteTurnFaults(*tools.tokenizer, turns, sample.text, out));
  if (chat != nullptr) NoteUnwrittenAnswer(turns, sample.text, out);
  return sample;
}

absl::StatusOr<std::vector<Token>> EncodePrompt(const SampleTools& tools, const RowParts& parts) {
  std::vector<Token> ids;
  if (!parts.has_turns()) {
    RETURN_IF_ERROR(tools.tokenizer->EncodeWithSpecials(parts.prompt.as_string(), ids));
    return ids;
  }
  ASSIGN_OR_RETURN(const ChatTemplate* chat, tools.Chat());
  if (chat == nullptr) {
    ASSIGN_OR_RETURN(ChatSample joined, JoinTurns(*tools.tokenizer, parts.prompt));
    return std::move(joined.ids);
  }
  Json conversation = parts.Conversation();
  ASSIGN_OR_RETURN(const std::string text, chat->Render(conversation, true));
  RETURN_IF_ERROR(tools.tokenizer->Encode(text, ids));
  return ids;
}

// Each answer is all that follows the tokens which they share with the prompt.
absl::StatusOr<std::vector<TokenSequence>> EncodeAnswers(const SampleTools& tools,
                                                         const RowParts& parts, RowSamples& out) {
  const Tokenizer& tokenizer = *tools.tokenizer;
  std::vector<Token> prompt;
  if (!parts.has_turns() || !parts.prompt.items().empty()) {
    ASSIGN_OR_RETURN(prompt, EncodePrompt(tools, parts));
  }
  std::vector<TokenSequence> sides;
  size_t shared = prompt.size();
  for (const Json& answer : parts.answers) {
    std::vector<Token>& ids = sides.emplace_back().ids;
    if (parts.has_turns()) {
      ASSIGN_OR_RETURN(ChatSample made, EncodeTurns(tools, parts.Conversation(answer),
                                                    ChatTemplate::Answers::kNotWanted, out));
      ids = std::move(made.ids);
    } else {
      if (tools.rules.finds_faults && Trim(answer.as_string()).empty())
        out.Note("empty_answer", "the answer is empty");
      RETURN_IF_ERROR(tokenizer.EncodeWithSpecials(
          parts.prompt.as_string() + WithEndText(tokenizer, answer.as_string()), ids));
    }
    shared = std::min<size_t>(shared, std::ranges::mismatch(prompt, ids).in1 - prompt.begin());
  }
  for (TokenSequence& side : sides) {
    if (shared < side.ids.size()) side.loss = {{shared, side.ids.size()}};
  }
  if (tools.rules.finds_faults && parts.has_turns() &&
      parts.answers[0].items().back()["tool_calls"].is_null())
    NoteEndFault(tokenizer, sides[0].ids, sides[0].loss, out);
  return sides;
}

class UsualPreparer : public Preparer {
 public:
  explicit UsualPreparer(const SampleTools& tools)
      : tools_(tools),
        rules_(tools.rules),
        is_trl_(rules_["trainer"] == "trl"),
        masks_turns_(is_trl_ ? rules_["assistant_only_loss"] == true : !rules_.trains_on_inputs),
        masks_prompt_(!rules_.trains_on_inputs && rules_["completion_only_loss"] != false) {}

  absl::Status Make(const Json& row, RowSamples& out) const override {
    const RowKind kind = tools_.reader.KindOf(row);
    if (kind == RowKind::kText) return MakeText(row, out);
    ASSIGN_OR_RETURN(RowParts parts, tools_.reader.Parts(row, kind));
    if (kind == RowKind::kConversation) return MakeConversation(std::move(parts), out);
    if (kind == RowKind::kPrompt) {
      Sample& sample = out.samples.emplace_back(Sample{.is_prompt = true});
      ASSIGN_OR_RETURN(sample.sequence.ids, EncodePrompt(tools_, parts));
      return rules_.finds_faults ? NoteTurnFaults(*tools_.tokenizer, parts.prompt, "", out)
                                 : absl::OkStatus();
    }
    if (kind == RowKind::kCompletion) return MakeCompletion(parts, out);
    if (kind == RowKind::kPair && rules_.objective != "kto") return MakePair(parts, out);
    const Json& label = row[TextOr(rules_.data.fields["label"], "label")];
    if (kind == RowKind::kUnpaired && !label.is_bool() && label != 0 && label != 1)
      return InvalidError("the label is ", Describe(label), ", not true or false");
    const std::vector<Json> answers = parts.answers;
    for (const Json& answer : answers) {
      parts.answers = {answer};
      ASSIGN_OR_RETURN(std::vector<TokenSequence> one, EncodeAnswers(tools_, parts, out));
      const bool is_desirable =
          kind == RowKind::kPair ? &answer == answers.data() : label == true || label == 1;
      out.samples.push_back({.sequence = std::move(one[0]), .is_desirable = is_desirable});
      Cut(TokenSpans(out.samples.back().sequence.loss), out);
    }
    return absl::OkStatus();
  }

  void Fit(RowSamples& out) const override { Cut({}, out); }

  bool UsesTemplate(const Json& row) const override {
    const RowKind kind = tools_.reader.KindOf(row);
    return kind != RowKind::kText &&
           tools_.reader.Parts(row, kind).value_or(RowParts()).has_turns();
  }

 private:
  absl::Status MakeText(const Json& row, RowSamples& out) const {
    std::string storage;
    ASSIGN_OR_RETURN(const std::string_view text, tools_.reader.Text(row, storage));
    TokenSequence& sequence = out.samples.emplace_back().sequence;
    const Tokenizer& tokenizer = *tools_.tokenizer;
    RETURN_IF_ERROR(is_trl_
                        ? tokenizer.EncodeWithSpecials(WithEndText(tokenizer, text), sequence.ids)
                    : rules_.length > 0 || rules_.is_for_job
                        ? EncodeForTraining(tokenizer, text, sequence.ids)
                        : tokenizer.EncodeWithSpecials(text, sequence.ids));
    sequence.loss = {{0, sequence.ids.size()}};
    Cut({}, out);
    return absl::OkStatus();
  }

  absl::Status MakeConversation(RowParts parts, RowSamples& out) const {
    using enum ChatTemplate::Answers;
    const bool ends_in_answer = parts.prompt.items().back()["tool_calls"].is_null();
    parts.variables.mutable_members().reserve(8);  // A template adds its own.
    parts.variables.Set("messages", std::move(parts.prompt));
    ASSIGN_OR_RETURN(ChatSample made,
                     EncodeTurns(tools_, std::move(parts.variables),
                                 masks_turns_ && is_trl_               ? kAsTrlMarks
                                 : masks_turns_ || rules_.finds_faults ? kTurns
                                                                       : kNotWanted,
                                 out));
    if (rules_.finds_faults && ends_in_answer)
      NoteEndFault(*tools_.tokenizer, made.ids, made.answers, out);
    if (rules_.finds_faults && made.answers.empty() && out.faults.empty())
      out.Note("nothing_to_learn", "the conversation has no answer");
    TokenSequence& sequence = out.samples.emplace_back().sequence;
    const TokenSpan all = {0, made.ids.size()};
    SliceSpans(masks_turns_ ? made.answers : TokenSpans{all}, all, 0, sequence.loss);
    sequence.ids = std::move(made.ids);
    Cut(made.answers, out);
    return absl::OkStatus();
  }

  absl::Status MakeCompletion(const RowParts& parts, RowSamples& out) const {
    ASSIGN_OR_RETURN(std::vector<TokenSequence> one, EncodeAnswers(tools_, parts, out));
    TokenSequence& sequence = out.samples.emplace_back(Sample{std::move(one[0])}).sequence;
    const TokenSpans answers = sequence.loss;
    if (!masks_prompt_) sequence.loss = {{0, sequence.ids.size()}};
    if (is_trl_ && masks_turns_ && parts.has_turns()) {
      ASSIGN_OR_RETURN(ChatSample marked, EncodeTurns(tools_, parts.Conversation(parts.answers[0]),
                                                      ChatTemplate::Answers::kAsTrlMarks, out));
      // Earlier answers may have been written anew, so the completion is found from the end.
      const size_t size = marked.ids.size();
      const size_t first = masks_prompt_ && !answers.empty()
                               ? size - std::min(size, answers[0].end - answers[0].begin)
                               : 0;
      sequence = {std::move(marked.ids)};
      SliceSpans(marked.answers, {first, size}, first, sequence.loss);
    }
    Cut(answers, out);
    return absl::OkStatus();
  }

  absl::Status MakePair(const RowParts& parts, RowSamples& out) const {
    ASSIGN_OR_RETURN(std::vector<TokenSequence> sides, EncodeAnswers(tools_, parts, out));
    out.samples.push_back({std::move(sides[0]), std::move(sides[1])});
    Cut({}, out);
    return absl::OkStatus();
  }

  // Why TRL would leave out a preference that is too long, if it would.
  std::string WhyDropped(const Sample& sample, bool keeps_end) const {
    const size_t longest =
        std::max(sample.sequence.ids.size(), sample.rejected ? sample.rejected->ids.size() : 0);
    if (!is_trl_ || longest <= rules_.length) return "";
    if (rules_.objective == "reward")
      return Cat("it has ", longest, " tokens, and max_length is ", rules_.length);
    const bool is_preference = sample.rejected || sample.is_desirable;
    const TokenSpans& loss = sample.sequence.loss;
    return is_preference && !keeps_end && !loss.empty() && loss[0].begin >= rules_.length
               ? Cat("its prompt alone has ", loss[0].begin, " tokens, and max_length is ",
                     rules_.length)
               : "";
  }

  void Cut(const TokenSpans& answers, RowSamples& out) const {
    Sample& sample = out.samples.back();
    const size_t length = rules_.length > 0 ? rules_.length : SIZE_MAX,
                 size = sample.sequence.ids.size();
    const bool is_plain = sample.is_plain();
    if (sample.is_prompt || (is_plain && rules_.batches.packing == Packing::kJoined)) return;
    if (is_plain && rules_.packs && rules_["packing_strategy"] == "bfd_split")
      return SplitLastSample(length, out);
    const bool keeps_end = rules_["truncation_mode"] == "keep_end" && !rules_.packs;
    if (const std::string why = rules_.length > 0 ? WhyDropped(sample, keeps_end) : "";
        !why.empty())
      return out.Drop(why);
    const auto start_of = [&](size_t all) { return keeps_end ? all - std::min(all, length) : 0; };
    if (rules_.finds_faults && size > length)
      NoteCutFaults(answers, {start_of(size), start_of(size) + length}, size, out);
    sample.sequence.Keep(start_of(size), length);
    if (sample.rejected) sample.rejected->Keep(start_of(sample.rejected->ids.size()), length);
    if (rules_.finds_faults) NotePairFault(sample, size > length, out);
    if (is_trl_ && is_plain && !rules_.packs && rules_.length > 0 && sample.sequence.loss.empty())
      out.Drop("no token of it carries loss");
  }

  const SampleTools& tools_;
  const SampleRules& rules_;
  bool is_trl_, masks_turns_, masks_prompt_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Preparer>> NewUsualPreparer(SampleTools& tools) {
  SampleRules& rules = tools.rules;
  BatchRules& batches = rules.batches;
  const bool joins = rules.objective == "pretrain" ||
                     (rules.packs && (!rules.is_for_job || rules["packing_strategy"] == "wrapped"));
  if (rules.length > 0 && (joins || rules.packs))
    batches.packing = joins ? Packing::kJoined : Packing::kBestFit;
  batches.flattens =
      rules["padding_free"] == true && (rules.objective.empty() || rules.objective == "sft");
  batches.has_positions = batches.masks_starts =
      batches.packing == Packing::kBestFit || batches.flattens;
  batches.pad_multiple = std::clamp<int64_t>(IntOr(rules["pad_to_multiple_of"], 1), 1, 1 << 16);
  RETURN_IF_ERROR(tools.ChangeTokenizer(
      Json::Object({{"eos_token", rules["eos_token"]}, {"pad_token", rules["pad_token"]}})));
  if (rules["chat_template"].is_string())
    tools.UseTemplate(rules["chat_template"].as_string(), "chat_template");
  if (const std::string path(TextOr(rules["chat_template_path"])); tools.files().IsFile(path)) {
    tools.UseTemplateFile(path);
  } else if (!path.empty() && rules.chat_template.empty()) {
    tools.notes.push_back(Cat("chat_template_path ", Quote(path),
                              " is no file here, so the model's own template stands in"));
  }
  if (rules["assistant_only_loss"] == true && tools.tokenizer != nullptr) {
    const ChatTemplate* chat = tools.Chat().value_or(nullptr);
    if (chat != nullptr && !chat->marks_answers() && !chat->has_trl_variant()) {
      tools.notes.emplace_back(
          "the chat template has no {% generation %} and is none that TRL 1.20 knows, so TRL will "
          "refuse assistant_only_loss; here, loss falls on the assistant's turns");
    }
  }
  return std::make_unique<UsualPreparer>(tools);
}

}  // namespace trainyard
