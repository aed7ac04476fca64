#pragma once

// The translation edit rate as sacrebleu computes it: over lower-case words, where moving a phrase
// is one edit.

#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace trainyard {

// What one example adds to the corpus's counts: the fewest edits that give one of the references,
// and their mean length.
std::vector<double> TerCounts(std::string_view prediction, std::span<const std::string> references);

// Edits per 100 words, given the sums of those counts.
double TerOfCounts(std::span<const double> counts);

}  // namespace trainyard
