#include "lib/trainers/frameworks/elasticdl.h"

#include <algorithm>

#include "absl/strings/ascii.h"

#include "lib/base/numbers.h"
#include "lib/base/suggest.h"
#include "lib/job/gpus.h"
#include "lib/json/paths.h"
#include "lib/json/write.h"

namespace trainyard {
namespace {

constexpr std::string_view kElasticDlTable = R"yaml(
keys:
  train.framework: {cases: [[{}, elasticdl]]}
  train.per_device_train_batch_size: {key: minibatch_size}
  train.num_train_epochs: {key: num_epochs}
  train.save_steps: {key: checkpoint_steps}
  train.output_dir: {key: checkpoint_dir, cases: [[{checkpoint_dir: ""}, null]]}
  data.path: {key: training_data, cases: [[{training_data: ""}, null]]}
  cluster.namespace: {key: namespace}
  cluster.image: {key: image_name}
  cluster.image_pull_policy: {key: image_pull_policy}
  cluster.priority_class: {key: worker_pod_priority, cases: [[{worker_pod_priority: ""}, null]]}
)yaml";

absl::StatusOr<Json> ParsePairs(std::string_view text) {
  Json pairs = Json::Object();
  if (Trim(text).empty()) return pairs;
  for (const std::string_view item : Split(text, ',')) {
    const size_t equals = item.find('=');
    if (equals == std::string_view::npos)
      return InvalidError("expected KEY=VALUE, found ", Quote(Trim(item)));
    const std::string_view key = Trim(item.substr(0, equals));
    if (pairs.Find(key) != nullptr) return InvalidError(Quote(key), " is given twice");
    pairs.Set(key, Trim(item.substr(equals + 1)));
  }
  return pairs;
}

// The name, if `text` starts with NAME= after any blanks. Kubernetes allows dots and dashes.
std::string_view LeadingVariable(std::string_view text) {
  const std::string_view name = Trim(text.substr(0, text.find('=')));
  const auto in_name = [](char c) {
    return absl::ascii_isalnum(c) || c == '_' || c == '.' || c == '-';
  };
  const bool is_name =
      !name.empty() && !absl::ascii_isdigit(name[0]) && std::ranges::all_of(name, in_name);
  return is_name && text.find('=') != std::string_view::npos ? name : "";
}

}  // namespace

absl::StatusOr<Json> ParseElasticDlResources(std::string_view text) {
  constexpr std::string_view kPlainNames[] = {"cpu", "memory", "disk", "ephemeral-storage", "gpu"};
  ASSIGN_OR_RETURN(const Json pairs, ParsePairs(text));
  Json resources = Json::Object();
  for (const auto& [key, value] : pairs.members()) {
    if (std::ranges::count(kPlainNames, key) == 0 && key.find('/') == std::string::npos &&
        !key.starts_with("hugepages-")) {
      return InvalidError(NotOneOf(key, kPlainNames));
    }
    const std::string_view name = key == "gpu"    ? kNvidiaGpuResource
                                  : key == "disk" ? "ephemeral-storage"
                                                  : std::string_view(key);
    if (resources.Find(name) != nullptr) return InvalidError(Quote(name), " is given twice");
    resources.Set(name, value);
  }
  return resources;
}

absl::StatusOr<Json> ParseElasticDlVolumes(std::string_view text) {
  constexpr std::string_view kKeys[] = {"claim_name", "host_path", "type", "mount_path",
                                        "sub_path"};
  Json volumes = Json::List();
  for (const std::string_view entry : Split(text, ';')) {
    if (Trim(entry).empty()) continue;
    ASSIGN_OR_RETURN(Json volume, ParsePairs(entry));
    for (const Json::Member& member : volume.members()) {
      if (std::ranges::count(kKeys, member.first) == 0)
        return InvalidError(NotOneOf(member.first, kKeys));
    }
    if (volume.Find("claim_name") != nullptr) {
      volume.Erase("host_path");
      volume.Erase("type");
    } else if (volume.Find("host_path") == nullptr) {
      return InvalidError(Quote(entry), " has neither claim_name nor host_path");
    }
    if (volume.Find("mount_path") == nullptr)
      return InvalidError(Quote(entry), " has no mount_path");
    volumes.Push(std::move(volume));
  }
  return volumes;
}

absl::StatusOr<Json> ParseElasticDlEnvs(std::string_view text) {
  Json variables = Json::Object();
  if (Trim(text).empty()) return variables;
  if (text.ends_with(',')) text.remove_suffix(1);
  std::string name;
  for (const std::string_view piece : Split(text, ',')) {
    if (const std::string_view started = LeadingVariable(piece); !started.empty()) {
      name = started;
      variables.Set(name, piece.substr(piece.find('=') + 1));
    } else if (name.empty()) {
      return InvalidError("expected NAME=VALUE, found ", Quote(piece));
    } else {
      variables.Set(name, Cat(variables[name].as_string(), ",", piece));
    }
  }
  return variables;
}

std::string JoinElasticDlPairs(const Json& object) {
  std::vector<std::string> pairs;
  for (const auto& [key, value] : object.members())
    pairs.push_back(Cat(key, "=", TextOr(value, ToJsonText(value))));
  return Join(pairs, ",");
}

static absl::Status DecodeElasticDl(const DialectInput& input, Json& settings) {
  const Json& flags = input.config;
  ASSIGN_OR_RETURN(Json resources,
                   At("--worker_resource_request",
                      ParseElasticDlResources(TextOr(flags["worker_resource_request"]))));
  ASSIGN_OR_RETURN(Json volumes, At("--volume", ParseElasticDlVolumes(TextOr(flags["volume"]))));
  ASSIGN_OR_RETURN(Json env, At("--envs", ParseElasticDlEnvs(TextOr(flags["envs"]))));
  const int64_t workers = std::clamp<int64_t>(IntOr(flags["num_workers"], 0), 0, 100'000);
  const std::optional<int64_t> gpus = ParseInt(TextOr(resources[kNvidiaGpuResource], "0"));
  if (!gpus || *gpus < 0 || *gpus > 1024)
    return InvalidError("--worker_resource_request: gpu must be a whole number, up to 1024");
  resources.Erase(kNvidiaGpuResource);
  settings.Set("name", flags["job_name"]);
  Json& cluster = settings.Slot("cluster");
  if (workers > 0) cluster.Set("nodes", workers);
  cluster.Set("gpus", *gpus * std::max<int64_t>(workers, 1));
  cluster.Set("resources", std::move(resources));
  if (!volumes.items().empty()) cluster.Set("volumes", std::move(volumes));
  if (!env.members().empty()) cluster.Set("env", std::move(env));
  return absl::OkStatus();
}

static bool EncodeElasticDl(const DialectTable&, std::string_view path, const Json& wanted,
                            Json& config) {
  if (path == "cluster.env") {
    config.Set("envs", JoinElasticDlPairs(kCluster.env.JsonIn(wanted)));
  } else if (path == "cluster.volumes") {
    std::vector<std::string> entries;
    for (const Json& volume : kCluster.volumes.JsonIn(wanted).items())
      entries.push_back(JoinElasticDlPairs(volume));
    config.Set("volume", Join(entries, ";"));
  } else if (path == "cluster.resources" || path == "cluster.gpus" || path == "cluster.nodes") {
    const int64_t workers = kCluster.nodes.In(wanted).value_or(0),
                  each = kCluster.gpus.In(wanted).value_or(0) / std::max<int64_t>(workers, 1);
    Json resources = kCluster.resources.JsonIn(wanted);
    if (each > 0) resources.Set(kNvidiaGpuResource, Cat(each));
    config.Set("num_workers", workers);
    config.Set("worker_resource_request", JoinElasticDlPairs(resources));
  } else {
    return false;
  }
  return true;
}

const Trainer kElasticDl = {.name = "elasticdl",
                            .table = kElasticDlTable,
                            .decode = DecodeElasticDl,
                            .encode = EncodeElasticDl};

}  // namespace trainyard
