#include "lib/config/run_jobs.h"

#include <algorithm>
#include <cmath>

#include "lib/arch/models.h"
#include "lib/base/numbers.h"
#include "lib/config/model_jobs.h"
#include "lib/formats/checkpoint/pytorch.h"
#include "lib/formats/wire/pickle.h"
#include "lib/io/path.h"
#include "lib/json/parse.h"
#include "lib/json/yaml.h"
#include "lib/trainers/dialect.h"

namespace trainyard {
namespace {

constexpr std::string_view kArgumentsFile = "training_args.bin";
constexpr size_t kMaxTrainerStateBytes = 256 << 20;

// The first of the run's folder and its checkpoints, latest first, that has the file; or empty.
std::string FolderWith(FileSystem& files, const std::string& run, std::string_view name) {
  if (files.IsFile(JoinPath(run, name))) return run;
  std::vector<FileInfo> entries = files.ListOrEmpty(run);
  std::ranges::sort(entries, [](auto& a, auto& b) { return NaturalLess(b.name, a.name); });
  for (const FileInfo& entry : entries) {
    std::string folder = JoinPath(run, entry.name);
    if (entry.name.starts_with("checkpoint-") && files.IsFile(JoinPath(folder, name)))
      return folder;
  }
  return "";
}

struct SavedArguments {
  std::string class_name;  // With its module.
  Json values;
};

absl::StatusOr<SavedArguments> ReadArguments(FileSystem& files, const std::string& path) {
  ASSIGN_OR_RETURN(const SharedFile file, files.Open(path));
  ASSIGN_OR_RETURN(const TorchArchive archive, OpenTorchArchive(file));
  ASSIGN_OR_RETURN(Json values, At(path, PickledObjectToJson(*archive.pickle.root)));
  if (!values["per_device_train_batch_size"].is_int())
    return InvalidError(path, ": holds no TrainingArguments");
  ForgetLines(values);
  return SavedArguments{std::string(archive.pickle.root->called()), std::move(values)};
}

// The arguments as a config would give them, without what the Trainer derived.
Json ConfigOfArguments(const Json& values) {
  Json config = Json::Object();
  for (const auto& [key, value] : values.members()) {
    const bool is_derived = key.starts_with('_') || key == "distributed_state" ||
                            key == "mixed_precision" || key == "local_rank" ||
                            key.find("_plugin") != std::string::npos ||
                            key == "hf_deepspeed_config";
    const bool is_unset = value.is_null() || value == Json::List();
    if (!is_derived && !is_unset) config.mutable_members().emplace_back(key, value);
  }
  if (config["fsdp"].is_null() || config["fsdp"] == false) config.Erase("fsdp_config");
  // The plugin holds the contents of a file that may be gone, or that only the launcher named.
  const Json& deepspeed = values["deepspeed_plugin"]["deepspeed_config"];
  if (deepspeed.is_object()) config.Set("deepspeed", deepspeed);
  return config;
}

// What the log tells of the tokens of all GPUs together.
struct TokenFlow {
  double per_step = 0;
  bool is_even = false;  // Each of several stretches of the log had as many in a step.
  double per_second = 0;
};

// Works on the stretches between log lines, so that a restart, which resets some counts and not
// others, costs one stretch. The median leaves out the warm-up, evaluations and saves.
TokenFlow ReadTokenFlow(const Json& state) {
  std::vector<double> sizes, rates;
  double step = 0, tokens = 0, seconds = -1, all_steps = 0, all_tokens = 0;
  for (const Json& line : state["log_history"].items()) {
    const double now = NumberOr(line["num_input_tokens_seen"], NumberOr(line["num_tokens"], 0));
    const double steps = NumberOr(line["step"], 0) - step;
    if (!(now > 0 && steps > 0) || !line["loss"].is_number()) continue;
    const double clock = NumberOr(line["train_runtime"], -1);
    if (now > tokens) {
      sizes.push_back((now - tokens) / steps);
      all_steps += steps, all_tokens += now - tokens;
      if (seconds >= 0 && clock > seconds) rates.push_back((now - tokens) / (clock - seconds));
    }
    step += steps, tokens = now, seconds = clock;
  }
  if (sizes.empty()) return {};
  const auto is_finite = [](double rate) { return std::isfinite(rate); };
  if (!std::ranges::all_of(rates, is_finite)) rates.clear();
  std::ranges::sort(rates);
  return {all_tokens / all_steps,
          sizes.size() > 1 && std::ranges::count(sizes, sizes[0]) == std::ssize(sizes),
          rates.empty() ? 0 : (rates[(rates.size() - 1) / 2] + rates[rates.size() / 2]) / 2};
}

// The figures that train() returned: from the log's line that sums the run up, and from the files
// of save_metrics.
absl::StatusOr<Json> ReadTrainResults(FileSystem& files, const std::string& folder,
                                      const Json& state) {
  Json results = Json::Object();
  for (const Json& line : state["log_history"].items()) {
    if (line["train_samples_per_second"].is_number()) results = line;
  }
  for (const char* name : {"all_results.json", "train_results.json"}) {
    if (!files.IsFile(JoinPath(folder, name))) continue;
    ASSIGN_OR_RETURN(const Json saved, ReadConfigFile(files, JoinPath(folder, name)));
    if (saved.is_object()) Overlay(results, saved);
  }
  return results;
}

// The Trainer's tracker gives the peak in pieces: what was there at first, and what each stage
// added.
Json PeakAllocatedBytes(const Json& results) {
  double sum = 0;
  for (const char* key : {"before_init_mem_gpu", "init_mem_gpu_alloc_delta",
                          "train_mem_gpu_alloc_delta", "train_mem_gpu_peaked_delta"}) {
    if (!results[key].is_number()) return {};
    sum += results[key].as_double();
  }
  return sum > 0 && sum < 1e15 ? Json(static_cast<int64_t>(sum)) : Json();
}

// The settings that TrainingArguments itself lacks: those of the saved model, and of TRL's classes.
absl::Status AddModelSettings(FileSystem& files, const std::string& folder,
                              const SavedArguments& arguments, Job& job) {
  ASSIGN_OR_RETURN(const Json model, JobOfModelFolder(files, folder));
  if (!model.is_null()) Overlay(job.record, model);
  const Json &values = arguments.values, &loading = values["model_init_kwargs"];
  Json saved;
  if (job[kModel.path] == folder) {
    ASSIGN_OR_RETURN(saved, ReadConfigFile(files, ConfigFileIn(folder)));
    ForgetLines(saved);
    SetPath(job.record, kTrain.transformers_version.path(), saved["transformers_version"]);
  }
  const auto take = [&](const SettingKey& setting, std::initializer_list<Json> choices) {
    const auto first = std::ranges::find_if(
        choices, [](const Json& value) { return !value.is_null() && value != "auto"; });
    if (first != choices.end()) SetPath(job.record, setting.path(), *first);
  };
  job.Clear(kTrain.torch_dtype);  // The dialect's defaults say nothing of what this run had.
  job.Clear(kTrain.sequence_length);
  take(kTrain.torch_dtype,
       {loading["dtype"], loading["torch_dtype"], saved["dtype"], saved["torch_dtype"]});
  take(kTrain.attn_implementation, {loading["attn_implementation"]});
  take(kTrain.sequence_length, {values["max_length"], values["max_seq_length"]});
  take(kTrain.packing, {values["packing"]});
  const std::string_view name = Extension(arguments.class_name);  // As ".DPOConfig".
  if (arguments.class_name.starts_with("trl.") && name.ends_with("Config") && name != ".SFTConfig")
    job.Set(kTrain.objective, Lower(name.substr(1, name.rfind("Config") - 1)));
  return absl::OkStatus();
}

// Adds `measured`, and the length if the log proves one. `gpus` counts processes on the CPU too.
void AddFigures(const Json& values, const Json& state, const Json& results, double gpus, Job& job) {
  // With other kinds of parallelism, several GPUs count the same tokens.
  const TokenFlow flow =
      values["parallelism_config"].is_null() ? ReadTokenFlow(state) : TokenFlow();
  const double batch = gpus * static_cast<double>(job[kTrain.batch_size]) *
                       static_cast<double>(job[kTrain.accumulation_steps]);
  const double length = flow.per_step / std::max(batch, 1.0);
  const bool is_plain = job[kTrain.objective] == "sft" || job[kTrain.objective] == "pretrain";
  if (is_plain && flow.is_even && length == std::trunc(length) && length >= 1 &&
      length <= kSizes.max) {
    job.Set(kTrain.sequence_length, static_cast<int64_t>(length));
    job.Set(kTrain.sequence_fill, SequenceFill::kPadded);
  }
  // Some releases divide all of a resumed run's samples by the time of its last part.
  const double overall = values["resume_from_checkpoint"].is_null()
                             ? NumberOr(results["train_samples_per_second"], 0) * length
                             : 0;
  const double rate = (flow.per_second > 0 ? flow.per_second : overall) / gpus;
  if (is_plain && rate > 0 && std::isfinite(rate))
    SetPath(job.record, "measured.tokens_per_second_per_gpu", rate);
  SetPath(job.record, "measured.peak_allocated_bytes", PeakAllocatedBytes(results));
}

std::vector<std::string> UnstatedSettings(const Job& job) {
  std::vector<std::string> paths;
  for (const SettingKey& key : std::initializer_list<SettingKey>{
           kModel.path, kCluster.gpu, kCluster.gpus, kTrain.torch_dtype, kTrain.sequence_length}) {
    if (!job.Has(key)) paths.push_back(key.path());
  }
  if (!job.Has(kData.path) && !job.Has(kTrain.sequence_fill) && !job[kTrain.packing])
    paths.push_back(Cat(kData.path.path(), " or ", kTrain.sequence_fill.path()));
  return paths;
}

}  // namespace

std::vector<std::string> NotesOfRun(const Job& job) {
  std::vector<std::string> open = UnstatedSettings(job), notes;
  if (!job.Has(kTrain.attn_implementation)) open.push_back(kTrain.attn_implementation.path());
  if (job[kTrain.technique] == Technique::kLora &&
      job.Given(kTrain.technique).origin() != Json::Origin::kChange)
    open.emplace_back("whether train.technique was qlora");
  if (TrainerOf(job) == &kTrl && !job.Has(kTrain.trl_version))
    open.push_back(kTrain.trl_version.path());
  if (job[kCluster.gpus] > 1 && !job.Has(kCluster.nodes)) open.push_back(kCluster.nodes.path());
  if (job[kCluster.gpus] > 1 && job[kTrain.sharding] == Sharding::kNone &&
      job.Given(kTrain.sharding).origin() != Json::Origin::kChange)
    open.emplace_back("any train.sharding by the launcher");
  if (!open.empty()) {
    notes.push_back(Cat(job.file, ": the folder does not say ", Join(open, ", "),
                        "; give what you know with --set"));
  }
  if (!job.record["measured"].is_object()) {
    notes.push_back(Cat(job.file,
                        ": the run logged neither its tokens' speed nor its GPU's memory; "
                        "train with include_num_input_tokens_seen, and skip_memory_metrics off"));
  }
  return notes;
}

absl::StatusOr<Json> JobOfRun(FileSystem& files, const std::string& folder) {
  const std::string saved = FolderWith(files, folder, kArgumentsFile);
  if (saved.empty()) return Json();
  const std::string file = JoinPath(saved, kArgumentsFile);
  files.KeepInput(file);
  ASSIGN_OR_RETURN(const SavedArguments arguments, ReadArguments(files, file));
  const Json& values = arguments.values;
  Json state;
  if (const std::string home = FolderWith(files, folder, "trainer_state.json"); !home.empty()) {
    ASSIGN_OR_RETURN(
        state, ReadJsonFile(files, JoinPath(home, "trainer_state.json"), kMaxTrainerStateBytes));
  }
  ASSIGN_OR_RETURN(const Json results, ReadTrainResults(files, folder, state));

  // One process drives several GPUs only under DataParallel, and none on the CPU.
  const double own_gpus = NumberOr(values["_n_gpu"], 0);
  const double gpus =
      NumberOr(values["distributed_state"]["num_processes"], 0) * std::max(own_gpus, 1.0);
  Json config = ConfigOfArguments(values);
  if (values["auto_find_batch_size"] == true && state["train_batch_size"].is_int() &&
      own_gpus <= 1) {
    config.Set("per_device_train_batch_size", state["train_batch_size"].as_int());
    config.Erase("auto_find_batch_size");
  }
  const Trainer& trainer = arguments.class_name.starts_with("trl.") ? kTrl : kTransformers;
  Warnings of_keys;  // A saved object has every key of its class, and none is the user's to mend.
  ASSIGN_OR_RETURN(std::vector<Json> records,
                   DecodeConfig(files, trainer.name, std::move(config), file, of_keys));
  Job job = {std::move(records.front()), folder};
  RETURN_IF_ERROR(AddModelSettings(files, saved, arguments, job));
  if (gpus >= 1 && gpus <= kWays.max) {
    if (own_gpus > 0) job.Set(kCluster.gpus, static_cast<int64_t>(gpus));
    AddFigures(values, state, results, gpus, job);
  }
  if (job.record["measured"].is_object())
    SetPath(job.record, "measured.unstated", Json::ListOf(UnstatedSettings(job)));
  return std::move(job.record);
}

}  // namespace trainyard
