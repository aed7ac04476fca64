#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "lib/base/status.h"

namespace trainyard {

// A Perl-style pattern over UTF-8, with Unicode classes and lookaround (PCRE2, compiled to machine
// code). Copies share the compiled pattern, and any thread may search.
//
// This one is for a pattern that a user or a file gave. A search that backtracks past PCRE2's match
// limit, or needs over 64 MiB of stack, is an error.
class GivenRegex {
 public:
  struct Span {
    size_t begin, end;
  };

  static absl::StatusOr<GivenRegex> Compile(std::string_view pattern);

  // The first match at or after byte `start`.
  absl::StatusOr<std::optional<Span>> Find(std::string_view text, size_t start = 0) const;
  absl::StatusOr<bool> FoundIn(std::string_view text) const;

  // The first match, then each of its groups, as views into `text`; empty if there is none.
  // A group that took no part is a view whose data() is null.
  absl::StatusOr<std::vector<std::string_view>> Groups(std::string_view text) const;

  // The same for each match in turn. An empty match may follow another match at once.
  absl::StatusOr<std::vector<std::vector<std::string_view>>> AllGroups(std::string_view text) const;

  // Replaces every match. `replacement` may name groups as $1 or ${name}; $$ is a dollar sign.
  absl::StatusOr<std::string> Replace(std::string_view text, std::string_view replacement) const;

 private:
  friend class Regex;
  GivenRegex() = default;
  std::vector<std::string_view> GroupsOfLastMatch(std::string_view text) const;
  absl::Status SearchError(int error, std::string_view text) const;

  std::shared_ptr<void> code_;
  std::string quoted_;
  bool is_limited_ = true;
};

// The same for a pattern of our own, which has no match limit, so it must not repeat a repetition.
class Regex {
 public:
  using Span = GivenRegex::Span;

  static absl::StatusOr<Regex> Compile(std::string_view pattern);

  std::optional<Span> Find(std::string_view text, size_t start = 0) const {
    return pattern_.Find(text, start).value();
  }
  bool FoundIn(std::string_view text) const { return Find(text).has_value(); }
  std::vector<std::string_view> Groups(std::string_view text) const {
    return pattern_.Groups(text).value();
  }
  absl::StatusOr<std::string> Replace(std::string_view text, std::string_view replacement) const {
    return pattern_.Replace(text, replacement);
  }

 private:
  Regex() = default;
  GivenRegex pattern_;
};

}  // namespace trainyard
