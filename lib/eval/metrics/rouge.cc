#include "lib/eval/metrics/rouge.h"

#include <algorithm>

#include "absl/strings/ascii.h"

#include "lib/base/regex.h"
#include "lib/base/strings.h"
#include "lib/base/utf8.h"
#include "lib/eval/metrics/words.h"

namespace trainyard {
namespace {

Words RougeWords(std::string_view text, bool any_script) {
  static const Regex unspaced = *Regex::Compile(
      R"((?=[\p{L}\p{N}])([\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]\p{M}*))");
  static const Regex gap = *Regex::Compile(R"([^\p{L}\p{M}\p{N}]+)");
  std::string lower = LowerUtf8(text);
  if (any_script) {
    lower = gap.Replace(lower, " ").value_or(lower);
    return SplitWords(unspaced.Replace(lower, " $1 ").value_or(lower));
  }
  std::ranges::replace_if(
      lower, [](char byte) { return !absl::ascii_isalnum(byte); }, ' ');
  return SplitWords(lower);
}

std::vector<Words> RougeSentences(std::string_view text, bool any_script) {
  const std::string lines = ReplaceAll(text, " . ", " .\n");
  std::vector<Words> sentences;
  for (const std::string_view line : Split(lines, '\n'))
    sentences.push_back(RougeWords(line, any_script));
  return sentences;
}

// Marks the words of `wanted` that lie on a longest common subsequence with `predicted`.
void MarkCommonSubsequence(const Words& wanted, const Words& predicted, std::vector<bool>& marks) {
  const size_t stride = predicted.size() + 1;
  std::vector<int> table((wanted.size() + 1) * stride);
  const auto at = [&](size_t i, size_t j) -> int& { return table[i * stride + j]; };
  for (size_t i = 1; i <= wanted.size(); ++i) {
    for (size_t j = 1; j <= predicted.size(); ++j) {
      at(i, j) = wanted[i - 1] == predicted[j - 1] ? at(i - 1, j - 1) + 1
                                                   : std::max(at(i - 1, j), at(i, j - 1));
    }
  }
  for (size_t i = wanted.size(), j = predicted.size(); i > 0 && j > 0;) {
    if (wanted[i - 1] == predicted[j - 1]) {
      marks[--i] = true;
      --j;
    } else {
      --(at(i, j - 1) > at(i - 1, j) ? j : i);
    }
  }
}

}  // namespace

bool HasOtherScript(std::string_view text) {
  static const Regex other = *Regex::Compile(R"((?![\p{sc:Latin}\p{sc:Common}])\p{L})");
  const auto has = [&](auto is_it) { return std::ranges::any_of(text, is_it); };
  if (!has([](char byte) { return !absl::ascii_isascii(byte); })) return false;
  return !has(absl::ascii_isalnum) || other.FoundIn(text);
}

std::array<double, 3> RougeScores(std::string_view prediction, std::string_view reference) {
  const bool any_script = HasOtherScript(reference);
  const Words predicted = RougeWords(prediction, any_script),
              wanted = RougeWords(reference, any_script);
  const auto f_score = [&](const NgramCounts& found, size_t order) {
    return FScore(CountOverlap(found, CountNgrams(predicted, order)),
                  static_cast<double>(predicted.size() + 1 - order),
                  static_cast<double>(wanted.size() + 1 - order));
  };
  Words on_subsequences;
  const std::vector<Words> predicted_sentences = RougeSentences(prediction, any_script);
  for (const Words& sentence : RougeSentences(reference, any_script)) {
    std::vector<bool> marks(sentence.size());
    for (const Words& other : predicted_sentences) MarkCommonSubsequence(sentence, other, marks);
    for (size_t i = 0; i < sentence.size(); ++i) {
      if (marks[i]) on_subsequences.push_back(sentence[i]);
    }
  }
  return {f_score(CountNgrams(wanted, 1), 1), f_score(CountNgrams(wanted, 2), 2),
          f_score(CountNgrams(on_subsequences, 1), 1)};
}

}  // namespace trainyard
