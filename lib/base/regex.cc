#include "lib/base/regex.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

namespace trainyard {
namespace {

constexpr uint32_t kMaxGroups = 63;

// What one thread needs in order to search.
struct MatchState {
  MatchState() { pcre2_jit_stack_assign(context, nullptr, stack); }
  ~MatchState() {
    pcre2_match_data_free(data);
    pcre2_match_context_free(context);
    pcre2_jit_stack_free(stack);
  }
  pcre2_match_data* data = pcre2_match_data_create(kMaxGroups + 1, nullptr);
  pcre2_match_context* context = pcre2_match_context_create(nullptr);
  pcre2_jit_stack* stack = pcre2_jit_stack_create(32 << 10, 64 << 20, nullptr);
};

MatchState& ThreadMatchState(bool is_limited) {
  constexpr uint32_t kMatchLimit = 10'000'000;  // PCRE2's default.
  thread_local MatchState state;
  pcre2_set_match_limit(state.context, is_limited ? kMatchLimit : UINT32_MAX);
  return state;
}

PCRE2_SPTR PcreBytes(std::string_view text) {
  return reinterpret_cast<PCRE2_SPTR>(text.empty() ? "" : text.data());
}

std::string PcreMessage(int error) {
  PCRE2_UCHAR message[256];
  pcre2_get_error_message(error, message, sizeof message);
  return reinterpret_cast<const char*>(message);
}

bool IsPcreLimit(int error) {
  return error == PCRE2_ERROR_MATCHLIMIT || error == PCRE2_ERROR_JIT_STACKLIMIT ||
         error == PCRE2_ERROR_DEPTHLIMIT || error == PCRE2_ERROR_HEAPLIMIT;
}

}  // namespace

absl::StatusOr<Regex> Regex::Compile(std::string_view pattern) {
  Regex regex;
  ASSIGN_OR_RETURN(regex.pattern_, GivenRegex::Compile(pattern));
  regex.pattern_.is_limited_ = false;
  return regex;
}

absl::StatusOr<GivenRegex> GivenRegex::Compile(std::string_view pattern) {
  int error = 0;
  PCRE2_SIZE offset = 0;
  pcre2_code* code =
      pcre2_compile(PcreBytes(pattern), pattern.size(),
                    PCRE2_UTF | PCRE2_UCP | PCRE2_MATCH_INVALID_UTF, &error, &offset, nullptr);
  if (code == nullptr) {
    return InvalidError("pattern ", Quote(pattern), ": ", PcreMessage(error), " at character ",
                        offset);
  }
  GivenRegex regex;
  regex.quoted_ = Quote(pattern);
  regex.code_.reset(code, pcre2_code_free);
  uint32_t groups = 0;
  pcre2_pattern_info(code, PCRE2_INFO_CAPTURECOUNT, &groups);
  if (groups > kMaxGroups) {
    return LimitError("pattern ", Quote(pattern), " has over ", kMaxGroups, " groups");
  }
  pcre2_jit_compile(code, PCRE2_JIT_COMPLETE);  // Where this fails, PCRE2 interprets.
  return regex;
}

absl::Status GivenRegex::SearchError(int error, std::string_view text) const {
  return LimitError("pattern ", quoted_, " on ", Quote(text), ": ", PcreMessage(error),
                    "; simplify it, as by repeating no group that itself ends in + or *");
}

absl::StatusOr<std::optional<GivenRegex::Span>> GivenRegex::Find(std::string_view text,
                                                                 size_t start) const {
  const MatchState& state = ThreadMatchState(is_limited_);
  const int result = pcre2_match(static_cast<const pcre2_code*>(code_.get()), PcreBytes(text),
                                 text.size(), start, 0, state.data, state.context);
  if (result == PCRE2_ERROR_NOMATCH) return std::nullopt;
  if (result <= 0) return SearchError(result, text);
  const PCRE2_SIZE* offsets = pcre2_get_ovector_pointer(state.data);
  return Span{offsets[0], offsets[1]};
}

absl::StatusOr<bool> GivenRegex::FoundIn(std::string_view text) const {
  ASSIGN_OR_RETURN(const std::optional<Span> found, Find(text));
  return found.has_value();
}

absl::StatusOr<std::vector<std::string_view>> GivenRegex::Groups(std::string_view text) const {
  ASSIGN_OR_RETURN(const bool found, FoundIn(text));
  return found ? GroupsOfLastMatch(text) : std::vector<std::string_view>();
}

absl::StatusOr<std::vector<std::vector<std::string_view>>> GivenRegex::AllGroups(
    std::string_view text) const {
  const MatchState& state = ThreadMatchState(is_limited_);
  std::vector<std::vector<std::string_view>> matches;
  for (Span last = {1, 0};;) {
    const int result = pcre2_match(
        static_cast<const pcre2_code*>(code_.get()), PcreBytes(text), text.size(), last.end,
        last.begin == last.end ? PCRE2_NOTEMPTY_ATSTART : 0, state.data, state.context);
    if (result == PCRE2_ERROR_NOMATCH) return matches;
    if (result <= 0) return SearchError(result, text);
    const PCRE2_SIZE* offsets = pcre2_get_ovector_pointer(state.data);
    last = {offsets[0], offsets[1]};
    matches.push_back(GroupsOfLastMatch(text));
  }
}

std::vector<std::string_view> GivenRegex::GroupsOfLastMatch(std::string_view text) const {
  uint32_t count = 0;
  pcre2_pattern_info(static_cast<const pcre2_code*>(code_.get()), PCRE2_INFO_CAPTURECOUNT, &count);
  const PCRE2_SIZE* offsets = pcre2_get_ovector_pointer(ThreadMatchState(is_limited_).data);
  std::vector<std::string_view> groups(count + 1);
  for (size_t i = 0; i <= count; ++i) {
    if (offsets[2 * i] == PCRE2_UNSET) continue;
    groups[i] = text.substr(offsets[2 * i], offsets[2 * i + 1] - offsets[2 * i]);
  }
  return groups;
}

absl::StatusOr<std::string> GivenRegex::Replace(std::string_view text,
                                                std::string_view replacement) const {
  const MatchState& state = ThreadMatchState(is_limited_);
  std::string out(2 * text.size() + 64, '\0');
  while (true) {
    PCRE2_SIZE size = out.size();
    const int result = pcre2_substitute(
        static_cast<const pcre2_code*>(code_.get()), PcreBytes(text), text.size(), 0,
        PCRE2_SUBSTITUTE_GLOBAL | PCRE2_SUBSTITUTE_OVERFLOW_LENGTH | PCRE2_SUBSTITUTE_UNSET_EMPTY,
        state.data, state.context, PcreBytes(replacement), replacement.size(),
        reinterpret_cast<PCRE2_UCHAR*>(out.data()), &size);
    if (result < 0 && (result != PCRE2_ERROR_NOMEMORY || size <= out.size())) {
      return IsPcreLimit(result)
                 ? SearchError(result, text)
                 : InvalidError("replacement ", Quote(replacement), ": ", PcreMessage(result));
    }
    out.resize(size);  // The result's size, or after NOMEMORY the size it needs.
    if (result >= 0) return out;
  }
}

}  // namespace trainyard
