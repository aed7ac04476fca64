#include "lib/text/chat/chat_template.h"

#include <algorithm>

#include "lib/io/path.h"
#include "lib/io/text.h"
#include "lib/json/write.h"
#include "lib/text/tokenizer/token_offsets.h"
#include "lib/text/tokenizer/tokenizer_class.h"

namespace trainyard {
namespace {

struct TemplateSource {
  std::string name, text;
};

absl::StatusOr<TemplateSource> ReadTemplate(FileSystem& files, const std::string& path) {
  absl::StatusOr<std::string> text = ReadText(files, path, kMaxJinjaBytes);
  if (!text.ok()) return InvalidError(text.status().message());
  return TemplateSource{path, *std::move(text)};
}

// A config has one template, or a list of named ones. Files replace them all.
absl::StatusOr<TemplateSource> TemplateNamed(FileSystem& files, const Tokenizer& tokenizer,
                                             std::string_view name) {
  const std::string main = JoinPath(tokenizer.folder(), "chat_template.jinja");
  const std::string path =
      name == "default"
          ? main
          : JoinPath(tokenizer.folder(), Cat("additional_chat_templates/", name, ".jinja"));
  if (files.IsFile(path)) return ReadTemplate(files, path);
  const Json& listed = tokenizer.settings()["chat_template"];
  const Json* source = name == "default" ? &listed : nullptr;
  for (const Json& entry : listed.items()) {
    if (entry["name"] == name) source = &entry["template"];
  }
  if (source == nullptr || !source->is_string() || files.IsFile(main))
    return MissingError(tokenizer.folder(),
                        ": has no chat template; name one with --chat-template");
  return TemplateSource{JoinPath(tokenizer.folder(), "tokenizer_config.json: chat_template"),
                        source->as_string()};
}

absl::StatusOr<Json> SpecialTokenVariables(const Tokenizer& tokenizer) {
  Json tokens;
  for (const auto& [key, value] : tokenizer.settings().members()) {
    if (key.ends_with("_token") && !TokenText(value).empty()) tokens.Set(key, TokenText(value));
  }
  for (const auto& [key, id] : {std::pair("bos_token", tokenizer.specials().bos),
                                std::pair("eos_token", tokenizer.specials().eos)}) {
    if (!id) continue;
    const std::string piece = tokenizer.Decode({&*id, 1}, Tokenizer::DecodeStyle::kEverything);
    if (tokenizer.settings().Find(key) == nullptr) tokens.Set(key, piece);
    if (tokenizer.Spellings().empty()) {
      return UnsupportedError(tokenizer.folder(),
                              ": a chat template needs a tokenizer.json or a "
                              "tokenizer_class, to find special tokens in text");
    }
  }
  return tokens;
}

// As long as the tag, so that places in the text hold when that is put back.
constexpr std::string_view kHiddenThoughtEnd = "</t\uE008k>";

void HideThoughtEnds(Json& turns) {
  for (Json& turn : turns.mutable_items()) {
    if (turn["content"].is_string())
      turn.Set("content", ReplaceAll(turn["content"].as_string(), "</think>", kHiddenThoughtEnd));
  }
}

// Of its last match that starts between `from` and `begin`; with none, `begin`.
size_t EndOfOpening(const Regex& opening, std::string_view text, size_t from, size_t begin) {
  size_t end = begin;
  while (const std::optional<Regex::Span> found = opening.Find(text, std::min(from, text.size()))) {
    if (found->begin > begin) break;
    from = end = found->end;
  }
  return end;
}

}  // namespace

absl::StatusOr<ChatTemplate> ChatTemplate::Load(FileSystem& files, const Tokenizer& tokenizer,
                                                const std::string& file, const Json& variables) {
  ASSIGN_OR_RETURN(const TemplateSource source, file.empty()
                                                    ? TemplateNamed(files, tokenizer, "default")
                                                    : ReadTemplate(files, file));
  ASSIGN_OR_RETURN(ChatTemplate chat, Parse(source.text, source.name, tokenizer, variables));
  if (!file.empty()) return chat;
  const absl::StatusOr<TemplateSource> second = TemplateNamed(files, tokenizer, "tool_use");
  if (absl::IsNotFound(second.status())) return chat;
  RETURN_IF_ERROR(second.status());
  ASSIGN_OR_RETURN(chat.for_tools_, JinjaTemplate::Parse(second->text, second->name));
  return chat;
}

absl::StatusOr<ChatTemplate> ChatTemplate::Parse(std::string_view source, const std::string& name,
                                                 const Tokenizer& tokenizer,
                                                 const Json& variables) {
  ChatTemplate chat;
  chat.tokenizer_ = &tokenizer;
  ASSIGN_OR_RETURN(chat.jinja_, JinjaTemplate::Parse(source, name));
  ASSIGN_OR_RETURN(chat.variables_, SpecialTokenVariables(tokenizer));
  for (const auto& [key, value] : variables.members()) chat.variables_.Set(key, value);
  chat.fingerprint_ = HashJson(Json::List({source, chat.variables_}));
  chat.trl_variant_ = TrlVariantOf(source);
  Json probe;
  chat.finder_ = AnswerFinder(tokenizer, [&](Json turns, bool prompts) {
    return chat.RenderOther(probe, std::move(turns), prompts);
  });
  return chat;
}

absl::StatusOr<Rendering> ChatTemplate::RenderMarked(Json& conversation,
                                                     bool add_generation_prompt) const {
  conversation.Set("add_generation_prompt", add_generation_prompt);
  conversation.Slot("tools");  // transformers passes these two as none.
  conversation.Slot("documents");
  const bool has_tools = !conversation["tools"].is_null();
  return (for_tools_ && has_tools ? *for_tools_ : jinja_).Render(conversation, variables_);
}

absl::StatusOr<std::string> ChatTemplate::Render(Json& conversation,
                                                 bool add_generation_prompt) const {
  ASSIGN_OR_RETURN(Rendering rendering, RenderMarked(conversation, add_generation_prompt));
  return std::move(rendering.text);
}

std::string ChatTemplate::RenderOther(Json& conversation, Json turns,
                                      bool add_generation_prompt) const {
  std::swap(conversation.Slot("messages"), turns);
  std::string text = Render(conversation, add_generation_prompt).value_or("");
  std::swap(conversation.Slot("messages"), turns);
  return text;
}

void ChatTemplate::FindAnswers(Json& conversation, bool has_own_variables, Answers wanted,
                               Rendering& rendering) const {
  const auto render = [&](Json turns, bool prompts) {
    return RenderOther(conversation, std::move(turns), prompts);
  };
  // A switch such as enable_thinking changes the generation prompt. Most rows set the same ones.
  thread_local std::pair<uint64_t, AnswerFinder> last;
  if (has_own_variables) {
    uint64_t key = fingerprint_ ^ tokenizer_->fingerprint();
    for (const auto& [name, value] : conversation.members()) {
      if (name != "messages" && name != "tools") key = HashJson(Json::List({name, value}), key);
    }
    if (last.first != key) last = {key, AnswerFinder(*tokenizer_, render)};
  }
  const AnswerFinder& finder = has_own_variables ? last.second : finder_;
  const Json& turns = conversation["messages"];
  if (wanted == Answers::kAsTrlMarks) return MarkAsTrl(turns, finder, render, rendering);
  for (const AnswerPlace& place : finder.Find(turns, rendering.text, render))
    rendering.generated.push_back({place.begin, place.end});
}

// The answer to the last question follows any empty think block of the generation prompt.
void ChatTemplate::MarkAsTrl(const Json& turns, const AnswerFinder& finder, TurnRenderer render,
                             Rendering& rendering) const {
  static const TrlVariant usual;
  const TrlVariant& variant = trl_variant_ ? *trl_variant_ : usual;
  const std::optional<Regex>& opening =
      finder.prompt_ends_thought() && variant.opening_without_thinking
          ? variant.opening_without_thinking
          : variant.opening;
  if (marks_answers() && variant.keeps_history && opening) {
    size_t from = 0;
    for (ByteSpan& span : rendering.generated) {
      span.begin = std::min(span.end, EndOfOpening(*opening, rendering.text, from, span.begin));
      from = span.end;
    }
    return;
  }
  rendering.generated.clear();
  const std::vector<AnswerPlace> places = finder.Find(turns, rendering.text, render);
  const std::string text = std::exchange(rendering.text, "");
  size_t copied = 0, after_last_question = turns.items().size();
  while (after_last_question > 0 && turns.items()[after_last_question - 1]["role"] != "user")
    --after_last_question;
  for (const AnswerPlace& place : places) {
    rendering.text.append(text, copied, place.head - copied);
    std::string alone;
    std::vector<AnswerPlace> own;
    if (finder.rewrites_history() && !variant.keeps_history &&
        place.turn + 1 < turns.items().size()) {
      const Json start = Json::Array(turns.items().begin(), turns.items().begin() + place.turn + 1);
      own = finder.Find(start, alone = render(start, false), render);
    }
    const AnswerPlace& kept = own.empty() ? place : own.back();
    std::string_view body =
        std::string_view(own.empty() ? text : alone).substr(kept.head, kept.end - kept.head);
    body.remove_suffix(finder.EnderOf(body).size());
    size_t begin = std::min(kept.begin - kept.head, body.size());
    if (begin > 0 && body[begin - 1] == '\n')
      begin = std::min(body.find_first_not_of('\n', begin), body.size());
    if (const std::string_view thought = finder.PromptedThought();
        begin == 0 && place.turn == after_last_question &&
        !body.starts_with(thought.substr(0, thought.find('>'))))
      rendering.text.append(thought);
    begin += rendering.text.size();
    copied = place.end;
    const std::string_view ender = finder.EnderOf(std::string_view(text).substr(0, copied)),
                           of_next = finder.EnderFromNextTurn(turns.items()[place.turn]);
    const bool is_last = place.turn + 1 == turns.items().size();
    rendering.text.append(body).append(is_last && !variant.last_end.empty() ? variant.last_end
                                       : ender.empty()                      ? of_next
                                                                            : ender);
    if (opening) {
      const size_t from = rendering.generated.empty() ? 0 : rendering.generated.back().end;
      begin = EndOfOpening(*opening, rendering.text, from, begin);
    }
    const std::string_view rest = of_next.empty() ? std::string_view(text).substr(copied) : "";
    const bool ends_all = Trim(rest) == TextOr(variables_["eos_token"]);
    rendering.generated.push_back(
        {begin,
         rendering.text.size() + (ends_all ? rest.size()
                                  : !variant.closing.empty() && rest.starts_with(variant.closing)
                                      ? variant.closing.size()
                                  : rest.starts_with('\n') ? 1
                                                           : 0)});
  }
  rendering.text.append(text, copied);
}

absl::StatusOr<ChatSample> ChatTemplate::Encode(Json conversation, Answers wanted) const {
  const bool has_own_variables =
      conversation.members().size() > (conversation.Find("tools") ? 2 : 1);
  const bool is_swapped = wanted == Answers::kAsTrlMarks && trl_variant_;
  const bool hides_thoughts = is_swapped && trl_variant_->keeps_thoughts;
  if (hides_thoughts) HideThoughtEnds(conversation.Slot("messages"));
  ASSIGN_OR_RETURN(Rendering rendering, RenderMarked(conversation, false));
  if (wanted != Answers::kNotWanted && (!marks_answers() || is_swapped))
    FindAnswers(conversation, has_own_variables, wanted, rendering);
  if (hides_thoughts) rendering.text = ReplaceAll(rendering.text, kHiddenThoughtEnd, "</think>");
  ChatSample sample = {std::move(rendering.text)};
  sample.ids.reserve(sample.text.size() / 3);
  RETURN_IF_ERROR(tokenizer_->Encode(sample.text, sample.ids));
  if (wanted == Answers::kNotWanted) return sample;
  const TokenOffsets offsets(*tokenizer_, sample.text, sample.ids);
  for (const ByteSpan& span : rendering.generated) {
    const size_t begin = offsets.EndingBy(span.begin);
    sample.answers.push_back({begin, std::max(begin, offsets.StartingBefore(span.end))});
  }
  return sample;
}

}  // namespace trainyard
