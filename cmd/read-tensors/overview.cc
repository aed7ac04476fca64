// The verbs `summary`, `settings` and `report`.

#include <cmath>

#include "cmd/read-tensors/verbs.h"
#include "lib/eval/ledger/ledger.h"
#include "lib/eval/metrics/metrics.h"
#include "lib/io/path.h"
#include "lib/trial/report.h"

namespace trainyard {
namespace {

Json SummaryOf(const LoggedCurve& curve) {
  const LoggedCurve::Value *low = nullptr, *high = nullptr;
  size_t not_finite = 0;
  for (const LoggedCurve::Value& point : curve.values) {
    not_finite += std::isfinite(point.value) ? 0 : 1;
    if (!std::isfinite(point.value)) continue;
    if (low == nullptr || point.value < low->value) low = &point;
    if (high == nullptr || point.value > high->value) high = &point;
  }
  // A float32 is printed as `values` prints it.
  const auto number = [&](double value) {
    return curve.is_float32 ? Json::Float32(static_cast<float>(value)) : Json(value);
  };
  Json record = Json::Object({{"kind", "summary"}, {"path", curve.path}});
  if (!curve.run.empty()) record.Set("run", curve.run);
  if (curve.mode != Mode::kNone) record.Set("mode", ModeName(curve.mode));
  if (!curve.worker.empty()) record.Set("worker", curve.worker);
  record.Set("name", curve.name);
  record.Set("points", curve.values.size());
  record.Set("first", number(curve.values.front().value));
  record.Set("last", number(curve.values.back().value));
  for (const auto& [name, point] : {std::pair("min", low), std::pair("max", high)}) {
    record.Set(name, point != nullptr ? number(point->value) : Json());
    record.Set(Cat(name, "_step"), point != nullptr ? Json(point->step) : Json());
  }
  if (not_finite > 0) record.Set("not_finite", not_finite);
  return record;
}

// The newest result at each step, from eval-ckpt's output folder.
absl::Status AddScores(FileSystem& files, const std::string& folder, const std::string& label,
                       std::vector<ReportContents::Scores>& all) {
  Ledger ledger(files, folder);
  ASSIGN_OR_RETURN(const std::vector<FileInfo> tasks,
                   files.List(JoinPath(folder, "ledger/results")));
  for (const FileInfo& task : tasks) {
    if (!task.is_folder) continue;
    RETURN_IF_ERROR(ledger.Refresh(task.name));
    std::map<std::string, std::map<int64_t, LedgerEntry>> curves;
    for (const LedgerEntry& entry : ledger.Entries(task.name))
      curves[entry.curve][entry.step] = entry;
    // The end of a curve's id says how the task was asked, which only matters if that differs.
    const auto way_of = [](const std::string& id) { return id.substr(id.rfind('-') + 1); };
    std::set<std::string> ways;
    for (const auto& [id, entries] : curves) ways.insert(way_of(id));
    for (const auto& [id, entries] : curves) {
      std::map<std::string, ReportContents::Scores> by_metric;
      for (const auto& [step, entry] : entries) {
        ASSIGN_OR_RETURN(const StoredResult stored, ledger.Read(entry, /*with_examples=*/false));
        for (const auto& [metric, value] : stored.result.summary["metrics"].members()) {
          if (!value.is_number()) continue;
          const Json& error = stored.result.summary["standard_errors"][metric];
          const std::string line =
              curves.size() == 1
                  ? label
                  : Cat(DirName(stored.checkpoint), ways.size() > 1 ? " " + way_of(id) : "");
          by_metric
              .try_emplace(metric, ReportContents::Scores{Cat(task.name, ": ", metric), line,
                                                          LowerIsBetter(metric)})
              .first->second.scores.push_back(
                  {step, value.as_double(),
                   error.is_number() ? std::optional(error.as_double()) : std::nullopt,
                   stored.checkpoint});
        }
      }
      for (auto& [metric, scores] : by_metric) all.push_back(std::move(scores));
    }
  }
  return absl::OkStatus();
}

absl::Status AddToReport(Context& context, const Target& target, ReportContents& report) {
  FileSystem& files = context.files();
  Sources sources(files, context, target);
  RETURN_IF_ERROR(sources.Refresh(false));
  ASSIGN_OR_RETURN(const std::vector<ChosenRule> rules, ChooseRules({}));
  Checker checker(context, rules, false);
  RETURN_IF_ERROR(checker.Take(sources));
  ReportContents::Verdict& verdict = report.verdicts.emplace_back(ReportContents::Verdict{&target});
  for (const RunEvent& event : checker.Settle(sources, true))
    verdict.findings.push_back(FindingRecord(event, target));
  verdict.was_judged = checker.CheckHadData(sources).ok();
  RETURN_IF_ERROR(report.curves.Take(sources, /*logs_only=*/true));
  SettingsReader settings;
  RETURN_IF_ERROR(settings.Take(sources));
  for (RunSettings& run : settings.Finish(files, context, target))
    report.settings.push_back(std::move(run));

  std::vector<std::string> folders = {target.path};
  for (const FileInfo& entry : files.List(target.path).value_or(std::vector<FileInfo>())) {
    if (entry.is_folder) folders.push_back(JoinPath(target.path, entry.name));
  }
  std::erase_if(folders, [&](const std::string& folder) {
    return !files.IsFolder(JoinPath(folder, "ledger/results"));
  });
  for (const std::string& folder : folders) {
    const std::string& label = folders.size() > 1   ? folder
                               : target.job.empty() ? target.path
                                                    : target.job;
    RETURN_IF_ERROR(AddScores(files, folder, label, report.evaluations));
    report.curves.DropRuns(target, "inference_eval/");  // The same results, without their errors.
  }
  // A folder of scores alone is no run, and so is neither healthy nor not.
  if (std::ranges::count(folders, target.path) > 0 && verdict.findings.empty() &&
      std::ranges::count(report.curves.all(), &target, &LoggedCurve::target) == 0)
    report.verdicts.pop_back();
  return absl::OkStatus();
}

}  // namespace

absl::Status PrintSummaries(Context& context, const std::vector<Target>& targets) {
  CurveSet curves;
  GatherCurves(context, targets, {}, curves);
  for (const CurveGroup& group : PairCurves(curves)) {
    for (const LoggedCurve* curve : group.curves)
      RETURN_IF_ERROR(WriteFor(context, *curve->target, SummaryOf(*curve)));
  }
  return absl::OkStatus();
}

absl::Status PrintSettings(Context& context, const std::vector<Target>& targets) {
  std::vector<RunSettings> runs;
  for (const Target& target : targets) {
    Target whole = target;  // --name selects settings, not the items that hold them.
    whole.selection.names.clear();
    Sources sources(context.files(), context, whole);
    SettingsReader reader;
    absl::Status status = sources.Refresh(false);
    if (status.ok()) status = reader.Take(sources);
    const std::vector<RunSettings> found = reader.Finish(context.files(), context, target);
    if (found.empty()) status.Update(InvalidError(target.path, ": holds no hyperparameters"));
    if (found.empty() || !sources.all().empty()) context.Report(status);
    runs.insert(runs.end(), found.begin(), found.end());
  }
  const std::set<std::string> names = NamesToShow(runs);
  if (names.empty() && runs.size() > 1) context.Note("the runs have the same settings");
  for (const std::string& name : names) {
    for (const RunSettings& run : runs) {
      if (!run.target->selection.HasName(run.run, name, {})) continue;
      Json record = Json::Object({{"kind", "setting"}, {"path", run.target->path}});
      if (!run.run.empty()) record.Set("run", run.run);
      record.Set("name", name);
      record.Set("value", run.values.contains(name) ? run.values.at(name) : Json());
      RETURN_IF_ERROR(WriteFor(context, *run.target, std::move(record)));
    }
  }
  return absl::OkStatus();
}

absl::Status PrintReport(Context& context, const std::vector<Target>& targets) {
  ReportContents report;
  for (const Target& target : targets) context.Report(AddToReport(context, target, report));
  if (report.verdicts.empty() && report.evaluations.empty()) return absl::OkStatus();
  return context.out().WriteText(ReportPage(report));
}

}  // namespace trainyard
