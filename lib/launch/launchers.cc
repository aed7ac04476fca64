// The flags are those of torch 2.13, accelerate 1.16, DeepSpeed 0.19, axolotl 0.21, LLaMA-Factory
// 0.9.5, TRL 1.20, ms-swift 4.6, NeMo Automodel 0.7 and Oumi 0.9.

#include "lib/launch/launchers.h"

#include <algorithm>

#include "lib/base/numbers.h"
#include "lib/io/path.h"
#include "lib/trainers/launcher_switches.h"

namespace trainyard {
namespace {

using enum Word::Kind;

// A launcher's own options, which end at the first word that is neither one nor a value.
class LauncherLine {
 public:
  // `switches` are the options that take no value, between spaces.
  LauncherLine(LaunchPlan& plan, size_t first, std::string_view switches, Warnings& warnings)
      : plan_(plan),
        words_(plan.command),
        first_(first),
        switches_(switches),
        warnings_(warnings) {}

  bool Has(std::string_view flag) const { return Find(flag) < End(); }

  // Before the user's own options, since -m has to stay next to its module.
  void Add(Word word) { words_.insert(words_.begin() + first_++, std::move(word)); }

  // Gives the flag our value in place of the user's.
  void Replace(std::string_view flag, Word::Kind symbol, std::vector<Word::Part> rest = {}) {
    for (size_t at; (at = Find(flag)) < End();) {
      words_.erase(words_.begin() + at, words_.begin() + std::min(Next(at), words_.size()));
    }
    Word word(Cat("--", flag, "="), symbol);
    word.parts.insert(word.parts.end(), rest.begin(), rest.end());
    Add(std::move(word));
  }

  std::string_view Value(std::string_view flag) const {
    const size_t at = Find(flag);
    if (at >= End() || Next(at) > words_.size()) return "";
    const std::string_view text = words_[Next(at) - 1].start();
    return text.substr(text.find('=') + 1);
  }

  absl::Status ExpectNodes(std::string_view flag) const {
    const std::optional<int64_t> given = Count(flag);
    if (given.value_or(plan_.nodes) == plan_.nodes) return absl::OkStatus();
    return InvalidError("cluster.command: --", flag, " is ", given.value_or(0),
                        ", but the job has ", plan_.nodes, "; set cluster.nodes, or drop the flag");
  }

  void ExpectProcesses(std::string_view flag, int64_t wanted) const {
    const int64_t given = Count(flag).value_or(wanted);
    if (given == wanted || plan_.gpus_per_node == 0) return;
    warnings_.push_back(Cat("cluster.command: --", flag, " is ", given, ", but the job has ",
                            wanted, " GPUs for it"));
  }

 private:
  std::string FlagAt(size_t at) const {
    const std::string_view text = words_[at].start();
    return ReplaceAll(text.substr(0, text.find('=')), "-", "_");
  }
  size_t Next(size_t at) const {
    const std::string flag = FlagAt(at);
    const bool is_switch = HasWord(switches_, flag.substr(flag.starts_with("__") + 1));
    return at + (is_switch || flag.size() < words_[at].start().size() ? 1 : 2);
  }
  size_t End() const {
    size_t at = first_;
    while (at < words_.size() && words_[at].start().starts_with('-')) at = Next(at);
    return std::min(at, words_.size());
  }
  size_t Find(std::string_view flag) const {
    size_t at = first_;
    for (const size_t end = End(); at < end && FlagAt(at) != Cat("__", flag);) at = Next(at);
    return at;
  }
  std::optional<int64_t> Count(std::string_view flag) const { return ParseInt(Value(flag)); }

  LaunchPlan& plan_;
  std::vector<Word>& words_;
  size_t first_;
  std::string_view switches_;
  Warnings& warnings_;
};

// It reads the PET_ variables, which every target sets, but a flag beats them.
absl::Status FitTorchrun(LaunchPlan& plan, size_t first, Warnings& warnings) {
  LauncherLine line(plan, first, kTorchrunSwitches, warnings);
  RETURN_IF_ERROR(line.ExpectNodes("nnodes"));
  line.ExpectProcesses("nproc_per_node", plan.gpus_per_node);
  if (plan.nodes == 1) return absl::OkStatus();
  if (line.Has("standalone")) {
    return InvalidError("cluster.command: --standalone keeps the job's ", plan.nodes,
                        " nodes apart; drop it");
  }
  if (line.Has("node_rank")) line.Replace("node_rank", kNodeRank);
  if (line.Has("master_addr")) line.Replace("master_addr", kMasterAddress);
  if (const std::string_view host = line.Value("rdzv_endpoint");
      host.starts_with("localhost") || host.starts_with("127.")) {
    line.Replace("rdzv_endpoint", kMasterAddress, {{kText, ":"}, {kMasterPort}});
  }
  return absl::OkStatus();
}

// It reads no variable, and its config file is the same on every node. A flag beats that file.
absl::Status FitAccelerate(LaunchPlan& plan, size_t first, Warnings& warnings) {
  LauncherLine line(plan, first, kAccelerateSwitches, warnings);
  const int64_t processes = plan.nodes * plan.processes_per_node();
  RETURN_IF_ERROR(line.ExpectNodes("num_machines"));
  line.ExpectProcesses("num_processes", processes);
  if (plan.nodes == 1 && plan.gpus_per_node == 0) return absl::OkStatus();
  if (!line.Has("num_machines")) line.Add(Cat("--num_machines=", plan.nodes));
  if (!line.Has("num_processes")) line.Add(Cat("--num_processes=", processes));
  if (processes == 1) return absl::OkStatus();
  if (!line.Has("main_process_port")) line.Replace("main_process_port", kMasterPort);
  if (plan.nodes == 1) return absl::OkStatus();
  line.Replace("machine_rank", kNodeRank);
  line.Replace("main_process_ip", kMasterAddress);
  // Its other ways to start DeepSpeed log in to each node.
  if (!line.Has("deepspeed_multinode_launcher"))
    line.Add("--deepspeed_multinode_launcher=standard");
  // Otherwise a node with one GPU trains alone.
  constexpr std::string_view kKinds[] = {
      "config_file", "multi_gpu", "use_fsdp", "use_deepspeed", "use_megatron_lm", "cpu", "tpu"};
  if (std::ranges::none_of(kKinds, [&](auto flag) { return line.Has(flag); }))
    line.Add("--multi_gpu");
  return absl::OkStatus();
}

// With --no_ssh each node starts its own share, and the host file only counts the slots.
absl::Status FitDeepSpeed(LaunchPlan& plan, size_t first, Warnings& warnings) {
  LauncherLine line(plan, first, kDeepSpeedSwitches, warnings);
  RETURN_IF_ERROR(line.ExpectNodes("num_nodes"));
  line.ExpectProcesses("num_gpus", plan.gpus_per_node);
  if (!line.Has("master_port")) line.Replace("master_port", kMasterPort);
  if (plan.nodes == 1) return absl::OkStatus();
  line.Replace("node_rank", kNodeRank);
  line.Replace("master_addr", kMasterAddress);
  if (!line.Has("no_ssh")) line.Add("--no_ssh");
  if (line.Has("hostfile")) return absl::OkStatus();
  std::string hosts;
  for (int64_t node = 0; node < plan.nodes; ++node) {
    hosts += Cat("node-", node, " slots=", plan.processes_per_node(), "\n");
  }
  line.Add("--hostfile");
  line.Add(plan.Ship("hostfile", std::move(hosts)));
  return absl::OkStatus();
}

void Insert(LaunchPlan& plan, size_t at, std::vector<Word> words) {
  plan.command.insert(plan.command.begin() + at, words.begin(), words.end());
}

bool Mentions(const LaunchPlan& plan, std::string_view start) {
  return std::ranges::any_of(plan.command,
                             [&](const Word& word) { return word.start().starts_with(start); });
}

// Unless told to, it starts accelerate, with no rank.
absl::Status FitAxolotl(LaunchPlan& plan, size_t first, Warnings&) {
  if (!Mentions(plan, "--launcher")) {
    Insert(plan, first, {"--launcher", "torchrun"});
  } else if (plan.nodes > 1 && !Mentions(plan, "torchrun") &&
             !Mentions(plan, "--launcher=torchrun")) {
    return InvalidError("cluster.command: on several nodes, give axolotl --launcher torchrun");
  }
  return absl::OkStatus();
}

// llamafactory-cli and swift hand these variables to torchrun as flags.
absl::Status FitByVariables(LaunchPlan& plan, size_t first, Warnings&) {
  if (plan.nodes * plan.processes_per_node() == 1) return absl::OkStatus();
  Insert(plan, first - 2,
         {"env", "FORCE_TORCHRUN=1", Cat("NNODES=", plan.nodes),
          Cat("NPROC_PER_NODE=", plan.processes_per_node()), Word("NODE_RANK=", kNodeRank),
          Word("MASTER_ADDR=", kMasterAddress), Word("MASTER_PORT=", kMasterPort)});
  return absl::OkStatus();
}

// Given any of accelerate's flags it starts accelerate. Given any of torchrun's it starts torchrun,
// and otherwise not on a node with one GPU.
absl::Status FitTrl(LaunchPlan& plan, size_t first, Warnings&) {
  if (plan.nodes == 1) return absl::OkStatus();
  for (const char* flag :
       {"--accelerate_config", "--config_file", "--num_processes", "--num_machines",
        "--mixed_precision", "--use_fsdp", "--use_deepspeed"}) {
    if (!Mentions(plan, flag)) continue;
    return InvalidError("cluster.command: ", flag,
                        " has trl start accelerate with no rank; on several nodes, write "
                        "`accelerate launch --config_file FILE -m trl.scripts.",
                        plan.command[first - 1].start(), "`");
  }
  if (!Mentions(plan, "--nproc_per_node"))
    Insert(plan, first, {"--nproc_per_node", Cat(plan.processes_per_node())});
  return absl::OkStatus();
}

// It learns its rank from a few schedulers' variables, and otherwise takes itself for the only
// node.
absl::Status FitOumiLauncher(LaunchPlan& plan, size_t, Warnings&) {
  if (plan.nodes == 1) return absl::OkStatus();
  return InvalidError("cluster.command: on several nodes, write `oumi train` with no launcher");
}

// These run inside torchrun's processes.
absl::Status FitAutomodel(LaunchPlan& plan, size_t first, Warnings&) {
  if (plan.nodes == 1) return absl::OkStatus();
  plan.command[first - 1] = "nemo_automodel.cli.app";
  Insert(plan, first - 1, {"torchrun", "-m"});
  return absl::OkStatus();
}
absl::Status FitOumi(LaunchPlan& plan, size_t first, Warnings&) {
  if (plan.nodes * plan.processes_per_node() == 1) return absl::OkStatus();
  plan.command[first - 2] = "oumi";
  Insert(plan, first - 2, {"torchrun", "-m"});
  return absl::OkStatus();
}

struct Launcher {
  std::string_view program;  // Or the module after `python -m`.
  std::string_view verbs;    // One of which follows it, with a space on each side of each.
  absl::Status (*fit)(LaunchPlan& plan, size_t first_argument, Warnings& warnings);
};

constexpr Launcher kLaunchers[] = {{"torchrun", "", FitTorchrun},
                                   {"torch.distributed.run", "", FitTorchrun},
                                   {"torch.distributed.launch", "", FitTorchrun},
                                   {"accelerate", "launch", FitAccelerate},
                                   {"accelerate-launch", "", FitAccelerate},
                                   {"accelerate.commands.launch", "", FitAccelerate},
                                   {"deepspeed", "", FitDeepSpeed},
                                   {"axolotl", "train", FitAxolotl},
                                   {"llamafactory-cli", "train sft dpo rm", FitByVariables},
                                   {"lmf", "train", FitByVariables},
                                   {"swift", "sft pt rlhf", FitByVariables},
                                   {"megatron", "sft pt rlhf", FitByVariables},
                                   {"trl", "sft dpo kto reward grpo rloo distillation", FitTrl},
                                   {"automodel", "", FitAutomodel},
                                   {"oumi", "train", FitOumi},
                                   {"oumi", "distributed", FitOumiLauncher}};

// Where the program is, past `env A=B`, `uv run` and the like.
size_t ProgramIndex(const std::vector<Word>& words) {
  constexpr std::string_view kWrappers[] = {"env", "nice", "uv", "poetry", "pixi", "run"};
  const auto wraps = [&](const Word& word) {
    return std::ranges::count(kWrappers, BaseName(word.start())) > 0 ||
           word.start().find('=') != std::string_view::npos;
  };
  return std::ranges::find_if_not(words, wraps) - words.begin();
}

}  // namespace

absl::Status FitLauncher(LaunchPlan& plan, Warnings& warnings) {
  for (const NamedWord& variable : plan.variables) {
    if (variable.name != "CUDA_VISIBLE_DEVICES" ||
        std::ranges::count(variable.value.start(), ',') + 1 >= plan.gpus_per_node) {
      continue;
    }
    return InvalidError("cluster.env: CUDA_VISIBLE_DEVICES names fewer than a node's ",
                        plan.gpus_per_node, " GPUs; change it, or set it to null");
  }
  const std::vector<Word>& words = plan.command;
  const auto text = [&](size_t at) { return at < words.size() ? words[at].start() : ""; };
  size_t at = ProgramIndex(words);
  const bool is_python = BaseName(text(at)).starts_with("python");
  if (is_python) {
    while (text(++at).starts_with('-')) {
    }
  }
  for (const Launcher& launcher : kLaunchers) {
    if (BaseName(text(at)) != launcher.program) continue;
    const bool has_verb = !launcher.verbs.empty();
    if (has_verb && !HasWord(launcher.verbs, text(at + 1))) continue;
    plan.needs_rendezvous = true;
    return launcher.fit(plan, at + 1 + has_verb, warnings);
  }
  if (!is_python || plan.nodes * plan.gpus_per_node < 2 || plan.starts_its_processes ||
      BaseName(text(at)) == "accelerate_launch.py") {
    return absl::OkStatus();
  }
  return InvalidError(
      "cluster.command: python starts one process, which would use one of the job's ",
      plan.nodes * plan.gpus_per_node,
      " GPUs; put torchrun in its place, or use sh -c if the script starts its own");
}

}  // namespace trainyard
