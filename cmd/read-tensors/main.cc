#include <malloc.h>

#include <algorithm>

#include "cmd/read-tensors/options.h"
#include "cmd/read-tensors/verbs.h"
#include "lib/cli/run_command.h"
#include "lib/io/store/all_files.h"

namespace trainyard {
namespace {

absl::StatusOr<std::vector<GivenRegex>> CompileAll(std::string_view option,
                                                   const std::vector<std::string>& texts) {
  std::vector<GivenRegex> patterns;
  for (const std::string& text : texts) {
    absl::StatusOr<GivenRegex> pattern = GivenRegex::Compile(text);
    if (!pattern.ok()) return UsageError(option, ": ", StdView(pattern.status().message()));
    patterns.push_back(*std::move(pattern));
  }
  return patterns;
}

absl::StatusOr<Target> BaseTarget(const TensorOptions& options, std::string_view verb) {
  Target base = {
      .source_kinds = options.sources,
      .wants_curves = verb == "check" || verb == "plot" || verb == "summary" || verb == "report"};
  Selection& selection = base.selection;
  ASSIGN_OR_RETURN(selection.names, CompileAll("--name", options.names));
  ASSIGN_OR_RETURN(selection.runs, CompileAll("--run", options.runs));
  ASSIGN_OR_RETURN(selection.steps, At("--step", StepSet::Parse(options.steps)));
  ASSIGN_OR_RETURN(selection.mode_steps, At("--mode-step", StepSet::Parse(options.mode_steps)));
  selection.collections = options.collections;
  selection.workers = options.workers;
  selection.mode = ModeNamed(options.mode);
  if (verb == "check" || verb == "report") selection.restarts = Restarts::kAbandon;
  if (const auto given = std::ranges::find(kRestartChoices, options.restarts);
      given != kRestartChoices.end())
    selection.restarts = static_cast<Restarts>(given - kRestartChoices.begin());
  return base;
}

absl::Status Diff(Context& context, const TensorOptions& options, std::vector<Target> targets) {
  std::vector<std::string> steps;
  for (const std::string& list : options.steps) {
    for (const std::string_view step : Split(list, ',')) steps.emplace_back(step);
  }
  if (targets.size() == 1 && steps.size() == 2) targets.push_back(targets[0]);
  if (targets.size() != 2 || steps.size() > 2)
    return UsageError("diff takes two paths, or one path and two --step options");
  for (size_t side = 0; side < 2 && !steps.empty(); ++side) {
    ASSIGN_OR_RETURN(targets[side].selection.steps,
                     StepSet::Parse({side == 0 ? steps.front() : steps.back()}));
  }
  return PrintDifferences(context, targets[0], targets[1]);
}

absl::Status RunVerb(Context& context, const TensorOptions& options,
                     const std::vector<Target>& targets) {
  const std::string& verb = context.arguments().verb;
  if (verb == "diff") return Diff(context, options, targets);
  if (verb == "plot") return Plot(context, options, targets);
  if (verb == "check") return Check(context, options, targets);
  if (verb == "summary") return PrintSummaries(context, targets);
  if (verb == "settings") return PrintSettings(context, targets);
  if (verb == "report") return PrintReport(context, targets);
  if (verb == "checkpoints") {
    for (const Target& target : targets) context.Report(PrintCheckpoints(context, target));
    return absl::OkStatus();
  }
  ASSIGN_OR_RETURN(const Slice slice, Slice::Parse(options.slice));
  if (!options.npy_path.empty()) {
    if (targets.size() != 1 || options.follow.follow)
      return UsageError("--npy takes one path, and no --follow");
    return ExportNpy(context, targets[0], slice, options.npy_path);
  }
  StatsRequest stats = {.histogram_bins = options.histogram_bins};
  ASSIGN_OR_RETURN(stats.reductions, ParseReductions(options.reductions));
  Consume(context.files(), context, targets, options.follow, [&](const Target& target) {
    if (verb == "steps") return NewStepLister(context, target);
    if (verb == "collections") return NewCollectionLister(context, target);
    if (verb == "values") return NewValuePrinter(context, target, slice);
    if (verb == "stats") return NewStatsPrinter(context, target, stats);
    return NewTensorLister(context, target);
  });
  return absl::OkStatus();
}

absl::Status ReadTensors(Context& context, TensorOptions& options) {
  const Arguments& arguments = context.arguments();
  const bool simulates = arguments.verb == "simulate";
  if (simulates == (arguments.exec.empty() || options.on_finding))
    return UsageError("simulate and --exec -- CMD go together");
  if (options.follow.idle_timeout_seconds && !options.follow.follow)
    return UsageError("--idle-timeout needs --follow");
  const bool from_hook = options.from_hook || !options.simulation.hook_path.empty();
  if ((simulates || from_hook) && !arguments.operands.empty())
    return UsageError("the hook config names the path; give none");
  ASSIGN_OR_RETURN(Target base, BaseTarget(options, arguments.verb));

  options.follow.before_pause = [&] { context.Report(context.out().Flush()); };
  std::vector<Target> targets;
  context.out().SetTableView(
      [&](const Json& record) { return TensorTableRow(record, targets.size() > 1); });
  if (simulates) {
    options.simulation.command = arguments.exec;
    return Simulate(context.files(), context, options.simulation, [&](const std::string& path) {
      base.path = path;
      context.Report(RunVerb(context, options, {base}));
    });
  }
  if (from_hook) {
    ASSIGN_OR_RETURN(base.path, TrialOfHook(context.files(), options.simulation.hook_path));
    return RunVerb(context, options, {base});
  }
  ASSIGN_OR_RETURN(targets, ReadTargets(context, base));
  return targets.empty() ? absl::OkStatus() : RunVerb(context, options, targets);
}

}  // namespace
}  // namespace trainyard

int main(int argc, char** argv) {
  // Pages come and go by the thousand. Each trip to the kernel for their memory stops every thread.
  mallopt(M_MMAP_THRESHOLD, 4 << 20);
  mallopt(M_TRIM_THRESHOLD, 16 << 20);
  mallopt(M_TOP_PAD, 4 << 20);
  trainyard::TensorOptions options;
  trainyard::AllFiles files;
  return RunCommand(
      ReadTensorsCommand(options), trainyard::TensorViews(), argc, argv, files,
      [&](trainyard::Context& context) { return trainyard::ReadTensors(context, options); });
}
