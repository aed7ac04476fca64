#include <utf8proc.h>

#include <algorithm>

#include "absl/strings/ascii.h"

#include "lib/base/utf8.h"
#include "lib/loader/words/vocabulary.h"

namespace trainyard {
namespace {

constexpr size_t kMaxWordChars = 200;

// BERT's own ranges. Those of the tokenizers library, in normalizer.cc, leave a gap.
bool IsIdeograph(char32_t code) {
  constexpr std::pair<char32_t, char32_t> kRanges[] = {{0x3400, 0x4DBF},   {0x4E00, 0x9FFF},
                                                       {0xF900, 0xFAFF},   {0x20000, 0x2A6DF},
                                                       {0x2A700, 0x2CEAF}, {0x2F800, 0x2FA1F}};
  return std::ranges::any_of(
      kRanges, [code](const auto& range) { return code >= range.first && code <= range.second; });
}

bool IsPunctuation(char32_t code) {
  if (code < 0x80) return absl::ascii_ispunct(code);
  return utf8proc_category_string(code)[0] == 'P';
}

// Without control characters, and with plain spaces, which also stand around each ideograph.
std::string Cleaned(std::string_view text) {
  std::string clean;
  for (; !text.empty(); text.remove_prefix(DecodeUtf8(text).size)) {
    const char32_t code = DecodeUtf8(text).code;
    const utf8proc_category_t kind = utf8proc_category(code);
    if (code == kReplacementChar || kind == UTF8PROC_CATEGORY_CC || kind == UTF8PROC_CATEGORY_CF)
      continue;
    const bool stands_alone = code >= 0x80 && IsIdeograph(code);
    if (stands_alone) clean += ' ';
    AppendUtf8(kind == UTF8PROC_CATEGORY_ZS ? ' ' : code, clean);
    if (stands_alone) clean += ' ';
  }
  return clean;
}

// Without accents, and with spaces around each mark of punctuation.
std::string Spaced(std::string_view text) {
  std::string spaced;
  for (; !text.empty(); text.remove_prefix(DecodeUtf8(text).size)) {
    utf8proc_int32_t parts[8] = {static_cast<utf8proc_int32_t>(DecodeUtf8(text).code)};
    const utf8proc_ssize_t count =
        parts[0] < 0x80 ? 1
                        : utf8proc_decompose_char(parts[0], parts, 8, UTF8PROC_DECOMPOSE, nullptr);
    for (const char32_t code : std::span(parts, std::clamp<utf8proc_ssize_t>(count, 0, 8))) {
      if (utf8proc_category(code) == UTF8PROC_CATEGORY_MN) continue;
      if (IsPunctuation(code)) spaced += ' ';
      AppendUtf8(code, spaced);
      if (IsPunctuation(code)) spaced += ' ';
    }
  }
  return spaced;
}

// The longest piece first. False if some part of the word is in no piece.
bool AddPieces(const VocabularyFile& vocabulary, std::string_view word, std::vector<int32_t>& ids) {
  for (std::string_view mark; !word.empty(); mark = "##") {
    const std::string longest = Cat(mark, word);
    std::string_view piece = longest;
    std::optional<int32_t> id;
    for (; piece.size() > mark.size(); piece.remove_suffix(1)) {
      if ((id = vocabulary.FindAsSpelt(piece))) break;
    }
    if (!id) return false;
    ids.push_back(*id);
    word.remove_prefix(piece.size() - mark.size());
  }
  return true;
}

}  // namespace

std::vector<int32_t> WordPieceIds(const VocabularyFile& vocabulary, std::string_view text) {
  const std::string clean = Cleaned(text);
  const std::string spaced = Spaced(vocabulary.lowers() ? LowerUtf8(clean) : clean);
  std::vector<int32_t> ids;
  for (const std::string_view word : Split(spaced, ' ')) {
    const size_t before = ids.size();
    if (CountUtf8Chars(word) <= kMaxWordChars && AddPieces(vocabulary, word, ids)) continue;
    ids.resize(before);
    ids.push_back(vocabulary.IdOf("[UNK]"));
  }
  return ids;
}

}  // namespace trainyard
