#include "lib/eval/metrics/chrf.h"

#include "absl/strings/ascii.h"

#include "lib/base/utf8.h"
#include "lib/eval/metrics/words.h"

namespace trainyard {
namespace {

constexpr size_t kCharacterOrder = 6;

std::vector<NgramCounts> ChrfNgrams(std::string_view text, size_t word_order) {
  Words characters, words;
  for (const std::string& word : SplitWords(text)) {
    for (std::string_view rest = word; !rest.empty(); rest.remove_prefix(DecodeUtf8(rest).size))
      characters.emplace_back(rest.substr(0, DecodeUtf8(rest).size));
    // One mark at a word's end, or else at its start, is a word of its own.
    const size_t cut = absl::ascii_ispunct(word.back())    ? word.size() - 1
                       : absl::ascii_ispunct(word.front()) ? 1
                                                           : 0;
    if (cut > 0) words.push_back(word.substr(0, cut));
    words.push_back(word.substr(cut));
  }
  std::vector<NgramCounts> orders;
  for (size_t n = 1; n <= kCharacterOrder; ++n) orders.push_back(CountNgrams(characters, n));
  for (size_t n = 1; n <= word_order; ++n) orders.push_back(CountNgrams(words, n));
  return orders;
}

double TotalOf(const NgramCounts& counts) { return CountOverlap(counts, counts); }

}  // namespace

std::vector<double> ChrfCounts(std::string_view prediction, std::span<const std::string> references,
                               size_t word_order) {
  const std::vector<NgramCounts> said = ChrfNgrams(prediction, word_order);
  std::vector<double> best;
  for (const std::string& reference : references) {
    const std::vector<NgramCounts> wanted = ChrfNgrams(reference, word_order);
    std::vector<double> counts;
    for (size_t i = 0; i < said.size(); ++i) {
      counts.push_back(wanted[i].empty() ? 0 : TotalOf(said[i]));
      counts.push_back(TotalOf(wanted[i]));
      counts.push_back(CountOverlap(said[i], wanted[i]));
    }
    if (best.empty() || ChrfOfCounts(counts) > ChrfOfCounts(best)) best = std::move(counts);
  }
  return best;
}

double ChrfOfCounts(std::span<const double> counts) {
  constexpr double kBetaSquared = 4;
  double precision = 0, recall = 0, orders = 0;
  for (size_t i = 0; i < counts.size(); i += 3) {
    if (counts[i] == 0 || counts[i + 1] == 0) continue;
    precision += counts[i + 2] / counts[i];
    recall += counts[i + 2] / counts[i + 1];
    ++orders;
  }
  if (precision == 0) return 0;
  return 100 * (1 + kBetaSquared) * precision * recall / (kBetaSquared * precision + recall) /
         orders;
}

}  // namespace trainyard
