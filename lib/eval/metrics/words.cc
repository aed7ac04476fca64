#include "lib/eval/metrics/words.h"

#include <algorithm>
#include <span>

#include "lib/base/regex.h"
#include "lib/base/utf8.h"

namespace trainyard {

Words SplitWords(std::string_view text) {
  Words words;
  for (std::string_view word; !(word = TakePythonWord(text)).empty();) words.emplace_back(word);
  return words;
}

NgramCounts CountNgrams(const Words& words, size_t order) {
  NgramCounts counts;
  for (size_t i = 0; i + order <= words.size(); ++i)
    ++counts[Join(std::span(words).subspan(i, order), " ")];
  return counts;
}

int CountOverlap(const NgramCounts& a, const NgramCounts& b) {
  int overlap = 0;
  for (const auto& [ngram, count] : a) {
    if (const auto other = b.find(ngram); other != b.end())
      overlap += std::min(count, other->second);
  }
  return overlap;
}

double FScore(double hits, double predicted, double wanted) {
  return hits == 0 ? 0 : 2 * hits / (predicted + wanted);
}

Words AnswerWords(std::string_view answer, AnswerStyle style) {
  static const Regex ascii_punctuation = *Regex::Compile(R"([!-/:-@\[-`{-~])");
  static const Regex more_punctuation = *Regex::Compile(R"([!-/:-@\[-`{-~‘’´])");
  static const Regex articles = *Regex::Compile(R"(\b(a|an|the)\b)");
  const std::string lower = LowerUtf8(answer);
  const std::string bare = (style == AnswerStyle::kSquad ? ascii_punctuation.Replace(lower, "")
                                                         : more_punctuation.Replace(lower, " "))
                               .value_or(lower);
  return SplitWords(articles.Replace(bare, " ").value_or(bare));
}

}  // namespace trainyard
