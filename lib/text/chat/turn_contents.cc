#include "lib/text/chat/turn_contents.h"

#include "lib/base/numbers.h"
#include "lib/text/tokenizer/normalizer.h"

namespace trainyard {
namespace {

// Characters for private use, which no template changes.
constexpr std::string_view kOpenMark = "\uE007\uE000", kCloseMark = "\uE007\uE001";

// Whether a turn's content tells where answers are. Some templates move the first system turn.
bool IsLandmark(const Json& turns, size_t index) {
  const Json::Array& all = turns.items();
  return !IsAnswer(all[index]) &&
         (index > 0 || all[0]["role"] != "system" || (all.size() > 1 && IsAnswer(all[1])));
}

// The texts of a turn: its content, or those of its parts.
template <typename Turn, typename Visit>
void ForEachText(Turn& content, const Visit& visit) {
  if (content.is_string()) return visit(content);
  if constexpr (std::is_const_v<Turn>) {
    for (const Json& part : content.items()) ForEachText(part["text"], visit);
  } else if (content.is_array()) {
    for (Json& part : content.mutable_items()) {
      if (part["text"].is_string()) visit(part.Slot("text"));
    }
  }
}

// Each content where it first occurs after the one before. With `must_be_sure`, nothing unless each
// occurs once.
std::optional<TurnContents> SearchContents(const Json& turns, std::string_view text,
                                           bool must_be_sure) {
  TurnContents found(turns.items().size());
  size_t at = 0;
  bool is_sure = true;
  for (size_t i = 0; i < found.size(); ++i) {
    const Json& turn = turns.items()[i];
    if (!IsLandmark(turns, i)) continue;
    ForEachText(turn["content"], [&](const Json& content) {
      const std::string_view own = StripRight(StripLeft(content.as_string()));
      const size_t begin = own.empty() ? text.npos : text.find(own, at);
      is_sure &= begin != text.npos && (!must_be_sure || text.find(own, begin + 1) == text.npos);
      if (begin == text.npos) return;
      at = begin + own.size();
      found[i] = ByteSpan{found[i].value_or(ByteSpan{begin, at}).begin, at};
    });
    if (must_be_sure && !is_sure) return std::nullopt;
  }
  return found;
}

// Renders again with marks around each content. Nothing if they change the rest.
std::optional<TurnContents> MarkContents(Json turns, std::string_view text, TurnRenderer render) {
  TurnContents found(turns.items().size());
  for (size_t i = 0; i < found.size(); ++i) {
    Json& turn = turns.mutable_items()[i];
    if (!IsLandmark(turns, i) || turn.Find("content") == nullptr) continue;
    ForEachText(turn.Slot("content"), [&](Json& content) {
      const std::string_view all = content.as_string(), rest = StripLeft(all),
                             own = StripRight(rest);
      content = Cat(all.substr(0, all.size() - rest.size()), kOpenMark, i, kOpenMark, own,
                    kCloseMark, rest.substr(own.size()));
    });
  }
  const std::string marked = render(std::move(turns), false);
  size_t at = 0;
  const auto pass = [&](std::string_view& rest, std::string_view mark) {
    const std::string_view before = rest.substr(0, rest.find(mark));
    rest.remove_prefix(std::min(rest.size(), before.size() + mark.size()));
    const bool agrees = text.substr(at).starts_with(before);
    at += agrees ? before.size() : 0;
    return agrees;
  };
  for (std::string_view rest = marked; !rest.empty();) {
    if (!pass(rest, kOpenMark)) return std::nullopt;
    if (rest.empty()) break;
    const std::string_view digits = rest.substr(0, rest.find(kOpenMark));
    const size_t turn = ParseInt(digits).value_or(-1), begin = at;
    if (turn >= found.size() || digits.size() == rest.size()) return std::nullopt;
    rest.remove_prefix(digits.size() + kOpenMark.size());
    if (!pass(rest, kCloseMark)) return std::nullopt;
    found[turn] = ByteSpan{found[turn].value_or(ByteSpan{begin, at}).begin, at};
  }
  return at == text.size() ? std::optional(std::move(found)) : std::nullopt;
}

}  // namespace

TurnContents FindContents(const Json& turns, std::string_view text, TurnRenderer render) {
  constexpr size_t kMostSearchedTurns = 64;  // Each search reads the rest of the text.
  std::optional<TurnContents> found;
  if (turns.items().size() <= kMostSearchedTurns) found = SearchContents(turns, text, true);
  if (!found) found = MarkContents(turns, text, render);
  return found ? *std::move(found) : SearchContents(turns, text, false).value_or(TurnContents());
}

}  // namespace trainyard
