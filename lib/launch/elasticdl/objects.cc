#include "lib/launch/elasticdl/objects.h"

#include <algorithm>

#include "lib/base/suggest.h"
#include "lib/io/path.h"
#include "lib/json/parse.h"
#include "lib/json/paths.h"
#include "lib/json/write.h"
#include "lib/launch/elasticdl/flags.h"
#include "lib/launch/kubernetes/rules.h"
#include "lib/launch/kubernetes/secrets.h"
#include "lib/trainers/dialect.h"
#include "lib/trainers/frameworks/elasticdl.h"

namespace trainyard {
namespace {

constexpr int kMasterPort = 50001, kWorkerPort = 3333, kPsPort = 2222;
constexpr std::string_view kPsFlags =
    "grads_to_wait lr_staleness_modulation use_async minibatch_size model_zoo model_def job_name "
    "num_minibatches_per_task port master_addr namespace evaluation_steps checkpoint_dir "
    "checkpoint_steps keep_checkpoint_max num_ps_pods checkpoint_dir_for_init ps_id optimizer";
constexpr std::string_view kClusterSpecKeys[] = {"pod_spec", "master_pod_spec", "worker_pod_spec",
                                                 "ps_pod_spec", "service_spec"};

// A job that is not ElasticDL's own, as flags.
absl::StatusOr<Json> FlagsOfOtherJob(const Job& job, const PodspecOptions& options,
                                     Warnings& warnings) {
  ASSIGN_OR_RETURN(const LaunchPlan plan, SizedPlan(job, options.gpus, warnings));
  ASSIGN_OR_RETURN(PodSet pods, MakePodSet(job, plan, ObjectName(job), warnings));
  if (job[kCluster.command].empty() || !job.Has(kCluster.image))
    return InvalidError("this target needs cluster.image and cluster.command");
  for (const Mount& mount : plan.mounts) {
    if (mount.kind != Mount::Kind::kClaim && mount.kind != Mount::Kind::kHostPath)
      return UnsupportedError("volumes: ElasticDL mounts only claims and host paths");
  }
  Json flags = ElasticDlDefaults("train");
  for (const std::string_view path : {"cluster.env", "cluster.volumes"})
    kElasticDl.encode({Json(), nullptr}, path, job.record, flags);
  Json resources = Json::Object({{"cpu", "1"}, {"memory", "4096Mi"}});
  for (const std::string_view part : {"requests", "limits"}) {
    for (const auto& [name, amount] : pods.container()["resources"][part].members())
      resources.Set(name, amount);
  }
  std::vector<std::string> words;
  for (const std::string& word : job[kCluster.command]) words.push_back(ShellWord(word));
  const std::string_view priority = job[kCluster.priority_class];
  Overlay(
      flags,
      Json::Object({{"job_name", pods.name},
                    {"namespace", TextOr(job.Given(kCluster.name_space), "default")},
                    {"image_name", plan.image},
                    {"image_pull_policy", TextOr(job.Given(kCluster.image_pull_policy), "Always")},
                    {"num_workers", plan.nodes},
                    {"num_ps_pods", 0},
                    {"distribution_strategy", "AllreduceStrategy"},
                    {"minibatch_size", IntOr(job.Given(kTrain.batch_size), 64)},
                    {"num_minibatches_per_task", 8},
                    {"worker_resource_request", JoinElasticDlPairs(resources)},
                    {"training_data", job[kData.path]},
                    {"master_pod_priority", priority},
                    {"worker_pod_priority", priority},
                    {"job_command", Join(words, " ")}}));
  Json pod_spec;
  for (const SettingKey& key : {kCluster.tolerations, kCluster.affinity})
    SetPath(pod_spec, key.name, job[key]);
  if (!pod_spec.is_null())
    flags.Set("cluster_spec_json", ToJsonText(Json::Object({{"pod_spec", pod_spec}})));
  std::erase_if(flags.mutable_members(),
                [](const Json::Member& flag) { return flag.second.is_null(); });
  return flags;
}

class ElasticDlJob {
 public:
  ElasticDlJob(const Job& job, Json flags, const PodspecOptions& options)
      : job_(job), flags_(std::move(flags)), options_(options) {}

  absl::Status Prepare() {
    ASSIGN_OR_RETURN(volumes_, At("--volume", ParseElasticDlVolumes(Text("volume"))));
    ASSIGN_OR_RETURN(variables_, At("--envs", ParseElasticDlEnvs(Text("envs"))));
    if (!Text("cluster_spec_json").empty()) {
      ASSIGN_OR_RETURN(cluster_spec_, ParseJson(Text("cluster_spec_json"), "--cluster_spec_json"));
    }
    for (const Json::Member& part : cluster_spec_.members()) {
      if (std::ranges::count(kClusterSpecKeys, part.first) == 0)
        return InvalidError("--cluster_spec_json: ", NotOneOf(part.first, kClusterSpecKeys));
    }
    RETURN_IF_ERROR(At("--namespace", CheckDnsLabel(Text("namespace"))));
    const std::string pod = Count("worker") > 0 ? Cat("worker-", Count("worker") - 1) : "master";
    const std::string volume =
        volumes_.items().empty() ? "" : Cat("-volume-", volumes_.items().size() - 1);
    return At("--job_name", CheckJobName(Text("job_name"), Cat("elasticdl-NAME-", pod, volume)));
  }

  absl::StatusOr<Objects> Role(std::string_view role) const {
    if (role == "rbac") return Rbac();
    if (role == "service")
      return Objects{Service(PodName("master", 0), "master", 0, kMasterPort, kMasterPort)};
    if (role == "tensorboard") {
      if (Text("tensorboard_log_dir").empty())
        return InvalidError("--role tensorboard needs --tensorboard_log_dir");
      return Objects{Service(Cat("tensorboard-", Text("job_name")), "master", 0, 80, 6006)};
    }
    Objects objects;
    for (int64_t index = 0; index < Count(role); ++index) {
      ASSIGN_OR_RETURN(objects.emplace_back(), Pod(role, index));
      const int port = role == "worker" ? kWorkerPort : kPsPort;
      if (role != "master")
        objects.push_back(Service(PodName(role, index), role, index, port, port));
    }
    return objects;
  }

  // The master starts no parameter server for a job with no worker.
  int64_t Count(std::string_view role) const {
    const int64_t workers = std::clamp<int64_t>(IntOr(flags_["num_workers"], 0), 0, 10'000);
    if (role == "ps")
      return workers == 0 ? 0 : std::clamp<int64_t>(IntOr(flags_["num_ps_pods"], 0), 0, 10'000);
    return role == "master" ? 1 : workers;
  }

  absl::StatusOr<Json> Pod(std::string_view role, int64_t index) const {
    const std::string name = PodName(role, index);
    Json container = Json::Object({{"name", name},
                                   {"image", ElasticDlImage(flags_)},
                                   {"imagePullPolicy", Text("image_pull_policy")},
                                   {"command", Json::List({"python"})},
                                   {"args", Arguments(role, index)}});
    if (role == "master")
      container.Slot("env").Push(
          Json::Object({{"name", "MY_POD_IP"}, {"valueFrom", FieldReference("status.podIP")}}));
    for (const auto& [variable, value] : variables_.members()) {
      container.Slot("env").Push(
          Json::Object({{"name", variable}, {"value", Literal(value.as_string())}}));
    }
    ASSIGN_OR_RETURN(container.Slot("resources"), Resources(role));
    Json spec = Json::Object({{"restartPolicy", Text("restart_policy")},
                              {"priorityClassName", Text(Cat(role, "_pod_priority"))}});
    int volume_index = 0;
    for (const Json& volume : volumes_.items()) {
      ASSIGN_OR_RETURN(const Mount mount, ReadMount(volume));
      AddVolume(mount, Cat(name, "-volume-", volume_index++), spec, container);
    }
    spec.Slot("containers").Push(std::move(container));
    Json pod = NewObject("v1", "Pod", name, Text("namespace"), Labels(role, index));
    pod.Set("spec", std::move(spec));
    AddOtherSettings(role, pod);
    options_.patches.ApplyToPod(pod);
    RETURN_IF_ERROR(At(Cat("the ", role, " pod"), CheckPod(pod)));
    return pod;
  }

 private:
  std::string_view Text(std::string_view flag) const { return TextOr(flags_[flag]); }

  std::string PodName(std::string_view role, int64_t index) const {
    return Cat("elasticdl-", Text("job_name"), "-", role, role == "master" ? "" : Cat("-", index));
  }
  std::string Address(std::string_view role, int64_t index, int port) const {
    return Cat(PodName(role, index), ".", Text("namespace"), ".svc:", port);
  }

  Json JobLabels() const {
    return Json::Object({{"app", "elasticdl"}, {"elasticdl-job-name", Text("job_name")}});
  }
  Json Labels(std::string_view role, int64_t index) const {
    Json labels = JobLabels();
    labels.Set("elasticdl-replica-type", role);
    labels.Set("elasticdl-replica-index", Cat(index));
    return labels;
  }

  absl::StatusOr<Json> Resources(std::string_view role) const {
    const std::string request = Cat(role, "_resource_request"),
                      limit = Cat(role, "_resource_limit");
    ASSIGN_OR_RETURN(const Json requests,
                     At("--" + request, ParseElasticDlResources(Text(request))));
    ASSIGN_OR_RETURN(
        const Json limits,
        At("--" + limit, ParseElasticDlResources(Text(Text(limit).empty() ? request : limit))));
    return Json::Object({{"requests", requests}, {"limits", limits}});
  }

  Json Arguments(std::string_view role, int64_t index) const {
    const std::string zoo = Cat("/model_zoo/", BaseName(Text("model_zoo")));
    const std::string master = options_.master_address.empty() ? Address("master", 0, kMasterPort)
                                                               : options_.master_address;
    Json values =
        role == "worker"
            ? Json::Object({{"master_addr", master}, {"job_type", ElasticDlJobType(flags_)}})
            : Json();
    Overlay(values, Json::Object({{"worker_image", ElasticDlImage(flags_)},
                                  {"model_zoo", zoo},
                                  {"cluster_spec", ""}}));
    for (const auto& [name, value] : flags_.members()) {
      if (IsElasticDlClientFlag(name)) continue;
      values.Set(name, name.find("_resource_") == std::string::npos
                           ? value
                           : ReplaceAll(TextOr(value), "disk=", "ephemeral-storage="));
    }
    if (role == "worker") {
      std::vector<std::string> servers;
      for (int64_t ps = 0; ps < Count("ps"); ++ps) servers.push_back(Address("ps", ps, kPsPort));
      Overlay(values, Json::Object({{"worker_id", index}, {"ps_addrs", Join(servers, ",")}}));
    } else if (role == "ps") {
      Overlay(values, Json::Object({{"port", kPsPort}, {"master_addr", master}, {"ps_id", index}}));
      const Json all = std::exchange(values, Json());
      for (const std::string_view name : Split(kPsFlags, ' ')) SetPath(values, name, all[name]);
    }
    Json words = Json::List({"-m", Cat("elasticdl.python.", role, ".main")});
    for (const auto& [name, value] : values.members()) {
      words.Push("--" + name);
      words.Push(value.is_bool() ? (value.as_bool() ? "True" : "False")
                                 : Literal(TextOr(value, ToJsonText(value))));
    }
    return words;
  }

  // Those of --cluster_spec_json, and those of the job record that ElasticDL has no flag for.
  void AddOtherSettings(std::string_view role, Json& pod) const {
    for (const std::string& key : {Cat("pod_spec"), Cat(role, "_pod_spec")}) {
      const Json& extra = cluster_spec_[key];
      Json patch = Json::Object();
      for (const std::string_view part : {"labels", "annotations"})
        SetPath(patch, Cat("metadata.", part), extra[part]);
      SetPath(patch, "spec.tolerations", extra["tolerations"]);
      SetPath(patch, "spec.containers.0.env", extra["env"]);
      MergePatch(pod, patch);
      if (const Json* affinity = extra.Find("affinity")) SetPath(pod, "spec.affinity", *affinity);
    }
    Json patch = Json::Object();
    SetPath(patch, "spec.nodeSelector", job_.Given(kCluster.node_selector));
    SetPath(patch, "spec.serviceAccountName", job_.Given(kCluster.service_account));
    for (const Json& secret : job_.Given(kCluster.image_pull_secrets).items()) {
      patch.Slot("spec").Slot("imagePullSecrets").Push(Json::Object({{"name", secret}}));
    }
    for (const Json& secret : job_.Given(kCluster.secrets).items()) {
      SetPath(pod,
              Cat("spec.containers.0.envFrom.",
                  GetPath(pod, "spec.containers.0.envFrom").items().size(), ".secretRef.name"),
              secret);
    }
    if (job_.Has(kCluster.queue))
      patch.Slot("metadata").Slot("labels").Set("kueue.x-k8s.io/queue-name", job_[kCluster.queue]);
    MergePatch(pod, patch);
  }

  Json Service(const std::string& name, std::string_view role, int64_t index, int port,
               int target_port) const {
    Json service = NewObject("v1", "Service", name, Text("namespace"), JobLabels());
    service.Slot("metadata").Set("annotations", JobLabels());
    service.Set("spec",
                Json::Object({{"type", "ClusterIP"},
                              {"selector", Labels(role, index)},
                              {"ports", Json::List({Json::Object(
                                            {{"port", port}, {"targetPort", target_port}})})}}));
    if (const Json* extra = cluster_spec_.Find("service_spec"))
      MergePatch(service.Slot("spec"), *extra);
    return service;
  }

  // Only the rights that the master uses.
  Objects Rbac() const {
    const auto rule = [](std::string_view resource, std::string_view verbs) {
      return Json::Object({{"apiGroups", Json::List({""})},
                           {"resources", Json::List({resource})},
                           {"verbs", Json::ListOf(Split(verbs, ' '))}});
    };
    constexpr std::string_view kGroup = "rbac.authorization.k8s.io";
    const Json labels = Json::Object({{"app", "elasticdl"}});
    Json role = NewObject(Cat(kGroup, "/v1"), "Role", "default-role", Text("namespace"), labels);
    role.Set("rules",
             Json::List({rule("pods", "create get list watch patch delete"),
                         rule("pods/finalizers", "update"), rule("services", "create get patch")}));
    Json binding = NewObject(Cat(kGroup, "/v1"), "RoleBinding", "default-role-binding",
                             Text("namespace"), labels);
    binding.Set("roleRef",
                Json::Object({{"apiGroup", kGroup}, {"kind", "Role"}, {"name", "default-role"}}));
    binding.Slot("subjects")
        .Push(Json::Object({{"kind", "ServiceAccount"},
                            {"name", TextOr(job_.Given(kCluster.service_account), "default")},
                            {"namespace", Text("namespace")}}));
    return {role, binding};
  }

  const Job& job_;
  Json flags_, volumes_, variables_, cluster_spec_;
  const PodspecOptions& options_;
};

void WarnOfLimits(const Job& job, const Json& flags, const PodspecOptions& options,
                  Warnings& warnings) {
  if (flags["image_name"].is_null()) {
    warnings.push_back(Cat("no image is built; build ", ElasticDlImage(flags),
                           " from `gen-podspec dockerfile`, or give --image_name"));
  }
  if ((options.role == "worker" || options.role == "ps") && options.master_address.empty()) {
    warnings.emplace_back(
        "these pods reach the master through the Service of --role service; a running master makes "
        "its own");
  }
  for (const auto& [name, value] : job[kCluster.env].members()) {
    if (options.role != "master" || value.as_string().find('=') == std::string::npos) continue;
    warnings.push_back(Cat("ElasticDL's master will cut the value of ", name,
                           " at its '=' for the pods that it makes"));
  }
  for (const SettingKey& key : std::initializer_list<SettingKey>{
           kCluster.secrets, kCluster.node_selector, kCluster.image_pull_secrets,
           kCluster.service_account, kCluster.queue}) {
    if (options.role == "master" && job.Has(key)) {
      warnings.push_back(Cat(key.path(), " reaches the master, but not the pods that it makes"));
    }
  }
}

}  // namespace

absl::StatusOr<Objects> ElasticDlObjects(const Job& job, const PodspecOptions& options,
                                         Warnings& warnings) {
  const bool own = TrainerOf(job) == &kElasticDl;
  ASSIGN_OR_RETURN(Json flags, own ? SourceConfig(job)
                                   : At(job.place(), FlagsOfOtherJob(job, options, warnings)));
  if (own) flags.Set("job_name", job.name());
  ElasticDlJob elastic(job, flags, options);
  RETURN_IF_ERROR(At(job.place(), elastic.Prepare()));
  for (const auto& [name, value] : job[kCluster.env].members()) {
    const Json alone = Json::Object({{name, value}});
    if (ParseElasticDlEnvs(JoinElasticDlPairs(alone)).value_or(Json()).members().size() > 1) {
      return InvalidError(job.place(), ": cluster.env: ElasticDL would take the value of ", name,
                          " for several variables");
    }
  }
  // Each worker's command lists every server.
  if (options.role == "worker" && elastic.Count("worker") * elastic.Count("ps") > 1'000'000) {
    return LimitError(job.place(), ": workers times servers is over the limit of 1,000,000");
  }
  for (const std::string_view role : {"master", "worker", "ps"}) {
    if (elastic.Count(role) > 0)
      RETURN_IF_ERROR(At(job.place(), elastic.Pod(role, elastic.Count(role) - 1).status()));
  }
  WarnOfLimits(job, flags, options, warnings);
  ASSIGN_OR_RETURN(Objects objects, At(job.place(), elastic.Role(options.role)));
  const std::string name = Cat("elasticdl-", TextOr(flags["job_name"]));
  PodSecrets secrets(job.secrets, name, name, TextOr(flags["namespace"]), warnings);
  for (Json& object : objects) {
    if (object["kind"] == "Pod") secrets.Deliver(object, !options.patches.empty());
  }
  if (Json secret = secrets.Object(Json::Object({{"app", "elasticdl"}})); !secret.is_null()) {
    objects.insert(objects.begin(), std::move(secret));
  }
  return objects;
}

}  // namespace trainyard
