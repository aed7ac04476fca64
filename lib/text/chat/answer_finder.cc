#include "lib/text/chat/answer_finder.h"

#include <algorithm>

#include "lib/json/paths.h"
#include "lib/text/chat/conversation.h"
#include "lib/text/tokenizer/normalizer.h"

namespace trainyard {
namespace {

constexpr size_t kAbsent = std::string_view::npos;

// Characters for private use, which no template changes.
constexpr std::string_view kAsked = "\uE000", kSaid = "\uE001", kAskedAgain = "\uE002",
                           kSaidAgain = "\uE003", kThought = "\uE004", kArgument = "\uE005",
                           kResult = "\uE006";

// With no `to`, up to the end. Empty if either is missing.
std::string Between(std::string_view text, std::string_view from, std::string_view to = "") {
  if (text.find(from) == kAbsent) return "";
  text.remove_prefix(text.find(from) + from.size());
  const size_t end = to.empty() ? text.size() : text.find(to);
  return end == kAbsent ? "" : std::string(text.substr(0, end));
}

std::vector<Token> SpecialsIn(const Tokenizer& tokenizer, std::string_view text, bool only_first) {
  std::vector<Token> ids;
  tokenizer.Encode(StripLeft(text), ids).IgnoreError();  // It then has none.
  if (only_first && !ids.empty()) ids.resize(1);
  std::erase_if(ids, [&](Token id) { return !tokenizer.IsSpecial(id); });
  return ids;
}

std::string TextOfToken(const Tokenizer& tokenizer, Token id) {
  return tokenizer.Decode({&id, 1}, Tokenizer::DecodeStyle::kEverything);
}

// A template that has no generation prompt writes its header only with the answer.
std::pair<std::string, std::string> HeaderAndPrompt(const std::string& in_history,
                                                    const std::string& prompted,
                                                    const std::string& unprompted) {
  if (prompted == unprompted) return {in_history, in_history};
  std::string header = prompted.substr(0, SharedBytes(prompted, in_history));
  // Two tags that differ may start alike.
  if (const size_t mark = header.find_last_of("<>\n");
      header != prompted && mark != kAbsent && header[mark] == '<')
    header.resize(mark);
  return {header, prompted};
}

}  // namespace

size_t SharedBytes(std::string_view a, std::string_view b) {
  return std::ranges::mismatch(a, b).in1 - a.begin();
}

size_t SharedEndBytes(std::string_view a, std::string_view b) {
  return std::mismatch(a.rbegin(), a.rend(), b.rbegin(), b.rend()).first - a.rbegin();
}

AnswerFinder::AnswerFinder(const Tokenizer& tokenizer, TurnRenderer render_turns) {
  const Json asked = ChatTurn("user", kAsked), said = ChatTurn("assistant", kSaid);
  bool needs_system = false, needs_parts = false;
  const auto render = [&](Json turns, bool prompts) {
    if (needs_system) turns.mutable_items().insert(turns.items().begin(), ChatTurn("system", "S"));
    for (Json& turn : turns.mutable_items()) {
      if (!needs_parts) break;
      const Json part = Json::Object({{"type", "text"}, {"text", turn["content"]}});
      turn.Set("content", Json::Array(1, part));
    }
    return render_turns(std::move(turns), prompts);
  };
  // Some templates show a question only after a system turn, or only as a list of parts.
  for (int form = 1; form < 4 && render(Json::List({asked}), true).find(kAsked) == kAbsent;
       ++form) {
    needs_system = form % 2 == 1;
    needs_parts = form >= 2;
  }
  LearnFromQuestions(tokenizer, render);
  LearnFromCalls(tokenizer, render);
  joint_ = Between(render(Json::List({asked, said, ChatTurn("assistant", kSaidAgain),
                                      ChatTurn("user", kAskedAgain)}),
                          false),
                   kSaid, kSaidAgain);
  Json reasoned = said;
  for (const char* key : {"reasoning_content", "thinking"}) reasoned.Set(key, kThought);
  const std::string last = render(Json::List({asked, reasoned}), false);
  thought_end_ = StripRight(StripLeft(Between(last, kThought, kSaid)));
  rewrites_history_ =
      Between(last, kAsked, kSaid) !=
      Between(render(Json::List({asked, reasoned, ChatTurn("user", kAskedAgain)}), false), kAsked,
              kSaid);
}

void AnswerFinder::LearnFromQuestions(const Tokenizer& tokenizer, TurnRenderer render) {
  const Json asked = ChatTurn("user", kAsked);
  const std::string two =
      render(Json::List({asked, ChatTurn("assistant", kSaid), ChatTurn("user", kAskedAgain),
                         ChatTurn("assistant", kSaidAgain)}),
             false);
  std::tie(user_.header, user_.prompt) = HeaderAndPrompt(
      Between(two, kAsked, kSaid), Between(render(Json::List({asked}), true), kAsked),
      Between(render(Json::List({asked}), false), kAsked));
  const std::string middle = Between(two, kSaid, kAskedAgain), trailer = Between(two, kSaidAgain);
  const size_t closer = SharedBytes(middle, trailer);
  user_.opener = middle.substr(closer);
  std::vector<Token> ends = SpecialsIn(tokenizer, middle.substr(0, closer), false);
  if (!ends.empty()) {
    const std::vector<Token> of_question = SpecialsIn(tokenizer, user_.header, true);
    ends = !of_question.empty() && std::ranges::count(ends, of_question[0]) > 0
               ? of_question
               : std::vector{ends.back()};
  } else {  // The last answer ends in another way than the others, or the next turn's start ends
            // it.
    for (const std::string& after : {middle, trailer}) {
      for (const Token id : SpecialsIn(tokenizer, after, true)) ends.push_back(id);
    }
    is_ended_by_next_ = !ends.empty() && Trim(trailer).empty();
  }
  for (const Token id : ends) {
    enders_.push_back(TextOfToken(tokenizer, id));
    end_token_ = id;
  }
}

void AnswerFinder::LearnFromCalls(const Tokenizer& tokenizer, TurnRenderer render) {
  Json call = Json::Object({{"id", "call00001"}, {"type", "function"}});
  SetPath(call, "function.name", "f");
  SetPath(call, "function.arguments.x", kArgument);
  Json turns = Json::List({ChatTurn("user", kAsked), ChatTurn("assistant", "")});
  turns.mutable_items().back().Set("tool_calls", Json::List({call}));
  const std::string trailer = Between(render(turns, false), kArgument);
  turns.Push(ChatTurn("tool", kResult));
  turns.mutable_items().back().Set("name", "f");
  turns.mutable_items().back().Set("tool_call_id", call["id"]);
  const std::string prompted = Between(render(turns, true), kResult);
  const std::string unprompted = Between(render(turns, false), kResult);
  turns.Push(ChatTurn("assistant", kSaid));
  const std::string last = render(turns, false);
  turns.Push(ChatTurn("user", kAskedAgain));
  const std::string whole = render(turns, false);
  const std::string header = Between(whole, kResult, kSaid), at_end = Between(last, kResult, kSaid);
  std::tie(tool_.header, tool_.prompt) =
      HeaderAndPrompt(header.substr(0, SharedBytes(header, at_end)), prompted, unprompted);
  const std::string middle = Between(whole, kArgument, kResult);
  const size_t closer = SharedBytes(middle, trailer);
  tool_.opener = middle.substr(closer);
  std::vector<Token> ends = SpecialsIn(tokenizer, middle.substr(0, closer), false);
  if (ends.empty()) ends = SpecialsIn(tokenizer, tool_.opener, true);
  if (!ends.empty() && std::ranges::count(ends, end_token_) == 0)
    enders_.push_back(TextOfToken(tokenizer, ends.back()));
  if (whole.find(kResult) == kAbsent) tool_ = user_;
}

std::string_view AnswerFinder::EnderOf(std::string_view answer) const {
  const auto ender =
      std::ranges::find_if(enders_, [&](const std::string& one) { return answer.ends_with(one); });
  return ender == enders_.end() ? std::string_view() : *ender;
}

std::string_view AnswerFinder::EnderFromNextTurn(const Json& answer) const {
  if (!is_ended_by_next_) return {};
  return answer["tool_calls"].items().empty() ? enders_.front() : enders_.back();
}

std::string_view AnswerFinder::PromptedThought() const {
  const std::string_view more = std::string_view(user_.prompt).substr(user_.header.size());
  return std::ranges::count(more, '<') == 2 ? more : std::string_view();  // Both of its tags.
}

size_t AnswerFinder::EndIn(std::string_view region, std::string_view opener) const {
  size_t end = 0;
  for (const std::string& ender : enders_) {
    if (const size_t at = region.rfind(ender); at != kAbsent)
      end = std::max(end, at + ender.size());
  }
  if (end > 0) return end;
  region.remove_suffix(SharedEndBytes(region, opener));
  return StripRight(region).size();
}

std::vector<AnswerPlace> AnswerFinder::Find(const Json& turns, std::string_view text,
                                            TurnRenderer render) const {
  const Json::Array& all = turns.items();
  const TurnContents contents = FindContents(turns, text, render);
  std::vector<AnswerPlace> places;
  size_t at = 0, next = 0;  // What is passed of the text, and the next turn whose content is found.
  for (size_t i = 0; i < all.size(); ++i) {
    if (contents[i]) at = std::max(at, contents[i]->end);
    if (!IsAnswer(all[i])) continue;
    next = std::max(next, i);
    while (next < all.size() && contents[next].value_or(ByteSpan{0, 0}).end <= at) ++next;
    const size_t limit =
        next < all.size() ? contents[next].value_or(ByteSpan{}).begin : text.size();
    std::string_view region = text.substr(at, std::max(at, limit) - at);

    size_t head = 0, begin = 0;
    if (i > 0 && IsAnswer(all[i - 1])) {
      const size_t closer = EndIn(joint_, joint_);
      head = begin = SharedBytes(region, std::string_view(joint_).substr(closer));
    } else if (const Border& border = BorderOf(all[i - (i > 0 ? 1 : 0)]);
               i > 0 && contents[i - 1] && region.find(border.header) != kAbsent) {
      const size_t start = region.find(border.header);
      head = begin = start + border.header.size();
      if (region.substr(start).starts_with(border.prompt)) begin = start + border.prompt.size();
    } else if (i > 0 && contents[i - 1] && SharedBytes(region, border.header) > 0) {
      head = begin = SharedBytes(region, border.header);
    } else {  // No content comes before it, so only the last of the header can be known.
      const std::string_view header =
          std::string_view(user_.header).substr(EndIn(user_.header, user_.header));
      const size_t start = header.empty() ? kAbsent : region.find(header);
      head = begin =
          start != kAbsent ? start + header.size() : region.find(Trim(SpokenText(all[i])));
      if (head == kAbsent) continue;
    }
    region.remove_prefix(begin);

    std::string_view opener = next < all.size() ? BorderOf(all[next]).opener : std::string_view();
    if (next > i + 1) {  // More turns lie in the region, so the first end token is this one's.
      size_t first = IsAnswer(all[i + 1]) && !joint_.empty() ? region.find(joint_) : kAbsent;
      if (first != kAbsent) {
        region = region.substr(0, first + EndIn(joint_, joint_));
      } else {
        for (const std::string& ender : enders_) {
          if ((first = region.find(ender)) != kAbsent)
            region = region.substr(0, first + ender.size());
        }
      }
      opener = "";
    }
    places.push_back({i, at + head, at + begin, at + begin + EndIn(region, opener)});
    at = places.back().end;
  }
  return places;
}

}  // namespace trainyard
