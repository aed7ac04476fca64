#include <algorithm>

#include "cmd/eval-ckpt/options.h"
#include "cmd/eval-ckpt/records.h"
#include "cmd/eval-ckpt/report.h"
#include "cmd/eval-ckpt/t5x_flags.h"
#include "lib/arch/hub_cache.h"
#include "lib/cli/path_input.h"
#include "lib/cli/run_command.h"
#include "lib/eval/evaluator.h"
#include "lib/eval/ledger/stored.h"
#include "lib/io/path.h"
#include "lib/io/signals.h"
#include "lib/io/store/all_files.h"
#include "lib/model/model_files.h"

namespace trainyard {
namespace {

// A name that is no path may be a model of the hub. A run that is watched need not exist yet.
absl::StatusOr<std::string> PathOrHubModel(FileSystem& files, const EvalRequest& request,
                                           const std::string& name) {
  const bool is_likely_id = !request.watch && IsHubId(name) && !files.IsFolder(DirName(name));
  const bool is_bare = name.find('/') == std::string::npos && !request.watch;
  ASSIGN_OR_RETURN(std::string folder,
                   FindModelFolder(files, name, /*needs_weights=*/true,
                                   request.open.fetch && (is_likely_id || is_bare)));
  if (!folder.empty()) return folder;
  if (!is_likely_id) return name;
  return MissingError(
      name,
      ": no such file or directory; if it is a model of the hub, get its weights with --fetch");
}

// The command line wins over the input's settings, and those over the jobs that options gave.
absl::Status EvaluateInput(FileSystem& files, Evaluator& evaluator, EvalRequest request,
                           const Job& input, const std::vector<Job>& beneath) {
  if (input.record["kind"] == "job") {
    // Another job's tasks may have the metric.
    if (request.tasks.empty() && input.Has(kEval.tasks)) request.wanted_metric.clear();
    RETURN_IF_ERROR(ApplyJob(input, request));
  } else {
    ASSIGN_OR_RETURN(std::string path,
                     PathOrHubModel(files, request, input.record["path"].as_string()));
    request.paths = {std::move(path)};
  }
  for (const Job& job : beneath) RETURN_IF_ERROR(ApplyJob(job, request));
  request.job = TextOr(input.record[input.record["kind"] == "job" ? "name" : "job"]);
  return evaluator.Run(request);
}

absl::Status ShowStored(Context& context, const EvalOptions& options, Report& report) {
  StoredChoice choice = {options.request.tasks, context.arguments().operands,
                         options.views.baseline};
  const auto resolve = [&](std::string& name) {
    name = PathOrHubModel(context.files(), {}, name).value_or(name);
  };
  std::ranges::for_each(choice.paths, resolve);
  resolve(choice.baseline);
  RETURN_IF_ERROR(ForEachStoredResult(context.files(), options.stored, choice, context,
                                      std::bind_front(&Report::Add, &report)));
  return report.Finish();
}

absl::Status EvalCkpt(Context& context, EvalOptions& options) {
  options.views.compare |= !options.views.baseline.empty();
  ASSIGN_OR_RETURN(EvalRequest request, RequestOfOptions(options, context.arguments()));
  Report report(context, options.best, request.watch, options.views);
  if (!options.stored.empty()) return ShowStored(context, options, report);
  if (request.watch) CatchInterrupts();
  request.wants_tallies |= context.out().format() == "table";  // It marks ties.
  const bool has_paths = request.backend != &kRunningServer;
  if (has_paths && !request.baseline.empty()) {
    EvalRequest unwatched = request;
    unwatched.watch = false;
    ASSIGN_OR_RETURN(request.baseline, At("--baseline", PathOrHubModel(context.files(), unwatched,
                                                                       request.baseline)));
    RETURN_IF_ERROR(At("--baseline", context.files().Stat(request.baseline).status()));
  }
  Evaluator evaluator(context.files(), context, std::bind_front(&Report::Add, &report));
  ASSIGN_OR_RETURN(const std::vector<Job> beneath, JobsOfOptions(context.files(), options));
  const auto names_paths = [](const Job& job) {
    return job.Has(kEval.checkpoints) || job.Has(kTrain.output_dir);
  };
  if (!has_paths || (context.arguments().operands.empty() &&
                     (!options.gin.empty() || std::ranges::any_of(beneath, names_paths)))) {
    for (const Job& job : beneath) RETURN_IF_ERROR(ApplyJob(job, request));
    RETURN_IF_ERROR(evaluator.Run(request));
  } else {
    context.WhileInputPauses([&] { return evaluator.Watch(); });
    RETURN_IF_ERROR(ForEachPathInput(context, [&](const Job& input) {
      const std::vector<std::string>& all = context.arguments().operands;
      const auto own = std::ranges::find(all, TextOr(input.record["path"]));
      request.upcoming = all.end() - own > 1 ? own[1] : "";
      return EvaluateInput(context.files(), evaluator, request, input, beneath);
    }));
  }
  while (evaluator.Watch()) {
  }
  const absl::Status finished = evaluator.Finish();
  context.Report(finished);
  if (!finished.ok()) report.ForgoBest();
  RETURN_IF_ERROR(report.Finish());
  for (const auto& [best, is_deleted] : report.best_checkpoints()) {
    if (has_paths && absl::IsNotFound(context.files().Stat(best).status())) {
      context.Warn(Cat(
          best,
          ": is the best, but has been deleted; have the trainer keep more (save_total_limit)"));
    } else if (is_deleted) {
      context.Warn(Cat(
          best, ": an earlier final model there is the best, but has been deleted or saved over"));
    }
  }
  return absl::OkStatus();
}

}  // namespace
}  // namespace trainyard

int main(int argc, char** argv) {
  trainyard::EvalOptions options;
  trainyard::AllFiles files;
  absl::StatusOr<std::vector<std::string>> words =
      trainyard::TakeT5xFlags(files, {argv, argv + argc});
  std::vector<char*> kept = {argv[0]};
  for (size_t i = 1; words.ok() && i < words->size(); ++i) kept.push_back((*words)[i].data());
  return RunCommand(EvalCommand(options), trainyard::EvalViews(), static_cast<int>(kept.size()),
                    kept.data(), files, [&](trainyard::Context& context) {
                      RETURN_IF_ERROR(words.status());
                      return trainyard::EvalCkpt(context, options);
                    });
}
