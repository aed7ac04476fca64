#pragma once

// Every setting of the job record, with its type, bounds and default: `job[kTrain.lora_r]`.
// trainyard-job(5) says what each means. Our defaults are never written into a record.

#include <cmath>
#include <span>

#include "lib/job/setting.h"
#include "lib/text/chat/conversation.h"

namespace trainyard {

enum class Technique { kFull, kLora, kQlora };
enum class Sharding { kNone, kShardGradOp, kFullShard, kHybridShard, kZero1, kZero2, kZero3 };
enum class LossKernel { kStock, kFused, kChunked, kFusedLinear };
enum class SequenceFill { kPacked, kPadded, kTruncatedFull, kVariable };
enum class SaveStrategy { kNo, kSteps, kEpoch, kBest };

inline bool IsZero(Sharding mode) {
  return mode == Sharding::kZero1 || mode == Sharding::kZero2 || mode == Sharding::kZero3;
}
inline bool IsFsdp(Sharding mode) { return mode != Sharding::kNone && !IsZero(mode); }

inline constexpr unsigned kInforms = kBearsOnResults | kDescriptive;
inline constexpr Section::Range kSizes = {1, 1 << 24}, kWays = {1, 1 << 20};

struct ModelSettings : Section {
  Text path = AnyText("path");
  SettingKey config = Untyped("config", FieldType::kObject);
  SettingKey teacher = Untyped("teacher", FieldType::kObject);
  Text tokenizer = With(kInforms, AnyText("tokenizer"));
  Text chat_template = With(kInforms, AnyText("chat_template"));
};

struct TrainSettings : Section {
  Setting<Technique> technique =
      OneOf("technique", Technique::kFull,
            {{"full", Technique::kFull}, {"lora", Technique::kLora}, {"qlora", Technique::kQlora}});
  Setting<int64_t> batch_size = Int("per_device_train_batch_size", kSizes, 8);
  Setting<std::optional<int64_t>> sequence_length = Int("sequence_length", kSizes);
  Text torch_dtype = Word("torch_dtype", "float32 bfloat16 float16");
  Setting<bool> gradient_checkpointing = Switch("gradient_checkpointing");
  Setting<int64_t> accumulation_steps = Int("gradient_accumulation_steps", kSizes, 1);
  Setting<std::optional<int64_t>> global_batch_size = Int("global_batch_size", {1, 1 << 30});
  Text attn_implementation = Word(
      "attn_implementation",
      "eager sdpa flash_attention_2 flash_attention_3 flash_attention_4 flex_attention xformers",
      "sdpa");
  Text optim = AnyText("optim", "adamw_torch");
  Setting<bool> bf16 = Switch("bf16");
  Setting<bool> fp16 = Switch("fp16");
  Text framework = AnyText("framework", "hf");
  Text transformers_version = With(kInforms, AnyText("transformers_version", "5"));
  Text trl_version = With(kInforms, AnyText("trl_version"));
  Setting<Sharding> sharding = OneOf("sharding", Sharding::kNone,
                                     {{"no_shard", Sharding::kNone},
                                      {"shard_grad_op", Sharding::kShardGradOp},
                                      {"full_shard", Sharding::kFullShard},
                                      {"hybrid_shard", Sharding::kHybridShard},
                                      {"zero1", Sharding::kZero1},
                                      {"zero2", Sharding::kZero2},
                                      {"zero3", Sharding::kZero3}});
  Setting<bool> cpu_offload = Switch("cpu_offload");
  Setting<bool> cpu_offload_parameters = Switch("cpu_offload_parameters");
  Setting<LossKernel> loss_kernel = OneOf("loss_kernel", LossKernel::kStock,
                                          {{"stock", LossKernel::kStock},
                                           {"fused", LossKernel::kFused},
                                           {"chunked", LossKernel::kChunked},
                                           {"fused_linear", LossKernel::kFusedLinear}});
  Setting<bool> fused_layers = Switch("fused_layers");
  Setting<bool> fused_activation = Switch("fused_activation");
  Setting<bool> fused_adapters = Switch("fused_adapters");
  Setting<bool> fused_mixers = With(kInforms, Switch("fused_mixers"));
  Setting<int64_t> lora_r = Int("lora_r", {1, 1 << 16}, 8);
  Texts lora_target_modules = AnyTexts("lora_target_modules");
  Texts lora_modules_to_save = AnyTexts("lora_modules_to_save");
  Texts lora_target_parameters = AnyTexts("lora_target_parameters");
  Setting<bool> use_dora = Switch("use_dora");
  Setting<double> lora_dropout = Number("lora_dropout", {0, 1}, 0);
  Text quant_type = Word("quant_type", "nf4 fp4 int8");
  Setting<bool> use_double_quant = Switch("use_double_quant");
  Setting<bool> quantize_experts = Switch("quantize_experts");
  Setting<bool> kbit_upcast_fp32 = Switch("kbit_upcast_fp32");
  Setting<bool> packing = Switch("packing");
  Setting<SequenceFill> sequence_fill =
      With(kInforms, OneOf("sequence_fill", SequenceFill::kVariable,
                           {{"packed", SequenceFill::kPacked},
                            {"padded", SequenceFill::kPadded},
                            {"truncated_full", SequenceFill::kTruncatedFull},
                            {"variable", SequenceFill::kVariable}}));
  Setting<std::optional<int64_t>> target_length = Int("target_length", kSizes);
  Setting<std::optional<double>> learning_rate = With(0, Number("learning_rate", {0, 1e6}));
  Setting<double> warmup_steps = With(0, Number("warmup_steps", {0, 1e15}, 0));
  Setting<double> num_train_epochs = Number("num_train_epochs", {0, 1e9}, 3);
  Setting<int64_t> max_steps = Int("max_steps", {-1, 1e15}, -1);
  Setting<SaveStrategy> save_strategy = OneOf("save_strategy", SaveStrategy::kSteps,
                                              {{"no", SaveStrategy::kNo},
                                               {"steps", SaveStrategy::kSteps},
                                               {"epoch", SaveStrategy::kEpoch},
                                               {"best", SaveStrategy::kBest}});
  Setting<double> save_steps = Number("save_steps", {0, 1e15}, 500);
  Text output_dir = With(kDestination, AnyText("output_dir"));
  SettingKey resume_from_checkpoint = With(0, Untyped("resume_from_checkpoint", FieldType::kAny));
  Text fsdp_mixed_precision = Word("fsdp_mixed_precision", "default pure full", "default");
  Setting<int64_t> fsdp_version = With(kInforms, Int("fsdp_version", {1, 2}, 1));
  Setting<bool> sync_each_batch = Switch("sync_each_batch");
  Setting<int64_t> zero_bucket_size = Int("zero_bucket_size", {0, 1e12}, 500'000'000);
  Setting<bool> zero_overlap_comm = Switch("zero_overlap_comm");
  Setting<std::optional<int64_t>> zero_hpz_partition_size = Int("zero_hpz_partition_size", kWays);
  Setting<std::optional<int64_t>> optimizer_shard_size = Int("optimizer_shard_size", kWays);
  Text checkpointing_mode = AnyText("checkpointing_mode", "full");
  Setting<bool> fp8 = Switch("fp8");
  Setting<bool> tf32 = Switch("tf32");
  Setting<bool> expandable_segments = Switch("expandable_segments");
  Setting<bool> torch_compile = Switch("torch_compile");
  Setting<bool> activation_offloading = Switch("activation_offloading");
  Setting<bool> optimizer_in_backward = Switch("optimizer_in_backward");
  Text objective = AnyText("objective", "sft");
  Setting<std::optional<int64_t>> prompt_length = Int("prompt_length", kSizes);
  Setting<std::optional<int64_t>> num_generations = Int("num_generations", kSizes);
  Setting<bool> precompute_reference = Switch("precompute_reference");
  Setting<std::optional<double>> beta = Number("beta", {0, 1e6});
  Setting<std::optional<double>> generation_memory_fraction =
      Number("generation_memory_fraction", {0, 1});
  Setting<std::optional<int64_t>> eval_batch_size = Int("per_device_eval_batch_size", kSizes);
  Setting<std::optional<int64_t>> eval_samples = With(kInforms, Int("eval_samples", {1, 1e12}));
  Setting<bool> eval_keeps_logits = With(kInforms, Switch("eval_keeps_logits"));
  Setting<std::optional<int64_t>> image_size = With(kInforms, Int("image_size", {1, 1 << 16}));
  Setting<std::optional<int64_t>> images_per_sample =
      With(kInforms, Int("images_per_sample", {0, 1 << 16}));
  Setting<bool> freeze_vision = Switch("freeze_vision");
  Setting<int64_t> tensor_parallel_size = Int("tensor_parallel_size", kWays, 1);
  Setting<int64_t> pipeline_parallel_size = Int("pipeline_parallel_size", kWays, 1);
  Setting<int64_t> context_parallel_size = Int("context_parallel_size", kWays, 1);
  Setting<int64_t> expert_parallel_size = Int("expert_parallel_size", kWays, 1);
  Setting<bool> sequence_parallel = Switch("sequence_parallel");
  Setting<std::optional<int64_t>> expert_tensor_parallel_size =
      Int("expert_tensor_parallel_size", kWays);
  Setting<std::optional<int64_t>> first_stage_layers = Int("first_stage_layers", {0, 4096});
  Setting<std::optional<int64_t>> last_stage_layers = Int("last_stage_layers", {0, 4096});
  Setting<std::optional<int64_t>> recomputed_layers = Int("recomputed_layers", {0, 4096});
  Setting<int64_t> virtual_pipeline_size = Int("virtual_pipeline_size", {1, 4096}, 1);
  Setting<bool> embeddings_count_as_layers = Switch("embeddings_count_as_layers");
  Setting<bool> tensor_parallel_overlap = Switch("tensor_parallel_overlap");
  Text context_parallel_mode = Word("context_parallel_mode", "ring all_to_all", "ring");
  Setting<double> expert_capacity_factor = Number("expert_capacity_factor", {0.01, 1000}, 1);
  Texts other_features = With(kInforms, AnyTexts("other_features"));
};

struct DataSettings : Section {
  Text path = AnyText("path");
  Text text_template = With(kInforms, AnyText("template"));
  Setting<std::optional<int64_t>> tokens = With(kInforms, Int("tokens", {1, 1e18}));
  Text contract = With(kInforms, AnyText("contract"));
  SettingKey loaders = Untyped("loaders", FieldType::kList);
  SettingKey estimator = With(kInforms, Untyped("estimator", FieldType::kObject));
  Text format = With(kInforms, Word("format", kRowFormats));
  SettingKey field_names = With(kInforms, Untyped("fields", FieldType::kTextMap));
  Setting<bool> train_on_inputs = Switch("train_on_inputs");
  SettingKey datasets = Untyped("datasets", FieldType::kList);
  Setting<std::optional<int64_t>> max_samples = Int("max_samples", {1, 1e15});
  Setting<double> val_set_size = With(kInforms, Number("val_set_size", {0, 1e15}, 0));
  SettingKey chat_template_kwargs =
      With(kInforms, Untyped("chat_template_kwargs", FieldType::kObject));
  SettingKey preparation = With(kInforms, Untyped("preparation", FieldType::kObject));
  Text note = With(kInforms, AnyText("note"));
};

struct ClusterSettings : Section {
  Text gpu = With(kBearsOnResults, AnyText("gpu"));
  Setting<std::optional<int64_t>> gpus = With(kBearsOnResults, Int("gpus", {0, 1 << 20}));
  Setting<std::optional<int64_t>> nodes = With(kBearsOnResults, Int("nodes", {1, 100000}));
  Text image = AnyText("image");
  Texts command = AnyTexts("command");
  Setting<std::optional<int64_t>> gpu_memory_bytes =
      With(kBearsOnResults, Int("gpu_memory_bytes", {1, 1e15}));
  Setting<std::optional<double>> usd_per_gpu_hour =
      With(kBearsOnResults, Number("usd_per_gpu_hour", {0, 1e6}));
  Setting<std::optional<double>> network_gbit_per_node =
      With(kBearsOnEstimate, Number("network_gbit_per_node", {0.01, 1e7}));
  Setting<std::optional<double>> failures_per_gpu_year =
      With(kBearsOnEstimate, Number("failures_per_gpu_year", {0, 1e4}));
  Setting<double> restart_seconds =
      With(kBearsOnEstimate, Number("restart_seconds", {0, 1e7}, 600));
  SettingKey env = Untyped("env", FieldType::kTextMap);
  Texts secrets = With(kForKubernetes, AnyTexts("secrets"));
  SettingKey volumes = Untyped("volumes", FieldType::kList);
  SettingKey resources = Untyped("resources", FieldType::kTextMap);
  Text name_space = With(kForKubernetes, AnyText("namespace"));
  Text queue = With(kForKubernetes, AnyText("queue"));
  Text priority_class = With(kForKubernetes, AnyText("priority_class"));
  Text service_account = With(kForKubernetes, AnyText("service_account"));
  Text image_pull_policy =
      With(kForKubernetes, Word("image_pull_policy", "Always IfNotPresent Never"));
  Texts image_pull_secrets = With(kForKubernetes, AnyTexts("image_pull_secrets"));
  SettingKey node_selector = With(kForKubernetes, Untyped("node_selector", FieldType::kTextMap));
  SettingKey tolerations = With(kForKubernetes, Untyped("tolerations", FieldType::kList));
  SettingKey affinity = With(kForKubernetes, Untyped("affinity", FieldType::kObject));
  Setting<int64_t> retries = Int("retries", {0, 1000000}, 3);
  SettingKey slurm = Untyped("slurm", FieldType::kObject);
};

struct EvalSettings : Section {
  Texts checkpoints = AnyTexts("checkpoints");
  Texts tasks = AnyTexts("tasks");
  Text mode = Word("mode", "specific latest all");
  Text output_dir = With(kDestination, AnyText("output_dir"));
  Setting<std::optional<int64_t>> batch_size = Int("batch_size", kSizes);
  Text split = AnyText("split");
  Setting<std::optional<int64_t>> num_examples = Int("num_examples", {1, 1e15});
  Setting<std::optional<int64_t>> max_input_tokens = Int("max_input_tokens", kSizes);
  Setting<std::optional<int64_t>> max_new_tokens = Int("max_new_tokens", kSizes);
  Setting<std::optional<int64_t>> beams = Int("beams", {1, 1 << 16});
  Text restore_dtype = Word("restore_dtype", "float32 bfloat16 float16");
  SettingKey assignment_map = Untyped("assignment_map", FieldType::kList);
  Setting<bool> fallback_to_scratch = Switch("fallback_to_scratch");
  Setting<std::optional<int64_t>> extra_ids = Int("extra_ids", {0, 1 << 20});
  Setting<double> z_loss = Number("z_loss", {-HUGE_VAL, HUGE_VAL}, 0);
  Setting<double> label_smoothing = Number("label_smoothing", {0, 1}, 0);
  SettingKey loss_normalizing_factor = Untyped("loss_normalizing_factor", FieldType::kAny);
};

struct DebugSettings : Section {
  Text path = With(kDestination, AnyText("path"));
  Text tensorboard_path = With(kDestination, AnyText("tensorboard_path"));
  SettingKey hook = Untyped("hook", FieldType::kObject);
};

// The config that a job was decoded from. These are not settings, and are not checked.
struct SourceKeys : Section {
  Text dialect = AnyText("dialect");
  Text file = AnyText("file");
  SettingKey config = Untyped("config", FieldType::kObject);
  SettingKey files = Untyped("files", FieldType::kObject);    // Side files, by the config's names.
  SettingKey launch = Untyped("launch", FieldType::kObject);  // What a launch line adds to it.
};

extern const ModelSettings kModel;
extern const TrainSettings kTrain;
extern const DataSettings kData;
extern const ClusterSettings kCluster;
extern const EvalSettings kEval;
extern const DebugSettings kDebug;
extern const SourceKeys kSource;

// All of those but the last.
std::span<const Section* const> SettingSections();

// Those of the settings with this flag: "train.output_dir".
std::vector<std::string> PathsWith(SettingFlags flag);

FieldTable TopLevelFields();
FieldTable VolumeFields();  // Of an entry of cluster.volumes.
FieldTable SlurmFields();
FieldTable DataSetFields();  // Of an entry of data.datasets.

}  // namespace trainyard
