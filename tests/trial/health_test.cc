// The rules against curves whose label comes from how they were made. Each run is shown to the
// rules a point at a time, as under --follow, so a false alarm at any moment counts.
//
// `build/tests/unit '[.health-rates]'` prints the table of read-tensors(1). SEEDS=design gives it
// for the seeds that the rules were shaped on.

#include <cstdio>
#include <fstream>

#include "lib/base/environment.h"
#include "lib/json/parse.h"
#include "lib/trial/rules/check.h"
#include "tests/support/diagnostics.h"
#include "tests/support/json.h"
#include "tests/support/memory_file_system.h"
#include "tests/trial/made_runs.h"

namespace trainyard {
namespace {

class GrowingLog : public Source {
 public:
  using Source::Source;
  absl::Status Refresh(bool) override { return absl::OkStatus(); }
  size_t page_count() const override { return 1; }
  void Load(size_t, Depth, Page& page) const override {
    for (const auto& [name, values] : run->curves) {
      page.items.push_back({.name = name,
                            .step = static_cast<int64_t>(at + 1) * run->every,
                            .dtype = Dtype::kFloat64,
                            .shape = Shape(),
                            .bytes = {reinterpret_cast<const char*>(&values[at]), 8}});
    }
  }

  const LabelledRun* run = nullptr;
  size_t at = 0;
};

struct Alarm {
  int64_t step;  // When it was raised.
  std::string text;
};

std::optional<Alarm> FirstAlarm(const LabelledRun& run) {
  static const std::vector<ChosenRule> rules = Must(ChooseRules({}));
  MemoryFileSystem files;
  RecordedDiagnostics diagnostics;
  const Selection all;
  GrowingLog log(files, diagnostics, "run", all);
  log.run = &run;
  Checker checker(diagnostics, rules, true);
  for (const size_t count = run.curves.begin()->second.size(); log.at < count; ++log.at) {
    checker.Take(log).IgnoreError();
    const bool is_last = log.at + 1 == count;
    for (const RunEvent& event : checker.Settle({is_last, true, is_last})) {
      return Alarm{static_cast<int64_t>(log.at + 1) * run.every,
                   Cat(event.main.rule->name, ": ", event.main.finding.problem)};
    }
  }
  return std::nullopt;
}

std::vector<LabelledRun> RecordedRuns(const std::string& name) {
  std::vector<LabelledRun> runs;
  std::ifstream file("testdata/health/" + name + ".jsonl");
  for (std::string line; std::getline(file, line);) {
    const Json record = Must(ParseJson(line, name));
    LabelledRun& run = runs.emplace_back(
        LabelledRun{Cat(record["recipe"].as_string(), " ", record["seed"].as_int()),
                    std::string(record["fault"].as_string()), record["onset"].as_int(),
                    record["every"].as_int()});
    for (const auto& [curve, values] : record["curves"].members()) {
      for (const Json& value : values.items()) run.curves[curve].push_back(value.as_double());
    }
  }
  REQUIRE(!runs.empty());
  return runs;
}

struct Rates {
  int healthy = 0, false_alarms = 0, broken = 0, caught = 0;
  std::string table, mistakes;
};

// An alarm before the fault began is no catch.
Rates RatesOn(const std::vector<LabelledRun>& runs) {
  Rates rates;
  std::map<std::string, std::pair<int, std::vector<std::pair<int64_t, int64_t>>>> by_fault;
  for (const LabelledRun& run : runs) {
    const std::optional<Alarm> alarm = FirstAlarm(run);
    const bool is_healthy = run.fault == "healthy", counts = alarm && alarm->step >= run.onset;
    ++(is_healthy ? rates.healthy : rates.broken);
    ++by_fault[run.fault].first;
    if (counts) {
      ++(is_healthy ? rates.false_alarms : rates.caught);
      const int64_t delay = alarm->step - run.onset;
      by_fault[run.fault].second.emplace_back(delay, delay / run.every);
    }
    if (counts == is_healthy) {
      rates.mistakes += Cat(run.fault, ", ", run.name, ": ",
                            alarm ? Cat("at ", alarm->step, " ", alarm->text) : "missed", "\n");
    }
  }
  for (auto& [fault, found] : by_fault) {
    auto& [count, delays] = found;
    rates.table += Cat(fault, ": ", delays.size(), " of ", count);
    if (!delays.empty()) {
      std::ranges::sort(delays);
      rates.table += Cat(", median delay ", delays[delays.size() / 2].first, " steps");
      std::ranges::sort(delays, {}, [](const auto& delay) { return delay.second; });
      rates.table += Cat(", ", delays[delays.size() / 2].second, " points");
    }
    rates.table += "\n";
  }
  return rates;
}

TEST_CASE("made-up runs raise few false alarms, and few faults are missed", "[health]") {
  const Rates rates = RatesOn(MadeRuns(1'000'000, 100));
  INFO(rates.mistakes);
  CHECK(rates.false_alarms <= 1);
  CHECK(rates.caught >= 95);
}

TEST_CASE("real runs raise no false alarm, and few faults are missed", "[health]") {
  for (const char* name : {"design", "held-out"}) {
    const Rates rates = RatesOn(RecordedRuns(name));
    INFO(rates.mistakes);
    CHECK(rates.false_alarms == 0);
    CHECK(rates.caught >= 0.95 * rates.broken);
  }
}

TEST_CASE("a run that blew up before its first point is known by its entropy", "[health]") {
  LabelledRun run = {.every = 10,
                     .curves = {{"loss", {14, 16, 13, 11}},
                                {"entropy", {1.2, 0.6, 0.6, 0.9}},
                                {"learning_rate", {1, 1, 1, 1}}}};
  CHECK(FirstAlarm(run).value_or(Alarm()).text.ends_with("sure of wrong answers"));
  SECTION("but not in a warm-up") { run.curves["learning_rate"] = {1, 2, 3, 4}; }
  SECTION("nor if it grows less sure") { run.curves["entropy"] = {0.5, 0.6, 0.6, 0.9}; }
  SECTION("nor by IPO's loss") { run.curves["rewards/chosen"] = {0, 0, 0, 0}; }
  CHECK(!FirstAlarm(run));
}

TEST_CASE("a followed run that is resumed is judged from where it went back to", "[health]") {
  LabelledRun run = {.curves = {{"loss", std::vector<double>(60)}}};
  MemoryFileSystem files;
  RecordedDiagnostics diagnostics;
  const Selection all;
  GrowingLog log(files, diagnostics, "run", all);
  log.run = &run;
  Checker checker(diagnostics, Must(ChooseRules({"loss_spike"})), true);
  std::vector<int64_t> steps;
  for (const auto& [first, spike] : {std::pair<size_t, size_t>(0, 19), {30, 44}}) {
    for (log.at = first; log.at < 60; ++log.at) {
      run.curves["loss"][log.at] = log.at == spike ? 9 : 3 - 0.01 * static_cast<double>(log.at);
      Must(checker.Take(log));
      for (const RunEvent& event : checker.Settle(RunState()))
        steps.push_back(event.main.finding.step.value_or(-1));
    }
  }
  CHECK(steps == std::vector<int64_t>{20, 45});
}

TEST_CASE("the rates that the manual gives", "[.health-rates]") {
  const bool design = Variable("SEEDS") == "design";
  for (const auto& runs : {design ? MadeRuns(0, 330) : MadeRuns(1'000'000, 1100),
                           RecordedRuns(design ? "design" : "held-out")}) {
    const Rates rates = RatesOn(runs);
    std::printf("%s%sfalse alarms %d of %d, caught %d of %d\n\n", rates.mistakes.c_str(),
                rates.table.c_str(), rates.false_alarms, rates.healthy, rates.caught, rates.broken);
  }
}

}  // namespace
}  // namespace trainyard
