#pragma once

#include <array>
#include <string_view>

namespace trainyard {

// The F scores of ROUGE-1, ROUGE-2 and ROUGE-Lsum, from 0 to 1, as T5 calls rouge-score: with no
// stemming, and with " . " ending a sentence. Only a-z and 0-9 make words, unless the reference has
// another script. Then all letters, marks and digits do, and in a script that puts no space between
// words, each character is one.
std::array<double, 3> RougeScores(std::string_view prediction, std::string_view reference);

// Whether it has a letter that is not Latin, or no word at all for rouge-score.
bool HasOtherScript(std::string_view text);

}  // namespace trainyard
