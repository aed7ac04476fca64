// What --show does with saved JSON lines.

#include "cmd/bench-loader/verbs.h"
#include "cmd/estimate/verbs.h"
#include "cmd/eval-ckpt/records.h"
#include "cmd/gen-podspec/verbs.h"
#include "cmd/read-tensors/verbs.h"
#include "tests/fuzz/targets.h"
#include "tests/support/memory_file_system.h"

namespace trainyard {

// Each command takes its own records, for a narrow terminal and in the other formats.
bool FuzzSavedRecords(std::string_view bytes) {
  MemoryFileSystem files = {{"saved", std::string(bytes)}};
  const Output::Sink discard = [](std::string_view) { return absl::OkStatus(); };
  bool accepted = false;
  for (const RecordViews& views :
       {EstimateViews(), EvalViews(), LoaderViews(), TensorViews(), LaunchViews()}) {
    for (const std::string format : {"table", "markdown", "csv"}) {
      Output out(format, discard, "", format == "table" ? Terminal{40} : Terminal());
      if (views.row) out.SetTableView(views.row);
      Context context("show", {.operands = {"saved"}}, files, out, discard);
      context.Report(ShowSavedRecords(context, views));
      context.Report(out.Flush());
      accepted |= context.exit_status() == kExitDone;
    }
  }
  return accepted;
}

}  // namespace trainyard
