#include "lib/trainers/sharding.h"

#include "absl/strings/ascii.h"

#include "lib/base/numbers.h"
#include "lib/json/paths.h"
#include "lib/json/write.h"

namespace trainyard {
namespace {

// In the order of FSDP's own numbers, from 1.
constexpr std::string_view kFsdpStrategies[] = {"full_shard", "shard_grad_op", "no_shard",
                                                "hybrid_shard", "hybrid_shard_zero2"};

const Json& InlineOrFile(const Json& value, const Json& files) {
  return value.is_string() ? files[value.as_string()] : value;
}

bool IsTrue(const Json& value) { return value == true || Lower(TextOr(value)) == "true"; }

bool IsOffloadDevice(const Json& device) { return device == "cpu" || device == "nvme"; }

void SetFsdpStrategy(const Json& strategy, Json& settings) {
  const std::string word = Lower(TextOr(strategy, ToJsonText(strategy)));
  for (size_t i = 0; i < std::size(kFsdpStrategies); ++i) {
    if (word != kFsdpStrategies[i] && word != Cat(i + 1)) continue;
    SetPath(settings, "train.sharding", ReplaceAll(kFsdpStrategies[i], "_zero2", ""));
    if (kFsdpStrategies[i].ends_with("_zero2")) AddFeature(settings, "hybrid_shard_zero2");
  }
}

// Its keys may start with "fsdp_" or not.
const Json& FsdpOption(const Json& options, std::string_view key) {
  return options.Find(key) != nullptr ? options[key] : options[Cat("fsdp_", key)];
}

// Those that transformers and accelerate both read.
void DecodeFsdpOptions(const Json& options, const Json& usual_version, Json& settings) {
  const Json& reshard = FsdpOption(options, "reshard_after_forward");
  if (reshard == false || Lower(TextOr(reshard)) == "false")
    SetPath(settings, "train.sharding", "shard_grad_op");
  if (reshard.is_string()) SetFsdpStrategy(reshard, settings);
  if (IsTrue(FsdpOption(options, "activation_checkpointing")))
    SetPath(settings, "train.gradient_checkpointing", true);
  const Json& version = FsdpOption(options, "version");
  if ((version.is_null() ? usual_version : version) == 2 || version == "2")
    SetPath(settings, "train.fsdp_version", 2);
}

void DecodeAccelerateFsdp(const Json& options, const Json& usual_version, Json& settings) {
  DecodeFsdpOptions(options, usual_version, settings);
  SetFsdpStrategy(FsdpOption(options, "sharding_strategy"), settings);
  if (IsTrue(FsdpOption(options, "offload_params"))) SetPath(settings, "train.cpu_offload", true);
}

void DecodeFsdpWords(const Json& fsdp, Json& settings) {
  Json words = fsdp.is_string() ? Json::ListOf(Split(fsdp.as_string(), ' ')) : fsdp;
  for (const Json& word : words.items()) {
    SetFsdpStrategy(word, settings);
    if (word == "offload") SetPath(settings, "train.cpu_offload", true);
  }
}

void SetZero(int64_t stage, const Json& optimizer_device, const Json& parameter_device,
             Json& settings) {
  SetPath(settings, "train.sharding", stage == 0 ? "no_shard" : Cat("zero", stage));
  const bool parameters = stage == 3 && IsOffloadDevice(parameter_device);
  if (IsOffloadDevice(optimizer_device)) SetPath(settings, "train.cpu_offload", true);
  if (parameters) SetPath(settings, "train.cpu_offload_parameters", true);
}

constexpr std::pair<const char*, const char*> kDeepSpeedSizes[] = {
    {"train_micro_batch_size_per_gpu", "train.per_device_train_batch_size"},
    {"gradient_accumulation_steps", "train.gradient_accumulation_steps"}};

absl::Status DecodeDeepSpeed(const Json& config, Json& settings) {
  const Json& zero = config["zero_optimization"];
  const Json optimizer_device =
      zero["cpu_offload"] == true ? "cpu" : zero["offload_optimizer"]["device"];
  SetZero(IntOr(zero["stage"], ParseInt(TextOr(zero["stage"])).value_or(0)), optimizer_device,
          zero["offload_param"]["device"], settings);
  if (const Json& bucket = zero["reduce_bucket_size"]; bucket == "auto" || bucket.is_number())
    SetPath(settings, "train.zero_bucket_size",
            std::llround(std::clamp(NumberOr(bucket, 0), 0.0, 1e12)));
  if (zero["overlap_comm"] == true) SetPath(settings, kTrain.zero_overlap_comm.path(), true);
  if (IntOr(zero["zero_hpz_partition_size"], 1) > 1)
    SetPath(settings, "train.zero_hpz_partition_size", zero["zero_hpz_partition_size"].as_int());
  for (const auto& [theirs, ours] : kDeepSpeedSizes) {
    const Json &size = config[theirs], &own = GetPath(settings, ours);
    if (!size.is_int()) continue;
    if (own.is_int() && own != size) {
      return InvalidError("DeepSpeed's ", theirs, " is ", size.as_int(), " and the trainer's is ",
                          own.as_int(), ", at which it stops; make DeepSpeed's \"auto\"");
    }
    SetPath(settings, ours, size.as_int());
  }
  for (const char* precision : {"bf16", "fp16"}) {
    if (config[precision]["enabled"] == true) SetPath(settings, Cat("train.", precision), true);
  }
  return absl::OkStatus();
}

absl::Status DecodeDeepSpeedOrFile(const Json& value, const Json& files, Json& settings) {
  if (value.is_null() || value == "") return absl::OkStatus();
  const Json& config = InlineOrFile(value, files);
  if (config.is_object()) return DecodeDeepSpeed(config, settings);
  AddFeature(settings, Cat("the unread DeepSpeed file ", TextOr(value)));
  return absl::OkStatus();
}

Json ZeroConfig(Json config, const Json& wanted) {
  if (!config.is_object()) {
    const Json automatic = Json::Object({{"enabled", "auto"}});
    config = Json::Object({{"train_micro_batch_size_per_gpu", "auto"},
                           {"gradient_accumulation_steps", "auto"},
                           {"gradient_clipping", "auto"},
                           {"bf16", automatic},
                           {"fp16", automatic}});
  }
  const int stage = kTrain.sharding.Spell(kTrain.sharding.In(wanted)).back() - '0';
  const bool offload = kTrain.cpu_offload.In(wanted);
  const auto set_device = [&](std::string_view part, bool on_host) {
    const std::string path = Cat("zero_optimization.", part);
    if (on_host == IsOffloadDevice(GetPath(config, path)["device"])) return;
    SetPath(config, path,
            on_host ? Json::Object({{"device", "cpu"}, {"pin_memory", true}}) : Json());
  };
  SetPath(config, "zero_optimization.stage", stage);
  set_device("offload_optimizer", offload);
  set_device("offload_param", stage == 3 && kTrain.cpu_offload_parameters.In(wanted));
  if (stage == 3)
    SetPath(config, "zero_optimization.stage3_gather_16bit_weights_on_model_save", true);
  return config;
}

// `options` without these, however they are spelt.
Json WithoutFsdpOptions(Json options, std::initializer_list<std::string_view> names) {
  for (const std::string_view name : names) {
    options.Erase(name);
    options.Erase(Cat("fsdp_", name));
  }
  return options.is_object() ? options : Json::Object();
}

// Releases whose usual FSDP is the first take its settings as words, and later ones as options.
void EncodeTransformersFsdp(const DialectTable& table, const Json& given, const Json& wanted,
                            Json& config) {
  const Sharding mode = kTrain.sharding.In(wanted);
  const std::string_view word = kTrain.sharding.Spell(mode);
  const int64_t usual = IntOr(table.Get(Json(), "fsdp_config.version"), 1);
  const int64_t version =
      mode == Sharding::kHybridShard
          ? 1
          : IntOr(kTrain.fsdp_version.JsonIn(wanted), IntOr(FsdpOption(given, "version"), usual));
  Json options = WithoutFsdpOptions(given, {"version", "reshard_after_forward", "cpu_offload",
                                            "offload_params", "sharding_strategy"});
  if (version != usual) options.Set("version", version);
  Json words = Json::List({word, "auto_wrap"});
  if (kTrain.cpu_offload.In(wanted))
    usual == 1 ? words.Push("offload") : options.Set("cpu_offload", true);
  if (usual == 2 && mode != Sharding::kFullShard)
    options.Set("reshard_after_forward", version == 1 ? Json(word) : Json(false));
  table.Put(config, "fsdp", usual == 1 ? words : true);
  table.Put(config, "fsdp_config", options.members().empty() ? Json() : options);
}

void EncodeAxolotlFsdp(const Json& given, const Json& wanted, Json& config) {
  const Sharding mode = kTrain.sharding.In(wanted);
  Json options = WithoutFsdpOptions(
      given, {"version", "reshard_after_forward", "offload_params", "sharding_strategy"});
  options.Set("reshard_after_forward", mode != Sharding::kShardGradOp);
  options.Set("offload_params", kTrain.cpu_offload.In(wanted));
  if (FsdpOption(options, "auto_wrap_policy").is_null())
    options.Set("auto_wrap_policy", "TRANSFORMER_BASED_WRAP");
  config.Set("fsdp_version", 2);
  config.Set("fsdp_config", std::move(options));
  const int64_t nodes = kCluster.nodes.In(wanted).value_or(1);
  const int64_t gpus = kCluster.gpus.In(wanted).value_or(0);
  if (mode != Sharding::kHybridShard || nodes < 2 || gpus == 0) return;
  config.Set("dp_replicate_size", nodes);
  config.Set("dp_shard_size", gpus / nodes);
}

void DecodeParallelism(const Json& options, Json& settings) {
  const auto size = [&](std::string_view name) {
    return IntOr(options[Cat("parallelism_config_", name, "_size")], 1);
  };
  if (size("tp") > 1) SetPath(settings, "train.tensor_parallel_size", size("tp"));
  if (const int64_t ways = std::max(size("cp"), size("sp")); ways > 1)
    SetPath(settings, "train.context_parallel_size", ways);
  if (size("sp") > 1) SetPath(settings, "train.context_parallel_mode", "all_to_all");
  if (size("dp_replicate") > 1 && size("dp_shard") > 1)
    SetPath(settings, "train.sharding", "hybrid_shard");
}

// Its config file, or its flags, which have no sections.
absl::Status DecodeAccelerate(const Json& config, const Json& files, Json& settings) {
  for (const auto& [theirs, ours] :
       {std::pair("num_processes", "cluster.gpus"), {"num_machines", "cluster.nodes"}}) {
    if (config[theirs].is_int()) SetPath(settings, ours, config[theirs].as_int());
  }
  if (const std::string_view precision = TextOr(config["mixed_precision"], "no");
      precision != "no") {
    SetPath(settings, Cat("train.", precision), true);
  }
  const std::string_view type = TextOr(config["distributed_type"]);
  if (type == "MULTI_GPU") SetPath(settings, "train.sharding", "no_shard");
  if (type == "MEGATRON_LM" || config["use_megatron_lm"] == true)
    AddFeature(settings, "Megatron-LM");
  if (type == "FSDP" || config["use_fsdp"] == true)
    SetPath(settings, "train.sharding", "full_shard");
  DecodeAccelerateFsdp(type == "FSDP" ? config["fsdp_config"] : config, 1, settings);
  DecodeParallelism(type.empty() ? config : config["parallelism_config"], settings);
  const Json& deepspeed = type == "DEEPSPEED" ? config["deepspeed_config"] : config;
  if (deepspeed["zero_stage"].is_int() || type == "DEEPSPEED" || config["use_deepspeed"] == true) {
    SetZero(IntOr(deepspeed["zero_stage"], 2), deepspeed["offload_optimizer_device"],
            deepspeed["offload_param_device"], settings);
  }
  return DecodeDeepSpeedOrFile(deepspeed["deepspeed_config_file"], files, settings);
}

absl::Status DecodeDeepSpeedFile(const DialectInput& input, Json& settings) {
  return DecodeDeepSpeed(input.config, settings);
}

absl::Status DecodeAccelerateFile(const DialectInput& input, Json& settings) {
  return DecodeAccelerate(input.config, input.files, settings);
}

}  // namespace

const Trainer kDeepSpeed = {.name = "deepspeed",
                            .extension = ".json",
                            .table = "marks: [zero_optimization, train_micro_batch_size_per_gpu]",
                            .decode = DecodeDeepSpeedFile};
const Trainer kAccelerate = {.name = "accelerate",
                             .table = "marks: [distributed_type, compute_environment]",
                             .decode = DecodeAccelerateFile};

bool IsShardingPath(std::string_view path) {
  return path == "train.sharding" || path.starts_with("train.cpu_offload") ||
         path == "train.fsdp_version";
}

absl::Status DecodeLauncher(const Json& options, const Json& files, Json& settings) {
  if (options.is_null()) return absl::OkStatus();
  if (const Json& name = options["config_file"]; name.is_string()) {
    const Json& file = files[name.as_string()];
    if (!file.is_object())
      AddFeature(settings, Cat("the unread accelerate file ", name.as_string()));
    RETURN_IF_ERROR(DecodeAccelerate(file, files, settings));
  }
  return DecodeAccelerate(options, files, settings);
}

absl::Status DecodeSharding(const DialectInput& input, FsdpKeys keys, Json& settings) {
  const auto& [table, config, files] = input;
  RETURN_IF_ERROR(DecodeLauncher(config["accelerate_launch_args"], files, settings));
  const Json& fsdp = table.Get(config, "fsdp");
  const Json& options = InlineOrFile(table.Get(config, "fsdp_config"), files);
  const bool by_options = keys == FsdpKeys::kAsAxolotl && !options.members().empty();
  if (fsdp == true || by_options || !fsdp.items().empty() || !TextOr(fsdp).empty()) {
    SetPath(settings, "train.sharding", "full_shard");
    DecodeFsdpWords(fsdp, settings);
    if (keys == FsdpKeys::kAsAxolotl) {  // Only its earlier releases, with FSDP 1, took `fsdp`.
      DecodeAccelerateFsdp(
          fsdp.is_null() ? WithoutFsdpOptions(options, {"sharding_strategy"}) : options,
          IntOr(config["fsdp_version"], fsdp.is_null() ? 2 : 1), settings);
      if (IntOr(config["dp_replicate_size"], 1) > 1)
        SetPath(settings, "train.sharding", "hybrid_shard");
    } else {
      const Json& usual_version = table.Get(Json(), "fsdp_config.version");
      DecodeFsdpOptions(options, usual_version, settings);
      if (usual_version == 2 && IsTrue(FsdpOption(options, "cpu_offload")))
        SetPath(settings, "train.cpu_offload", true);
    }
  }
  return DecodeDeepSpeedOrFile(table.Get(config, "deepspeed"), files, settings);
}

bool EncodeSharding(const DialectTable& table, std::string_view path, const Json& wanted,
                    FsdpKeys keys, Json& config) {
  const Json& files = kSource.files.JsonIn(wanted);
  Json deepspeed = InlineOrFile(table.Get(config, "deepspeed"), files);
  for (const auto& [theirs, ours] : kDeepSpeedSizes) {
    if (path != ours || !deepspeed[theirs].is_int()) continue;
    deepspeed.Set(theirs, "auto");
    if (deepspeed["train_batch_size"].is_int()) deepspeed.Set("train_batch_size", "auto");
    table.Put(config, "deepspeed", deepspeed);
  }
  if (!IsShardingPath(path)) return false;
  const Sharding mode = kTrain.sharding.In(wanted);
  const Json options = InlineOrFile(table.Get(config, "fsdp_config"), files);
  table.Put(config, "deepspeed", IsZero(mode) ? ZeroConfig(deepspeed, wanted) : Json());
  if (!IsFsdp(mode) || keys != FsdpKeys::kAsTransformers) config.Erase("fsdp");
  if (!IsFsdp(mode) || keys == FsdpKeys::kLauncher) config.Erase("fsdp_config");
  if (keys == FsdpKeys::kAsAxolotl) {
    for (const char* key : {"fsdp_version", "dp_replicate_size", "dp_shard_size"})
      config.Erase(key);
    if (IsFsdp(mode)) EncodeAxolotlFsdp(options, wanted, config);
  } else if (keys == FsdpKeys::kAsTransformers) {
    if (IsFsdp(mode)) EncodeTransformersFsdp(table, options, wanted, config);
  } else {
    const std::string strategy = absl::AsciiStrToUpper(AbslView(kTrain.sharding.Spell(mode)));
    SetPath(config, "accelerate_launch_args.fsdp_sharding_strategy",
            IsZero(mode) ? Json() : strategy);
    SetPath(config, "accelerate_launch_args.fsdp_offload_params",
            kTrain.cpu_offload.In(wanted) && !IsZero(mode) ? Json("true") : Json());
  }
  return true;
}

}  // namespace trainyard
