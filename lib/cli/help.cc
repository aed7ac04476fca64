#include "lib/cli/help.h"

#include <algorithm>

namespace trainyard {
namespace {

// "  term    text", with the text wrapped in a column of its own.
void AppendHelpEntry(std::string_view term, std::string_view text, size_t width, std::string& out) {
  const size_t text_column = std::min<size_t>(28, width / 2);
  const std::string margin = "\n" + std::string(text_column, ' ');
  const size_t used = term.size() + 2;
  out += Cat("  ", term, used + 1 < text_column ? std::string(text_column - used, ' ') : margin,
             Join(WrapWords(text, width - text_column), margin), "\n");
}

void AppendOptionHelp(const Option& option, size_t width, std::string& out) {
  std::string term = option.letter != 0 ? std::string{'-', option.letter, ',', ' '} : "";
  const bool spaced = !option.value_name.empty() && !option.name.ends_with('.');
  term += Cat("--", option.name, spaced ? " " : "", option.value_name);
  const std::string choices = option.choices.empty() ? "" : Cat(": ", Join(option.choices, ", "));
  AppendHelpEntry(term, option.help + choices, width, out);
}

}  // namespace

std::string HelpText(const Command& command, Terminal terminal) {
  const size_t width = terminal ? std::min<size_t>(terminal.columns, 100) : 100;
  std::string out =
      Cat(command.name, ": ", command.summary, "\n\nUsage: ", command.name,
          command.verbs.empty() ? "" : " [VERB]", " [OPTION...] ", command.operands, "\n");
  if (!command.verbs.empty()) out += "\nVerbs:\n";
  for (const Verb& verb : command.verbs) {
    AppendHelpEntry(verb.name, verb.help + (verb.name == command.default_verb ? " (default)" : ""),
                    width, out);
  }

  std::vector<std::vector<std::string>> groups = {{}};
  for (const Option& option : command.options) {
    if (std::ranges::count(groups, option.verbs) == 0) groups.push_back(option.verbs);
  }
  for (const std::vector<std::string>& verbs : groups) {
    out += verbs.empty() ? "\nOptions:\n" : Cat("\nOptions of ", Join(verbs, ", "), ":\n");
    for (const Option& option : command.options) {
      if (option.verbs == verbs) AppendOptionHelp(option, width, out);
    }
    if (verbs.empty() && !command.exec_help.empty()) {
      AppendHelpEntry("--exec -- CMD ARG...", command.exec_help, width, out);
    }
  }

  // An example stays on one line, so that it can be pasted.
  out = WrapLines(out, width) + "\nExamples:\n";
  for (const std::string& example : command.examples) out += Cat("  ", example, "\n");
  return out + Cat("\nThe manual: man ", command.name, "\n");
}

}  // namespace trainyard
