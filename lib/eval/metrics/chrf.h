#pragma once

// chrF as sacrebleu computes it: characters up to order 6 with no white space, and beta 2. chrF++
// adds words up to order 2.

#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace trainyard {

// What one example adds to the corpus's counts, against its best reference: for each order, the
// prediction's n-grams, the reference's and the matches.
std::vector<double> ChrfCounts(std::string_view prediction, std::span<const std::string> references,
                               size_t word_order);

// From 0 to 100, given the sums of those counts.
double ChrfOfCounts(std::span<const double> counts);

}  // namespace trainyard
