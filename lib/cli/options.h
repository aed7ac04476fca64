#pragma once

// The option table: one description of a command that drives parsing, --help and completion.

#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <variant>
#include <vector>

#include "lib/base/status.h"

namespace trainyard {

// Where an option's value goes, which also says what it takes. A bool is a flag, and a vector
// collects every use. Otherwise the last use wins, and the target's first value is the default.
using OptionTarget = std::variant<bool*, std::string*, std::optional<std::string>*, int64_t*,
                                  std::optional<int64_t>*, double*, std::optional<double>*,
                                  std::vector<std::string>*>;

struct Option {
  // Without dashes in front. Users may type '_' for '-'. A name that ends in '.' takes whatever
  // follows it as its value: "gin." matches --gin.X=Y.
  std::string name;
  std::string value_name;  // Empty for a flag. A "FILE" or "PATH" is an input, and "OUT" an output.
  std::string help;
  OptionTarget target;
  char letter = 0;                   // The short form, if any.
  std::vector<std::string> verbs;    // Those it applies to; empty for all.
  std::vector<std::string> choices;  // If not empty, the only values allowed.
  std::optional<double> min, max;    // Inclusive bounds on a number.
  bool takes_command = false;  // A flag that comes last, before "-- CMD ARG...", as --exec does.
  std::string instead;  // What to type with the verbs that it does not apply to, if anything.
};

struct Verb {
  std::string name;
  std::string help;
};

struct Command {
  std::string name;
  std::string summary;
  std::string operands;  // For the usage line: "[FILE...]".
  std::vector<Verb> verbs;
  std::string default_verb;
  std::vector<Option> options;
  std::vector<std::string> examples;  // Shell lines.
  // What --format takes. The first is the default, and the second the default on a terminal.
  std::vector<std::string> formats = {"json", "table", "csv", "markdown"};
  // What `--exec -- CMD ARG...` does, if the command has it.
  std::string exec_help;
};

struct Arguments {
  std::string verb;
  std::vector<std::string> operands;      // Those before and after a "--".
  std::vector<std::string> after_dashes;  // The ones after it, again.
  std::vector<std::string> exec;          // The program and arguments of --exec.
  std::vector<std::string> given;         // Names of the options that were used.
};

// Fills the options' targets from `words`, which leaves out the program's name.
// Every error is a UsageError.
absl::StatusOr<Arguments> ParseArguments(const Command& command,
                                         std::span<const std::string> words);

}  // namespace trainyard
