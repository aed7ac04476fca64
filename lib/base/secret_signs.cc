#include "lib/base/secret_signs.h"

#include <algorithm>

#include "absl/strings/ascii.h"

#include "lib/base/numbers.h"
#include "lib/base/secrets.h"
#include "lib/base/strings.h"

namespace trainyard {
namespace {

// A name is a secret's by its last word, and for some of those by the word before it too.
constexpr std::string_view kSecretWords =
    "passwd passphrase secret apikey authtoken accesstoken authorization webhook";
constexpr std::string_view kSecretOwners =
    "api secret access private license auth account encryption signing subscription storage "
    "bearer session refresh tracking db mysql redis smtp admin user github gh gitlab wandb comet "
    "mlflow swanlab neptune openai anthropic hf hub huggingface";
// These may follow a secret's name, as may a number: HF_TOKEN_WRITE.
constexpr std::string_view kQualifiers = "read write ro rw prod dev old new backup";
constexpr std::string_view kVocabularyTokens =
    "pad padding eos bos unk unknown sep cls mask eot eod eom eoi boi eoa boa start end stop "
    "begin special image img video audio vision think thinking prefix suffix middle first last "
    "next new added extra sentinel blank delimiter separator placeholder concat instance per max "
    "min num to decoder forced yes no";
constexpr std::string_view kTokenPrefixes[] = {"hf_", "ghp_",  "gho_",      "ghs_",
                                               "sk-", "xoxb-", "wandb_v1_", "github_pat_"};

bool IsNameCharacter(char c) { return absl::ascii_isalnum(c) || c == '_' || c == '.' || c == '-'; }

// The last word of a name that is no qualifier, and the one before it, in lower case.
std::pair<std::string, std::string> LastWords(std::string_view name) {
  const std::string joined = Lower(AsVariableName(name));
  std::vector<std::string_view> words = Split(joined, '_');
  while (words.size() > 1 && (HasWord(kQualifiers, words.back()) || ParseInt(words.back()))) {
    words.pop_back();
  }
  return {std::string(words.size() > 1 ? words.end()[-2] : ""), std::string(words.back())};
}

// Nearly every name is turned away by this, which is far quicker than splitting it.
bool MayBeSecretName(std::string_view name) {
  constexpr auto kCode = [](const char* word) { return word[0] << 16 | word[1] << 8 | word[2]; };
  int code = 0;
  for (const char c : name) {
    code = (code << 8 | absl::ascii_tolower(c)) & 0xFFFFFF;
    if (code == kCode("tok") || code == kCode("key") || code == kCode("pas") ||
        code == kCode("pwd") || code == kCode("sec") || code == kCode("uth") ||
        code == kCode("hoo")) {
      return true;
    }
  }
  return code == kCode("pat");
}

// Where a value without quotes stops. A comma does so only before the next NAME=.
size_t BareValueEnd(std::string_view text, size_t at) {
  for (; (at = text.find_first_of(" \t\n\"',;&", at)) != std::string_view::npos; ++at) {
    const size_t next = EndOfName(text, at + 1);
    if (std::string_view(",;&").find(text[at]) == std::string_view::npos || next == at + 1 ||
        text.substr(next).starts_with('=')) {
      return at;
    }
  }
  return text.size();
}

}  // namespace

size_t EndOfName(std::string_view text, size_t at) {
  while (at < text.size() && IsNameCharacter(text[at])) ++at;
  return at;
}

std::string AsVariableName(std::string_view name) {
  std::string variable;
  for (size_t i = 0; i < name.size(); ++i) {
    const bool plain = absl::ascii_isalnum(name[i]);
    const bool hump = i > 0 && absl::ascii_isupper(name[i]) && absl::ascii_islower(name[i - 1]);
    if ((!plain || hump) && !variable.empty() && variable.back() != '_') variable += '_';
    if (plain) variable += absl::ascii_toupper(name[i]);
  }
  return variable.empty() || absl::ascii_isdigit(variable[0]) ? "_" + variable : variable;
}

bool IsSecretValue(std::string_view name, std::string_view value) {
  if (value.empty() || HasSecretMark(value)) return false;
  if (value.size() < 6 && (ParseYesOrNo(value) || HasWord("none null", Lower(value)))) return false;
  const bool is_reference = value.starts_with("${") || value.starts_with("$(") ||
                            (value[0] == '$' && AsVariableName(value).ends_with(value.substr(1)));
  if (is_reference) return false;
  const auto [before, last] = LastWords(name);
  if (last != "token") return true;
  if (value.starts_with('<') || value.starts_with('[')) return false;  // Of a vocabulary.
  const bool is_switch = AsVariableName(name).starts_with("USE_");
  if (!is_switch && (before.empty() || HasWord(kSecretOwners, before))) return true;
  // Any other token may be a word that a model is to learn, and a switch is followed by a file.
  constexpr size_t kShortest = 8;
  const bool is_variable = std::ranges::none_of(name, absl::ascii_islower);
  return !(is_switch && value.find('.') != std::string_view::npos) &&
         (is_variable ||
          (value.size() >= kShortest && !std::ranges::all_of(value, absl::ascii_islower)));
}

bool IsWellKnownToken(std::string_view word) {
  constexpr size_t kShortest = 33;
  return word.size() >= kShortest && word.find('.') == std::string_view::npos &&
         std::ranges::any_of(kTokenPrefixes, [&](auto start) { return word.starts_with(start); }) &&
         std::ranges::count_if(word, absl::ascii_isupper) > 4 &&
         std::ranges::count_if(word, absl::ascii_ispunct) < std::ssize(word) / 10;
}

std::optional<SecretPlace> UrlPassword(std::string_view text, size_t at, bool is_web) {
  constexpr size_t kShortestLoneToken = 20;
  const std::string_view url = text.substr(at, text.find_first_of(" \t\n\"'", at) - at);
  const size_t colon = url.find(':'), slash = url.find('/');
  // What follows the colon is a port, or else a password, which people leave a / in.
  const bool runs_on =
      colon < slash && !ParseInt(url.substr(colon + 1, slash - colon - 1)) && url.find('@') > slash;
  const std::string_view host = url.substr(0, runs_on ? url.find('/', url.find('@')) : slash);
  const size_t end = host.rfind('@');
  if (end == std::string_view::npos || HasSecretMark(host)) return std::nullopt;
  if (colon < end) return SecretPlace{at + colon + 1, at + end};
  if (is_web && end >= kShortestLoneToken) return SecretPlace{at, at + end};
  return std::nullopt;
}

std::optional<SecretPlace> ValueAfter(std::string_view name, std::string_view text, size_t at) {
  const size_t begin = text.find_first_not_of("\"' :=", at);
  if (begin == at || begin == std::string_view::npos) return std::nullopt;
  const std::string_view gap = text.substr(at, begin - at);
  const size_t sign = gap.find_first_of(":=");
  // Without a sign, only a flag has a value, or a setting such as aws_secret_access_key.
  const bool is_set =
      name.starts_with("--") || text.substr(0, at - name.size()).ends_with("configure set ");
  if (sign == std::string_view::npos && (!is_set || gap[0] != ' ' || text[begin] == '-'))
    return std::nullopt;
  if (text[begin] == '$' || text[begin] == '`') return std::nullopt;  // For the shell to fill in.
  if (gap.back() == '"' || gap.back() == '\'') {
    if (std::ranges::count(gap.substr(sign + 1), gap.back()) > 1) return std::nullopt;  // Empty.
    return SecretPlace{begin, std::min(text.find(gap.back(), begin), text.size())};
  }
  for (const std::string_view scheme : {"Bearer ", "Basic "}) {
    if (text.substr(begin).starts_with(scheme)) {
      return SecretPlace{begin + scheme.size(), BareValueEnd(text, begin + scheme.size())};
    }
  }
  if ((sign != std::string_view::npos && gap.size() > 1) || text[begin] == '{') return std::nullopt;
  return SecretPlace{begin, BareValueEnd(text, begin)};
}

std::optional<SecretPlace> UnnamedSecretAfter(std::string_view word, std::string_view text,
                                              size_t at) {
  constexpr size_t kShortestKey = 32;
  const std::string_view before = text.substr(0, at - word.size());
  if (at + 1 >= text.size() || text[at + 1] == '$') return std::nullopt;
  const SecretPlace next = {at + 1, BareValueEnd(text, at + 1)};
  const std::string_view value = text.substr(next.begin, next.end - next.begin);
  if (text[at] == '=') {
    const bool signs = word == "sig" || word.ends_with("Signature");
    return signs && (before.ends_with('?') || before.ends_with('&')) ? std::optional(next)
                                                                     : std::nullopt;
  }
  if (text[at] != ' ') return std::nullopt;
  if (word == "login" && value.size() >= kShortestKey && EndOfName(value, 0) == value.size() &&
      value.find('.') == std::string_view::npos)
    return next;
  if (word == "-p" && before.find(" login ") != std::string_view::npos) return next;
  const size_t colon = value.find(':');
  if ((word != "-u" && word != "--user") || colon == std::string_view::npos ||
      ParseInt(value.substr(colon + 1)))
    return std::nullopt;
  return SecretPlace{next.begin + colon + 1, next.end};
}

bool IsSecretName(std::string_view name) {
  if (!MayBeSecretName(name)) return false;
  const auto [before, last] = LastWords(name);
  if (last == "token") return !HasWord(kVocabularyTokens, before);
  if (HasWord("key keys pass pwd pat", last)) return HasWord(kSecretOwners, before);
  return HasWord(kSecretWords, last) || last.ends_with("password") ||
         (before == "webhook" && last == "url") || AsVariableName(name).ends_with("ACCESS_KEY_ID");
}

bool MentionsSecret(std::string_view text) {
  for (size_t at = 0, end; at < text.size(); at = end + 1) {
    end = EndOfName(text, at);
    const std::string_view word = text.substr(at, end - at);
    if (IsSecretName(word) || IsWellKnownToken(word)) return true;
    if (text.substr(end).starts_with("://") && UrlPassword(text, end + 3, true)) return true;
  }
  return false;
}

}  // namespace trainyard
