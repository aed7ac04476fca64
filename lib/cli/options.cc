#include "lib/cli/options.h"

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>

#include <algorithm>
#include <cmath>

#include "lib/base/numbers.h"
#include "lib/base/suggest.h"

namespace trainyard {
namespace {

bool IsFlag(const Option& option) { return std::holds_alternative<bool*>(option.target); }
std::string Dashed(std::string_view name) { return ReplaceAll(name, "_", "-"); }

// The name under which CLI11 knows an option.
std::string ParserName(const Option& option) {
  return Cat("--", ReplaceAll(Dashed(option.name), ".", "-dot"));
}

absl::Status CheckBounds(const Option& option, std::string_view text, double value) {
  if (option.min && value < *option.min) {
    return UsageError(text, " is below the least allowed, ", HumanNumber(*option.min));
  }
  if (option.max && value > *option.max) {
    return UsageError(text, " is over the limit of ", HumanNumber(*option.max));
  }
  return absl::OkStatus();
}

absl::Status StoreValue(const Option& option, const std::string& text) {
  if (!option.choices.empty() && std::ranges::count(option.choices, text) == 0) {
    return UsageError(NotOneOf(text, option.choices));
  }
  const auto store = [&]<typename T>(T* target) -> absl::Status {
    if constexpr (std::is_same_v<T, bool>) {
      *target = true;
    } else if constexpr (std::is_same_v<T, std::vector<std::string>>) {
      target->push_back(text);
    } else if constexpr (std::is_same_v<T, int64_t> || std::is_same_v<T, std::optional<int64_t>>) {
      const std::optional<int64_t> value = ParseInt(text);
      if (!value) return UsageError(Quote(text), " is not a whole number");
      *target = *value;
      return CheckBounds(option, text, static_cast<double>(*value));
    } else if constexpr (std::is_same_v<T, double> || std::is_same_v<T, std::optional<double>>) {
      const std::optional<double> value = ParseDouble(text);
      if (!value || !std::isfinite(*value)) return UsageError(Quote(text), " is not a number");
      *target = *value;
      return CheckBounds(option, text, *value);
    } else {
      *target = text;
    }
    return absl::OkStatus();
  };
  return std::visit(store, option.target);
}

// Rewrites one long option as CLI11 wants it: our spelling, then any attached value as a word of
// its own, so that `--name=` is an empty value. Says whether the next word is its value.
absl::StatusOr<bool> RewriteLongOption(const Command& command, std::string_view word,
                                       std::vector<std::string>& rewritten) {
  const size_t equals = word.find('=');
  const std::string_view typed = word.substr(0, equals);
  std::vector<std::string> known;
  for (const Option& option : command.options) {
    known.push_back(Cat("--", option.name));
    if (option.name.ends_with('.') && word.starts_with(known.back())) {
      rewritten.push_back(ParserName(option));
      rewritten.emplace_back(word.substr(known.back().size()));
      return false;
    }
    if (Dashed(typed) != Dashed(known.back())) continue;
    rewritten.push_back(ParserName(option));
    if (equals == std::string_view::npos) return !IsFlag(option);
    if (IsFlag(option)) return UsageError(typed, " takes no value");
    rewritten.emplace_back(word.substr(equals + 1));
    return false;
  }
  const std::optional<std::string> nearest = Nearest(typed, known);
  return UsageError("unknown option ", typed,
                    nearest ? Cat("; did you mean ", *nearest, "?") : "; see --help");
}

// The words for CLI11. What follows "--" goes straight into `arguments`.
absl::StatusOr<std::vector<std::string>> RewriteWords(const Command& command,
                                                      std::span<const std::string> words,
                                                      Arguments& arguments) {
  std::vector<std::string> rewritten;
  for (size_t i = 0; i < words.size(); ++i) {
    const std::string& word = words[i];
    const bool takes_command = std::ranges::any_of(command.options, [&](const Option& option) {
      return option.takes_command && ReplaceAll(word, "_", "-") == "--" + option.name;
    });
    if (takes_command) rewritten.push_back(ReplaceAll(word, "_", "-"));
    if (takes_command || (word == "--exec" && !command.exec_help.empty())) {
      if (i + 2 >= words.size() || words[i + 1] != "--") {
        return UsageError(word, " comes last, as ", word, " -- CMD ARG...");
      }
      arguments.exec.assign(words.begin() + i + 2, words.end());
      break;
    }
    if (word == "--") {
      arguments.after_dashes.assign(words.begin() + i + 1, words.end());
      break;
    }
    if (!word.starts_with("--")) {
      rewritten.push_back(word);
      continue;
    }
    ASSIGN_OR_RETURN(const bool takes_next, RewriteLongOption(command, word, rewritten));
    if (!takes_next) continue;
    if (++i == words.size()) return UsageError(word, " needs a value");
    rewritten.push_back(words[i]);
  }
  return rewritten;
}

void TakeVerb(const Command& command, Arguments& arguments) {
  arguments.verb = command.default_verb;
  if (!arguments.operands.empty() &&
      std::ranges::count(command.verbs, arguments.operands.front(), &Verb::name) > 0) {
    arguments.verb = arguments.operands.front();
    arguments.operands.erase(arguments.operands.begin());
  }
}

}  // namespace

absl::StatusOr<Arguments> ParseArguments(const Command& command,
                                         std::span<const std::string> words) {
  Arguments arguments;
  ASSIGN_OR_RETURN(std::vector<std::string> rewritten, RewriteWords(command, words, arguments));
  std::ranges::reverse(rewritten);  // CLI11 takes words from the back.

  CLI::App parser;
  try {
    parser.set_help_flag();
    parser.allow_extras();
    for (const Option& option : command.options) {
      std::string names = ParserName(option);
      if (option.letter != 0) names += {',', '-', option.letter};
      (IsFlag(option) ? parser.add_flag(names) : parser.add_option(names))->take_all();
    }
    parser.parse(rewritten);
  } catch (const CLI::Error& error) {
    return UsageError(error.what());
  }

  arguments.operands = parser.remaining();
  for (const std::string& operand : arguments.operands) {
    if (operand.size() > 1 && operand[0] == '-') {
      return UsageError("unknown option ", operand, "; see --help");
    }
  }
  TakeVerb(command, arguments);
  arguments.operands.insert(arguments.operands.end(), arguments.after_dashes.begin(),
                            arguments.after_dashes.end());

  for (const Option& option : command.options) {
    const std::vector<std::string>& values = parser.get_option(ParserName(option))->results();
    if (values.empty()) continue;
    if (!option.verbs.empty() && std::ranges::count(option.verbs, arguments.verb) == 0) {
      return UsageError("--", option.name, " applies only to: ", Join(option.verbs, ", "),
                        option.instead.empty() ? "" : "; here, give ", option.instead);
    }
    arguments.given.push_back(option.name);
    for (const std::string& value : values) {
      RETURN_IF_ERROR(At(Cat("--", option.name), StoreValue(option, value)));
    }
  }
  return arguments;
}

}  // namespace trainyard
