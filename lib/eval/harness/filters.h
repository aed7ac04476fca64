#pragma once

// How the harness gets from what a model wrote to an answer, and compares that with the target.

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "lib/base/regex.h"
#include "lib/json/json.h"

namespace trainyard {

// What is removed from a text before it is compared.
struct Ignored {
  // From the keys regexes_to_ignore, ignore_case, ignore_punctuation and ignore_numbers.
  static absl::StatusOr<Ignored> Parse(const Json& options, bool knows_unicode_punctuation);
  absl::StatusOr<std::string> Apply(std::string_view text) const;

  std::vector<GivenRegex> before_case, after_case;
  bool lowers = false;
};

// One entry of filter_list.
class FilterChain {
 public:
  static absl::StatusOr<FilterChain> Parse(const Json& entry);

  const std::string& name() const { return name_; }
  bool changes_text() const;

  // `outputs` has one text for each of the task's repeats.
  absl::StatusOr<std::string> Apply(std::vector<std::string> outputs, const Json& row) const;

 private:
  struct Step {
    absl::StatusOr<std::string> Change(const std::string& text, const Json& row) const;
    absl::StatusOr<std::string> NamedChoice(const std::string& text, const Json& row) const;

    std::string function;
    Json options;
    std::optional<GivenRegex> pattern;
    Ignored ignored;
  };

  std::string name_;
  std::vector<Step> steps_;
};

}  // namespace trainyard
