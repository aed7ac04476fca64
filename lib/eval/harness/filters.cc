#include "lib/eval/harness/filters.h"

#include <algorithm>

#include "lib/base/python_regex.h"
#include "lib/base/suggest.h"
#include "lib/base/utf8.h"
#include "lib/eval/harness/task_files.h"
#include "lib/text/jinja/jinja.h"

namespace trainyard {
namespace {

struct FilterKind {
  std::string_view name, options;  // The second with a space around each.
};

constexpr FilterKind kFilterKinds[] = {
    {"take_first", ""},
    {"take_first_k", "k"},
    {"majority_vote", ""},
    {"regex", "regex_pattern group_select fallback"},
    {"multi_choice_regex",
     " regex_pattern group_select fallback ignore_case ignore_punctuation regexes_to_ignore "},
    {"remove_whitespace", ""},
    {"lowercase", ""},
    {"uppercase", ""},
    {"map", "mapping_dict default_value"},
};

std::string Stripped(std::string_view text) { return std::string(TrimAsPython(text)); }

// Of the match at `which`, counted from the end if that is negative: its first group that is not
// empty. Nothing if there is no such match, or if it has several groups and all are empty.
absl::StatusOr<std::optional<std::string>> Selected(const GivenRegex& pattern,
                                                    std::string_view text, int64_t which) {
  ASSIGN_OR_RETURN(const auto matches, pattern.AllGroups(text));
  if (which < 0) which += std::ssize(matches);
  if (which < 0 || which >= std::ssize(matches)) return std::nullopt;
  const std::vector<std::string_view>& groups = matches[which];
  if (groups.size() <= 2) return Stripped(groups.back());
  for (const std::string_view group : std::span(groups).subspan(1)) {
    if (!group.empty()) return Stripped(group);
  }
  return std::nullopt;
}

}  // namespace

absl::StatusOr<Ignored> Ignored::Parse(const Json& options, bool knows_unicode_punctuation) {
  Ignored ignored = {.lowers = options["ignore_case"] == true};
  for (const Json& pattern : OneOrMany(options["regexes_to_ignore"])) {
    ASSIGN_OR_RETURN(GivenRegex compiled, CompilePythonRegex(PythonText(pattern)));
    ignored.before_case.push_back(std::move(compiled));
  }
  if (options["ignore_punctuation"] == true) {
    ignored.after_case.push_back(
        *GivenRegex::Compile(knows_unicode_punctuation ? R"(\p{P})" : R"([!-/:-@\[-`{-~])"));
  }
  if (options["ignore_numbers"] == true)
    ignored.after_case.push_back(*GivenRegex::Compile("[0-9]"));
  return ignored;
}

absl::StatusOr<std::string> Ignored::Apply(std::string_view text) const {
  std::string left(text);
  for (const GivenRegex& pattern : before_case) {
    ASSIGN_OR_RETURN(left, pattern.Replace(left, ""));
  }
  if (lowers) left = LowerUtf8(left);
  for (const GivenRegex& pattern : after_case) {
    ASSIGN_OR_RETURN(left, pattern.Replace(left, ""));
  }
  return left;
}

absl::StatusOr<FilterChain> FilterChain::Parse(const Json& entry) {
  if (!entry["name"].is_string() || !entry["filter"].is_array())
    return InvalidError("each entry needs a name, and a list under filter");
  FilterChain chain;
  chain.name_ = entry["name"].as_string();
  for (const Json& options : entry["filter"].items()) {
    Step step = {std::string(TextOr(options["function"])), options};
    const FilterKind* kind = std::ranges::find(kFilterKinds, step.function, &FilterKind::name);
    if (kind == std::end(kFilterKinds)) {
      std::vector<std::string_view> names;
      for (const FilterKind& known : kFilterKinds) names.push_back(known.name);
      return UnsupportedError(NotOneOf(step.function, names));
    }
    for (const auto& [key, value] : options.members()) {
      if (key != "function" && !HasWord(kind->options, key))
        return InvalidError(step.function, " has no option ", Quote(key));
    }
    if (!chain.steps_.empty() && chain.steps_.back().function == "take_first")
      return UnsupportedError("after take_first, ", step.function, " would get single characters");
    if (step.function == "take_first_k" && IntOr(options["k"], 0) < 1)
      return InvalidError("take_first_k needs a k from 1 up");
    if (step.function.ends_with("regex")) {
      ASSIGN_OR_RETURN(step.pattern,
                       CompilePythonRegex(TextOr(options["regex_pattern"], "#### (-?[0-9.,]+)")));
      ASSIGN_OR_RETURN(step.ignored, Ignored::Parse(options, /*knows_unicode_punctuation=*/true));
    }
    chain.steps_.push_back(std::move(step));
  }
  return chain;
}

bool FilterChain::changes_text() const {
  return std::ranges::any_of(steps_, [](const Step& one) { return one.function != "take_first"; });
}

// "(B)" for a text that spells the row's second choice, or else has B after a colon.
absl::StatusOr<std::string> FilterChain::Step::NamedChoice(const std::string& text,
                                                           const Json& row) const {
  const Json::Array& choices = row["choices"].items();
  if (choices.empty() || choices.size() > 26)
    return InvalidError("multi_choice_regex needs a field \"choices\" that lists up to 26");
  const auto letter = [](size_t at) { return std::string(1, static_cast<char>('A' + at)); };
  std::vector<std::string> spelt, quoted;
  for (const Json& choice : choices) {
    ASSIGN_OR_RETURN(spelt.emplace_back(), ignored.Apply(Stripped(PythonText(choice))));
    quoted.push_back(Cat("\\Q", ReplaceAll(spelt.back(), "\\E", R"(\E\\E\Q)"), "\\E"));
  }
  std::ranges::stable_sort(quoted, std::greater(), &std::string::size);
  const int64_t which = IntOr(options["group_select"], 0);
  ASSIGN_OR_RETURN(const GivenRegex by_text, GivenRegex::Compile(Join(quoted, "|")));
  ASSIGN_OR_RETURN(const std::string plain, ignored.Apply(text));
  ASSIGN_OR_RETURN(std::optional<std::string> found, Selected(by_text, plain, which));
  if (found && !found->empty()) {
    const auto last = std::find(spelt.rbegin(), spelt.rend(), *found);
    return last == spelt.rend() ? *found : Cat("(", letter(spelt.rend() - last - 1), ")");
  }
  ASSIGN_OR_RETURN(const GivenRegex by_letter,
                   GivenRegex::Compile(Cat(R"(:\s*([A-)", letter(choices.size() - 1), "])")));
  ASSIGN_OR_RETURN(found, Selected(by_letter, text, which));
  return found ? Cat("(", *found, ")") : "";
}

absl::StatusOr<std::string> FilterChain::Step::Change(const std::string& text,
                                                      const Json& row) const {
  if (function == "remove_whitespace") return Stripped(text);
  if (function == "lowercase") return LowerUtf8(text);
  if (function == "uppercase") return UpperUtf8(text);
  if (function == "map") {
    const Json* mapped = options["mapping_dict"].Find(text);
    return PythonText(mapped != nullptr ? *mapped : options["default_value"]);
  }
  const std::string fallback =
      options["fallback"].is_null() ? "[invalid]" : PythonText(options["fallback"]);
  ASSIGN_OR_RETURN(std::optional<std::string> found,
                   Selected(*pattern, text, IntOr(options["group_select"], 0)));
  if (function == "regex") return found.value_or(fallback);
  if (!found || found->empty()) {
    ASSIGN_OR_RETURN(found, NamedChoice(text, row));
  }
  return found->empty() ? fallback : *found;
}

absl::StatusOr<std::string> FilterChain::Apply(std::vector<std::string> outputs,
                                               const Json& row) const {
  for (const Step& step : steps_) {
    if (step.function.starts_with("take_first")) {
      const size_t count = IntOr(step.options["k"], 1);
      if (count > outputs.size()) return InvalidError("take_first_k: k is more than repeats");
      outputs.resize(count);
    } else if (step.function == "majority_vote") {
      const auto votes = [&](const std::string& one) { return std::ranges::count(outputs, one); };
      outputs = {std::string(*std::ranges::max_element(outputs, {}, votes))};
    } else {
      for (std::string& output : outputs) {
        ASSIGN_OR_RETURN(output, step.Change(output, row));
      }
    }
  }
  return std::move(outputs[0]);
}

}  // namespace trainyard
