#include "lib/base/python_regex.h"

#include "lib/base/numbers.h"

namespace trainyard {
namespace {

absl::Status AppendReplacement(std::string_view rest, const std::vector<std::string_view>& groups,
                               std::string& out) {
  static const Regex escape =
      *Regex::Compile(R"(^\\(?:(?|([1-9]\d?)|g<(\d{1,2})>)|([\\nrt])|[A-Za-z0]))");
  while (!rest.empty()) {
    const auto found = rest[0] == '\\' ? escape.Groups(rest) : std::vector<std::string_view>();
    if (found.empty()) {
      out += rest[0];
    } else if (!found[2].empty()) {
      out += "\\\n\r\t"[std::string_view("\\nrt").find(found[2])];
    } else if (const size_t group = ParseInt(found[1]).value_or(100); group < groups.size()) {
      out += groups[group];
    } else {
      return InvalidError("the replacement has ", Quote(found[0]), ", which names no group");
    }
    rest.remove_prefix(found.empty() ? 1 : found[0].size());
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<GivenRegex> CompilePythonRegex(std::string_view pattern) {
  std::string perl;
  for (size_t at = 0; at < pattern.size();) {
    const std::string_view two = pattern.substr(at, 2);
    const size_t digits = two == "\\u" ? 4 : two == "\\U" ? 8 : 0;
    const bool is_open_count =
        two == "{," && pattern.find_first_not_of("0123456789", at + 2) == pattern.find('}', at);
    const size_t size = two[0] == '\\' ? 2 + digits : 1;
    perl += digits > 0      ? Cat("\\x{", pattern.substr(at + 2, digits), "}")
            : two == "\\Z"  ? "\\z"
            : two == "\\v"  ? "\\x0b"
            : is_open_count ? "{0"
                            : std::string(pattern.substr(at, size));
    at += size;
  }
  return GivenRegex::Compile(perl);
}

absl::StatusOr<std::string> ReplaceAsPython(std::string_view text, std::string_view pattern,
                                            std::string_view replacement, size_t count,
                                            size_t limit_bytes) {
  ASSIGN_OR_RETURN(const GivenRegex regex, CompilePythonRegex(pattern));
  ASSIGN_OR_RETURN(auto matches, regex.AllGroups(text));
  if (count > 0 && count < matches.size()) matches.resize(count);
  std::string out;
  size_t done = 0;
  for (const std::vector<std::string_view>& groups : matches) {
    const size_t start = groups[0].data() - text.data();
    if (start < done) continue;
    out += text.substr(done, start - done);
    RETURN_IF_ERROR(AppendReplacement(replacement, groups, out));
    if (out.size() > limit_bytes)
      return LimitError("the replaced text is over the limit of ", HumanBytes(limit_bytes));
    done = start + groups[0].size();
  }
  return out.append(text.substr(done));
}

}  // namespace trainyard
