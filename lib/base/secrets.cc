#include "lib/base/secrets.h"

#include <algorithm>
#include <optional>

#include "lib/base/secret_signs.h"
#include "lib/base/strings.h"

namespace trainyard {
namespace {

constexpr std::string_view kMarkStart = "<secret:";

}  // namespace

std::string SecretMark(std::string_view name) { return Cat(kMarkStart, name, ">"); }
bool HasSecretMark(std::string_view text) {
  return text.find(kMarkStart) != std::string_view::npos;
}

std::string ReplaceSecretMarks(std::string_view text,
                               absl::FunctionRef<std::string(std::string_view)> replacement) {
  std::string replaced;
  for (size_t at; (at = text.find(kMarkStart)) != std::string_view::npos;) {
    const size_t begin = at + kMarkStart.size(), end = EndOfName(text, begin);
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
    const std::string variable = Cat(AsVariableName(name), count > 1 ? Cat("_", count) : "");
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
  if (text.find("{%") != std::string_view::npos)
    return false;  // A template, whose tokens are a vocabulary's.
  bool changed = false;
  for (size_t at = 0, end; at < text.size(); at = end + 1) {
    end = EndOfName(text, at);
    const std::string_view all = text, word = all.substr(at, end - at);
    std::string label;
    std::optional<SecretPlace> piece;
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
      const std::string* known = piece ? Find(AsVariableName(word)) : nullptr;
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
  const bool follows_flag = before.starts_with('-') && EndOfName(before, 0) == before.size();
  if (follows_flag && !word.starts_with('-') && IsSecretName(before)) return Hide(before, word);
  const size_t end = EndOfName(word, 0);
  if (!word.starts_with('-') || word[end] != '=' || !IsSecretName(word.substr(0, end))) {
    // The word before may be all that shows this one to be a secret, as in `wandb login KEY`.
    const std::string lead = EndOfName(before, 0) == before.size() ? Cat(before, " ") : "";
    std::string both = lead + word;
    if (!Hide("", both) || !both.starts_with(lead)) return Hide("", word);
    word = both.substr(lead.size());
    return true;
  }
  std::string value = word.substr(end + 1);
  const bool changed = Hide(word.substr(0, end), value);
  word.replace(end + 1, std::string_view::npos, value);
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
