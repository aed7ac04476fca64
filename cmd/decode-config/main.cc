#include "lib/cli/job_input.h"
#include "lib/cli/run_command.h"
#include "lib/io/local_file_system.h"

int main(int argc, char** argv) {
  using namespace trainyard;
  JobOptions jobs;
  Command command = {.name = "decode-config",
                     .summary = "turn any training config into job records",
                     .operands = "[FILE...]"};
  AddJobOptions(command, jobs);
  LocalFileSystem files;
  return RunCommand(command, argc, argv, files, [&](Context& context) {
    return ForEachJob(context, jobs, [&](Job& job) { return context.out().Write(job.record); });
  });
}
