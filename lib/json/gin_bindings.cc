#include "lib/json/gin_bindings.h"

#include <algorithm>

#include "lib/base/suggest.h"
#include "lib/json/parse.h"
#include "lib/json/paths.h"
#include "lib/json/write.h"

namespace trainyard {
namespace {

constexpr std::string_view kDynamicRegistration = "__gin__.dynamic_registration";

std::string_view ScopeOf(std::string_view target) {
  return target.substr(0, target.rfind('/') + 1);
}

// The index of its binding, or -1.
int FindTarget(const Json& config, std::string_view target) {
  const std::string_view scope = ScopeOf(target), name = target.substr(scope.size());
  const Json::Array& bindings = config["bindings"].items();
  for (size_t i = 0; i < bindings.size(); ++i) {
    const std::string_view known = TextOr(bindings[i]["target"]);
    if (ScopeOf(known) != scope) continue;
    const std::string_view known_name = known.substr(scope.size());
    if (EndsWithName(known_name, name) || EndsWithName(name, known_name))
      return static_cast<int>(i);
  }
  return -1;
}

class MacroResolver {
 public:
  explicit MacroResolver(const Json& macros) : macros_(macros) {}

  // `user` is the macro or parameter that `value` belongs to.
  absl::Status Resolve(Json& value, std::string_view user, int depth) {
    cost_ += 1 + TextOr(value).size() / 64;
    if (depth > kMaxNesting || cost_ > 1'000'000) {
      return LimitError(user,
                        ": macros use themselves, or grow past the limit of 1,000,000 values");
    }
    if (value["%"].is_string()) return Substitute(value, user, depth);
    if (value.is_array()) {
      for (Json& item : value.mutable_items()) RETURN_IF_ERROR(Resolve(item, user, depth + 1));
    } else if (value.is_object()) {
      for (Json::Member& member : value.mutable_members()) {
        cost_ += member.first.size() / 64;
        RETURN_IF_ERROR(Resolve(member.second, user, depth + 1));
      }
    }
    return absl::OkStatus();
  }

 private:
  absl::Status Substitute(Json& value, std::string_view user, int depth) {
    const std::string name = value["%"].as_string();
    if (name == "gin.REQUIRED")
      return InvalidError(user, " is required; give it as --gin.", user, "=VALUE");
    if (macros_.Find(name) == nullptr) {
      if (name.find('.') != std::string::npos) return absl::OkStatus();  // A constant from Python.
      std::vector<std::string_view> known;
      for (const Json::Member& macro : macros_.members()) known.emplace_back(macro.first);
      return InvalidError(user, ": the macro ", name, " is not defined", DidYouMean(name, known));
    }
    value = macros_[name];
    return Resolve(value, name, depth + 1);
  }

  const Json& macros_;
  size_t cost_ = 0;
};

std::string GinValue(const Json& value) {
  if (value["%"].is_string()) return Cat("%", value["%"].as_string());
  if (value["@"].is_string()) return Cat("@", value["@"].as_string());
  if (value.is_null()) return "None";
  if (value.is_bool()) return value.as_bool() ? "True" : "False";
  std::vector<std::string> parts;
  for (const Json& item : value.items()) parts.push_back(GinValue(item));
  for (const auto& [key, member] : value.members())
    parts.push_back(Cat(ToJsonText(key), ": ", GinValue(member)));
  if (value.is_object()) return Cat("{", Join(parts, ", "), "}");
  // As tuples, since Flax hashes the fields of a module's config.
  if (value.is_array()) return Cat("(", Join(parts, ", "), parts.size() == 1 ? ",)" : ")");
  return ToJsonText(value);
}

}  // namespace

size_t AddGinTarget(Json& config, std::string_view target) {
  const int index = FindTarget(config, target);
  Json::Array& bindings = config.Slot("bindings").mutable_items();
  Json& binding = index < 0 ? bindings.emplace_back() : bindings[index];
  if (TextOr(binding["target"]).size() < target.size()) binding.Set("target", target);
  return &binding - bindings.data();
}

absl::StatusOr<Json> ResolveGinMacros(const Json& config) {
  Json resolved = config;
  MacroResolver resolver(config["macros"]);
  for (auto& [name, value] : resolved.Slot("macros").mutable_members()) {
    RETURN_IF_ERROR(resolver.Resolve(value, name, 0));
  }
  for (Json& binding : resolved.Slot("bindings").mutable_items()) {
    const std::string target(TextOr(binding["target"]));
    for (auto& [name, value] : binding.Slot("parameters").mutable_members()) {
      RETURN_IF_ERROR(resolver.Resolve(value, Cat(target, ".", name), 0));
    }
  }
  return resolved;
}

std::string LocateGinKey(const Json& config, std::string_view key) {
  const size_t dot = key.find('.');
  const std::string_view target = key.substr(0, dot);
  const int scoped = FindTarget(config, target),
            plain = FindTarget(config, target.substr(ScopeOf(target).size()));
  if (dot == std::string_view::npos) return scoped < 0 ? "" : Cat("bindings.", scoped);
  const std::string_view rest = key.substr(dot + 1), parameter = rest.substr(0, rest.find('.'));
  const bool in_scope =
      scoped >= 0 &&
      (plain < 0 || config["bindings"].items()[scoped]["parameters"].Find(parameter) != nullptr);
  const int index = in_scope ? scoped : plain;
  return index < 0 ? "" : Cat("bindings.", index, ".parameters.", rest);
}

std::string ToGinText(const Json& config) {
  std::string text;
  for (const Json& module : config["imports"].items()) {
    const std::string_view name = TextOr(module);
    if (name == kDynamicRegistration) {
      text.insert(0, "from __gin__ import dynamic_registration\n");
    } else {
      text += Cat("import ", name, "\n");
    }
  }
  for (const auto& [name, value] : config["macros"].members())
    text += Cat(name, " = ", GinValue(value), "\n");
  for (const Json& binding : config["bindings"].items()) {
    for (const auto& [name, value] : binding["parameters"].members()) {
      text += Cat(TextOr(binding["target"]), ".", name, " = ", GinValue(value), "\n");
    }
  }
  return text;
}

}  // namespace trainyard
