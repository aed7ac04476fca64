#include "cmd/eval-ckpt/options.h"
#include "lib/cli/job_input.h"
#include "lib/cli/path_input.h"
#include "lib/cli/run_command.h"
#include "lib/eval/evaluator.h"
#include "lib/io/signals.h"
#include "lib/io/store/all_files.h"

namespace trainyard {
namespace {

// The command line wins over the input's settings, and those over the gin config's.
absl::Status EvaluateInput(Evaluator& evaluator, EvalRequest request, const Job& input,
                           const std::optional<Job>& gin) {
  if (input["kind"] == "job") {
    RETURN_IF_ERROR(ApplyJob(input, request));
  } else {
    request.paths = {input["path"].as_string()};
  }
  if (gin) RETURN_IF_ERROR(ApplyJob(*gin, request));
  request.job = TextOr(input[input["kind"] == "job" ? "name" : "job"]);
  return evaluator.Run(request);
}

absl::Status EvalCkpt(Context& context, const EvalOptions& options) {
  ASSIGN_OR_RETURN(EvalRequest request, RequestOfOptions(options, context.arguments()));
  if (request.watch) CatchInterrupts();
  Report report(context.out(), options.best, request.watch);
  Evaluator evaluator(context, report);
  std::optional<Job> gin;
  if (!options.gin.empty()) {
    ASSIGN_OR_RETURN(gin, LoadGinJob(context.files(), options.gin));
  }
  if (gin && context.arguments().operands.empty()) {
    RETURN_IF_ERROR(ApplyJob(*gin, request));
    RETURN_IF_ERROR(evaluator.Run(request));
  } else {
    RETURN_IF_ERROR(ForEachPathInput(
        context, [&](const Job& input) { return EvaluateInput(evaluator, request, input, gin); }));
  }
  return report.Finish();
}

}  // namespace
}  // namespace trainyard

int main(int argc, char** argv) {
  trainyard::EvalOptions options;
  trainyard::AllFiles files;
  return RunCommand(EvalCommand(options), argc, argv, files, [&](trainyard::Context& context) {
    return trainyard::EvalCkpt(context, options);
  });
}
