#include "lib/cli/completion.h"

namespace trainyard {
namespace {

std::vector<std::string> VerbNames(const Command& command) {
  std::vector<std::string> names;
  names.reserve(command.verbs.size());
  for (const Verb& verb : command.verbs) names.push_back(verb.name);
  return names;
}

std::string BashCompletion(const Command& command) {
  std::string cases, options = command.exec_help.empty() ? "" : " --exec";
  for (const Option& option : command.options) {
    options += Cat(" --", option.name);
    if (option.value_name.empty()) continue;
    cases += Cat("    --", option.name, ") words='", Join(option.choices, " "), "' ;;\n");
  }
  const std::string function = "_" + ReplaceAll(command.name, "-", "_");
  return Cat(function, "() {\n  local words=\n  case $3 in\n", cases,
             "    *) if [[ $2 == -* ]]; then words='", Trim(options),
             "'; elif ((COMP_CWORD == 1)); then words='", Join(VerbNames(command), " "),
             "'; fi ;;\n  esac\n  mapfile -t COMPREPLY < <(compgen -W \"$words\" -- \"$2\")\n}\n",
             "complete -o default -F ", function, " ", command.name, "\n");
}

std::string ZshCompletion(const Command& command) {
  std::string script = Cat("#compdef ", command.name, "\n_arguments \\\n");
  for (const Option& option : command.options) {
    const std::string help =
        ReplaceAll(ReplaceAll(ReplaceAll(option.help, "]", "\\]"), ":", "\\:"), "'", "'\\''");
    const std::string values =
        option.choices.empty() ? "_files" : Cat("(", Join(option.choices, " "), ")");
    script += option.value_name.empty()
                  ? Cat("  '*--", option.name, "[", help, "]' \\\n")
                  : Cat("  '*--", option.name, "=[", help, "]:value:", values, "' \\\n");
  }
  if (!command.exec_help.empty()) script += "  '--exec[run the program named after --]' \\\n";
  if (!command.verbs.empty())
    script += Cat("  '1:verb:{compadd ", Join(VerbNames(command), " "), "; _files}' \\\n");
  return script + "  '*:file:_files'\n";
}

}  // namespace

std::string CompletionScript(const Command& command, std::string_view shell) {
  return shell == "zsh" ? ZshCompletion(command) : BashCompletion(command);
}

}  // namespace trainyard
