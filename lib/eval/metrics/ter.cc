#include "lib/eval/metrics/ter.h"

#include <algorithm>
#include <array>
#include <climits>
#include <cmath>
#include <optional>

#include "lib/base/utf8.h"
#include "lib/eval/metrics/words.h"

namespace trainyard {
namespace {

// The bounds of the search decide the score, so they are those of the original program, tercom.
constexpr int kLongestPhrase = 10, kFarthestMove = 50, kBandWords = 25, kMostMovesTried = 1000;

using WordIds = std::vector<int>;

struct WordAlignment {
  int edits = 0;
  std::vector<bool> said_is_wrong, wanted_is_missed;
  std::vector<int> place_of_wanted;  // The word said for it, or the one before; -1 at the start.
};

// Levenshtein's distance, within a band around the diagonal.
WordAlignment AlignWords(const WordIds& said, const WordIds& wanted) {
  const int rows = static_cast<int>(said.size()), columns = static_cast<int>(wanted.size());
  const double slope = rows > 0 ? static_cast<double>(columns) / rows : 1;
  const int band =
      kBandWords + (slope / 2 > kBandWords ? static_cast<int>(std::ceil(slope / 2)) : 0);
  std::vector<int> starts(rows + 1);
  std::vector<std::vector<int>> costs(rows + 1);
  const auto cost = [&](int i, int j) {
    const bool is_known = i >= 0 && j >= starts[i] && j - starts[i] < std::ssize(costs[i]);
    return is_known ? costs[i][j - starts[i]] : INT_MAX / 2;
  };
  const auto paired = [&](int i, int j) {
    return cost(i - 1, j - 1) + (i > 0 && j > 0 && said[i - 1] == wanted[j - 1] ? 0 : 1);
  };
  for (int i = 0; i <= rows; ++i) {
    const int middle = static_cast<int>(i * slope);
    starts[i] = std::max(0, middle - band);
    const int end = i == 0 || i == rows ? columns + 1 : std::min(columns + 1, middle + band);
    for (int j = starts[i]; j < end; ++j)
      costs[i].push_back(i == 0 ? j
                                : std::min({paired(i, j), cost(i - 1, j) + 1, cost(i, j - 1) + 1}));
  }
  WordAlignment found = {cost(rows, columns), std::vector(rows, true), std::vector(columns, true),
                         std::vector(columns, -1)};
  for (int i = rows, j = columns; i > 0 && j > 0;) {
    if (cost(i, j) == paired(i, j)) {
      found.place_of_wanted[--j] = --i;
      found.said_is_wrong[i] = found.wanted_is_missed[j] = said[i] != wanted[j];
    } else if (cost(i, j) == cost(i - 1, j) + 1) {
      --i;
    } else {
      found.place_of_wanted[--j] = i - 1;
    }
  }
  return found;
}

WordIds WithPhraseMoved(WordIds words, int start, int length, int to) {
  const auto at = [&](int place) { return words.begin() + std::min<size_t>(place, words.size()); };
  if (to < start) std::rotate(at(to), at(start), at(start + length));
  if (to >= start)
    std::rotate(at(start), at(start + length), at(to > start + length ? to : to + length));
  return words;
}

// The words after the move that saves most edits; nothing if none saves any.
std::optional<WordIds> AfterBestMove(const WordIds& said, const WordIds& wanted, int& tried) {
  const WordAlignment now = AlignWords(said, wanted);
  const int said_size = static_cast<int>(said.size()),
            wanted_size = static_cast<int>(wanted.size());
  std::array<int, 4> best = {0, INT_MAX};  // Edits saved, then the longest and earliest phrase.
  std::optional<WordIds> moved;
  for (int from = 0; from < said_size; ++from) {
    const int last = std::min(wanted_size - 1, from + kFarthestMove);
    for (int like = std::max(0, from - kFarthestMove); like <= last; ++like) {
      const int longest = std::min({kLongestPhrase, said_size - from, wanted_size - like});
      bool is_wrong = false, is_missed = false;
      for (int n = 1; n <= longest && said[from + n - 1] == wanted[like + n - 1]; ++n) {
        is_wrong |= now.said_is_wrong[from + n - 1];
        is_missed |= now.wanted_is_missed[like + n - 1];
        const int home = now.place_of_wanted[like];
        if (!is_wrong || !is_missed || (home >= from && home < from + n)) continue;
        for (int after = like - 1, previous = -1; after < like + n; ++after) {
          const int to = after < 0 ? 0 : now.place_of_wanted[after] + 1;
          if (std::exchange(previous, to) == to) continue;
          if (++tried >= kMostMovesTried) return std::nullopt;
          WordIds words = WithPhraseMoved(said, from, n, to);
          const std::array rank = {now.edits - AlignWords(words, wanted).edits, n, -from, -to};
          if (rank > best) best = rank, moved = std::move(words);
        }
      }
    }
  }
  return moved;
}

}  // namespace

std::vector<double> TerCounts(std::string_view prediction,
                              std::span<const std::string> references) {
  absl::flat_hash_map<std::string, int> ids;
  const auto numbered = [&](std::string_view text) {
    WordIds words;
    for (const std::string& word : SplitWords(LowerUtf8(text)))
      words.push_back(ids.try_emplace(word, ids.size()).first->second);
    return words;
  };
  double fewest = INFINITY, length = 0;
  for (const std::string& reference : references) {
    const WordIds wanted = numbered(reference);
    WordIds said = numbered(prediction);
    int moves = 0, tried = 0;
    while (std::optional<WordIds> moved = AfterBestMove(said, wanted, tried)) {
      said.swap(*moved);
      ++moves;
    }
    fewest = std::min<double>(fewest, moves + AlignWords(said, wanted).edits);
    length += static_cast<double>(wanted.size());
  }
  return {fewest, length / static_cast<double>(references.size())};
}

double TerOfCounts(std::span<const double> counts) {
  return 100 * (counts[1] > 0 ? counts[0] / counts[1] : counts[0] > 0 ? 1 : 0);
}

}  // namespace trainyard
