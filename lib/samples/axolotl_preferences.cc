#include "lib/samples/axolotl_preferences.h"

#include <algorithm>

#include "lib/samples/axolotl_setup.h"
#include "lib/samples/faults.h"
#include "lib/samples/special_tokens.h"
#include "lib/text/tokenizer/normalizer.h"

namespace trainyard {
namespace {

const Json& FirstGiven(const Json& row, std::initializer_list<std::string_view> keys) {
  for (const std::string_view key : keys) {
    if (!row[key].is_null()) return row[key];
  }
  return row[*keys.begin()];
}

class PreferenceMaker : public AxolotlPreferences {
 public:
  // `frame` is what is written around a prompt and an answer; null where a template does that.
  PreferenceMaker(const SampleTools& tools, Json frame)
      : tools_(tools), rules_(tools.rules), turns_(tools), frame_(std::move(frame)) {}

  absl::Status Make(const Json& row, RowSamples& out) const override {
    return rules_.objective == "reward" ? MakeRewardPair(row, out) : MakePreference(row, out);
  }
  bool UsesTemplate() const override { return frame_.is_null(); }

 private:
  absl::StatusOr<const ChatTemplate*> Chat() const {
    ASSIGN_OR_RETURN(const ChatTemplate* chat, tools_.Chat());
    if (chat != nullptr) return chat;
    return UnsupportedError("the type ", Describe(rules_["type"]), " needs a chat template");
  }

  // An answer is rendered after a dummy question, which is then taken off.
  absl::StatusOr<std::string> RenderAnswer(const ChatTemplate& chat, const Json& turn) const {
    Json conversation =
        Json::Object({{"messages", Json::List({ChatTurn("user", "[[dummy_message]]")})}});
    ASSIGN_OR_RETURN(const std::string asked, chat.Render(conversation, true));
    conversation.Slot("messages").Push(turn);
    ASSIGN_OR_RETURN(const std::string text, chat.Render(conversation, false));
    const size_t start = text.starts_with(asked)
                             ? asked.size()
                             : std::min(text.find(TextOr(turn["content"])), text.size() - 1);
    return std::string(StripRight(std::string_view(text).substr(start)));
  }

  absl::StatusOr<Json> OwnTurn(const Json& given, const char* role) const {
    if (given.is_string()) return ChatTurn(role, given);
    ASSIGN_OR_RETURN(const Json turn,
                     turns_.Turn(given.items().empty() ? given : given.items().back()));
    return ChatTurn(TextOr(turn["role"]), turn["content"]);
  }

  absl::StatusOr<RowParts> RenderedParts(const Json& row) const {
    ASSIGN_OR_RETURN(const ChatTemplate* chat, Chat());
    const auto field = [&](const char* ours) -> const Json& {
      return row[TextOr(rules_.data.fields[ours], ours)];
    };
    const bool is_whole = rules_["type"] == "chat_template.argilla_chat";
    Json::Array asked = field(is_whole ? "chosen" : "messages").items();
    if (is_whole && !asked.empty()) asked.pop_back();
    if (!is_whole && field("messages").is_string()) asked = {field("messages")};
    if (asked.empty()) return InvalidError("the row has no prompt");
    for (Json& turn : asked) {
      ASSIGN_OR_RETURN(turn, OwnTurn(turn, "user"));
    }
    RowParts parts;
    Json conversation = Json::Object({{"messages", std::move(asked)}});
    ASSIGN_OR_RETURN(parts.prompt, chat->Render(conversation, true));
    for (const char* side : {"chosen", "rejected"}) {
      ASSIGN_OR_RETURN(const Json turn, At(side, OwnTurn(field(side), "assistant")));
      ASSIGN_OR_RETURN(parts.answers.emplace_back(), RenderAnswer(*chat, turn));
    }
    return parts;
  }

  absl::StatusOr<RowParts> FramedParts(const Json& row) const {
    std::vector<const Json*> answers = {&FirstGiven(row, {"chosen", "chosen_response"}),
                                        &FirstGiven(row, {"rejected", "rejected_response"})};
    if (rules_.objective == "kto") answers = {&row["completion"]};
    const Json& given = FirstGiven(row, {"prompt", "input", "question", "instruction"});
    const Json& asked =
        given.is_null() && !answers[0]->items().empty() ? answers[0]->items()[0]["content"] : given;
    const Json fields = Json::Object({{"system", row["system"]}, {"prompt", asked}});
    ASSIGN_OR_RETURN(const std::string start,
                     FillFormat(TextOr(row["system"]).empty() ? Json() : frame_["system"], fields));
    ASSIGN_OR_RETURN(const std::string prompt, FillFormat(frame_["prompt"], fields));
    RowParts parts = {start + prompt};
    for (const Json* answer : answers) {
      const Json& said = answer->items().size() > 1 ? answer->items()[1]["content"] : *answer;
      if (!said.is_string()) return InvalidError("the row lacks the text of an answer");
      parts.answers.emplace_back(Cat(said.as_string(), TextOr(frame_["end"])));
    }
    return parts;
  }

  // A row's `prompt`, if it has one, stands for every question.
  absl::StatusOr<RowParts> OrpoParts(const Json& row) const {
    ASSIGN_OR_RETURN(const ChatTemplate* chat, Chat());
    const Json::Array& chosen = row["chosen"].items();
    if (chosen.empty() || chosen.size() % 2 != 0 || row["rejected"].items().empty())
      return InvalidError("chosen and rejected must be conversations of questions and answers");
    Json conversation;
    if (!TextOr(row["system"]).empty())
      conversation.Slot("messages").Push(ChatTurn("system", row["system"]));
    for (size_t i = 0; i + 1 < chosen.size(); ++i) {
      const bool is_replaced = i % 2 == 0 && row["prompt"].is_string();
      conversation.Slot("messages")
          .Push(ChatTurn(i % 2 == 0 ? "user" : "assistant",
                         is_replaced ? row["prompt"] : chosen[i]["content"]));
    }
    ASSIGN_OR_RETURN(const std::string prompt, chat->Render(conversation, true));
    RowParts parts = {prompt};
    for (const char* side : {"chosen", "rejected"}) {
      const Json& last = row[side].items().back();
      Json answered = conversation, answer = ChatTurn("assistant", last["content"]);
      if (last["reasoning_content"].is_string())
        answer.Set("reasoning_content", last["reasoning_content"]);
      answered.Slot("messages").Push(std::move(answer));
      ASSIGN_OR_RETURN(const std::string whole, chat->Render(answered, false));
      parts.answers.emplace_back(whole.substr(std::min(prompt.size(), whole.size())));
    }
    return parts;
  }

  // TRL's ORPO adds BOS and EOS itself. Of a pair that is too long, it cuts each answer to the
  // limit less the longer answer.
  absl::Status MakeOrpoPair(const RowParts& parts, RowSamples& out) const {
    const Tokenizer& tokenizer = *tools_.tokenizer;
    const std::optional<Token> bos = tokenizer.specials().bos, eos = tokenizer.specials().eos;
    std::vector<Token> prompt;
    RETURN_IF_ERROR(tokenizer.Encode(parts.prompt.as_string(), prompt));
    std::vector<TokenSequence> sides;
    size_t longer = 0;
    for (const Json& answer : parts.answers) {
      std::vector<Token> ids;
      RETURN_IF_ERROR(tokenizer.Encode(parts.prompt.as_string() + answer.as_string(), ids));
      const bool is_merged = std::ranges::mismatch(prompt, ids).in1 != prompt.end();
      size_t given = std::min(prompt.size() - (is_merged ? 1 : 0), ids.size());
      if (bos && (given == 0 || ids[0] != *bos)) ids.insert(ids.begin(), *bos), ++given;
      if (eos && (given == ids.size() || ids.back() != *eos)) ids.push_back(*eos);
      longer = std::max(longer, ids.size() - given);
      sides.push_back({ids, {{given, ids.size()}}});
    }
    bool is_cut = false;
    for (TokenSequence& side : sides) {
      const size_t given = side.loss[0].begin, limit = rules_.length;
      if (limit == 0 || given + longer <= limit) continue;
      is_cut = true;
      const size_t own = side.ids.size() - given;
      side.Keep(0,
                given + (limit >= longer ? limit - longer : own - std::min(own, longer - limit)));
    }
    NotePairFault(out.samples.emplace_back(Sample{sides[0], sides[1]}), is_cut, out);
    return absl::OkStatus();
  }

  // Bradley-Terry: each side is a whole conversation, cut to the limit.
  absl::Status MakeRewardPair(const Json& row, RowSamples& out) const {
    ASSIGN_OR_RETURN(const ChatTemplate* chat, Chat());
    std::vector<TokenSequence> sides;
    bool is_cut = false;
    for (const char* side : {"chosen", "rejected"}) {
      if (!row["input"].is_string() || !row[side].is_string())
        return InvalidError("the row needs text for input, chosen and rejected");
      Json turns;
      if (row["system"].is_string()) turns.Push(ChatTurn("system", row["system"]));
      turns.Push(ChatTurn("user", row["input"]));
      turns.Push(ChatTurn("assistant", row[side]));
      ASSIGN_OR_RETURN(const ChatSample made, chat->Encode(Json::Object({{"messages", turns}}),
                                                           ChatTemplate::Answers::kNotWanted));
      sides.emplace_back().Append(made.ids, true);
      if (rules_.length > 0) sides.back().Keep(0, rules_.length);
      is_cut |= sides.back().ids.size() < made.ids.size();
    }
    NotePairFault(out.samples.emplace_back(Sample{sides[0], sides[1]}), is_cut, out);
    return absl::OkStatus();
  }

  // The texts go to TRL's trainer, unless they are too long each by itself. The release of
  // it that axolotl pins cuts an answer off the joined text at the prompt's own length.
  absl::Status MakePreference(const Json& row, RowSamples& out) const {
    const bool is_orpo = rules_.objective == "orpo";
    ASSIGN_OR_RETURN(const RowParts parts, !UsesTemplate() ? FramedParts(row)
                                           : is_orpo       ? OrpoParts(row)
                                                           : RenderedParts(row));
    for (const Json& answer : parts.answers) {
      std::vector<Token> ids;
      for (const Json* part : {&parts.prompt, &answer})
        RETURN_IF_ERROR(tools_.tokenizer->Encode(part->as_string(), ids));
      if (rules_.length == 0 || ids.size() <= rules_.length ||
          rules_["excess_length_strategy"] == "truncate")
        continue;
      out.Drop(Cat("it has ", ids.size(), " tokens, and sequence_len is ", rules_.length));
      return absl::OkStatus();
    }
    if (is_orpo) return MakeOrpoPair(parts, out);
    std::vector<Token> prompt;
    RETURN_IF_ERROR(tools_.tokenizer->EncodeWithSpecials(parts.prompt.as_string(), prompt));
    std::vector<TokenSequence> sides;
    size_t size = 0;
    for (const Json& answer : parts.answers) {
      std::vector<Token> whole;
      RETURN_IF_ERROR(tools_.tokenizer->EncodeWithSpecials(
          parts.prompt.as_string() + WithEndText(*tools_.tokenizer, answer.as_string()), whole));
      TokenSequence& side = sides.emplace_back();
      side.Append(prompt, false);
      side.Append(std::span(whole).subspan(std::min(prompt.size(), whole.size())), true);
      size = std::max(size, side.ids.size());
      if (rules_.length > 0) side.Keep(0, rules_.length);
    }
    Sample& sample = out.samples.emplace_back(Sample{std::move(sides[0])});
    if (sides.size() > 1) sample.rejected = std::move(sides[1]);
    if (sides.size() == 1) sample.is_desirable = row["label"] == true;
    NotePairFault(sample, size > rules_.length, out);
    return absl::OkStatus();
  }

  const SampleTools& tools_;
  const SampleRules& rules_;
  AxolotlTurns turns_;
  Json frame_;
};

}  // namespace

std::unique_ptr<AxolotlPreferences> NewAxolotlPreferences(const SampleTools& tools) {
  const std::string_view type = TextOr(tools.rules["type"]), objective = tools.rules.objective;
  if (!WantsPairs(objective) && objective != "kto") return nullptr;
  const bool has_own_types = objective == "reward" || objective == "orpo";
  const bool is_rendered = objective == "reward" ? type == "bradley_terry.chat_template"
                           : objective == "orpo" ? type == "chat_template.argilla"
                                                 : type == "chat_template.default" ||
                                                       type == "chat_template.argilla_chat";
  const std::vector<std::string_view> dotted = Split(type, '.');
  const Json& frame = AxolotlTable()["frames"][dotted[0]];
  if (!is_rendered && (has_own_types || dotted.size() != 2 || !frame.is_object())) return nullptr;
  return std::make_unique<PreferenceMaker>(tools, frame);
}

}  // namespace trainyard
