#include "lib/eval/decoding/search.h"

#include <cmath>
#include <map>

#include "tests/support/catch.h"

namespace trainyard {
namespace {

// Runs a beam search over a made-up model: the chances of tokens 0 (the end), 1 and 2 by context.
Generation SearchTable(const std::map<std::vector<Token>, std::vector<double>>& chances,
                       size_t beams, size_t limit) {
  const DecodeSettings settings = {
      .method = DecodeSettings::kBeam, .max_new_tokens = limit, .end_tokens = {0}, .beams = beams};
  Search search(settings, {}, 0);
  while (!search.live().empty()) {
    std::vector<OutputLayer::Distribution> next;
    for (const Search::Hypothesis& hypothesis : search.live()) {
      const auto row = chances.find(hypothesis.tokens);
      const std::vector<double> p =
          row != chances.end() ? row->second : std::vector{1e-9, 0.5, 0.5};
      next.emplace_back();
      for (Token t = 0; t < 3; ++t)
        next.back().top.push_back({static_cast<float>(std::log(p[t])), t});
    }
    search.Advance(next);
  }
  return search.Take();
}

}  // namespace

TEST_CASE("one beam is not greedy", "[search]") {
  // Ending at once scores ln 0.4; "1" and then the end scores ln 0.3 / (7/6)^0.6 = -1.098.
  const Generation found = SearchTable({{{}, {0.4, 0.6, 1e-9}}, {{1}, {0.5, 0.2, 0.3}}}, 1, 6);
  CHECK(found.tokens.empty());
  CHECK(*found.score == Approx(-0.91629));
}

TEST_CASE("a second beam finds the text that starts less likely", "[search]") {
  const std::map<std::vector<Token>, std::vector<double>> chances = {
      {{}, {0.01, 0.55, 0.44}}, {{1}, {0.4, 0.3, 0.3}}, {{2}, {0.98, 0.01, 0.01}}};
  CHECK(SearchTable(chances, 1, 6).tokens == std::vector<Token>{1});
  const Generation found = SearchTable(chances, 2, 6);
  CHECK(found.tokens == std::vector<Token>{2});
  CHECK(*found.score == Approx(std::log(0.44 * 0.98) / std::pow(7.0 / 6, 0.6)));
}

TEST_CASE("the search goes on while a longer text could still win", "[search]") {
  // ln 0.52 = -0.654 at once, against ln(0.48 x 0.999^2) / (8/6)^0.6 = -0.619.
  const Generation found = SearchTable(
      {{{}, {0.52, 0.48, 1e-9}}, {{1}, {1e-3, 0.999, 1e-9}}, {{1, 1}, {0.999, 1e-3, 1e-9}}}, 1, 3);
  CHECK(found.tokens == std::vector<Token>{1, 1});
}

TEST_CASE("sampling draws from the masked, tempered distribution", "[search]") {
  const std::vector<float> logits = {std::log(0.1F), std::log(0.4F), std::log(0.2F),
                                     std::log(0.3F)};
  const auto check = [&](const DecodeSettings& settings, const std::vector<double>& want) {
    Random random(1);
    std::vector<double> shares(4);
    for (int i = 0; i < 4000; ++i)
      shares[SampleToken(logits, settings, random).token] += 1.0 / 4000;
    for (size_t t = 0; t < 4; ++t)
      CHECK(shares[t] == Approx(want[t]).margin(want[t] > 0 ? 0.03 : 0));
    const Draw draw = SampleToken(logits, settings, random);
    CHECK(draw.log_probability == Approx(std::log(want[draw.token])));
  };
  check({.top_k = 2}, {0, 4.0 / 7, 0, 3.0 / 7});
  check({.top_p = 0.75}, {0, 4.0 / 9, 2.0 / 9, 3.0 / 9});
  check({.temperature = 0.5}, {1.0 / 30, 16.0 / 30, 4.0 / 30, 9.0 / 30});
}

}  // namespace trainyard
