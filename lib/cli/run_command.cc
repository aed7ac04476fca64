#include "lib/cli/run_command.h"

#include <unistd.h>

#include <csignal>
#include <new>

#include "lib/base/secrets.h"
#include "lib/base/suggest.h"
#include "lib/base/utf8.h"
#include "lib/cli/completion.h"
#include "lib/cli/destination.h"
#include "lib/cli/help.h"
#include "lib/cli/processors.h"

namespace trainyard {
namespace {

struct CommonOptions {
  std::string format, output_path, completion;
  std::optional<int64_t> threads;
  bool json = false, show = false, help = false, version = false;
};

void AddCommonOptions(Command& command, CommonOptions& common) {
  command.options.insert(
      command.options.end(),
      {{.name = "format",
        .value_name = "NAME",
        .help = Cat("output format (default ", command.formats[0], "; ", command.formats[1],
                    " on a terminal)"),
        .target = &common.format,
        .choices = command.formats},
       {"json", "", "short for --format json", &common.json},
       {"show", "", "show files of this command's saved JSON lines as a terminal would",
        &common.show},
       {"output", "OUT", "write OUT on success, and OUT.failed otherwise", &common.output_path,
        'o'},
       {.name = "threads",
        .value_name = "N",
        .help = "threads to use (default: OMP_NUM_THREADS, else the CPUs allowed)",
        .target = &common.threads,
        .min = 1,
        .max = 1024},
       {.name = "completion",
        .value_name = "SHELL",
        .help = "print the script that completes this command",
        .target = &common.completion,
        .choices = {"bash", "zsh"}},
       {"help", "", "show this help", &common.help, 'h'},
       {"version", "", "show the version", &common.version}});
}

absl::Status WriteDiagnostic(std::string_view line) {
  const Terminal terminal = Terminal::Of(STDERR_FILENO);
  if (!terminal) return WriteAll(STDERR_FILENO, "stderr", line);
  // Any progress bar is wiped first. Spaces push a word that would cross the edge to the next row,
  // so the message is still one line to copy.
  std::string text = "\r\033[K";
  size_t spare = 0;
  for (const std::string_view row : WrapWords(Trim(line), terminal.columns - 1)) {
    text.append(spare, ' ') += row;
    spare = terminal.columns - DisplayWidth(row) % terminal.columns;
  }
  return WriteAll(STDERR_FILENO, "stderr", text + "\n");
}

int FailEarly(const Command& command, const absl::Status& status) {
  WriteDiagnostic(
      Cat(command.name, ": ", Printable(HideSecretsInText(StdView(status.message()))), "\n"))
      .IgnoreError();
  return IsUsageError(status) ? kExitUsage : kExitInputFailed;
}

void KeepInputs(const Command& command, const Arguments& arguments, FileSystem& files) {
  for (const std::string& operand : arguments.operands) files.KeepInput(operand);
  for (const Option& option : command.options) {
    if (option.value_name != "FILE" && option.value_name != "PATH") continue;
    if (const auto* one = std::get_if<std::string*>(&option.target)) files.KeepInput(**one);
    if (const auto* several = std::get_if<std::vector<std::string>*>(&option.target)) {
      for (const std::string& path : **several) files.KeepInput(path);
    }
  }
}

// A misspelt verb is taken for a file, which is then not found.
void SuggestVerb(const Command& command, Context& context) {
  const Arguments& arguments = context.arguments();
  if (arguments.verb != command.default_verb || arguments.operands.empty()) return;
  std::vector<std::string> verbs;
  for (const Verb& verb : command.verbs) verbs.push_back(verb.name);
  const std::string& word = arguments.operands.front();
  const std::string hint = DidYouMean(word, verbs);
  if (!hint.empty() && absl::IsNotFound(context.files().Stat(word).status()))
    context.Note(Cat(Quote(word), " is neither a file nor a verb", hint));
}

absl::Status RunBody(const std::function<absl::Status(Context&)>& body, Context& context) {
  try {
    return body(context);
  } catch (const std::bad_alloc&) {
    return LimitError("out of memory");
  }
}

}  // namespace

int RunCommand(Command command, const RecordViews& views, int argc, char** argv, FileSystem& files,
               const std::function<absl::Status(Context&)>& body) {
  std::signal(SIGPIPE, SIG_IGN);  // Both arrive as failed writes instead.
  std::signal(SIGXFSZ, SIG_IGN);
  CommonOptions common;
  AddCommonOptions(command, common);
  absl::StatusOr<Arguments> arguments =
      ParseArguments(command, std::vector<std::string>(argv + 1, argv + argc));
  if (!arguments.ok()) return FailEarly(command, arguments.status());
  if (common.help || common.version || !common.completion.empty()) {
    const std::string text = common.help ? HelpText(command, Terminal::Of(STDOUT_FILENO))
                             : !common.version
                                 ? CompletionScript(command, common.completion)
                                 : Cat(command.name, " (Trainyard) " TRAINYARD_VERSION "\n");
    const absl::Status status = WriteAll(STDOUT_FILENO, "stdout", text);
    return status.ok() || absl::IsCancelled(status) ? kExitDone : FailEarly(command, status);
  }
  if (const absl::Status status = ConfigureProcessors(common.threads); !status.ok()) {
    return FailEarly(command, status);
  }
  absl::StatusOr<Destination> destination = Destination::Open(files, common.output_path);
  if (!destination.ok()) return FailEarly(command, destination.status());

  KeepInputs(command, *arguments, files);  // Only now, since -o may name one.

  if (common.json) common.format = "json";
  const Terminal terminal = destination->terminal();
  if (common.format.empty()) common.format = command.formats[terminal || common.show ? 1 : 0];
  Output out(
      common.format, [&](std::string_view bytes) { return destination->Write(bytes); },
      destination->is_file() ? common.output_path : "", terminal);
  if (views.row) out.SetTableView(views.row);
  Context context(command.name, *std::move(arguments), files, out, WriteDiagnostic);
  const auto show = [&](Context&) { return ShowSavedRecords(context, views); };
  context.Report(common.show ? RunBody(show, context) : RunBody(body, context));
  if (context.exit_status() == kExitInputFailed) SuggestVerb(command, context);
  context.Report(files.outage());
  context.Report(out.Flush());
  context.Report(destination->Finish(context.exit_status() == kExitDone));
  return context.exit_status();
}

}  // namespace trainyard
