#include "lib/estimate/setup.h"

#include <algorithm>

#include "lib/base/suggest.h"
#include "lib/json/write.h"

namespace trainyard {
namespace {

constexpr std::string_view kShardingNames[] = {
    "no_shard", "shard_grad_op", "full_shard", "hybrid_shard", "zero1", "zero2", "zero3"};
constexpr std::string_view kLossNames[] = {"stock", "fused", "chunked", "fused_linear"};

// bitsandbytes keeps a float32 scale per 256 values of 8-bit state, and per 64 of 4-bit weights.
constexpr double k8BitState = 1 + 4.0 / 256;
constexpr double k4BitWeight = 0.5 + 4.0 / 64;
constexpr double kDoubleQuantizedWeight = 0.5 + 1.0 / 64 + 4.0 / (64 * 256);

struct NamedOptimizer {
  std::string_view name;
  Optimizer optimizer;
};
// Each may also have "paged_" in front.
constexpr NamedOptimizer kOptimizers[] = {
    {"adamw_torch", {2, 0, 1}},
    {"adamw_torch_fused", {2, 0, 0}},
    {"adamw_apex_fused", {2, 0, 0}},
    {"adamw_hf", {2, 0, 0}},
    {"adamw", {2, 0, 1}},
    {"adam", {2, 0, 1}},
    {"decoupled_adamw", {2, 0, 0}},
    {"adamw_32bit", {0, 8, 0}},
    {"adamw_bnb_8bit", {0, 2 * k8BitState, 0}},
    {"adamw_8bit", {0, 2 * k8BitState, 0}},
    {"adamw_torch_8bit", {0, 2 * k8BitState, 0}},
    {"adamw_torch_4bit", {0, 1 + 8.0 / 128, 0}},
    {"ademamix", {0, 12, 0}},
    {"ademamix_32bit", {0, 12, 0}},
    {"ademamix_8bit", {0, 3 * k8BitState, 0}},
    {"lion_32bit", {0, 4, 0}},
    {"lion_8bit", {0, k8BitState, 0}},
    {"schedule_free_adamw", {2, 0, 1}},
    {"adagrad", {1, 0, 1}},
    {"rmsprop", {1, 0, 1}},
    {"sgd", {0, 0, 0}},
    {"adafactor", {0, 0, 0, true}},
};

// Reads the `train` section, and tells each default that it uses.
class TrainReader {
 public:
  TrainReader(const Job& job, Assumptions& assumptions)
      : train_(job["train"]), assumptions_(assumptions) {}

  const Json& operator[](std::string_view key) const { return train_[key]; }
  bool Flag(std::string_view key) const { return BoolOr(train_[key], false); }

  std::string_view Text(std::string_view key, std::string_view fallback) {
    const Json& value = train_[key];
    if (value.is_null()) assumptions_.Add(Cat(key, " is ", fallback));
    return TextOr(value, fallback);
  }
  double Count(std::string_view key, int64_t fallback) {
    const Json& value = train_[key];
    if (value.is_null()) assumptions_.Add(Cat(key, " is ", fallback));
    return static_cast<double>(IntOr(value, fallback));
  }
  bool Switch(std::string_view key) {
    if (train_[key].is_null()) assumptions_.Add(Cat(key, " is false"));
    return Flag(key);
  }

 private:
  const Json& train_;
  Assumptions& assumptions_;
};

absl::Status ReadOptimizer(TrainReader& train, Setup& setup, Assumptions& assumptions) {
  const std::string_view given = train.Text("optim", "adamw_torch");
  const bool paged = given.starts_with("paged_");
  const std::string_view name = given.substr(paged ? 6 : 0);
  const auto* found = std::ranges::find(kOptimizers, name, &NamedOptimizer::name);
  if (found == std::end(kOptimizers)) {
    std::vector<std::string> names;
    for (const NamedOptimizer& known : kOptimizers)
      names.push_back(Cat(paged ? "paged_" : "", known.name));
    assumptions.AddUnmodelled(Cat("optim ", given));
    if (const std::string hint = DidYouMean(given, names); !hint.empty()) {
      return InvalidError(Quote(given), " is no known optimizer", hint);
    }
    return absl::OkStatus();
  }
  setup.optimizer = found->optimizer;
  setup.optimizer.paged = paged;
  if (paged) assumptions.Add("paged optimizer state is outside the peak, and costs no time");
  return absl::OkStatus();
}

void ReadAdapters(TrainReader& train, Setup& setup, Assumptions& assumptions) {
  const std::string_view technique = train.Text("technique", "full");
  if (technique == "full") return;
  setup.lora_r = train.Count("lora_r", 8);
  setup.lora_dropout = NumberOr(train["lora_dropout"], 0) > 0;
  if (train["lora_dropout"].is_null()) assumptions.Add("lora_dropout is 0");
  if (train["lora_target_modules"].is_null())
    assumptions.Add("lora_target_modules are queries and values");
  for (const std::string& name : setup.census().unmatched) {
    assumptions.Add(Cat("the module name ", Quote(name), " matches nothing"));
  }
  if (technique == "qlora") {
    setup.quantized_bytes = train.Switch("use_double_quant") ? kDoubleQuantizedWeight : k4BitWeight;
  } else if (train["quant_type"] == "int8") {
    setup.quantized_bytes = 1 + 4.0 / static_cast<double>(setup.model().hidden_size);
  }
  if (setup.quantized_bytes > 0) setup.upcast = train.Switch("kbit_upcast_fp32");
}

void ReadShape(TrainReader& train, Setup& setup, Assumptions& assumptions) {
  const Architecture& model = setup.model();
  setup.batch = train.Count("per_device_train_batch_size", 8);
  setup.accumulation = train.Count("gradient_accumulation_steps", 1);
  const int64_t limit = model.max_positions > 0 ? model.max_positions : 512;
  setup.target_length = setup.length =
      train.Count("sequence_length", std::min<int64_t>(limit, 2048));
  if (model.kind == ModelKind::kEncoderDecoder) {
    setup.target_length = train.Count("target_length", static_cast<int64_t>(setup.length));
  }
  if (model.learned_positions > 0 && setup.length > static_cast<double>(model.max_positions)) {
    assumptions.Add(
        Cat("the model's ", model.max_positions, " positions are extended to the sequence length"));
  }
}

void ReadPrecision(TrainReader& train, Setup& setup, Assumptions& assumptions) {
  const Json& config = setup.model().config;
  const std::string_view dtype =
      train.Text("torch_dtype", TextOr(config["dtype"], TextOr(config["torch_dtype"], "float32")));
  setup.dtype_bytes = dtype == "float32" ? 4 : 2;
  setup.mixed_precision = train.Flag("bf16") || train.Flag("fp16");
  if (train["bf16"].is_null() && train["fp16"].is_null())
    assumptions.Add("bf16 and fp16 are false");
  if (!setup.gpu->has_bfloat16 && (dtype == "bfloat16" || train.Flag("bf16"))) {
    assumptions.AddUnmodelled(Cat("bfloat16, which a ", setup.gpu->name, " lacks,"));
  }
  setup.fp8 = train.Flag("fp8");
  setup.float32_reduce = train["fsdp_mixed_precision"] == "full";
}

void NameUnmodelled(const TrainReader& train, Assumptions& assumptions) {
  const auto unless = [&](std::string_view key, std::initializer_list<std::string_view> modelled) {
    const std::string_view value = TextOr(train[key], *modelled.begin());
    if (std::ranges::count(modelled, value) == 0) assumptions.AddUnmodelled(Cat(key, " ", value));
  };
  unless("framework", {"hf"});
  unless("objective", {"sft", "pretrain"});
  unless("checkpointing_mode", {"full"});
  for (const std::string_view key : {"fp8", "torch_compile", "activation_offloading"}) {
    if (train.Flag(key)) assumptions.AddUnmodelled(key);
  }
  for (const std::string_view key :
       {"tensor_parallel_size", "pipeline_parallel_size", "context_parallel_size"}) {
    if (IntOr(train[key], 1) > 1) assumptions.AddUnmodelled(Cat(key, " ", train[key].as_int()));
  }
  for (const Json& feature : train["other_features"].items()) {
    assumptions.AddUnmodelled(feature.as_string());
  }
}

absl::Status ReadCluster(const Job& job, const GpuList& gpus, Setup& setup,
                         Assumptions& assumptions) {
  const Json& cluster = job["cluster"];
  const std::string_view name = TextOr(cluster["gpu"], gpus.all().front().name);
  const absl::StatusOr<const Gpu*> gpu = gpus.Find(name);
  if (!gpu.ok()) return At(job.PlaceOf("cluster", "gpu"), gpu.status());
  setup.gpu = *gpu;
  if (cluster["gpu"] != Json(setup.gpu->name)) assumptions.Add(Cat("gpu is ", setup.gpu->name));
  setup.capacity_bytes = NumberOr(cluster["gpu_memory_bytes"], setup.gpu->memory_bytes);
  setup.gpus = IntOr(cluster["gpus"], 0);
  setup.nodes = IntOr(cluster["nodes"], 0);
  return absl::OkStatus();
}

}  // namespace

std::string_view ShardingName(Sharding sharding) {
  return kShardingNames[static_cast<size_t>(sharding)];
}

LayerTraits TraitsOf(const Architecture& model) {
  using enum TensorRole;
  const Json& config = model.config;
  const auto drops = [&](std::string_view key) { return NumberOr(config[key], 0) > 0; };
  LayerTraits traits;
  const std::string_view activation =
      TextOr(config["feed_forward_proj"], TextOr(config["hidden_act"]));
  if (activation.ends_with("relu")) traits.activation = LayerTraits::Activation::kKeepsOutput;
  if (activation == "gelu_new" || activation == "gated-gelu" || activation == "gelu_fast") {
    traits.activation = LayerTraits::Activation::kComposed;
  }
  traits.mlp_dropout = drops("dropout_rate");
  traits.attention_dropout =
      traits.mlp_dropout || drops("attn_pdrop") || drops("attention_dropout");
  traits.residual_dropout = traits.mlp_dropout || drops("resid_pdrop") || drops("hidden_dropout");
  traits.capped_attention = drops("attn_logit_softcapping");
  traits.capped_logits = drops("final_logit_softcapping");
  traits.float32_norm_weight = model.model_type.starts_with("gemma");
  traits.float32_softmax = model.kind == ModelKind::kDecoder && model.model_type != "gpt2";
  traits.float32_logits = model.kind == ModelKind::kDecoder && model.model_type != "gpt_bigcode";
  traits.norms_before = 0;
  for (const TensorSpec& tensor : ListTensors(model)) {
    if (tensor.layer != 0 || tensor.is_bias ||
        (tensor.stack == Stack::kDecoder && model.encoder_layers > 0))
      continue;
    traits.query_key_norm |= tensor.role == kQueryNorm;
    traits.fused_qkv |= tensor.role == kQueryKeyValue;
    traits.fused_gate_up |= tensor.role == kGateUp;
    traits.norms_before += tensor.role == kAttentionNorm || tensor.role == kMlpNorm;
    traits.norms_after += tensor.role == kPostAttentionNorm || tensor.role == kPostMlpNorm;
  }
  return traits;
}

double Setup::shards() const {
  if (sharding == Sharding::kNone) return 1;
  return static_cast<double>(sharding == Sharding::kHybridShard ? gpus / node_count() : gpus);
}

double Setup::trainable() const {
  if (full()) return static_cast<double>(census().parameters);
  return lora_r * static_cast<double>(census().adapted_span) +
         static_cast<double>(census().saved_parameters);
}

double Setup::residual_bytes() const {
  if (upcast) return 4;
  return fsdp() || deepspeed() ? compute_bytes() : dtype_bytes;  // These two cast whole modules.
}

void Assumptions::AddUnmodelled(std::string_view setting) {
  Add(Cat(setting, kNotModelled));
  memory_unknown = true;
}

absl::StatusOr<Setup> ReadSetup(const Job& job, const Network& network, const GpuList& gpus,
                                Assumptions& assumptions) {
  Setup setup = {.network = &network};
  RETURN_IF_ERROR(ReadCluster(job, gpus, setup, assumptions));
  TrainReader train(job, assumptions);
  ReadAdapters(train, setup, assumptions);
  ReadShape(train, setup, assumptions);
  ReadPrecision(train, setup, assumptions);
  if (const absl::Status status = ReadOptimizer(train, setup, assumptions); !status.ok()) {
    return At(job.PlaceOf("train", "optim"), status);
  }
  setup.stock_trainer = TextOr(train["framework"], "hf") == "hf";
  setup.checkpointing = train.Switch("gradient_checkpointing");
  const bool has_sdpa = network.model.kind != ModelKind::kEncoderDecoder;
  setup.eager_attention = train.Text("attn_implementation", has_sdpa ? "sdpa" : "eager") == "eager";
  setup.fused_layers = train.Flag("fused_layers");
  setup.loss = static_cast<LossKernel>(
      std::ranges::find(kLossNames, train.Text("loss_kernel", "stock")) - kLossNames);
  const std::string_view version = TextOr(train["transformers_version"], "5");
  setup.shifts_logits = network.model.kind == ModelKind::kDecoder && NaturalLess(version, "4.49");
  setup.optimizer_in_backward = train.Flag("optimizer_in_backward");
  const std::string_view sharding =
      setup.gpus == 1 ? TextOr(train["sharding"], "no_shard") : train.Text("sharding", "no_shard");
  setup.sharding =
      static_cast<Sharding>(std::ranges::find(kShardingNames, sharding) - kShardingNames);
  setup.fsdp2 = train["fsdp_version"] == Json(2);
  setup.offload = train.Flag("cpu_offload") && setup.sharding != Sharding::kNone;
  setup.offload_parameters =
      setup.offload && (!setup.deepspeed() || (setup.sharding == Sharding::kZero3 &&
                                               train.Flag("cpu_offload_parameters")));
  if (train.Flag("cpu_offload") && !setup.offload)
    assumptions.AddUnmodelled("cpu_offload without sharding");
  if (setup.quantized_bytes == 0 && network.model.config["quantization_config"].is_object()) {
    assumptions.AddUnmodelled("the model's own quantization_config");
  }
  NameUnmodelled(train, assumptions);
  return setup;
}

}  // namespace trainyard
