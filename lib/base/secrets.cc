#include "lib/base/secrets.h"

#include <algorithm>
#include <optional>

#include "absl/strings/ascii.h"

#include "lib/base/numbers.h"
#include "lib/base/strings.h"

namespace trainyard {
namespace {

constexpr std::string_view kMarkStart = "<secret:";
constexpr size_t kNowhere = std::string_view::npos;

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

size_t NameEnd(std::string_view text, size_t at) {
  while (at < text.size() && IsNameCharacter(text[at])) ++at;
  return at;
}

// "--db.userPassword" gives "DB_USER_PASSWORD".
std::string VariableName(std::string_view name) {
  std::string variable;
  for (size_t i = 0; i < name.size(); ++i) {
    const bool plain = absl::ascii_isalnum(name[i]);
    const bool hump = i > 0 && absl::ascii_isupper(name[i]) && absl::ascii_islower(name[i - 1]);
    if ((!plain || hump) && !variable.empty() && variable.back() != '_') variable += '_';
    if (plain) variable += absl::ascii_toupper(name[i]);
  }
  return variable.empty() || absl::ascii_isdigit(variable[0]) ? "_" + variable : variable;
}

// The last word of a name that is no qualifier, and the one before it, in lower case.
std::pair<std::string, std::string> LastWords(std::string_view name) {
  const std::string joined = Lower(VariableName(name));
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

bool IsSecretValue(std::string_view name, std::string_view value) {
  if (value.empty() || HasSecretMark(value)) return false;
  if (value.size() < 6 && (ParseYesOrNo(value) || HasWord("none null", Lower(value)))) return false;
  const bool is_reference = value.starts_with("${") || value.starts_with("$(") ||
                            (value[0] == '$' && VariableName(value).ends_with(value.substr(1)));
  if (is_reference) return false;
  const auto [before, last] = LastWords(name);
  if (last != "token") return true;
  if (value.starts_with('<') || value.starts_with('[')) return false;  // Of a vocabulary.
  const bool is_switch = VariableName(name).starts_with("USE_");
  if (!is_switch && (before.empty() || HasWord(kSecretOwners, before))) return true;
  // Any other token may be a word that a model is to learn, and a switch is followed by a file.
  constexpr size_t kShortest = 8;
  const bool is_variable = std::ranges::none_of(name, absl::ascii_islower);
  return !(is_switch && value.find('.') != kNowhere) &&
         (is_variable ||
          (value.size() >= kShortest && !std::ranges::all_of(value, absl::ascii_islower)));
}

bool IsWellKnownToken(std::string_view word) {
  constexpr size_t kShortest = 33;
  return word.size() >= kShortest && word.find('.') == kNowhere &&
         std::ranges::any_of(kTokenPrefixes, [&](auto start) { return word.starts_with(start); }) &&
         std::ranges::count_if(word, absl::ascii_isupper) > 4 &&
         std::ranges::count_if(word, absl::ascii_ispunct) < std::ssize(word) / 10;
}

struct Piece {
  size_t begin, end;
};

// `at` follows a "://".
std::optional<Piece> UrlPassword(std::string_view text, size_t at, bool is_web) {
  constexpr size_t kShortestLoneToken = 20;
  const std::string_view url = text.substr(at, text.find_first_of(" \t\n\"'", at) - at);
  const size_t colon = url.find(':'), slash = url.find('/');
  // What follows the colon is a port, or else a password, which people leave a / in.
  const bool runs_on =
      colon < slash && !ParseInt(url.substr(colon + 1, slash - colon - 1)) && url.find('@') > slash;
  const std::string_view host = url.substr(0, runs_on ? url.find('/', url.find('@')) : slash);
  const size_t end = host.rfind('@');
  if (end == kNowhere || HasSecretMark(host)) return std::nullopt;
  if (colon < end) return Piece{at + colon + 1, at + end};
  if (is_web && end >= kShortestLoneToken) return Piece{at, at + end};
  return std::nullopt;
}

// Where a value without quotes stops. A comma does so only before the next NAME=.
size_t BareValueEnd(std::string_view text, size_t at) {
  for (; (at = text.find_first_of(" \t\n\"',;&", at)) != kNowhere; ++at) {
    const size_t next = NameEnd(text, at + 1);
    if (std::string_view(",;&").find(text[at]) == kNowhere || next == at + 1 ||
        text.substr(next).starts_with('=')) {
      return at;
    }
  }
  return text.size();
}

// The value that follows a secret's `name`, which ends at `at`. "NAME: words" has none, since that
// is how a message names a place.
std::optional<Piece> ValueAfter(std::string_view name, std::string_view text, size_t at) {
  const size_t begin = text.find_first_not_of("\"' :=", at);
  if (begin == at || begin == kNowhere) return std::nullopt;
  const std::string_view gap = text.substr(at, begin - at);
  const size_t sign = gap.find_first_of(":=");
  // Without a sign, only a flag has a value, or a setting such as aws_secret_access_key.
  const bool is_set =
      name.starts_with("--") || text.substr(0, at - name.size()).ends_with("configure set ");
  if (sign == kNowhere && (!is_set || gap[0] != ' ' || text[begin] == '-')) return std::nullopt;
  if (text[begin] == '$' || text[begin] == '`') return std::nullopt;  // For the shell to fill in.
  if (gap.back() == '"' || gap.back() == '\'') {
    if (std::ranges::count(gap.substr(sign + 1), gap.back()) > 1) return std::nullopt;  // Empty.
    return Piece{begin, std::min(text.find(gap.back(), begin), text.size())};
  }
  for (const std::string_view scheme : {"Bearer ", "Basic "}) {
    if (text.substr(begin).starts_with(scheme)) {
      return Piece{begin + scheme.size(), BareValueEnd(text, begin + scheme.size())};
    }
  }
  if ((sign != kNowhere && gap.size() > 1) || text[begin] == '{') return std::nullopt;
  return Piece{begin, BareValueEnd(text, begin)};
}

// What the programs that people log in with take after `word`, which ends at `at`: `wandb login
// KEY`, `docker login -p PASSWORD`, `curl -u USER:PASSWORD`, and the signature of a URL.
std::optional<Piece> UnnamedSecretAfter(std::string_view word, std::string_view text, size_t at) {
  constexpr size_t kShortestKey = 32;
  const std::string_view before = text.substr(0, at - word.size());
  if (at + 1 >= text.size() || text[at + 1] == '$') return std::nullopt;
  const Piece next = {at + 1, BareValueEnd(text, at + 1)};
  const std::string_view value = text.substr(next.begin, next.end - next.begin);
  if (text[at] == '=') {
    const bool signs = word == "sig" || word.ends_with("Signature");
    return signs && (before.ends_with('?') || before.ends_with('&')) ? std::optional(next)
                                                                     : std::nullopt;
  }
  if (text[at] != ' ') return std::nullopt;
  if (word == "login" && value.size() >= kShortestKey && NameEnd(value, 0) == value.size() &&
      value.find('.') == kNowhere)
    return next;
  if (word == "-p" && before.find(" login ") != kNowhere) return next;
  const size_t colon = value.find(':');
  if ((word != "-u" && word != "--user") || colon == kNowhere || ParseInt(value.substr(colon + 1)))
    return std::nullopt;
  return Piece{next.begin + colon + 1, next.end};
}

}  // namespace

bool IsSecretName(std::string_view name) {
  if (!MayBeSecretName(name)) return false;
  const auto [before, last] = LastWords(name);
  if (last == "token") return !HasWord(kVocabularyTokens, before);
  if (HasWord("key keys pass pwd pat", last)) return HasWord(kSecretOwners, before);
  return HasWord(kSecretWords, last) || last.ends_with("password") ||
         (before == "webhook" && last == "url") || VariableName(name).ends_with("ACCESS_KEY_ID");
}

bool MentionsSecret(std::string_view text) {
  for (size_t at = 0, end; at < text.size(); at = end + 1) {
    end = NameEnd(text, at);
    const std::string_view word = text.substr(at, end - at);
    if (IsSecretName(word) || IsWellKnownToken(word)) return true;
    if (text.substr(end).starts_with("://") && UrlPassword(text, end + 3, true)) return true;
  }
  return false;
}

std::string SecretMark(std::string_view name) { return Cat(kMarkStart, name, ">"); }
bool HasSecretMark(std::string_view text) { return text.find(kMarkStart) != kNowhere; }

std::string ReplaceSecretMarks(std::string_view text,
                               absl::FunctionRef<std::string(std::string_view)> replacement) {
  std::string replaced;
  for (size_t at; (at = text.find(kMarkStart)) != kNowhere;) {
    const size_t begin = at + kMarkStart.size(), end = NameEnd(text, begin);
    const bool whole = end > begin && text.substr(end).starts_with('>');
    replaced += text.substr(0, whole ? at : end);
    if (whole) replaced += replacement(text.substr(begin, end - begin));
    text.remove_prefix(end + whole);
  }
  return replaced.append(text);
}

void Secrets::ReserveMarks(std::string_view text) {
  if (!HasSecretMark(text)) return;
  ReplaceSecretMarks(text, [&](std::string_view name) { return values_[std::string(name)]; });
}

std::string Secrets::Keep(std::string_view name, std::string_view value) {
  for (int count = 1;; ++count) {
    const std::string variable = Cat(VariableName(name), count > 1 ? Cat("_", count) : "");
    if (values_.try_emplace(variable, value).first->second == value) return SecretMark(variable);
  }
}

bool Secrets::Hide(std::string_view name, std::string& text) {
  if (IsSecretName(name)) {
    if (!IsSecretValue(name, text)) return false;
    text = Keep(name, text);
    return true;
  }
  const auto is_sign = [](char c) { return c == '=' || c == ':' || c == ' '; };
  if (std::ranges::none_of(text, is_sign) && !IsWellKnownToken(text)) return false;
  if (text.find("{%") != kNowhere) return false;  // A template, whose tokens are a vocabulary's.
  bool changed = false;
  for (size_t at = 0, end; at < text.size(); at = end + 1) {
    end = NameEnd(text, at);
    const std::string_view all = text, word = all.substr(at, end - at);
    std::string label;
    std::optional<Piece> piece;
    if (all.substr(end).starts_with("://")) {
      label = Cat(name.empty() ? "url" : name, "_password");
      piece = UrlPassword(all, end + 3, word.ends_with("http") || word.ends_with("https"));
    } else if (IsWellKnownToken(word) && (at == 0 || all[at - 1] != '/')) {
      label = name.empty() ? "token" : name;
      piece = {at, end};
    } else if (IsSecretName(word) && (at == 0 || all[at - 1] != '<')) {
      label = word;
      piece = ValueAfter(word, all, end);
      // A value that is already known may run on past a space.
      const std::string* known = piece ? Find(VariableName(word)) : nullptr;
      if (known != nullptr && all.substr(piece->begin).starts_with(*known)) {
        piece->end = std::max(piece->end, piece->begin + known->size());
      }
    } else if ((piece = UnnamedSecretAfter(word, all, end))) {
      label = all[end] == '=' ? "url_signature" : "password";
    }
    if (!piece) continue;
    const std::string_view value = all.substr(piece->begin, piece->end - piece->begin);
    if (!IsSecretValue(label, value)) continue;
    const std::string mark = Keep(label, value);
    text.replace(piece->begin, value.size(), mark);
    end = piece->begin + mark.size() - 1;
    changed = true;
  }
  return changed;
}

bool Secrets::HideWord(std::string_view before, std::string& word) {
  const bool follows_flag = before.starts_with('-') && NameEnd(before, 0) == before.size();
  if (follows_flag && !word.starts_with('-') && IsSecretName(before)) return Hide(before, word);
  const size_t end = NameEnd(word, 0);
  if (!word.starts_with('-') || word[end] != '=' || !IsSecretName(word.substr(0, end))) {
    // The word before may be all that shows this one to be a secret, as in `wandb login KEY`.
    const std::string lead = NameEnd(before, 0) == before.size() ? Cat(before, " ") : "";
    std::string both = lead + word;
    if (!Hide("", both) || !both.starts_with(lead)) return Hide("", word);
    word = both.substr(lead.size());
    return true;
  }
  std::string value = word.substr(end + 1);
  const bool changed = Hide(word.substr(0, end), value);
  word.replace(end + 1, kNowhere, value);
  return changed;
}

bool Secrets::HideCopy(std::string& text) const {
  constexpr size_t kShortest = 6;  // Shorter texts are too often equal by chance.
  const auto same = std::ranges::find(values_, text, &decltype(values_)::value_type::second);
  if (text.size() < kShortest || same == values_.end()) return false;
  text = SecretMark(same->first);
  return true;
}

const std::string* Secrets::Find(std::string_view name) const {
  const auto found = values_.find(name);
  return found == values_.end() || found->second.empty() ? nullptr : &found->second;
}

std::string Secrets::Reveal(std::string_view text) const {
  return ReplaceSecretMarks(text, [&](std::string_view name) {
    return Find(name) != nullptr ? *Find(name) : SecretMark(name);
  });
}

std::string HideSecretsInText(std::string_view text) {
  std::string hidden(text);
  Secrets().Hide("", hidden);
  return hidden;
}

std::vector<std::string> HideSecretsInWords(std::span<const std::string> words) {
  Secrets secrets;
  std::vector<std::string> hidden(words.begin(), words.end());
  for (size_t i = 0; i < words.size(); ++i) secrets.HideWord(i > 0 ? words[i - 1] : "", hidden[i]);
  return hidden;
}

}  // namespace trainyard
