#include "lib/config/launch_line.h"

#include <algorithm>

#include "lib/base/numbers.h"
#include "lib/io/path.h"
#include "lib/json/paths.h"
#include "lib/json/yaml.h"
#include "lib/trainers/dialect.h"
#include "lib/trainers/flags.h"
#include "lib/trainers/launcher_switches.h"

namespace trainyard {
namespace {

constexpr std::string_view kLaunchLinePlace = "the launch line";

// The options that say where a node is and how many there are. gen-podspec writes them anew.
constexpr std::string_view kPlacementOptions =
    "nproc_per_node nproc nnodes node_rank master_addr master_port rdzv_endpoint rdzv_id "
    "rdzv_backend standalone num_processes num_machines machine_rank main_process_ip "
    "main_process_port num_gpus num_nodes hostfile include";

// Those that a trainer's command hands to its launcher.
constexpr std::string_view kForwardedOptions = "accelerate_config launcher mixed_precision";

bool IsConfigName(std::string_view word) {
  return (word.ends_with(".yaml") || word.ends_with(".yml") || word.ends_with(".json")) &&
         word.find('=') == std::string_view::npos;
}

// The objective that a script's name holds, as "run_dpo.py" does; empty if none.
std::string ObjectiveInName(std::string_view name) {
  const std::string words = Lower(ReplaceAll(ReplaceAll(BaseName(name), ".", "_"), "-", "_"));
  for (const std::string_view word : Split(words, '_')) {
    if (HasWord("sft dpo kto orpo cpo ppo reward grpo rloo gkd distill distillation", word))
      return std::string(word);
  }
  return "";
}

class LaunchLine {
 public:
  explicit LaunchLine(std::span<const std::string> words) : words_(words) {
    if (Next() == "env") words_ = words_.subspan(1);
    for (; Next().find('=') != std::string_view::npos && !Next().starts_with('-'); Skip()) {
      const size_t equals = Next().find('=');
      variables_.Set(Next().substr(0, equals), Next().substr(equals + 1));
    }
    if (HasWord("uv poetry pixi", Next()) && Next(1) == "run") Keep(2);
    if (Next() == "oumi" && Next(1) == "distributed") words_ = words_.subspan(2);
  }

  // Takes the launcher or Python, with its options.
  bool TakeLauncher() {
    const std::string_view name = BaseName(Next());
    if (name == "accelerate" && Next(1) == "launch") return TakeOptions(2, kAccelerateSwitches);
    if (name == "torchrun") return TakeOptions(1, kTorchrunSwitches);
    if (name == "deepspeed") return TakeOptions(1, kDeepSpeedSwitches);
    if (!name.starts_with("python") || IsConfigName(name)) return false;
    if (Next(1) == "-m" && Next(2).starts_with("torch.distributed."))
      return TakeOptions(3, kTorchrunSwitches);
    return TakeOptions(1, "m u");
  }

  // Takes a trainer's own command.
  bool TakeProgram() {
    for (const auto& [name, table] : DialectTables().members()) {
      for (const Json& program : table["programs"].items()) {
        const std::vector<std::string_view> parts = Split(program.as_string(), ' ');
        if (BaseName(Next()) != parts[0] || (parts.size() > 1 && Next(1) != parts[1])) continue;
        dialect_ = name, config_flag_ = TextOr(table["config_flag"]);
        if (parts.size() > 1) verb_ = parts[1];
        Keep(parts.size());
        return true;
      }
    }
    return false;
  }

  // A trainer's command, though perhaps with a verb that does not train.
  bool StartsWithProgram() const {
    return words_.size() > 1 &&
           std::ranges::any_of(DialectTables().members(), [&](const auto& one) {
             return std::ranges::any_of(one.second["programs"].items(), [&](const Json& program) {
               return program.as_string().starts_with(Cat(Next(), " "));
             });
           });
  }

  absl::StatusOr<ConfigInput> Read(FileSystem& files, std::string_view dialect) {
    starts_ranks_ =
        !BaseName(Next()).starts_with("python") && Next() != "swift" && Next() != "oumi";
    TakeLauncher();
    const bool is_script = !TakeProgram();
    if (is_script && StartsWithProgram())
      return InvalidError(Quote(Cat(Next(), " ", Next(1))), " is no command that trains");
    if (is_script) {
      if (words_.empty()) return InvalidError("it names no script after its launcher");
      verb_ = ObjectiveInName(Next());
      if (Next().starts_with("trl.") || Next().find("trl/scripts/") != std::string_view::npos)
        dialect_ = kTrl.name, config_flag_ = "--config";
      Keep(1);
    }
    ASSIGN_OR_RETURN(Json flags, FlagsAsConfig(TakeArguments(is_script)));
    ConfigInput input = {Json::Object(), std::string(kLaunchLinePlace), "", "job"};
    if (!file_.empty()) {
      files.KeepInput(file_);
      ASSIGN_OR_RETURN(input.config, ReadYamlFile(files, file_));
      if (!input.config.is_object()) return InvalidError(file_, ": is no config with keys");
      input.file = file_, input.default_name = Stem(file_);
    }
    Overlay(input.config, flags);
    if (variables_["USE_V1"] == "1") dialect_ = kLlamaFactoryV1.name;
    input.dialect = !dialect.empty() ? dialect : dialect_;
    if (input.dialect.empty()) input.dialect = DetectDialect(input.config);
    const bool is_trls = config_flag_ == "--config" || (!verb_.empty() && verb_ != "sft");
    if (input.dialect == kTransformers.name && is_trls && dialect.empty())
      input.dialect = kTrl.name;
    if (input.dialect.empty() || input.dialect == kOwnDialect)
      return InvalidError("its keys tell no trainer that is known; name one with --dialect");
    if (!config_flag_.empty()) command_.push_back(config_flag_);
    command_.emplace_back(is_script && file_.empty() && config_flag_.empty() ? "{flags}"
                                                                             : "{config}");
    command_.insert(command_.end(), forwarded_.begin(), forwarded_.end());
    ASSIGN_OR_RETURN(input.launch, Launch());
    return input;
  }

 private:
  std::string_view Next(size_t ahead = 0) const {
    return ahead < words_.size() ? std::string_view(words_[ahead]) : "";
  }
  void Skip() { words_ = words_.subspan(1); }
  void Keep(size_t count) {
    for (; count > 0; --count, Skip()) command_.emplace_back(Next());
  }

  std::string OptionName() const {
    const std::string_view flag = Next().substr(0, Next().find('='));
    return ReplaceAll(flag.substr(std::min(flag.find_first_not_of('-'), flag.size())), "-", "_");
  }

  // One of a launcher's, which goes to `kept` unless it is about placement.
  void TakeOption(std::string_view switches, std::vector<std::string>& kept) {
    const std::string name = OptionName();
    const bool is_whole = HasWord(switches, name) || Next().find('=') != std::string_view::npos;
    for (int left = is_whole ? 1 : 2; left > 0 && !words_.empty(); --left, Skip()) {
      if (Next() != "-m" && Next() != "-u") options_.emplace_back(Next());
      if (!HasWord(kPlacementOptions, name)) kept.emplace_back(Next());
    }
  }

  bool TakeOptions(size_t name_words, std::string_view switches) {
    Keep(name_words);
    while (Next().starts_with('-')) TakeOption(switches, command_);
    return true;
  }

  // All but the config file and the launcher's options.
  std::vector<std::string> TakeArguments(bool is_script) {
    std::vector<std::string> arguments;
    if (IsConfigName(Next())) file_ = Next(), config_flag_.clear(), Skip();
    while (!words_.empty()) {
      const std::string name = Next().starts_with('-') ? OptionName() : "";
      const size_t equals = Next().find('=');
      if (Next() == "--") {
        Skip();
      } else if (name == "config" || name == "c") {
        config_flag_ = Next().substr(0, equals);
        if (equals == std::string_view::npos) Skip();
        file_ = Next().substr(equals == std::string_view::npos ? 0 : equals + 1);
        if (!words_.empty()) Skip();
      } else if (!is_script &&
                 (HasWord(kPlacementOptions, name) || HasWord(kForwardedOptions, name))) {
        TakeOption("standalone", forwarded_);
      } else {
        has_dashes_ |= !name.empty() && Next().substr(2, name.size()) != name;
        arguments.emplace_back(Next());
        Skip();
      }
    }
    return arguments;
  }

  // Takes a variable that says how many GPUs or nodes there are.
  Json TakeCount(const char* variable) {
    Json count = ParseInt(TextOr(variables_[variable]));
    variables_.Erase(variable);
    return count;
  }

  absl::StatusOr<Json> Launch() {
    ASSIGN_OR_RETURN(Json options, FlagsAsConfig(options_));
    Json per_node = TakeCount("NPROC_PER_NODE"), nodes = TakeCount("NNODES");
    if (const std::string_view slots = TextOr(options["include"]); !slots.empty()) {
      if (!slots.starts_with("localhost:"))
        return UnsupportedError("--include names other hosts; give --num_nodes and --num_gpus");
      variables_.Set("CUDA_VISIBLE_DEVICES", slots.substr(slots.find(':') + 1));
    }
    for (const char* key : {"nproc_per_node", "nproc", "num_gpus"})
      if (options[key].is_int()) per_node = options[key];
    for (const char* key : {"nnodes", "num_nodes", "num_machines"})
      if (options[key].is_int()) nodes = options[key];
    if (const Json& devices = variables_["CUDA_VISIBLE_DEVICES"];
        per_node.is_null() && devices.is_string() && options["config_file"].is_null()) {
      per_node = Split(devices.as_string(), ',').size();
      if (per_node != 1 && !starts_ranks_) {
        return UnsupportedError("it starts one process on ", per_node.as_int(),
                                " GPUs, which is not modelled; use torchrun, or NPROC_PER_NODE");
      }
    }
    SetPath(options, "num_machines", nodes);
    if (per_node.is_int() && options["num_processes"].is_null()) {
      const auto bounded = [](int64_t count) { return std::clamp<int64_t>(count, -1, 1 << 30); };
      options.Set("num_processes", bounded(per_node.as_int()) * bounded(IntOr(nodes, 1)));
    }
    // TRL has such files of its own, by these names.
    if (const std::string file(TextOr(options["accelerate_config"]));
        HasWord("zero1 zero2 zero3", file)) {
      options.Set("zero_stage", file.back() - '0');
    } else if (HasWord("fsdp1 fsdp2", file)) {
      Overlay(options, Json::Object({{"use_fsdp", true}, {"fsdp_version", file.back() - '0'}}));
    } else if (!file.empty() && !HasWord("multi_gpu single_gpu", file)) {
      options.Set("config_file", file);
    }
    if (options["accelerate_config"].is_string() && options["config_file"].is_null() &&
        options["num_processes"].is_null()) {
      options.Set("num_processes", 8);  // As each of them has it.
    }
    for (const char* name : {"NODE_RANK", "MASTER_ADDR", "MASTER_PORT"}) variables_.Erase(name);
    Json launch = Json::Object({{"options", std::move(options)}});
    if (!verb_.empty()) launch.Set("verb", verb_);
    if (has_dashes_) launch.Set("dashes", true);
    SetPath(launch, "cluster.command", Json::ListOf(command_));
    if (!variables_.members().empty()) SetPath(launch, "cluster.env", variables_);
    return launch;
  }

  std::span<const std::string> words_;  // Those that are left.
  Json variables_ = Json::Object();
  std::vector<std::string> command_, options_, forwarded_;
  std::string_view dialect_;
  std::string verb_, file_, config_flag_;
  bool has_dashes_ = false;
  bool starts_ranks_ = false;  // Unasked, one for each GPU that it sees.
};

}  // namespace

bool IsLaunchLine(std::span<const std::string> words) {
  LaunchLine line(words);
  return !words.empty() && (line.TakeLauncher() || line.TakeProgram() || line.StartsWithProgram());
}

absl::StatusOr<ConfigInput> ReadLaunchLine(FileSystem& files, std::span<const std::string> words,
                                           std::string_view dialect) {
  return At(kLaunchLinePlace, LaunchLine(words).Read(files, dialect));
}

}  // namespace trainyard
