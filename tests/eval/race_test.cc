#include "lib/eval/compare/race.h"

#include <algorithm>

#include "lib/base/random.h"
#include "tests/support/json.h"

namespace trainyard {
namespace {

constexpr size_t kRacedExamples = 400;

// Each example has a difficulty, and each model some luck of its own with it.
Result MadeUpResult(double skill, uint64_t luck, std::span<const size_t> examples) {
  Result result = {JsonOf(R"({"metrics":{"accuracy":0}})")};
  Tally tally = {"accuracy", FindFormula("mean")};
  for (const size_t i : examples) {
    const double difficulty = 0.7 * Random(i).Uniform() + 0.3 * Random(luck << 20 | i).Uniform();
    tally.terms.push_back({skill > difficulty ? 1.0 : 0.0, 1});
    result.tallies.rows.push_back(i);
  }
  result.tallies.metrics = {std::move(tally)};
  return result;
}

// Gives how many examples each was asked.
std::vector<size_t> RunMadeUpRace(Race& race, std::span<const double> skills, uint64_t seed) {
  std::vector<size_t> asked(skills.size());
  while (!race.is_over()) {
    const std::vector<size_t> sample = race.Sample();
    for (size_t i = 0; i < skills.size(); ++i) {
      if (!race.Awaits(i)) continue;
      race.Enter(i, MadeUpResult(skills[i], 1 + seed * skills.size() + i, sample));
      asked[i] = sample.size();
    }
    race.EndRound();
  }
  return asked;
}

}  // namespace

TEST_CASE("a race drops the worst first, and keeps the best", "[race]") {
  const std::vector<double> skills = {0.1, 0.55, 0.8, 0.8};
  Race race(Goal::Parse("accuracy"), skills.size(), kRacedExamples, 0);
  const std::vector<size_t> asked = RunMadeUpRace(race, skills, 0);
  CHECK(asked[0] == 24);
  CHECK(asked[1] < kRacedExamples / 3);
  CHECK(race.BeatenBy(1) >= 2);
  CHECK((race.Survives(2) && race.Survives(3)));

  Race backwards(Goal::Parse("accuracy:min"), skills.size(), kRacedExamples, 0);
  RunMadeUpRace(backwards, skills, 0);
  CHECK((backwards.Survives(0) && !backwards.Survives(3)));
}

TEST_CASE("many looks at equal models seldom drop a given one", "[race]") {
  const std::vector<double> skills(6, 0.5);
  int drops = 0;
  for (uint64_t seed = 0; seed < 40; ++seed) {
    Race race(Goal::Parse("accuracy"), skills.size(), kRacedExamples, seed);
    RunMadeUpRace(race, skills, seed);
    for (size_t i = 0; i < skills.size(); ++i) drops += race.Survives(i) ? 0 : 1;
  }
  CHECK(drops <= 40 * 6 * kDoubt);
}

}  // namespace trainyard
