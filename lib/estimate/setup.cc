#include "lib/estimate/setup.h"

#include <algorithm>
#include <cmath>

#include "lib/base/suggest.h"
#include "lib/estimate/conflicts.h"
#include "lib/estimate/objectives.h"
#include "lib/trainers/trainer.h"

namespace trainyard {
namespace {

// bitsandbytes keeps a float32 scale for each 64 weights, and may quantise those too.
constexpr double k4BitWeight = 0.5 + 4.0 / 64;
constexpr double kDoubleQuantizedWeight = 0.5 + 1.0 / 64 + 4.0 / (64 * 256);
constexpr int64_t kUsualImageSize = 448;

// A measured run may name the release that it ran on.
std::string_view ReleaseOf(const Job& job) {
  return TextOr(job.Given(kTrain.transformers_version),
                TextOr(job.record["measured"]["transformers_version"]));
}

bool IsBefore(const Job& job, std::string_view release) {
  return !ReleaseOf(job).empty() && NaturalLess(ReleaseOf(job), release);
}

double StoredBytes(const Quantization& stored) {
  if (stored.method == "bitsandbytes" && stored.bits == 4)
    return stored.double_quantized ? kDoubleQuantizedWeight : k4BitWeight;
  // A group has a 16-bit scale and a zero point.
  return stored.bits / 8 + (stored.group_size > 0 ? (2 + stored.bits / 8) / stored.group_size : 0);
}

absl::Status ReadStoredQuantization(SettingReader& read, Setup& setup) {
  const Quantization& stored = *setup.model().quantization;
  if (stored.method == "mxfp4") {
    read.assumptions().Add(
        "the MXFP4 weights are widened to 16 bits, since they cannot be trained");
    return absl::OkStatus();
  }
  if (setup.full() && setup.runtime.is_transformers()) {
    return read.Refuse(kTrain.technique, "the model's weights are quantised (", stored.method,
                       "), so transformers trains only adapters on it");
  }
  if (setup.full()) return absl::OkStatus();
  setup.quantized_bytes = StoredBytes(stored);
  if (stored.method != "bitsandbytes") setup.quantized_expert_bytes = setup.quantized_bytes;
  for (const std::string_view known :
       {"awq", "gptq", "fp8", "bitsandbytes", "compressed-tensors"}) {
    if (stored.method == known) return absl::OkStatus();
  }
  read.assumptions().AddUnmodelled(Cat("the weights' format ", stored.method), 0.7, 2);
  return absl::OkStatus();
}

// bitsandbytes quantises linear layers, and in transformers 5 experts are none.
void ReadExpertQuantization(SettingReader& read, Setup& setup) {
  double routed = 0;
  for (const int unit : setup.census().chain) routed += setup.census().units[unit].routed.linear;
  if (routed == 0 || setup.quantized_expert_bytes > 0) return;
  const Job& job = read.job();
  const bool of_any_release =
      setup.maybe_before_v5 && !setup.before_v5 && !job.Has(kTrain.quantize_experts);
  const bool usual = setup.maybe_before_v5 || !setup.runtime.is_transformers();
  if (read(kTrain.quantize_experts, usual)) setup.quantized_expert_bytes = setup.quantized_bytes;
  if (!of_any_release) return;
  setup.doubtful_bytes = routed * (2 - setup.quantized_bytes);
  read.assumptions().Add(
      Cat("a release that is not named, and may leave the experts unquantised,", kNotModelled));
}

absl::Status ReadAdapters(SettingReader& read, Setup& setup) {
  const Job& job = read.job();
  const Technique technique = read(kTrain.technique);
  if (technique != Technique::kFull) {
    setup.adapters = {.rank = static_cast<double>(read(kTrain.lora_r)),
                      .dropout = read(kTrain.lora_dropout) > 0,
                      .dora = job[kTrain.use_dora],
                      .fused = job[kTrain.fused_adapters]};
    if (!job.Has(kTrain.lora_target_modules) && !job.Has(kTrain.lora_target_parameters))
      read.assumptions().Add("lora_target_modules are queries and values");
    for (const std::string& name : setup.census().unmatched)
      read.assumptions().Add(Cat("the module name ", Quote(name), " matches nothing"));
  }
  if (setup.model().quantization) RETURN_IF_ERROR(ReadStoredQuantization(read, setup));
  if (setup.quantized_bytes == 0 && technique == Technique::kQlora) {
    setup.quantized_bytes = read(kTrain.use_double_quant) ? kDoubleQuantizedWeight : k4BitWeight;
  } else if (setup.quantized_bytes == 0 && !setup.full() && job[kTrain.quant_type] == "int8") {
    setup.quantized_bytes = 1 + 4.0 / static_cast<double>(setup.model().hidden_size);
  }
  if (setup.quantized_bytes == 0) return absl::OkStatus();
  setup.upcast = read(kTrain.kbit_upcast_fp32);
  ReadExpertQuantization(read, setup);
  return absl::OkStatus();
}

void ReadImages(SettingReader& read, Setup& setup) {
  const VisionSpec& vision = *setup.model().vision;
  setup.images = read.Count(kTrain.images_per_sample, read.job().Has(kTrain.image_size) ? 1 : 0);
  if (setup.images == 0) return;
  setup.image_size = vision.image_size > 0 ? static_cast<double>(vision.image_size)
                                           : read.Count(kTrain.image_size, kUsualImageSize);
}

void ReadShape(SettingReader& read, Setup& setup) {
  const ModelSpec& model = setup.model();
  const Job& job = read.job();
  setup.batch = static_cast<double>(read(kTrain.batch_size));
  if (!job.Has(kTrain.accumulation_steps))
    setup.global_batch = static_cast<double>(job[kTrain.global_batch_size].value_or(0));
  if (setup.global_batch == 0)
    setup.accumulation = static_cast<double>(read(kTrain.accumulation_steps));
  setup.ShareGlobalBatch();
  const int64_t limit = model.max_positions > 0 ? model.max_positions : 512;
  setup.target_length = setup.length =
      read.Count(kTrain.sequence_length, std::min<int64_t>(limit, 2048));
  if (model.kind == ModelKind::kEncoderDecoder)
    setup.target_length = read.Count(kTrain.target_length, static_cast<int64_t>(setup.length));
  if (model.learned_positions > 0 && setup.length > static_cast<double>(model.max_positions)) {
    read.assumptions().Add(
        Cat("the model's ", model.max_positions, " positions are extended to the sequence length"));
  }
  setup.padded = job[kTrain.sequence_fill] == SequenceFill::kPadded;
  if (model.vision != nullptr) ReadImages(read, setup);
  setup.evaluation.batch = static_cast<double>(job[kTrain.eval_batch_size].value_or(0));
  if (setup.evaluation.batch == 0) return;
  const double samples = NumberOr(job.Given(kTrain.eval_samples), HUGE_VAL);
  setup.evaluation.batch = std::min(setup.evaluation.batch, samples);
  if (job[kTrain.eval_keeps_logits])
    setup.evaluation.kept_samples = read.Count(kTrain.eval_samples, 100);
  read.assumptions().Add("evaluation has batches of the full length, and takes no time");
}

// By default it shards float32 weights with FSDP 2, and computes in bfloat16.
bool IsTorchtitan(const Setup& setup) { return setup.runtime.code == Runtime::Code::kTorchtitan; }

std::string_view UsualDtype(const Setup& setup) {
  const ModelSpec& model = setup.model();
  if (IsTorchtitan(setup)) return "float32";
  if (model.quantization && model.quantization->method == "mxfp4") return "bfloat16";
  return model.dtype;
}

absl::Status ReadPrecision(SettingReader& read, Setup& setup) {
  const Job& job = read.job();
  const Gpu& gpu = *setup.gpu;
  const std::string_view dtype = read(kTrain.torch_dtype, UsualDtype(setup));
  setup.dtype_bytes = dtype == "float32" ? 4 : 2;
  setup.mixed_precision = job[kTrain.bf16] || job[kTrain.fp16];
  setup.float16 = job[kTrain.fp16];
  if (!job.Has(kTrain.bf16) && !job.Has(kTrain.fp16)) {
    setup.mixed_precision = IsTorchtitan(setup) && setup.dtype_bytes == 4;
    read.assumptions().Add(setup.mixed_precision ? "bf16 is true" : "bf16 and fp16 are false");
  }
  if (!gpu.has_bfloat16 && (job[kTrain.torch_dtype] == "bfloat16" || job[kTrain.bf16])) {
    if (!PicksItsPrecision(job)) {
      return read.Refuse(
          job[kTrain.bf16] ? SettingKey(kTrain.bf16) : SettingKey(kTrain.torch_dtype), "the ",
          gpu.name, " lacks bfloat16; use fp16");
    }
    read.assumptions().Add(
        Cat("float16 takes the place of bfloat16, which the ", gpu.name, " lacks"));
  }
  setup.fp8 = job[kTrain.fp8];
  if (setup.fp8 && !gpu.has_fp8) return read.Refuse(kTrain.fp8, "the ", gpu.name, " lacks fp8");
  setup.tf32 = job[kTrain.tf32];
  if (setup.tf32 && !gpu.has_bfloat16)
    return read.Refuse(kTrain.tf32, "the ", gpu.name, " lacks it");
  setup.float32_reduce = job[kTrain.fsdp_mixed_precision] == "full";
  return absl::OkStatus();
}

absl::Status ReadAttention(SettingReader& read, Setup& setup) {
  using enum Setup::Attention;
  const bool has_sdpa = setup.model().has_sdpa || !setup.runtime.is_transformers();
  std::string_view name = read(kTrain.attn_implementation, has_sdpa ? "sdpa" : "eager");
  if (name == "sdpa" && !has_sdpa && setup.model().kind == ModelKind::kDecoder) {
    read.assumptions().Add("attention is eager, since transformers has no sdpa for this model");
    name = "eager";
  }
  const double least = name == "flash_attention_4" ? 9 : name.starts_with("flash_") ? 8 : 0;
  if (setup.gpu->capability > 0 && setup.gpu->capability < least) {
    return read.Refuse(kTrain.attn_implementation, name, " does not run on the ", setup.gpu->name,
                       "; use sdpa");
  }
  const bool has_own_kernels = setup.runtime.code == Runtime::Code::kMegatron;
  setup.attention = name == "eager"                                                 ? kEager
                    : (least > 0 && name != "flash_attention_2") || has_own_kernels ? kNewer
                    : name == "sdpa"                                                ? kSdpa
                                                                                    : kFlash2;
  return absl::OkStatus();
}

void ReadKernels(SettingReader& read, Setup& setup) {
  const Job& job = read.job();
  const Runtime& runtime = setup.runtime;
  setup.compiled = job[kTrain.torch_compile];
  setup.fused_layers = job[kTrain.fused_layers] || runtime.fuses_layers || setup.compiled;
  setup.fused_activation =
      job[kTrain.fused_activation] || runtime.fuses_activation || setup.compiled;
  const auto recurs = [](const Unit& unit) { return unit.block->recurrent.state > 0; };
  const std::vector<Unit>& units = setup.census().units;
  if (const auto unit = std::ranges::find_if(units, recurs); unit != units.end()) {
    const bool is_delta = unit->block->recurrent.kind == RecurrentSpec::Kind::kGatedDelta;
    setup.fused_mixers =
        read(kTrain.fused_mixers, runtime.fuses_mixers || (is_delta && runtime.fuses_delta_rule));
  }
  setup.loss = read(kTrain.loss_kernel, runtime.usual_loss);
  setup.offloads_activations = job[kTrain.activation_offloading];
  const Json& allocator = job[kCluster.env]["PYTORCH_CUDA_ALLOC_CONF"];
  setup.expandable_segments =
      BoolOr(job.Given(kTrain.expandable_segments),
             allocator.is_null()
                 ? runtime.expands_segments
                 : TextOr(allocator).find("expandable_segments:True") != std::string::npos);
  if (!read(kTrain.gradient_checkpointing)) return;
  const std::string_view mode = job[kTrain.checkpointing_mode];
  setup.recompute = mode == "selective"         ? Recompute::kAttention
                    : mode == "selective_op"    ? Recompute::kCheapOps
                    : mode == "selective_layer" ? Recompute::kOtherBlocks
                                                : Recompute::kBlocks;
  if (mode == "full") setup.recomputed_layers = job[kTrain.recomputed_layers];
  if (setup.recompute == Recompute::kBlocks && mode != "full")
    read.assumptions().AddUnmodelled(Cat("checkpointing_mode ", mode), 1, 4);
}

void ReadSharding(SettingReader& read, Setup& setup) {
  const Job& job = read.job();
  setup.sharding =
      setup.gpus == 1
          ? job[kTrain.sharding]
          : read(kTrain.sharding, IsTorchtitan(setup) ? Sharding::kFullShard : Sharding::kNone);
  if (IsFsdp(setup.sharding) && setup.gpus != 1)
    setup.fsdp2 = read(kTrain.fsdp_version, IsTorchtitan(setup) ? 2 : 1) == 2;
  setup.offload = job[kTrain.cpu_offload] && setup.sharding != Sharding::kNone;
  setup.offload_parameters = IsZero(setup.sharding) ? setup.sharding == Sharding::kZero3 &&
                                                          job[kTrain.cpu_offload_parameters]
                                                    : setup.offload;
  if (job[kTrain.cpu_offload] && !setup.offload)
    read.assumptions().AddUnmodelled("cpu_offload without sharding");
  setup.sync_each_batch = job[kTrain.sync_each_batch] || !setup.runtime.is_transformers();
  const int64_t bucket =
      setup.deepspeed() ? read(kTrain.zero_bucket_size) : kTrain.zero_bucket_size.fallback;
  const int64_t hidden = setup.model().hidden_size;
  setup.bucket_elements = static_cast<double>(bucket > 0 ? bucket : hidden * hidden);
  setup.overlaps_reduction = job[kTrain.zero_overlap_comm];
}

// axolotl casts the ends to float32, and back if adapters, FSDP or a kernel want 16 bits. Cut Cross
// Entropy is such a kernel and Liger's is not; Liger is known by its norms. Over quantised weights
// it casts all the others, and leaves the experts so.
void ReadWidening(SettingReader& read, Setup& setup) {
  if (!setup.runtime.widens_some_weights || setup.dtype_bytes == 4 || setup.upcast) return;
  const bool has_fsdp = IsFsdp(setup.sharding), is_quantized = setup.quantized_bytes > 0;
  const bool cuts_loss = setup.loss == LossKernel::kFusedLinear && !setup.fused_layers;
  const bool wants_narrow = !setup.full() || has_fsdp || setup.attention > Setup::Attention::kSdpa;
  setup.wide_ends =
      !cuts_loss && !IsZero(setup.sharding) && (!wants_narrow || (has_fsdp && is_quantized));
  setup.wide_experts = is_quantized && setup.quantized_expert_bytes == 0 && !has_fsdp &&
                       !IsZero(setup.sharding) && !setup.model().quantization &&
                       std::ranges::any_of(setup.census().units,
                                           [](const Unit& unit) { return unit.routed.linear > 0; });
  if (setup.wide_ends)
    read.assumptions().Add("axolotl keeps the embeddings and the head in float32");
  if (setup.wide_experts)
    read.assumptions().Add(
        "axolotl keeps the experts in float32, unless quantize_moe_experts is set");
}

absl::Status ReadCluster(SettingReader& read, const GpuList& gpus, Setup& setup) {
  const Job& job = read.job();
  const absl::StatusOr<const Gpu*> gpu =
      gpus.Find(TextOr(job.Given(kCluster.gpu), gpus.all().front().name));
  if (!gpu.ok()) return At(job.PlaceOf(kCluster.gpu), gpu.status());
  setup.gpu = *gpu;
  if (job[kCluster.gpu] != setup.gpu->name) read.assumptions().Add(Cat("gpu is ", setup.gpu->name));
  setup.capacity_bytes = NumberOr(job.Given(kCluster.gpu_memory_bytes), setup.gpu->memory_bytes);
  const std::optional<double> gbit = job[kCluster.network_gbit_per_node];
  setup.network_bytes_per_second = gbit ? *gbit * 1e9 / 8 : setup.gpu->network_bytes_per_second;
  setup.gpus = job[kCluster.gpus].value_or(0);
  setup.nodes = job[kCluster.nodes].value_or(0);
  if (setup.gpus > 0 && setup.gpus % setup.node_count() != 0) {
    return read.Refuse(kCluster.gpus, setup.gpus, " GPUs do not divide among ", setup.node_count(),
                       " nodes; set cluster.nodes");
  }
  setup.layout = ReadLayout(read, setup.runtime);
  const std::optional<LayoutFault> fault = FindLayoutFault(setup.layout, setup.model(), setup.gpus);
  return fault ? read.Refuse(*fault->setting, fault->cause) : absl::OkStatus();
}

}  // namespace

void Setup::ShareGlobalBatch() {
  if (global_batch > 0) accumulation = std::ceil(global_batch / batch / replicas());
}

double Setup::residual_bytes() const {
  if (upcast) return 4;
  if (fsdp() || deepspeed() || buffered()) return compute_bytes();  // They cast modules.
  return wide_ends ? 4 : dtype_bytes;
}

double Setup::weight_bytes(const Unit& unit) const {
  const double residual = residual_bytes();
  return wide_ends && unit.place == Unit::Place::kBlock ? std::min(residual, dtype_bytes)
                                                        : residual;
}

double Setup::Trainable(const Counts& counts) const {
  if (full()) return counts.split + counts.whole;
  return adapters.rank * counts.adapted_span + (adapters.dora ? counts.adapted_outputs : 0) +
         counts.copied;
}

double Setup::trainable() const {
  double count = 0;
  for (const int index : census().chain) {
    const Unit& unit = census().units[index];
    if (!unit.frozen)
      count += Trainable(unit.dense) + Trainable(unit.routed) + (full() ? unit.unused : 0);
  }
  return count;
}

Tuning TuningOf(const Job& job) {
  const Runtime* runtime = RuntimeOf(job);
  Tuning tuning = {
      .adapts = job[kTrain.technique] != Technique::kFull,
      .stacks_experts = runtime != nullptr && runtime->is_transformers() && !IsBefore(job, "5"),
      .names_linear_layers = runtime != nullptr && runtime->names_linear_layers,
      .freezes_vision =
          BoolOr(job.Given(kTrain.freeze_vision), runtime != nullptr && runtime->freezes_vision),
      .scores = job[kTrain.objective] == "reward"};
  if (!tuning.adapts) return tuning;
  tuning.modules = job.Given(kTrain.lora_target_modules);
  tuning.parameters = job.Given(kTrain.lora_target_parameters);
  tuning.saved = job.Given(kTrain.lora_modules_to_save);
  return tuning;
}

absl::StatusOr<Setup> ReadSetup(const Job& job, const Network& network, const Network* teacher,
                                const GpuList& gpus, Assumptions& assumptions) {
  Setup setup = {.network = &network};
  SettingReader read(job, assumptions);
  if (const Runtime* runtime = RuntimeOf(job)) {
    setup.runtime = *runtime;
  } else {
    assumptions.AddUnmodelled(Cat("framework ", job[kTrain.framework]));
  }
  if (ImpliesMegatron(job)) assumptions.Add("framework is megatron, since the job has a pipeline");
  setup.before_v5 = IsBefore(job, "5");
  setup.maybe_before_v5 =
      setup.before_v5 || (job.Given(kTrain.framework) == "hf" && ReleaseOf(job).empty());
  setup.keeps_logits = IsBefore(job, "4.49") && !IsBefore(job, "4.46");
  RETURN_IF_ERROR(ReadCluster(read, gpus, setup));
  RETURN_IF_ERROR(ReadAdapters(read, setup));
  ReadShape(read, setup);
  RETURN_IF_ERROR(ReadPrecision(read, setup));
  const absl::StatusOr<Optimizer> optimizer = FindOptimizer(read(kTrain.optim), assumptions);
  if (!optimizer.ok()) return At(job.PlaceOf(kTrain.optim), optimizer.status());
  setup.optimizer = *optimizer;
  setup.optimizer_in_backward = job[kTrain.optimizer_in_backward];
  RETURN_IF_ERROR(ReadAttention(read, setup));
  ReadKernels(read, setup);
  ReadSharding(read, setup);
  ReadWidening(read, setup);
  setup.objective = ReadObjective(read, setup, teacher);
  // TRL's trainers for preferences and rewards switch dropout off.
  if (setup.runtime.is_transformers() &&
      (setup.objective.sequences == 2 || job[kTrain.objective] == "kto"))
    setup.adapters.dropout = false;
  RETURN_IF_ERROR(RefuseConflicts(read, setup));
  for (const std::string& part : network.model.rough) assumptions.AddUnmodelled(part, 0.6, 1.6);
  for (const std::string& feature : job[kTrain.other_features]) assumptions.AddUnmodelled(feature);
  return setup;
}

}  // namespace trainyard
