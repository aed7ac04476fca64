#include "cmd/eval-ckpt/options.h"
#include "lib/cli/path_input.h"
#include "lib/cli/run_command.h"
#include "lib/eval/evaluator.h"
#include "lib/io/local_file_system.h"
#include "lib/io/signals.h"

namespace trainyard {
namespace {

absl::Status EvaluateRecord(Evaluator& evaluator, EvalRequest request, const Job& input) {
  if (input["kind"] == "job") {
    RETURN_IF_ERROR(ApplyJob(input, request));
  } else {
    request.paths = {input["path"].as_string()};
    request.job = TextOr(input["job"]);
  }
  return evaluator.Run(request);
}

absl::Status EvalCkpt(Context& context, const EvalOptions& options) {
  ASSIGN_OR_RETURN(EvalRequest request, RequestOfOptions(options, context.arguments()));
  if (request.watch) CatchInterrupts();
  Report report(context.out(), options.best, request.watch);
  Evaluator evaluator(context, report);
  RETURN_IF_ERROR(ForEachPathInput(
      context, [&](const Job& input) { return EvaluateRecord(evaluator, request, input); }));
  return report.Finish();
}

}  // namespace
}  // namespace trainyard

int main(int argc, char** argv) {
  trainyard::EvalOptions options;
  trainyard::LocalFileSystem files;
  return RunCommand(EvalCommand(options), argc, argv, files, [&](trainyard::Context& context) {
    return trainyard::EvalCkpt(context, options);
  });
}
