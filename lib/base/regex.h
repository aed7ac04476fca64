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
// A search that backtracks past PCRE2's match limit, or needs over 64 MiB of stack, finds nothing.
class Regex {
 public:
  struct Span {
    size_t begin, end;
  };

  static absl::StatusOr<Regex> Compile(std::string_view pattern);

  // The first match at or after byte `start`.
  std::optional<Span> Find(std::string_view text, size_t start = 0) const;
  bool FoundIn(std::string_view text) const { return Find(text).has_value(); }

  // The first match, then each of its groups, as views into `text`; empty if there is none.
  // A group that took no part is a view whose data() is null.
  std::vector<std::string_view> Groups(std::string_view text) const;

  // Replaces every match. `replacement` may name groups as $1 or ${name}; $$ is a dollar sign.
  absl::StatusOr<std::string> Replace(std::string_view text, std::string_view replacement) const;

 private:
  Regex() = default;
  std::shared_ptr<void> code_;
};

}  // namespace trainyard
