// Estimates against counts of tensors and published runs.

#include <map>

#include "lib/estimate/calibrate.h"
#include "tests/estimate/bench.h"

namespace trainyard {
namespace {

std::vector<MeasuredRun> RunsIn(std::string_view name, Estimator& estimator) {
  std::vector<MeasuredRun> runs;
  for (const Job& job : JobsIn(name)) runs.push_back(Must(ReadMeasuredRun(job, estimator)));
  return runs;
}

double Percent(const std::vector<Json>& scores, std::string_view figure, std::string_view key) {
  const auto score = std::ranges::find_if(
      scores, [&](const Json& one) { return one["group"] == "all" && one["figure"] == figure; });
  REQUIRE(score != scores.end());
  return 100 * (*score)[key].as_double();
}

TEST_CASE("the peak is near PyTorch's count of live tensors", "[estimate]") {
  Bench bench;
  const auto estimator = bench.Make();
  std::vector<double> errors;
  for (const Job& job : JobsIn("live.jsonl")) {
    INFO(job.record);
    const double peak = Must(estimator->Estimate(job))["memory"]["peak_bytes"].as_double();
    errors.push_back(
        std::abs(peak / job.record["measured"]["peak_allocated_bytes"].as_double() - 1));
    CHECK(errors.back() < 0.06);
  }
  REQUIRE(errors.size() > 100);
  std::ranges::sort(errors);
  CHECK(errors[errors.size() / 2] < 0.005);
  CHECK(errors[errors.size() * 9 / 10] < 0.025);
}

TEST_CASE("published fine-tuning runs are predicted, and no failure is called a fit",
          "[estimate]") {
  Bench bench;
  const auto estimator = bench.Make();
  const std::vector<MeasuredRun> runs = RunsIn("published.jsonl", *estimator);
  CHECK(std::ranges::count_if(
            runs, [](const MeasuredRun& run) { return run.peak_bytes.has_value(); }) == 84);
  const std::vector<Json> scores = ScoreRuns(runs, estimator->constants());
  CHECK(Percent(scores, "peak_bytes", "median_error") <= 1);
  CHECK(Percent(scores, "peak_bytes", "p90_error") <= 3);
  CHECK(Percent(scores, "tokens_per_second_per_gpu", "median_error") <= 3);
  CHECK(Percent(scores, "tokens_per_second_per_gpu", "p90_error") <= 9);
  CHECK(Percent(scores, "fits", "right") >= 98);
  CHECK(Percent(scores, "fits", "failures_called_a_fit") == 0);
}

TEST_CASE("published runs on many GPUs are predicted", "[estimate]") {
  Bench bench;
  const auto estimator = bench.Make();
  const std::vector<Json> scores =
      ScoreRuns(RunsIn("parallel.jsonl", *estimator), estimator->constants());
  CHECK(Percent(scores, "peak_bytes", "median_error") <= 1);
  CHECK(Percent(scores, "tokens_per_second_per_gpu", "median_error") <= 8);
  CHECK(Percent(scores, "tokens_per_second_per_gpu", "p90_error") <= 25);
  CHECK(Percent(scores, "fits", "right") >= 90);
}

TEST_CASE("calibration learns a cluster that is a fifth slower", "[estimate]") {
  Bench bench;
  const auto estimator = bench.Make();
  std::vector<MeasuredRun> runs;
  for (int batch = 1; batch <= 10; ++batch) {
    Job job = Mistral(
        Cat(R"({"train":{"sequence_length":2048,"per_device_train_batch_size":)", batch, "}}"));
    SetPath(job.record, "measured.tokens_per_second_per_gpu",
            0.8 * bench.Estimate(job)["speed"]["tokens_per_second"].as_double());
    runs.push_back(Must(ReadMeasuredRun(job, *estimator)));
  }
  const Json calibration = Calibrate(runs, estimator->constants());
  CHECK(ScoreRuns(runs, estimator->constants()).at(0)["median_error"].as_double() == Approx(0.25));
  CHECK(
      ScoreRuns(runs, Must(ParseCalibration(calibration, "c"))).at(0)["median_error"].as_double() <
      0.01);
  CHECK(GetPath(calibration, "cross_validation.0.p90_error").as_double() < 0.03);
}

TEST_CASE("calibration scales activations only if most peaks ask for it", "[estimate]") {
  Bench bench;
  const auto estimator = bench.Make();
  const auto fitted = [&](std::initializer_list<double> factors) {
    std::vector<MeasuredRun> runs;
    for (const double factor : factors) {
      Job job = Mistral(R"({"train":{"technique":"lora","sequence_length":4096}})");
      const Json memory = bench.Estimate(job)["memory"];
      SetPath(job.record, "measured.peak_allocated_bytes",
              memory["peak_bytes"].as_double() +
                  (factor - 1) * memory["activations_bytes"].as_double());
      runs.push_back(Must(ReadMeasuredRun(job, *estimator)));
    }
    return Calibrate(runs, estimator->constants())["constants"]["activation_scale"].as_double();
  };
  CHECK(fitted({1.2}) == Approx(1.2));
  CHECK(fitted({1.1, 1.2, 1.2, 1.3, 2}) == Approx(1.2));
  CHECK(fitted({0.9, 0.95, 1.1, 1.3, 2}) == 1);
}

TEST_CASE("a calibration of version 1 changes each kind of work by as much as it did",
          "[estimate]") {
  const Constants stock = BuiltInConstants();
  // Half of the 0.65802366 that release 0.1 came with.
  const Constants read = Must(ParseCalibration(
      JsonOf(R"({"kind":"calibration","version":1,"constants":{"link_efficiency":0.32901183}})"),
      "c"));
  CHECK(read.link_efficiency == Approx(stock.link_efficiency / 2));
  CHECK(read.pcie_efficiency == Approx(stock.pcie_efficiency / 2));
  CHECK(read.matmul_efficiency == Approx(stock.matmul_efficiency));
}

}  // namespace
}  // namespace trainyard
