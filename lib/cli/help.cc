#include "lib/cli/help.h"

#include <algorithm>

namespace trainyard {
namespace {

// "  term    text", with the text wrapped in a column of its own.
void AppendHelpEntry(std::string_view term, std::string_view text, std::string& out) {
  constexpr size_t kTextColumn = 28, kWidth = 100;
  std::string line = Cat("  ", term, " ");
  const auto next_line = [&] {
    out += Cat("  ", Trim(line).empty() ? "" : line.substr(2, line.size() - 3), "\n");
    line.clear();
  };
  if (line.size() >= kTextColumn) next_line();
  for (const std::string_view word : Split(text, ' ')) {
    if (line.size() > kTextColumn && line.size() + word.size() > kWidth) next_line();
    line.resize(std::max(line.size(), kTextColumn), ' ');
    line += Cat(word, " ");
  }
  next_line();
}

void AppendOptionHelp(const Option& option, std::string& out) {
  std::string term = option.letter != 0 ? std::string{'-', option.letter, ',', ' '} : "";
  const bool spaced = !option.value_name.empty() && !option.name.ends_with('.');
  term += Cat("--", option.name, spaced ? " " : "", option.value_name);
  const std::string choices = option.choices.empty() ? "" : Cat(": ", Join(option.choices, ", "));
  AppendHelpEntry(term, option.help + choices, out);
}

}  // namespace

std::string HelpText(const Command& command) {
  std::string out =
      Cat(command.name, ": ", command.summary, "\n\nUsage: ", command.name,
          command.verbs.empty() ? "" : " [VERB]", " [OPTION...] ", command.operands, "\n");
  if (!command.verbs.empty()) out += "\nVerbs:\n";
  for (const Verb& verb : command.verbs) {
    AppendHelpEntry(verb.name, verb.help + (verb.name == command.default_verb ? " (default)" : ""),
                    out);
  }

  std::vector<std::vector<std::string>> groups = {{}};
  for (const Option& option : command.options) {
    if (std::ranges::count(groups, option.verbs) == 0) groups.push_back(option.verbs);
  }
  for (const std::vector<std::string>& verbs : groups) {
    out += verbs.empty() ? "\nOptions:\n" : Cat("\nOptions of ", Join(verbs, ", "), ":\n");
    for (const Option& option : command.options) {
      if (option.verbs == verbs) AppendOptionHelp(option, out);
    }
    if (verbs.empty() && !command.exec_help.empty()) {
      AppendHelpEntry("--exec -- CMD ARG...", command.exec_help, out);
    }
  }

  out += "\nExamples:\n";
  for (const std::string& example : command.examples) out += Cat("  ", example, "\n");
  return out + Cat("\nThe manual: man ", command.name, "\n");
}

}  // namespace trainyard
