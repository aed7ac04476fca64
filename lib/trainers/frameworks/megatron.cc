// Megatron-LM, whose config is its command line. That also describes the model.

#include "lib/base/numbers.h"
#include "lib/trainers/frameworks/transformers.h"

namespace trainyard {
namespace {

constexpr std::string_view kMegatronTable = R"yaml(
marks: [num_layers+hidden_size+seq_length, num_layers+hidden_size+micro_batch_size]
defaults: {normalization: LayerNorm, position_embedding_type: learned_absolute, make_vocab_size_divisible_by: 128, moe_router_topk: 2,
  optimizer: adam, tensor_model_parallel_size: 1, num_query_groups: 1}
keys:
  model.config.model_type:
    fixed: true
    cases: [[{num_experts: "*", qk_layernorm: true}, qwen3_moe], [{num_experts: "*"}, mixtral], [{swiglu: true, qk_layernorm: true}, qwen3],
      [{swiglu: true, add_qkv_bias: true}, qwen2], [{swiglu: true}, llama], [{position_embedding_type: learned_absolute}, gpt2], [{}, starcoder2]]
  model.config.num_hidden_layers: {key: num_layers}
  model.config.hidden_size: {key: hidden_size}
  model.config.intermediate_size: {key: ffn_hidden_size}
  model.config.num_attention_heads: {key: num_attention_heads}
  model.config.num_key_value_heads: {key: num_query_groups, only: group_query_attention}
  model.config.head_dim: {key: kv_channels}
  model.config.max_position_embeddings: {key: [max_position_embeddings, seq_length]}
  model.config.tie_word_embeddings: {cases: [[{untie_embeddings_and_output_weights: true}, false], [{}, true]]}
  model.config.num_local_experts: {key: num_experts}
  model.config.num_experts_per_tok: {key: moe_router_topk, only: num_experts}
  model.tokenizer: {key: tokenizer_model}
  train.framework: {cases: [[{}, megatron]]}
  train.technique: {cases: [[{}, full]]}
  train.objective: {cases: [[{sft: true}, sft], [{}, pretrain]], fixed: true}
  train.per_device_train_batch_size: {key: micro_batch_size}
  train.global_batch_size: {key: global_batch_size}
  train.sequence_length: {key: seq_length}
  train.sequence_fill: {cases: [[{}, packed]]}
  train.torch_dtype: {cases: [[{bf16: true}, bfloat16], [{fp16: true}, float16], [{}, float32]]}
  train.bf16: {cases: [[{bf16: true}, true], [{}, false]]}
  train.fp16: {cases: [[{fp16: true}, true], [{}, false]]}
  train.gradient_checkpointing:
    cases: [[{recompute_granularity: full}, true], [{recompute_granularity: selective}, true], [{recompute_activations: true}, true], [{}, false]]
    needs: {"true": {recompute_method: uniform, recompute_num_layers: 1}}
  train.checkpointing_mode: {key: recompute_granularity, cases: [[{recompute_activations: true}, selective]], fixed: true}
  train.optim: {key: optimizer, words: {adam: adamw_apex_fused}, fixed: true}
  train.sharding:
    cases: [[{use_torch_fsdp2: true}, full_shard], [{use_megatron_fsdp: true}, full_shard], [{use_distributed_optimizer: true}, zero1], [{}, no_shard]]
  train.cpu_offload: {cases: [[{optimizer_cpu_offload: true}, true]], fixed: true}
  train.loss_kernel: {cases: [[{cross_entropy_loss_fusion: true}, fused], [{}, stock]]}
  train.fp8: {cases: [[{fp8_format: "*"}, true]], fixed: true}
  train.learning_rate: {key: lr}
  train.max_steps: {key: train_iters}
  train.save_steps: {key: save_interval}
  train.output_dir: {key: save}
  train.tensor_parallel_size: {key: tensor_model_parallel_size}
  train.pipeline_parallel_size: {key: pipeline_model_parallel_size}
  train.context_parallel_size: {key: context_parallel_size}
  train.expert_parallel_size: {key: expert_model_parallel_size}
  train.sequence_parallel: {cases: [[{sequence_parallel: true}, true], [{}, false]]}
  train.tensor_parallel_overlap: {cases: [[{tp_comm_overlap: true}, true], [{}, false]]}
  train.expert_tensor_parallel_size: {key: expert_tensor_parallel_size}
  train.expert_capacity_factor: {key: moe_expert_capacity_factor}
  train.virtual_pipeline_size: {key: num_virtual_stages_per_pipeline_rank}
  train.first_stage_layers: {key: decoder_first_pipeline_num_layers}
  train.last_stage_layers: {key: decoder_last_pipeline_num_layers}
  train.embeddings_count_as_layers: {cases: [[{account_for_embedding_in_pipeline_split: true, account_for_loss_in_pipeline_split: true}, true]]}
  train.context_parallel_mode: {key: cp_comm_type, words: {p2p: ring, a2a: all_to_all, allgather: ring, all_gather: ring, a2a+p2p: ring}}
  train.warmup_steps: {key: lr_warmup_iters}
features: [multi_latent_attention, hybrid_override_pattern, hybrid_layer_pattern, moe_shared_expert_intermediate_size, moe_layer_freq, mtp_num_layers,
  use_precision_aware_optimizer, squared_relu, fp4_format, yaml_cfg, use_checkpoint_args, rampup_batch_size, pipeline_model_parallel_layout,
  [{swiglu: true, normalization: LayerNorm}, a gated block with LayerNorm], [{swiglu: null, normalization: RMSNorm}, an ungated block with RMSNorm],
  [{swiglu: true, disable_bias_linear: null}, a gated block with biases], [{swiglu: null, num_experts: "*"}, ungated experts],
  [{vocab_size: null, padded_vocab_size: null}, a vocabulary whose size only the tokenizer knows]]
)yaml";

// The sizes that it works out when they are not given.
absl::Status DecodeMegatron(const DialectInput& input, Json& settings) {
  const auto size = [&](std::string_view key) {
    return std::clamp<int64_t>(IntOr(input.table.Get(input.config, key), 0), 0, 1 << 24);
  };
  Json& model = settings.Slot("model").Slot("config");
  const auto fill = [&](std::string_view key, int64_t value) {
    if (model[key].is_null() && value > 0) model.Set(key, value);
  };
  const int64_t hidden = size("hidden_size"), heads = size("num_attention_heads");
  if (const int64_t ways = size("tensor_model_parallel_size"); ways > 1 && heads % ways != 0)
    return InvalidError("tensor_model_parallel_size: ", ways, " does not divide ", heads, " heads");
  if (const int64_t each = size("num_layers_per_virtual_pipeline_stage"); each > 0) {
    const int64_t places =
        size("num_layers") + (kTrain.embeddings_count_as_layers.In(settings) ? 2 : 0);
    const int64_t stages = std::max<int64_t>(size("pipeline_model_parallel_size"), 1);
    if (places % (stages * each) != 0) {
      return InvalidError("num_layers_per_virtual_pipeline_stage: ", stages,
                          " stages with chunks of ", each, " do not divide ", places, " layers");
    }
    SetPath(settings, kTrain.virtual_pipeline_size.path(),
            std::max<int64_t>(places / stages / each, 1));
  }
  if (input.config["recompute_method"] == "block" &&
      input.config["recompute_granularity"] == "full")
    SetPath(settings, kTrain.recomputed_layers.path(), size("recompute_num_layers"));
  fill("intermediate_size", input.config["swiglu"] == true ? 8 * hidden / 3 / 64 * 64 : 4 * hidden);
  fill("num_key_value_heads", heads);
  fill("head_dim", heads > 0 ? hidden / heads : 0);
  const int64_t step = std::max<int64_t>(
      size("make_vocab_size_divisible_by") * size("tensor_model_parallel_size"), 1);
  fill("vocab_size", size("padded_vocab_size"));
  fill("vocab_size", CeilDiv(size("vocab_size"), step) * step);
  if (size("num_experts") == 0) return absl::OkStatus();
  const Json width = size("moe_ffn_hidden_size") > 0 ? Json(size("moe_ffn_hidden_size"))
                                                     : model["intermediate_size"];
  model.Set(model["model_type"] == "mixtral" ? "intermediate_size" : "moe_intermediate_size",
            width);
  return absl::OkStatus();
}

bool MegatronResumes(const Json& config) {
  return !config["load"].is_null() && config["load"] == config["save"];
}

}  // namespace

const Trainer kMegatronLm = {.name = "megatron",
                             .extension = kFlagsExtension,
                             .table = kMegatronTable,
                             .decode = DecodeMegatron,
                             .start = StartByOwnCommand,
                             .resumes = MegatronResumes};

}  // namespace trainyard
