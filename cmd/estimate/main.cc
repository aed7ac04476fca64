#include "cmd/estimate/verbs.h"
#include "lib/arch/hub_cache.h"
#include "lib/arch/models.h"
#include "lib/base/environment.h"
#include "lib/cli/run_command.h"
#include "lib/io/store/all_files.h"
#include "lib/json/write.h"

namespace trainyard {
namespace {

Command DescribeEstimate(EstimateOptions& options) {
  EstimatorOptions& estimator = options.estimator;
  LearnedOptions& learned = estimator.learned;
  SearchOptions& search = options.search;
  Command command = {
      .name = "estimate",
      .summary = "predict the memory, speed, time and cost of a training job",
      .operands = "[FILE...]",
      .verbs = {{"job", "add an estimate to each job"},
                {"explain", "show what is live at the peak, and where a step's time goes"},
                {"search", "find the cheapest and fastest set-ups, at the same global batch"},
                {"score", "report the errors against jobs with a `measured` section"},
                {"calibrate", "fit the constants to such jobs"},
                {"models", "list the built-in models"},
                {"gpus", "list the known GPUs"}},
      .default_verb = "job",
      .examples = {"estimate job.yaml", "estimate Qwen/Qwen3-8B --set gpu=H100 --set tokens=50M",
                   "estimate axolotl.yml --set gpu=H100 --set gpus=8 --set usd_per_gpu_hour=2.5",
                   "estimate search job.yaml --limit 1 | gen-podspec",
                   "estimate calibrate runs.jsonl -o ours.json"}};
  // clang-format off
  command.options = {
      {"gpu-file", "FILE", "add GPUs, or their prices", &estimator.gpu_files},
      {"calibration", "FILE", "use constants from `estimate calibrate`",
       &estimator.calibration_file},
      {"chat-template", "FILE", "a Jinja template for conversations, in place of the model's",
       &options.chat_template},
      {"require-fit", "", "hold back jobs that may not fit, and exit 3",
       &options.require_fit, 0, {"job"}},
      {"method", "NAME", "how far to trust learned figures (default hybrid)",
       &learned.method, 0, {"job"}, {"theory", "learned", "hybrid"}},
      {"lookup", "FILE", "a CSV table of measured runs", &learned.lookup_file, 0, {"job"}},
      {"model-file", "FILE", "an XGBoost model (default: ESTIMATOR_MODEL_PATH)",
       &learned.regression_file, 0, {"job"}},
      {.name = "gpu", .value_name = "NAME", .help = "a GPU to try, or all", .target = &search.gpus,
       .verbs = {"search"}, .instead = "--set gpu=NAME"},
      {"max-gpus", "N", "the most GPUs to try", &search.max_gpus, 0, {"search"}, {}, 1, 4096},
      {"limit", "N", "the most set-ups to list", &search.limit, 0, {"search"}, {}, 1},
      {"fastest", "", "list the fastest first, not the cheapest",
       &search.fastest_first, 0, {"search"}},
      {"why", "", "also list each set-up that lost, and why", &options.shows_losers, 0, {"search"}},
      {"leave-out", "WHAT", "what cross-validation leaves out in turn (default models)",
       &options.left_out, 0, {"calibrate"}, {"models", "sources"}}};
  // clang-format on
  options.jobs.unread = {"eval", "debug", "data.loaders"};
  AddJobOptions(command, options.jobs);
  return command;
}

}  // namespace
}  // namespace trainyard

int main(int argc, char** argv) {
  using namespace trainyard;
  EstimateOptions options;
  const Command command = DescribeEstimate(options);
  options.estimator.hub_cache = HubCacheFolder();
  options.estimator.learned.regression_file = Variable("ESTIMATOR_MODEL_PATH");
  options.launcher_folder = Variable("ESTIMATOR_OUTPUT_PATH");
  AllFiles files(AllFiles::Reach::kHub);
  return RunCommand(command, EstimateViews(), argc, argv, files, [&](Context& context) {
    if (!options.chat_template.empty()) {
      options.jobs.changes.push_back(
          Cat("model.chat_template=", ToJsonText(options.chat_template)));
    }
    return RunEstimate(context, options);
  });
}
