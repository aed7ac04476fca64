#include "lib/samples/axolotl_turns.h"

#include <algorithm>

#include "lib/base/utf8.h"
#include "lib/json/parse.h"
#include "lib/samples/faults.h"
#include "lib/text/tokenizer/normalizer.h"
#include "lib/text/tokenizer/token_offsets.h"

namespace trainyard {
namespace {

constexpr size_t kMaxAxolotlWork = size_t{1}
                                   << 32;  // Turns times bytes, since each is rendered twice.

// Joins content that is a list of parts. If any says whether it is trained on, gives that as
// details.
Json JoinParts(Json& content) {
  if (!content.is_array()) return {};
  std::string text;
  Json details = Json::List();
  bool is_flagged = false;
  size_t characters = 0;
  for (const Json& part : content.items()) {
    const std::string_view own =
        TextOr(part["text"], TextOr(part["content"], TextOr(part["value"])));
    const Json& flag = part["train"].is_null() ? part["weight"] : part["train"];
    is_flagged |= !flag.is_null();
    if (own.empty()) continue;
    text += own;
    const size_t begin = std::exchange(characters, characters + CountUtf8Chars(own));
    details.Push(Json::Object({{"begin_offset", begin},
                               {"end_offset", characters - 1},
                               {"train", flag.is_null() || IsOn(flag)}}));
  }
  content = std::move(text);
  return is_flagged ? details : Json();
}

std::optional<std::string_view> Enclosed(std::string_view text, std::string_view open,
                                         std::string_view close) {
  const size_t begin = text.find(open), end = text.find(close);
  if (begin == std::string_view::npos || end == std::string_view::npos) return std::nullopt;
  return StripRight(
      StripLeft(text.substr(begin + open.size(), end - std::min(end, begin + open.size()))));
}

void SplitThinking(std::string_view key, Json& turn) {
  constexpr std::pair<std::string_view, std::string_view> kMarks[] = {
      {"<think>", "</think>"},
      {"<reasoning>", "</reasoning>"},
      {"<|begin_of_thought|>", "<|end_of_thought|>"}};
  const std::string content(TextOr(turn["content"]));
  for (const auto& [open, close] : kMarks) {
    const std::optional<std::string_view> thought = Enclosed(content, open, close);
    if (!thought) continue;
    const std::string_view rest =
        StripLeft(std::string_view(content).substr(content.find(close) + close.size()));
    turn.Set(key, *thought);
    return turn.Set("content",
                    Enclosed(rest, "<|begin_of_solution|>", "<|end_of_solution|>").value_or(rest));
  }
}

absl::Status ParseInPlace(std::string_view key, Json& holder) {
  if (!holder["function"][key].is_string()) return absl::OkStatus();
  Json& value = holder.Slot("function").Slot(key);
  ASSIGN_OR_RETURN(value, ParseJson(value.as_string(), Cat("a function's ", key)));
  return absl::OkStatus();
}

// Labels the tokens of `text`, which starts at token `first`, that `details` name by character.
// A token across a border goes with a range unless just one of its characters is inside.
absl::Status LabelDetails(const Tokenizer& tokenizer, std::string_view text, const Json& details,
                          size_t first, std::vector<bool>& mask) {
  std::vector<Token> ids;
  RETURN_IF_ERROR(tokenizer.Encode(text, ids));
  const TokenOffsets offsets(tokenizer, text, ids);
  std::vector<int64_t> starts;  // The character that each token starts in, and then their number.
  int64_t characters = 0;
  for (size_t at = 0; at < text.size(); ++characters) {
    at += DecodeUtf8(text.substr(at)).size;
    starts.resize(std::max(starts.size(), offsets.StartingBefore(at)), characters);
  }
  const int64_t count = std::ssize(starts);
  starts.push_back(characters);
  const auto last_of = [&](int64_t token) { return starts[token + 1] - 1; };
  for (const Json& detail : details.items()) {
    const int64_t from = IntOr(detail["begin_offset"], 0), to = IntOr(detail["end_offset"], 0);
    int64_t begin = std::lower_bound(starts.begin(), starts.end() - 1, from) - starts.begin();
    if (begin > 0 && last_of(begin - 1) > from) --begin;
    int64_t end = std::partition_point(starts.begin() + 1, starts.end(),
                                       [&](int64_t next) { return next - 1 <= to; }) -
                  starts.begin() - 2;
    if (end + 1 < count && starts[end + 1] < to) ++end;
    if (!IsOn(detail["train"]) || begin > end) continue;
    for (auto i = static_cast<size_t>(begin);
         std::cmp_less_equal(i, end) && first + i < mask.size(); ++i)
      mask[first + i] = true;
  }
  return absl::OkStatus();
}

// Where one rendering has a turn, or the part of it under one key.
struct TurnLocator {
  absl::StatusOr<std::optional<TokenSpan>> Find(size_t index, Json dummy, std::string_view key) {
    ByteSpan span = {text.size(), 0};
    for (const char* stand_in : {"[[dummy_message]]", "zzdummymessagezz"}) {
      dummy.Set(key, stand_in);
      std::swap(conversation.Slot("messages").mutable_items()[index], dummy);
      const absl::StatusOr<std::string> other = chat.Render(conversation, false);
      std::swap(conversation.Slot("messages").mutable_items()[index], dummy);
      RETURN_IF_ERROR(other.status());
      const size_t start = SharedBytes(text, *other);
      const size_t rest =
          SharedEndBytes(text.substr(start), std::string_view(*other).substr(start));
      span = {std::min(span.begin, start), std::max(span.end, text.size() - rest)};
    }
    if (span.end <= span.begin) return std::nullopt;
    return TokenSpan{offsets.EndingBy(span.begin), offsets.StartingBefore(span.end)};
  }

  const ChatTemplate& chat;
  Json& conversation;
  std::string_view text;
  TokenOffsets offsets;
};

// One kind of token that ends a turn, and when it is trained on.
struct EndRule {
  void Apply(std::span<const Token> ids, size_t turn_end, bool is_trained,
             std::vector<bool>& mask) {
    constexpr size_t kFarthest = 3;
    for (size_t i = turn_end; i < std::min(ids.size(), turn_end + kFarthest + 1); ++i) {
      if (std::ranges::count(tokens, ids[i]) == 0) continue;
      if (when == "all" || (when == "turn" && is_trained)) mask[i] = true;
      last = i;
      return;
    }
  }

  std::vector<Token> tokens;
  std::string_view when;
  std::optional<size_t> last;
};

}  // namespace

AxolotlTurns::AxolotlTurns(const SampleTools& tools)
    : tools_(tools),
      rules_(tools.rules),
      keys_(rules_["message_property_mappings"]),
      thinking_key_(TextOr(rules_["template_thinking_key"], "reasoning_content")),
      on_eos_(TextOr(rules_["train_on_eos"], "turn")),
      on_eot_(TextOr(rules_["train_on_eot"], on_eos_)) {
  for (const char* key : {"role", "content"}) keys_.Set(key, TextOr(rules_.data.fields[key], key));
  if (rules_["roles"].is_null()) roles_ = Json::Object({{"human", "user"}, {"gpt", "assistant"}});
  for (const auto& [ours, theirs] : rules_["roles"].members()) {
    for (const Json& name : theirs.items()) roles_.Set(TextOr(name), ours);
  }
  trained_roles_ = rules_["roles_to_train"].is_null() ? Json::Array{"assistant"}
                                                      : rules_["roles_to_train"].items();
  for (Json& role : trained_roles_) role = TextOr(roles_[TextOr(role)], TextOr(role));
  const bool renders = rules_["type"] == "chat_template" && tools.tokenizer != nullptr;
  if (const ChatTemplate* chat =
          renders && !tools.uses_named_template() ? tools.Chat().value_or(nullptr) : nullptr) {
    seen_keys_ = chat->jinja().KeysOf(TextOr(rules_.data.fields["messages"], "messages"), true);
    for (std::string& key : chat->jinja().KeysOf("message", false))
      seen_keys_->push_back(std::move(key));
  }
  for (const Json& token : rules_["eot_tokens"].items()) {
    if (const auto id = tools.tokenizer ? tools.tokenizer->Find(TextOr(token)) : std::nullopt)
      eot_ids_.push_back(*id);
  }
}

absl::StatusOr<Json> AxolotlTurns::Turn(const Json& given,
                                        const std::vector<std::string>* kept) const {
  Json turn = Json::Object();
  for (const auto& [key, value] : given.members()) {
    const auto mapped = std::ranges::find(keys_.members(), Json(key), &Json::Member::second);
    if (value.is_null() || (mapped == keys_.members().end() && keys_.Find(key) != nullptr))
      continue;
    if (mapped == keys_.members().end() && kept != nullptr && std::ranges::count(*kept, key) == 0)
      continue;
    turn.Set(mapped != keys_.members().end() ? mapped->first : key, value);
  }
  if (!turn["role"].is_string())
    return InvalidError("a turn has no ", Describe(keys_["role"]),
                        "; see message_property_mappings");
  turn.Set("role", TextOr(roles_[turn["role"].as_string()], turn["role"].as_string()));
  if (rules_["split_thinking"] == true && turn["role"] == "assistant")
    SplitThinking(thinking_key_, turn);
  if (!turn["tool_calls"].is_array()) return turn;
  for (Json& call : turn.Slot("tool_calls").mutable_items())
    RETURN_IF_ERROR(ParseInPlace("arguments", call));
  return turn;
}

absl::StatusOr<Json> AxolotlTurns::Conversation(const Json& row) const {
  const std::string_view field = TextOr(rules_.data.fields["messages"], "messages");
  const Json listed = Unquoted(row[field]);
  if (listed.items().empty())
    return InvalidError("the field ", Quote(field), " is not a list of turns");
  Json::Array turns;
  for (const Json& item : listed.items()) {
    const Json given = Unquoted(item);
    ASSIGN_OR_RETURN(Json turn, Turn(given, seen_keys_ ? &*seen_keys_ : nullptr));
    if (turns.empty() && turn["role"] != "system" && row["system"].is_string())
      turns.push_back(ChatTurn("system", row["system"]));
    const auto put = [&](const char* key, const Json& value) {
      if (!value.is_null()) turn.Set(key, value);
    };
    for (const char* key : {"training", "training_detail", "reasoning_training_detail"})
      turn.Erase(key);
    put("training", given[TextOr(rules_["message_field_training"])]);
    put("training_detail", given[TextOr(rules_["message_field_training_detail"])]);
    if (Json* content = turn.Find("content")) put("training_detail", JoinParts(*content));
    if (Json* thought = turn.Find(thinking_key_))
      put("reasoning_training_detail", JoinParts(*thought));
    turns.push_back(std::move(turn));
  }
  if (rules_["drop_system_message"] == true && turns[0]["role"] == "system")
    turns.erase(turns.begin());
  Json conversation = Json::Object({{"messages", std::move(turns)}});
  if (Json tools = Unquoted(row["tools"]); !tools.items().empty()) {
    for (Json& tool : tools.mutable_items())
      RETURN_IF_ERROR(ParseInPlace("parameters", tool = Unquoted(tool)));
    conversation.Set("tools", std::move(tools));
  }
  return conversation;
}

absl::Status AxolotlTurns::Label(const ChatTemplate& chat, Json conversation,
                                 TokenSequence& sequence, RowSamples& out) const {
  const Tokenizer& tokenizer = *tools_.tokenizer;
  const Json turns = conversation["messages"];
  ASSIGN_OR_RETURN(const std::string text, chat.Render(conversation, false));
  RETURN_IF_ERROR(tokenizer.Encode(text, sequence.ids));
  if (rules_.finds_faults) RETURN_IF_ERROR(NoteTurnFaults(tokenizer, turns, text, out));
  if (rules_.length > 0 && sequence.ids.size() > rules_.length &&
      rules_["excess_length_strategy"] != "truncate")
    return absl::OkStatus();  // It will be dropped.
  if (turns.items().size() * text.size() > kMaxAxolotlWork)
    return InvalidError("the conversation's ", turns.items().size(),
                        " turns are too many to label for its length");
  TurnLocator locator = {chat, conversation, text, TokenOffsets(tokenizer, text, sequence.ids)};
  const std::vector<Token> eos = {tokenizer.specials().eos.value_or(-1)};
  EndRule ends[] = {{rules_["eot_tokens"].is_null() ? eos : eot_ids_, on_eot_}, {eos, on_eos_}};
  std::vector<bool> mask(sequence.ids.size());
  for (size_t i = 0; i < turns.items().size(); ++i) {
    const Json& turn = turns.items()[i];
    const Json &details = turn["training_detail"],
               &thought_details = turn["reasoning_training_detail"];
    const bool has_details = !details.items().empty() || !thought_details.items().empty();
    const bool is_trained =
        !turn["training"].is_null() ? IsOn(turn["training"])
        : !details.is_null() || !thought_details.is_null()
            ? has_details
            : rules_.trains_on_inputs || std::ranges::count(trained_roles_, turn["role"]) > 0;
    if (!is_trained && on_eos_ != "all" && on_eot_ != "all") continue;
    Json dummy = ChatTurn(TextOr(turn["role"]), TextOr(turn["content"]));
    const bool has_thought = turn[thinking_key_].is_string();
    if (has_details && has_thought) dummy.Set(thinking_key_, turn[thinking_key_]);
    ASSIGN_OR_RETURN(const std::optional<TokenSpan> span, locator.Find(i, dummy, "content"));
    if (is_trained && has_thought && !thought_details.items().empty()) {
      ASSIGN_OR_RETURN(const std::optional<TokenSpan> thought,
                       locator.Find(i, dummy, thinking_key_));
      if (thought)
        RETURN_IF_ERROR(LabelDetails(tokenizer, turn[thinking_key_].as_string(), thought_details,
                                     thought->begin, mask));
    }
    if (!span) continue;
    if (is_trained)
      RETURN_IF_ERROR(LabelDetails(tokenizer, has_details ? TextOr(turn["content"]) : "", details,
                                   span->begin, mask));
    if (is_trained && !has_details)
      std::fill(mask.begin() + span->begin, mask.begin() + span->end, true);
    for (EndRule& end : ends) end.Apply(sequence.ids, span->end, is_trained, mask);
  }
  for (const EndRule& end : ends) {
    if (end.when == "last" && end.last) mask[*end.last] = true;
  }
  sequence.loss = SpansOfMask(mask);
  if (rules_.finds_faults && on_eot_ != "none" && turns.items().back()["tool_calls"].is_null())
    NoteEndFault(tokenizer, sequence.ids, sequence.loss, out);
  return absl::OkStatus();
}

}  // namespace trainyard
