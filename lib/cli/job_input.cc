#include "lib/cli/job_input.h"

#include "lib/config/changes.h"
#include "lib/config/documents.h"
#include "lib/io/path.h"
#include "lib/job/paths.h"

namespace trainyard {

void AddJobOptions(Command& command, JobOptions& options) {
  command.options.insert(
      command.options.end(),
      {{"defaults", "FILE", "lay a partial job underneath each job", &options.defaults_files},
       {"set", "KEY=VALUE", "change a setting; null removes it", &options.changes},
       {"strict", "", "make warnings about a job's settings errors", &options.strict}});
}

absl::Status ForEachJob(Context& context, const JobOptions& options,
                        absl::FunctionRef<absl::Status(Job&)> body) {
  const auto run = [&](Job job) -> absl::Status {
    if (!options.from_flags.is_null()) Overlay(job.record, options.from_flags);
    for (const std::string& text : options.changes) {
      ASSIGN_OR_RETURN(const Change change, ParseChange(text));
      ASSIGN_OR_RETURN(const std::string path, ResolveKey(job.record, change.key));
      SetPath(job.record, path, ValueAt(path, change.text));
    }
    Warnings warnings;
    RETURN_IF_ERROR(CompleteJob(job, Stem(job.file), warnings));
    for (const std::string& warning : warnings) context.Warn(warning);
    return body(job);
  };
  std::vector<std::string> operands = context.arguments().operands;
  if (operands.empty() && !options.from_flags.is_null()) return run({Json::Object(), "job"});
  if (operands.empty()) operands.emplace_back("-");
  for (const std::string& operand : operands) {
    auto source = context.OpenInput(operand);
    context.Report(source.status());
    if (!source.ok()) continue;
    const std::string name = (*source)->name();
    ForEachDocument(*std::move(source), [&](absl::StatusOr<Document> document) {
      context.Report(document.ok() ? run({document->value, name, document->value.line()})
                                   : document.status());
      return !context.stopped();
    });
  }
  return absl::OkStatus();
}

}  // namespace trainyard
