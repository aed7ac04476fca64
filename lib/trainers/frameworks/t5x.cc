// T5X's gin files.

#include "lib/json/gin_bindings.h"
#include "lib/trainers/trainer.h"

namespace trainyard {
namespace {

// Keys are "Class.parameter", under any scope.
constexpr std::string_view kT5xTable = R"yaml(
keys:
  model.config.model_type: {cases: [[{}, t5]], only: T5Config}
  model.config.vocab_size: {key: T5Config.vocab_size}
  model.config.d_model: {key: T5Config.emb_dim, only: T5Config}
  model.config.d_kv: {key: T5Config.head_dim, only: T5Config}
  model.config.d_ff: {key: T5Config.mlp_dim, only: T5Config}
  model.config.num_heads: {key: T5Config.num_heads, only: T5Config}
  model.config.num_layers: {key: T5Config.num_encoder_layers, only: T5Config}
  model.config.num_decoder_layers: {key: T5Config.num_decoder_layers, only: T5Config}
  model.config.tie_word_embeddings: {key: T5Config.logits_via_embedding, only: T5Config}
  model.config.feed_forward_proj:
    only: T5Config
    key: T5Config.mlp_activations
    cases: [[{T5Config.mlp_activations: [gelu, linear]}, gated-gelu], [{T5Config.mlp_activations: [relu]}, relu],
      [{T5Config.mlp_activations: [gelu]}, gelu_new], [{T5Config.mlp_activations: [silu, linear]}, gated-silu],
      [{T5Config.mlp_activations: [swish, linear]}, gated-silu], [{T5Config.mlp_activations: [relu, linear]}, gated-relu]]
  model.tokenizer: {key: SentencePieceVocabulary.sentencepiece_model_file}
  train.framework: {cases: [[{}, t5x]], only: train}
  train.max_steps: {key: train.total_steps}
  train.output_dir: {key: train.model_dir}
  train.sequence_length: {key: train/DatasetConfig.task_feature_lengths.inputs, only: train}
  train.target_length: {key: train/DatasetConfig.task_feature_lengths.targets, only: train}
  train.packing: {key: train/DatasetConfig.pack, only: train}
  train.learning_rate: {key: create_learning_rate_scheduler.base_learning_rate}
  train.save_steps: {key: SaveCheckpointConfig.period}
  eval.checkpoints: {key: RestoreCheckpointConfig.path, only: evaluate}
  eval.mode: {key: RestoreCheckpointConfig.mode, only: evaluate}
  eval.restore_dtype: {key: RestoreCheckpointConfig.dtype, only: evaluate}
  eval.assignment_map: {key: RestoreCheckpointConfig.assignment_map, only: evaluate}
  eval.fallback_to_scratch: {key: RestoreCheckpointConfig.fallback_to_scratch, only: evaluate}
  eval.output_dir: {key: evaluate.output_dir}
  eval.tasks: {key: infer_eval/DatasetConfig.mixture_or_task_name}
  eval.split: {key: infer_eval/DatasetConfig.split}
  eval.batch_size: {key: infer_eval/DatasetConfig.batch_size}
  eval.max_input_tokens: {key: infer_eval/DatasetConfig.task_feature_lengths.inputs}
  eval.max_new_tokens: {key: infer_eval/DatasetConfig.task_feature_lengths.targets}
  eval.num_examples: {key: Evaluator.num_examples}
  eval.beams: {key: predict_batch_with_aux.num_decodes}
  eval.extra_ids: {key: SentencePieceVocabulary.extra_ids}
  eval.z_loss: {key: EncoderDecoderModel.z_loss}
  eval.label_smoothing: {key: EncoderDecoderModel.label_smoothing}
  eval.loss_normalizing_factor: {key: EncoderDecoderModel.loss_normalizing_factor}
defaults: {T5Config.emb_dim: 512, T5Config.head_dim: 64, T5Config.mlp_dim: 2048, T5Config.num_heads: 8,
  T5Config.num_encoder_layers: 6, T5Config.num_decoder_layers: 6, T5Config.logits_via_embedding: false,
  T5Config.mlp_activations: [relu], RestoreCheckpointConfig.mode: latest}

)yaml";

// Makes room for a feature length, which may be inside a macro. The table does the writing.
bool EncodeGinSetting(const DialectTable& table, std::string_view path, const Json&, Json& config) {
  const std::string_view key = TextOr(DialectTables()["t5x"]["keys"][path]["key"]);
  if (key.find("task_feature_lengths.") == std::string_view::npos) return false;
  const std::string_view lengths = key.substr(0, key.rfind('.'));
  const absl::StatusOr<Json> resolved = ResolveGinMacros(config);
  if (resolved.ok()) table.Put(config, lengths, table.Get(*resolved, lengths));
  return false;
}

}  // namespace

const Trainer kT5x = {.name = "t5x",
                      .extension = ".gin",
                      .table = kT5xTable,
                      .encode = EncodeGinSetting,
                      .locate = LocateGinKey,
                      .resolve = ResolveGinMacros,
                      .start = StartByOwnCommand,
                      .resumes = AlwaysResumes,
                      .starts_its_processes = true};

}  // namespace trainyard
