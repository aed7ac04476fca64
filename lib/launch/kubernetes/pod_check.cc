#include <algorithm>

#include "absl/strings/ascii.h"

#include "lib/base/numbers.h"
#include "lib/base/suggest.h"
#include "lib/job/job.h"
#include "lib/launch/kubernetes/rules.h"

namespace trainyard {
namespace {

// Refuses a key that is not among `known`, as strict validation does.
absl::Status CheckKeys(const Json& object, std::initializer_list<std::string_view> known) {
  if (!object.is_object() && !object.is_null())
    return InvalidError("expected an object, found ", Describe(object));
  for (const Json::Member& member : object.members()) {
    if (std::ranges::count(known, member.first) == 0)
      return InvalidError(NotOneOf(member.first, known));
  }
  return absl::OkStatus();
}

absl::Status CheckChoice(const Json& value, std::initializer_list<std::string_view> choices) {
  if (value.is_null() || std::ranges::count(choices, TextOr(value, "?")) > 0)
    return absl::OkStatus();
  return InvalidError(NotOneOf(TextOr(value, Describe(value)), choices));
}

absl::Status CheckUnique(const Json& list, std::string_view key) {
  std::vector<std::string_view> seen;
  for (const Json& item : list.items()) seen.push_back(TextOr(item[key]));
  std::ranges::sort(seen);
  const auto twice = std::ranges::adjacent_find(seen);
  return twice == seen.end() ? absl::OkStatus() : InvalidError(Quote(*twice), " is used twice");
}

bool StepsUp(std::string_view path) { return std::ranges::count(Split(path, '/'), "..") > 0; }

absl::Status CheckAbsolute(std::string_view path) {
  if (path.starts_with('/') && !StepsUp(path)) return absl::OkStatus();
  return InvalidError(Quote(path), " must start with '/' and hold no '..'");
}

absl::Status CheckToleration(const Json& toleration) {
  RETURN_IF_ERROR(
      CheckKeys(toleration, {"key", "operator", "value", "effect", "tolerationSeconds"}));
  RETURN_IF_ERROR(CheckChoice(toleration["operator"], {"Exists", "Equal"}));
  RETURN_IF_ERROR(
      CheckChoice(toleration["effect"], {"NoSchedule", "PreferNoSchedule", "NoExecute"}));
  for (const std::string_view key : {"key", "value"}) {
    const Json& text = toleration[key];
    if (!text.is_null() && !text.is_string())
      return InvalidError(key, ": ", Describe(text), " needs quotes");
  }
  const bool exists = toleration["operator"] == "Exists";
  const std::string_view key = TextOr(toleration["key"]), value = TextOr(toleration["value"]);
  if (key.empty() && !exists) return InvalidError("with no key, the operator must be Exists");
  if (exists && !value.empty()) return InvalidError("the operator Exists takes no value");
  const Json& seconds = toleration["tolerationSeconds"];
  if (!seconds.is_null() && (!seconds.is_int() || toleration["effect"] != "NoExecute")) {
    return InvalidError("tolerationSeconds is a whole number, and needs the effect NoExecute");
  }
  if (!key.empty()) RETURN_IF_ERROR(CheckQualifiedName(key));
  return CheckLabelValue(value);
}

absl::Status CheckNodeTerm(const Json& term) {
  RETURN_IF_ERROR(CheckKeys(term, {"matchExpressions", "matchFields"}));
  for (const Json& test : term["matchExpressions"].items()) {
    RETURN_IF_ERROR(CheckKeys(test, {"key", "operator", "values"}));
    RETURN_IF_ERROR(CheckQualifiedName(TextOr(test["key"])));
    const std::string_view verb = TextOr(test["operator"]);
    RETURN_IF_ERROR(CheckChoice(verb, {"In", "NotIn", "Exists", "DoesNotExist", "Gt", "Lt"}));
    const size_t count = test["values"].items().size();
    if (verb.ends_with("In") ? count == 0 : count != (verb.size() == 2 ? 1 : 0)) {
      return InvalidError("the operator ", verb, " cannot have ", count, " values");
    }
    for (const Json& value : test["values"].items()) {
      if (!value.is_string()) return InvalidError("the value ", Describe(value), " needs quotes");
      RETURN_IF_ERROR(CheckLabelValue(value.as_string()));
    }
  }
  return absl::OkStatus();
}

absl::Status CheckAffinity(const Json& affinity) {
  constexpr std::string_view kRequired = "requiredDuringSchedulingIgnoredDuringExecution",
                             kPreferred = "preferredDuringSchedulingIgnoredDuringExecution";
  RETURN_IF_ERROR(CheckKeys(affinity, {"nodeAffinity", "podAffinity", "podAntiAffinity"}));
  for (const auto& [kind, rules] : affinity.members()) {
    RETURN_IF_ERROR(CheckKeys(rules, {kRequired, kPreferred}));
    for (const Json& wish : rules[kPreferred].items()) {
      const int64_t weight = IntOr(wish["weight"], 0);
      if (weight < 1 || weight > 100) return InvalidError("a weight must be from 1 to 100");
      RETURN_IF_ERROR(CheckNodeTerm(wish["preference"]));
    }
    for (const Json& term : rules[kRequired].items()) {
      RETURN_IF_ERROR(At("topologyKey", CheckQualifiedName(TextOr(term["topologyKey"]))));
    }
  }
  const Json& required = affinity["nodeAffinity"][kRequired];
  if (!required.is_null() && required["nodeSelectorTerms"].items().empty())
    return InvalidError("nodeSelectorTerms is missing");
  for (const Json& term : required["nodeSelectorTerms"].items())
    RETURN_IF_ERROR(CheckNodeTerm(term));
  return absl::OkStatus();
}

absl::Status CheckVolume(const Json& volume) {
  RETURN_IF_ERROR(CheckDnsLabel(TextOr(volume["name"])));
  if (const Json* claim = volume.Find("persistentVolumeClaim"))
    return CheckDnsSubdomain(TextOr((*claim)["claimName"]));
  if (const Json* map = volume.Find("configMap")) return CheckDnsSubdomain(TextOr((*map)["name"]));
  if (const Json* host = volume.Find("hostPath")) {
    RETURN_IF_ERROR(
        CheckChoice((*host)["type"], {"", "Directory", "DirectoryOrCreate", "File", "FileOrCreate",
                                      "Socket", "CharDevice", "BlockDevice"}));
    return CheckAbsolute(TextOr((*host)["path"]));
  }
  if (const Json* nfs = volume.Find("nfs")) {
    if (TextOr((*nfs)["server"]).empty())
      return InvalidError("nfs takes \"SERVER:/PATH\", or a server and a path");
    return CheckAbsolute(TextOr((*nfs)["path"]));
  }
  return absl::OkStatus();
}

absl::Status CheckMounts(const Json& mounts, const Json& volumes) {
  for (const Json& mount : mounts.items()) {
    RETURN_IF_ERROR(At("mount_path", CheckAbsolute(TextOr(mount["mountPath"]))));
    const std::string_view below = TextOr(mount["subPath"]);
    if (below.starts_with('/') || StepsUp(below))
      return InvalidError("sub_path: ", Quote(below), " must be relative and hold no '..'");
    const auto is_mounted = [&](const Json& volume) { return volume["name"] == mount["name"]; };
    if (std::ranges::none_of(volumes.items(), is_mounted))
      return InvalidError("there is no volume ", Describe(mount["name"]));
  }
  return At("mount_path", CheckUnique(mounts, "mountPath"));
}

// As a registry reads it: [HOST/]lower-case-path[:TAG][@DIGEST].
absl::Status CheckImage(std::string_view image) {
  if (image.empty())
    return InvalidError(
        "is missing; set cluster.image, as --set image=NAME, or run on this machine with --target "
        "shell");
  const std::string_view reference = image.substr(0, image.find('@'));
  const std::string_view last = reference.substr(reference.rfind('/') + 1),
                         name = last.substr(0, last.find(':'));
  const auto allowed = [](char c) {
    return absl::ascii_isalnum(c) || std::string_view("._-/:@[]").find(c) != std::string_view::npos;
  };
  if (std::ranges::all_of(image, allowed) && !name.empty() && Lower(name) == name &&
      !last.ends_with(':') && image.find("//") == std::string_view::npos) {
    return absl::OkStatus();
  }
  return InvalidError(Quote(image), " is not [HOST/]NAME[:TAG], with the name in lower case");
}

absl::Status CheckContainer(const Json& container, const Json& volumes) {
  RETURN_IF_ERROR(At("container", CheckDnsLabel(TextOr(container["name"]))));
  RETURN_IF_ERROR(At("image", CheckImage(TextOr(container["image"]))));
  RETURN_IF_ERROR(At("resources", CheckResources(container["resources"])));
  for (const Json& variable : container["env"].items()) {
    RETURN_IF_ERROR(At("env", CheckVariableName(TextOr(variable["name"]))));
    const Json& value = variable["value"];
    if (!value.is_null() && !value.is_string())
      return InvalidError("env: the value ", Describe(value), " needs quotes");
  }
  RETURN_IF_ERROR(At("env", CheckUnique(container["env"], "name")));
  for (const Json& source : container["envFrom"].items()) {
    if (const Json* secret = source.Find("secretRef"))
      RETURN_IF_ERROR(At("secrets", CheckDnsSubdomain(TextOr((*secret)["name"]))));
  }
  return At("volumes", CheckMounts(container["volumeMounts"], volumes));
}

}  // namespace

absl::Status CheckPod(const Json& pod) {
  const Json& spec = pod["spec"];
  RETURN_IF_ERROR(At("labels", CheckLabels(pod["metadata"]["labels"])));
  for (const Json::Member& annotation : pod["metadata"]["annotations"].members()) {
    RETURN_IF_ERROR(At("annotations", CheckQualifiedName(annotation.first)));
  }
  RETURN_IF_ERROR(At("node_selector", CheckLabels(spec["nodeSelector"])));
  RETURN_IF_ERROR(At("affinity", CheckAffinity(spec["affinity"])));
  for (const Json& toleration : spec["tolerations"].items())
    RETURN_IF_ERROR(At("tolerations", CheckToleration(toleration)));
  for (const auto& [theirs, ours] : {std::pair("priorityClassName", "priority_class"),
                                     {"serviceAccountName", "service_account"}}) {
    if (!TextOr(spec[theirs]).empty())
      RETURN_IF_ERROR(At(ours, CheckDnsSubdomain(TextOr(spec[theirs]))));
  }
  for (const Json& secret : spec["imagePullSecrets"].items()) {
    RETURN_IF_ERROR(At("image_pull_secrets", CheckDnsSubdomain(TextOr(secret["name"]))));
  }
  for (const Json& volume : spec["volumes"].items())
    RETURN_IF_ERROR(At("volumes", CheckVolume(volume)));
  RETURN_IF_ERROR(At("volumes", CheckUnique(spec["volumes"], "name")));
  for (const std::string_view kind : {"containers", "initContainers"}) {
    for (const Json& container : spec[kind].items())
      RETURN_IF_ERROR(CheckContainer(container, spec["volumes"]));
  }
  return absl::OkStatus();
}

}  // namespace trainyard
