#include "lib/config/job_maker.h"
#include "lib/json/paths.h"
#include "lib/json/yaml.h"
#include "lib/launch/generate.h"
#include "tests/support/json.h"
#include "tests/support/memory_file_system.h"

namespace trainyard {
namespace {

constexpr std::string_view kPod = "spec.template.spec";

struct Launched {
  absl::StatusOr<Objects> objects;
  Warnings warnings;

  // The value at `path` of the one object of that kind.
  Json At(std::string_view kind, std::string_view path) const {
    for (const Json& object : Must(objects)) {
      if (object["kind"] == kind) return GetPath(object, path);
    }
    return {};
  }
  std::string Name() const { return At("Job", "metadata.name").as_string(); }
  Json Container(std::string_view key) const { return At("Job", Cat(kPod, ".containers.0.", key)); }
  Json Variable(std::string_view name) const {
    const Json variables = Container("env");
    for (const Json& entry : variables.items()) {
      if (entry["name"] == name) return entry["value"];
    }
    return {};
  }
};

Launched Launching(std::string_view yaml, const std::vector<std::string>& changes = {},
                   const PodspecOptions& options = {}) {
  MemoryFileSystem files = {{"ds.json", R"({"zero_optimization":{"stage":2}})"}};
  Launched launched;
  JobEdits edits = {.changes = {"image=example/trainer:1"}};
  edits.changes.insert(edits.changes.end(), changes.begin(), changes.end());
  Must(JobMaker::Create(files, edits, launched.warnings))
      .ForEachJob({Must(ParseYaml(yaml, "a.yaml")).at(0), "a.yaml", "", "a"}, {},
                  [&](absl::StatusOr<Job>& job, Warnings&) {
                    launched.objects = GenerateObjects(Must(job), options, launched.warnings);
                    return false;
                  });
  return launched;
}

TEST_CASE("GPUs are spread over as few nodes as can be", "[launch]") {
  const Launched job = Launching("cluster: {gpu: H100, gpus: 24, command: [t], retries: 2}");
  CHECK(job.At("Job", "spec.completions") == 3);
  CHECK(job.Container("resources.limits") == JsonOf(R"({"nvidia.com/gpu":"8"})"));
  CHECK(job.At("Job", "spec.backoffLimit") == 6);  // Each failure is counted by all three pods.
  CHECK(job.Variable("PET_MASTER_ADDR") == Cat(job.Name(), "-0.", job.Name()));
  CHECK(Outcome(Launching("cluster: {gpus: 9}").objects) ==
        "a.yaml:1: cluster.gpus: 9 GPUs do not divide among 2 nodes; set cluster.nodes");
}

TEST_CASE("memory is asked for each process, with its shared memory", "[launch]") {
  // Four processes of 3 GiB, and 2 GiB of /dev/shm for each.
  const Launched job =
      Launching("{cluster: {command: [t]}, estimate: {gpus: 4, memory: {host_bytes: 3221225472}}}");
  CHECK(job.Container("resources.requests.memory") == "20Gi");
  CHECK(job.At("Job", Cat(kPod, ".volumes.0.emptyDir.sizeLimit")) == "8192Mi");
  CHECK(Launching("cluster: {gpus: 4, resources: {memory: 6Gi}}")
            .At("Job", Cat(kPod, ".volumes.0.emptyDir.sizeLimit")) == "3072Mi");
}

TEST_CASE("the deadline allows for the downloads and for each retry", "[launch]") {
  const std::string_view job =
      "{model: {path: org/m}, train: {resume_from_checkpoint: true}, cluster: {gpus: 1, retries: "
      "2}, "
      "estimate: {parameters: 1e9, disk: {checkpoints: 10}, range: {total_seconds: [9, 8000]}}}";
  // 10,000 s with its margin, 600 for the image and 40 for 2 GB of weights. Each retry starts in
  // 300 s, downloads again, and repeats a tenth of the run.
  CHECK(Launching(job, {}, {.deadline = true}).At("Job", "spec.activeDeadlineSeconds") ==
        10'640 + 2 * 1340);
  // The only checkpoint comes at the end, so there is none to resume from.
  CHECK(Launching(ReplaceAll(job, "checkpoints: 10", "checkpoints: 1"), {}, {.deadline = true})
            .At("Job", "spec.activeDeadlineSeconds") == 10'640 + 2 * 340);
  CHECK_FALSE(Launching("cluster: {gpus: 1}", {}, {.deadline = true}).objects.ok());
}

TEST_CASE("a changed job has other names, and the same job the same", "[launch]") {
  const auto with = [](const std::vector<std::string>& changes,
                       const PodspecOptions& options = {}) {
    return Launching("base_model: m", changes, options);
  };
  const Launched first = with({"learning_rate=1e-4"}), other = with({"learning_rate=1e-5"});
  CHECK(first.Name() == with({"learning_rate=1e-4"}).Name());
  CHECK(first.Name() != other.Name());
  CHECK(first.Name() != with({"learning_rate=1e-4"}, {.deadline_seconds = 5}).Name());
  CHECK(first.At("ConfigMap", "metadata.name") != other.At("ConfigMap", "metadata.name"));
  CHECK(first.At("ConfigMap", "immutable") == true);
  CHECK(first.At("Job", "metadata.labels")["app.kubernetes.io/name"] == "a");
  // A pod's host name adds "-0", and may have 63 characters.
  CHECK(with({Cat("name=", std::string(61, 'x'))}).Name().size() == 61);
}

TEST_CASE("each launcher learns its rank", "[launch]") {
  const auto started = [](std::string_view command, std::string_view gpus = "16") {
    const Launched job = Launching(
        "cluster: {}", {Cat("command=", ReplaceAll(command, " ", ",")), Cat("gpus=", gpus)});
    if (!job.objects.ok()) return Outcome(job.objects);
    const Json words = job.Container("command");
    std::vector<std::string_view> texts;
    for (const Json& word : words.items()) texts.push_back(TextOr(word));
    return Join(texts, " ");
  };
  CHECK(started("accelerate launch --machine-rank 0 --config_file c -m t --machine_rank 7") ==
        "accelerate launch --num_machines=2 --num_processes=16 "
        "--main_process_port=$(PET_MASTER_PORT) "
        "--machine_rank=$(PET_NODE_RANK) --main_process_ip=$(PET_MASTER_ADDR) "
        "--deepspeed_multinode_launcher=standard --config_file c -m t --machine_rank 7");
  CHECK(started("deepspeed t.py") ==
        "deepspeed --master_port=$(PET_MASTER_PORT) --node_rank=$(PET_NODE_RANK) "
        "--master_addr=$(PET_MASTER_ADDR) --no_ssh --hostfile /etc/trainyard/hostfile t.py");
  CHECK(started("python -u -m torch.distributed.run --node_rank=0 t.py") ==
        "python -u -m torch.distributed.run --node_rank=$(PET_NODE_RANK) t.py");
  CHECK(started("swift sft c.yaml") ==
        "env FORCE_TORCHRUN=1 NNODES=2 NPROC_PER_NODE=8 NODE_RANK=$(PET_NODE_RANK) "
        "MASTER_ADDR=$(PET_MASTER_ADDR) MASTER_PORT=$(PET_MASTER_PORT) swift sft c.yaml");
  CHECK(started("trl dpo --config c") == "trl dpo --nproc_per_node 8 --config c");
  CHECK(started("automodel c") == "torchrun -m nemo_automodel.cli.app c");
  CHECK(started("oumi train -c c") == "torchrun -m oumi train -c c");
  CHECK(started("torchrun --nnodes 4 t.py") ==
        "a.yaml:1: cluster.command: --nnodes is 4, but the job has 2; set cluster.nodes, or drop "
        "the flag");
  CHECK(started("env A=1 python3 t.py", "2")
            .starts_with("a.yaml:1: cluster.command: python starts one process"));
  CHECK(started("python3 t.py", "1") == "python3 t.py");
  CHECK(started("t $PET_NNODES/${PET_NODE_RANK} $$(PET_NODE_RANK) $(PET_OTHER)") ==
        "t 2/$(PET_NODE_RANK) $$$$(PET_NODE_RANK) $$(PET_OTHER)");
}

TEST_CASE("a variable that refers to the rank comes after it, or is refused", "[launch]") {
  const std::string_view job = "cluster: {gpus: 16, env: {NODE: $(PET_NODE_RANK)}}";
  CHECK(Launching(job).Container("env").items().back() ==
        JsonOf(R"json({"name":"NODE","value":"$(PET_NODE_RANK)"})json"));
  CHECK_FALSE(Launching(job, {}, {.target = "trainjob"}).objects.ok());
}

TEST_CASE("what would fail later is said now", "[launch]") {
  const std::string_view job =
      "{model: {path: meta-llama/m}, train: {output_dir: /v/o}, cluster: {gpus: 16, resources: "
      "{memory: 7Gi}, "
      "volumes: [{claim_name: v, mount_path: /v, size: 1Gi}]}, "
      "estimate: {memory: {host_bytes: 1073741824}, disk: {run_bytes: 2147483648}}}";
  const auto warns = [&](std::string_view text, const std::vector<std::string>& changes = {}) {
    return Join(Launching(job, changes).warnings, "\n").find(text) != std::string::npos;
  };
  const std::pair<const char*, const char*> cures[] = {
      {"the memory limit of 7Gi is below the 8", "resources.memory=8Gi"},
      {"no RDMA device", "resources.rdma/hca=1"},
      {"meta-llama/m is gated", "env.HF_TOKEN=x"},
      {"the model cache is on no volume", "env.HF_HOME=/v/hf"},
      {"and the checkpoints need 2", "volumes.0.size=2Gi"}};
  for (const auto& [warning, cure] : cures) {
    CAPTURE(warning);
    CHECK(warns(warning));
    CHECK_FALSE(warns(warning, {cure}));
  }
}

TEST_CASE("the user's text reaches the container as it is, and ours is expanded", "[launch]") {
  const Launched own = Launching(
      "base_model: m", {R"json(command=["t","$(A) {config}$"])json", "env.PRICE=$5", "gpus=1"});
  CHECK(own.Container("command") == JsonOf(R"(["t","$$(A) /etc/trainyard/config.yaml$$"])"));
  CHECK(own.Variable("PRICE") == "$$5");

  const Launched fms = Launching(
      "{training_data_path: d, output_dir: o, accelerate_launch_args: {note: $x}}", {"gpus=16"});
  const Json command = fms.Container("command");
  CHECK(
      command.items().at(5) ==
      R"json({"note":"$$x","num_processes":16,"num_machines":2,"machine_rank":$(PET_NODE_RANK),)json"
      R"json("main_process_ip":"$(PET_MASTER_ADDR)","main_process_port":$(PET_MASTER_PORT)})json");
}

TEST_CASE("a trainer's side file travels, and its config points at the copy", "[launch]") {
  const Launched job = Launching("{base_model: m, deepspeed: ds.json}", {"gpus=2"});
  const Json files = job.At("ConfigMap", "data");
  CHECK(Must(ParseYaml(TextOr(files["config.yaml"]), "")).at(0)["deepspeed"] ==
        "/etc/trainyard/deepspeed.json");
  CHECK(JsonOf(TextOr(files["deepspeed.json"]))["zero_optimization"]["stage"] == 2);
  CHECK(job.Container("command") ==
        JsonOf(R"(["axolotl","train","--launcher","torchrun","/etc/trainyard/config.yaml"])"));
}

TEST_CASE("only fms-hf-tuning's own launcher makes exit status 1 final", "[launch]") {
  const auto is_final = [](const std::vector<std::string>& changes) {
    return Launching("{training_data_path: d, output_dir: o}", changes)
               .At("Job", "spec.podFailurePolicy.rules.1.action") == "FailJob";
  };
  CHECK(is_final({"gpus=8"}));
  CHECK_FALSE(is_final({"gpus=16"}));
  CHECK_FALSE(is_final({"gpus=8", "command=t"}));
}

TEST_CASE("a retry that would start from step 0 gets a warning", "[launch]") {
  const auto warns = [](std::string_view yaml) {
    return std::ranges::any_of(Launching(yaml, {"gpus=1"}).warnings,
                               [](const std::string& text) { return text.starts_with("a retry"); });
  };
  CHECK(warns("base_model: m"));
  CHECK_FALSE(warns("{base_model: m, auto_resume_from_checkpoints: true}"));
  CHECK_FALSE(warns("stage: sft"));
  CHECK(warns("{stage: sft, overwrite_output_dir: true}"));
}

TEST_CASE("two mounts of one claim share a volume", "[launch]") {
  const Launched job = Launching(
      "cluster: {gpus: 0, volumes: [{claim_name: c, mount_path: /a}, "
      "{claim_name: c, mount_path: /b, sub_path: b}, {nfs: 'host:/x', mount_path: /dev/shm}]}");
  CHECK(job.At("Job", Cat(kPod, ".volumes")) == JsonOf(R"([
      {"name":"volume-0","persistentVolumeClaim":{"claimName":"c","readOnly":false}},
      {"name":"volume-2","nfs":{"server":"host","path":"/x"}}])"));
  CHECK(job.Container("volumeMounts.1") ==
        JsonOf(R"({"name":"volume-0","mountPath":"/b","subPath":"b"})"));
}

TEST_CASE("evaluation shards leave the GPUs to others", "[launch]") {
  const Launched job = Launching(
      "{cluster: {gpus: 8, resources: {cpu: 4, nvidia.com/gpu: 8}}, "
      "eval: {tasks: t, checkpoints: c, output_dir: o}}",
      {}, {.eval_shards = 3});
  CHECK(job.Name().starts_with("a-eval-"));
  CHECK(job.Container("resources.limits") == JsonOf(R"({"cpu":"4"})"));
  CHECK(job.Container("command") ==
        JsonOf(R"(["eval-ckpt","--shard","auto/3","--output-dir=o","--task=t","--","c"])"));
}

}  // namespace
}  // namespace trainyard
