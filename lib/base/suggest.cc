#include "lib/base/suggest.h"

#include <algorithm>
#include <numeric>

namespace trainyard {

size_t EditDistance(std::string_view a, std::string_view b) {
  const std::string x = ReplaceAll(Lower(a), "-", "_"), y = ReplaceAll(Lower(b), "-", "_");
  std::vector<size_t> two_back(y.size() + 1), previous(y.size() + 1), row(y.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (size_t i = 1; i <= x.size(); ++i) {
    two_back.swap(previous);
    previous.swap(row);
    row[0] = i;
    for (size_t j = 1; j <= y.size(); ++j) {
      row[j] =
          std::min({previous[j] + 1, row[j - 1] + 1, previous[j - 1] + (x[i - 1] != y[j - 1])});
      if (i > 1 && j > 1 && x[i - 1] == y[j - 2] && x[i - 2] == y[j - 1]) {
        row[j] = std::min(row[j], two_back[j - 2] + 1);
      }
    }
  }
  return row.back();
}

}  // namespace trainyard
