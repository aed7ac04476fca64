# shellcheck shell=bash
# What we write, each trainer's own parser takes, and resolves to the settings of our record.

# shellcheck source=tests/support/trainers.sh
source "$ROOT/tests/support/trainers.sh"

# takes TRAINER FILE: with the file's text on standard input.
takes() {
  cat >"$2"
  use_trainer "$1"
  python "$ROOT/tests/peers/written_configs.py" "$@" 2>log || fail "$(tail -n 5 log)"
}

test_the_lists_of_keys_are_the_trainers_own() {
  python3 "$ROOT/scripts/fixtures/trainer_keys.py" "$ROOT/build/trainers/wheels" | tr ' ' '\n' >theirs
  tr ' ' '\n' <"$ROOT/lib/trainers/keys.jsonl" | diff - theirs
}

test_trl_takes_what_we_write() {
  takes trl sft.yaml <<<'{model_name_or_path: model, dataset_name: data, output_dir: saves, packing: false}'
}

test_axolotl_takes_what_we_write() {
  takes axolotl a.yml <<<'{base_model: model, datasets: [{path: d.jsonl, type: alpaca}], learning_rate: 0.001, micro_batch_size: 1, gradient_accumulation_steps: 2}'
}

test_llama_factory_takes_what_we_write() {
  takes llama-factory f.yaml <<<'{model_name_or_path: model, stage: sft, finetuning_type: full, dataset: d, output_dir: saves}'
}

test_ms_swift_takes_what_we_write() {
  takes ms-swift s.yaml <<<'{model: model, model_type: llama, template: default, dataset: d.jsonl, tuner_type: full, torch_dtype: bfloat16, max_length: 64}'
}

test_oumi_takes_what_we_write() {
  takes oumi o.yaml <<<'{model: {model_name: model}, training: {trainer_type: TRL_SFT}, data: {train: {datasets: [{dataset_name: text_sft}]}}}'
}

test_automodel_takes_what_we_write() {
  takes automodel n.yaml <<<'{step_scheduler: {global_batch_size: 24}, dataset: {seq_length: 64}, optimizer: {_target_: torch.optim.AdamW, lr: 0.001},
    model: {pretrained_model_name_or_path: model}}'
}

test_fms_hf_tuning_takes_what_we_write() {
  takes fms-hf-tuning c.json <<<'{"model_name_or_path": "model", "training_data_path": "d.jsonl", "output_dir": "saves"}'
}

# weighs TRAINER
weighs() {
  use_trainer "$1"
  python "$ROOT/tests/peers/loaded_weights.py" "$1" >log 2>&1 || fail "$(tail -n 12 log)"
}

test_axolotl_loads_weights_of_the_size_that_we_estimate() {
  weighs axolotl
}

test_llama_factory_loads_weights_of_the_size_that_we_estimate() {
  weighs llama-factory
}
