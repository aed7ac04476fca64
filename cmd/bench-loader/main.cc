#include <algorithm>

#include "cmd/bench-loader/options.h"
#include "lib/cli/run_command.h"
#include "lib/io/signals.h"
#include "lib/io/store/all_files.h"

namespace trainyard {
namespace {

absl::Status BenchLoader(Context& context, LoaderOptions& options) {
  const std::string& verb = context.arguments().verb;
  const std::vector<std::string>& operands = context.arguments().operands;
  RETURN_IF_ERROR(options.Resolve(context.arguments()));
  if (verb == "list")
    return operands.empty() ? PrintProcessors(context, {})
                            : UsageError("list takes no operand; see the verb info");
  if (verb == "info")
    return operands.empty() ? UsageError("info needs a processor's name")
                            : PrintProcessors(context, operands);
  if (verb == "describe")
    return operands.size() == 1 ? PrintFields(context, operands[0])
                                : UsageError("describe takes one processor's name");

  const bool job_is_elsewhere =
      operands.empty() ? !options.data.empty() : std::ranges::count(operands, "-") == 0;
  if (options.order == "trainer" && !options.bench.steps && job_is_elsewhere &&
      !StandardInputIsTerminal()) {
    RETURN_IF_ERROR(ReadStepsOfFindings(context, options.bench));
  }
  return ForEachJob(context, options.job, [&](Job& job) {
    if (verb == "check") return CheckJob(context, options.bench, job);
    if (options.order == "trainer") return PrintTrainerSteps(context, options.bench, job);
    if (verb == "batches") return PrintBatches(context, options.bench, job);
    if (Interrupted())
      return InvalidError(job.place(), ": was not timed, since the run was interrupted");
    CatchInterrupts();
    return BenchmarkJob(context, options.bench, job);
  });
}

}  // namespace
}  // namespace trainyard

int main(int argc, char** argv) {
  std::vector<std::string> words = trainyard::JoinActivityWords(argc, argv);
  for (size_t i = 0; i < words.size(); ++i) argv[i] = words[i].data();
  trainyard::LoaderOptions options;
  trainyard::AllFiles files;
  return RunCommand(
      BenchLoaderCommand(options), trainyard::LoaderViews(), static_cast<int>(words.size()), argv,
      files, [&](trainyard::Context& context) { return trainyard::BenchLoader(context, options); });
}
