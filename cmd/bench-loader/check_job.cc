// The verb `check`.

#include <algorithm>

#include "cmd/bench-loader/verbs.h"
#include "lib/loader/data_check.h"
#include "lib/loader/timestamps.h"
#include "lib/trainers/trainer.h"

namespace trainyard {
namespace {

Json DataSetRecord(const NamedLoader& loader, const LoaderPlan& plan, const DataSummary& summary) {
  Json lengths = Json::List();
  for (const auto& [most, samples] : summary.lengths) {
    lengths.Push(Json::Object({{"max_tokens", most}, {"samples", samples}}));
  }
  return Json::Object({{"kind", "dataset"},
                       {"loader", loader.name},
                       {"format", plan.format},
                       {"samples", summary.samples},
                       {"tokens", summary.tokens},
                       {"pad_tokens", summary.pad_tokens},
                       {"loss_tokens", summary.loss_tokens},
                       {"duplicates", summary.duplicates},
                       {"lengths", lengths},
                       {"shards", summary.shards},
                       {"vocab_size", plan.vocab_size}});
}

absl::Status CheckLoader(Context& context, const BenchOptions& options, const Job& job,
                         JobLoaders& loaders, const NamedLoader& loader, DataChecker& checker) {
  std::vector<Fault> faults;
  ASSIGN_OR_RETURN(const LoaderPlan plan, loaders.Open(loader, &faults));
  if (TrainerOf(job) == &kTrl) FindTimestampFields(context.files(), plan, faults);
  std::map<std::string, int64_t> counts;
  const auto report = [&](const Fault& fault) {
    context.SayNo();
    if (++counts[fault.rule] > options.max_findings) return absl::OkStatus();
    Json record = Json::Object(
        {{"kind", "finding"}, {"rule", fault.rule}, {"loader", loader.name}, {"path", fault.path}});
    if (fault.record) record.Set("record", fault.record);
    if (fault.line > 0) record.Set("line", fault.line);
    if (fault.offset) record.Set("offset", fault.offset);
    record.Set("problem", fault.problem);
    return context.out().Write(record);
  };
  for (const Fault& fault : faults) RETURN_IF_ERROR(report(fault));
  ASSIGN_OR_RETURN(const DataSummary summary,
                   checker.Check(plan, loader.is_training, report, context));
  if (summary.samples == 0 && counts.empty()) {
    RETURN_IF_ERROR(
        report({"nothing_to_learn",
                plan.parts[0].dataset->shards().empty() ? "" : plan.parts[0].dataset->shards()[0],
                "the data has no samples"}));
  }
  Json record = DataSetRecord(loader, plan, summary);
  record.Set("findings", Json::Object({counts.begin(), counts.end()}));
  for (const auto& [rule, count] : counts) {
    if (count > options.max_findings)
      context.Note(Cat(loader.name, ": ", rule, ": ", count - options.max_findings,
                       " more findings are not shown (--max-findings)"));
  }
  return context.out().Write(record);
}

}  // namespace

absl::Status CheckJob(Context& context, const BenchOptions& options, const Job& job) {
  JobLoaders loaders = LoadersOf(context, options, job);
  ASSIGN_OR_RETURN(std::vector<NamedLoader> all, loaders.ListSome(/*with_validation=*/true));
  std::stable_partition(all.begin(), all.end(),
                        [](const NamedLoader& one) { return one.is_training; });
  if (const std::string_view key = ValidationDataKey(job); !key.empty() && all.back().is_training) {
    loaders.Note(Cat(job.place(), ": ", key,
                     " is not checked; to look for leaks, give --data and --validation-data"));
  }
  DataChecker checker;
  for (const NamedLoader& loader : all) {
    // A validation loader that repeats the training one is checked, since it all leaks.
    const auto first = std::ranges::find(all, loader.duplicate_of, &NamedLoader::name);
    if (first != all.end() && first->is_training == loader.is_training) continue;
    if (!context.stopped())
      context.Report(CheckLoader(context, options, job, loaders, loader, checker));
  }
  return absl::OkStatus();
}

}  // namespace trainyard
