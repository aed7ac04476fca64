#include "lib/job/job_secrets.h"

#include <algorithm>

#include "lib/base/strings.h"
#include "lib/json/paths.h"
#include "lib/json/write.h"

namespace trainyard {
namespace {

// Their keys are labels, columns or results, whatever they look like.
constexpr std::string_view kWithoutSecrets[] = {"node_selector", "resources", "tolerations",
                                                "affinity",      "fields",    "estimate"};

void ReplaceText(Json& value, Json text) {
  text.CopyOrigin(value);
  value = std::move(text);
}

// Calls `change` with each text in `value`. Says whether any call said that it changed one.
bool ForEachText(Json& value, absl::FunctionRef<bool(std::string&)> change) {
  bool changed = false;
  if (value.is_string()) {
    std::string text = value.as_string();
    if ((changed = change(text))) ReplaceText(value, std::move(text));
  } else if (value.is_array()) {
    for (Json& item : value.mutable_items()) changed |= ForEachText(item, change);
  } else if (value.is_object()) {
    for (auto& [key, member] : value.mutable_members()) changed |= ForEachText(member, change);
  }
  return changed;
}

class SecretHider {
 public:
  SecretHider(Json& record, Secrets& secrets) : record_(record), secrets_(secrets) {}

  bool Hide(std::string_view name, Json& value) {
    if (value.is_string() || IsNumericSecret(name, value)) {
      return HideText(value, [&](Secrets& secrets) { return secrets.Hide(name, text_); });
    }
    bool changed = false;
    if (value.is_array()) {
      std::string before;
      for (Json& item : value.mutable_items()) {
        const bool is_word = item.is_string() && !IsSecretName(name);
        changed |= is_word ? HideText(item, [&](Secrets& to) { return to.HideWord(before, text_); })
                           : Hide(name, item);
        before = TextOr(item);
      }
    } else if (value.is_object()) {
      for (auto& [key, member] : value.mutable_members()) {
        if (std::ranges::count(kWithoutSecrets, key) > 0) continue;
        changed |= key == "value" ? Hide(TextOr(value["name"], name), member)  // As in a pod's env.
                   : key == "%"   ? HideGinMacro(name, TextOr(member))
                   : key == "key" || key == "pass"              ? Hide(Cat(name, "_", key), member)
                   : name == "secrets" || name == "credentials" ? Hide(Cat(key, "_secret"), member)
                                                                : Hide(key, member);
      }
    }
    return changed;
  }

 private:
  bool HideGinMacro(std::string_view user, std::string_view macro) {
    const Json& value = GetPath(record_, "source.config.macros")[macro];
    return IsSecretName(user) && value.is_string() && Hide(user, const_cast<Json&>(value));
  }

  // A number under a name that ends in "token" is an id or a count.
  static bool IsNumericSecret(std::string_view name, const Json& value) {
    return (value.is_int() || value.is_big_int()) && IsSecretName(name) &&
           !Lower(name).ends_with("token");
  }

  // Most records have no secret, so their marks are looked for only once one turns up.
  template <typename Hider>
  bool HideText(Json& value, const Hider& hide) {
    const auto attempt = [&](Secrets& secrets) {
      value.is_string() ? text_ = value.as_string() : text_ = ToJsonText(value);
      return hide(secrets);
    };
    if (Secrets trial; !reserved_ && !attempt(trial)) return false;
    if (!std::exchange(reserved_, true)) {
      ForEachText(record_, [&](std::string& text) { return secrets_.ReserveMarks(text), false; });
    }
    if (!attempt(secrets_)) return false;
    ReplaceText(value, text_);
    return true;
  }

  Json& record_;
  Secrets& secrets_;
  std::string text_;
  bool reserved_ = false;
};

}  // namespace

bool HideSecrets(Json& record, Secrets& secrets) {
  if (!SecretHider(record, secrets).Hide("", record)) return false;
  // A YAML alias leaves a copy under another name.
  ForEachText(record, [&](std::string& text) { return secrets.HideCopy(text); });
  return true;
}

void HideSecretsOfSetting(std::string_view name, Json& value) {
  Secrets secrets;
  SecretHider(value, secrets).Hide(name, value);
}

bool RevealSecrets(Json& value, const Secrets& secrets) {
  return ForEachText(value, [&](std::string& text) {
    const std::string marked = std::exchange(text, secrets.Reveal(text));
    return marked != text;
  });
}

void DropHiddenSettings(Json& config) {
  if (config.is_array()) {
    for (Json& item : config.mutable_items()) DropHiddenSettings(item);
  } else if (config.is_object()) {
    std::erase_if(config.mutable_members(), [](const Json::Member& member) {
      const std::vector<std::string> names = HiddenNames(TextOr(member.second));
      return !names.empty() && member.second == SecretMark(names[0]);
    });
    for (Json::Member& member : config.mutable_members()) DropHiddenSettings(member.second);
  }
}

std::vector<std::string> HiddenNames(std::string_view text) {
  std::vector<std::string> names;
  if (!HasSecretMark(text)) return names;
  ReplaceSecretMarks(text, [&](std::string_view name) {
    if (std::ranges::count(names, name) == 0) names.emplace_back(name);
    return "";
  });
  return names;
}

}  // namespace trainyard
