# shellcheck shell=bash
# decode-config and estimate, as a user runs them.

write_job() {
  cat >tune.yaml <<'YAML'
model: {path: mistralai/Mistral-7B-v0.1}
train:
  technique: lora
  per_device_train_batch_size: 4
  sequence_length: 4096
  gradient_checkpointing: true
  output_dir: /out
cluster: {gpu: A100, gpus: 1}
YAML
}

test_a_record_passes_through_unchanged() {
  write_job
  decode-config tune.yaml >once
  equal "$(jq -c '{kind, version, name}' once)" '{"kind":"job","version":1,"name":"tune"}'
  equal "$(decode-config <once)" "$(cat once)"
  equal "$(estimate tune.yaml)" "$(estimate <once)"
}

test_a_bad_line_costs_only_itself() {
  printf '%s\n' '{"model":{"path":"gpt2"}}' '{"model":' '{"model":{"path":"t5-small"}}' >jobs.jsonl
  exits 1 estimate jobs.jsonl
  complains 'jobs.jsonl:2'
  equal "$(jq -sc 'map(.estimate.parameters)' out)" '[124439808,60506624]'
  exits 1 decode-config gone.yaml
  complains gone.yaml
  exits 2 decode-config </dev/null
  : | exits 0 estimate
  complains 'no job'
}

test_defaults_lie_under_and_changes_on_top() {
  write_job
  echo 'cluster: {gpus: 8, image: team:1, env: {LR: 1e-5, ON: on, N: 010}}' >team.yaml
  exits 0 decode-config tune.yaml --defaults team.yaml --set env.X=1.10 --set output_dir=null
  equal "$(jq -c '{gpus: .cluster.gpus, env: .cluster.env, output_dir: .train.output_dir}' out)" \
    '{"gpus":1,"env":{"LR":"1e-5","ON":"on","N":"010","X":"1.10"},"output_dir":null}'
  exits 1 decode-config tune.yaml --set sequence_lenght=1
  complains 'did you mean "sequence_length"'
  exits 0 decode-config tune.yaml --set train.sequence_lenght=1
  exits 1 decode-config tune.yaml --set train.sequence_lenght=1 --strict
}

test_variables_are_read_in_their_order() {
  write_job
  echo '{"model_name_or_path": "from-path"}' >sft.json
  echo '{"LocalPath": "/tensors"}' >hook.json
  export SFT_TRAINER_CONFIG_JSON_PATH=sft.json SMDEBUG_CONFIG_FILE_PATH=hook.json
  equal "$(decode-config | jq -c '{dialect: .source.dialect, path: .debug.path}')" \
    '{"dialect":"fms-hf-tuning","path":"/tensors"}'
  ESTIMATOR_INPUT_JSON_ENV_VAR=$(decode-config tune.yaml --encode)
  export ESTIMATOR_INPUT_JSON_ENV_VAR
  equal "$(decode-config | jq -r .name)" tune
  equal "$(echo 'name: piped' | decode-config | jq -r .name)" piped
}

test_a_sweep_splits_into_the_trainers_own_files() {
  printf 'base_model: m\nadapter: lora\nlora_r: 8\noutput_dir: out\n' >ax.yml
  exits 0 decode-config ax.yml --sweep lora_r=4,16 --emit source --split configs
  holds configs/ax-16.yaml 'lora_r: 16' 'output_dir: out/ax-16'
  touch -d 2020-01-01 configs/ax-4.yaml
  exits 0 decode-config ax.yml --sweep lora_r=4,16 --emit source --split configs
  equal "$(date -r configs/ax-4.yaml +%Y)" 2020
}

test_gin_flags_give_an_evaluation() {
  cat >eval.gin <<'GIN'
from t5x import utils
PATH = %gin.REQUIRED
evaluate.output_dir = 'evals'
utils.RestoreCheckpointConfig.path = %PATH
utils.DatasetConfig.task_feature_lengths = {'inputs': 64, 'targets': 16}
GIN
  exits 0 decode-config --gin_file=eval.gin "--gin.PATH='run'" --set max_new_tokens=8 --emit source
  mv out back.gin
  equal "$(decode-config back.gin | jq -cS .eval)" \
    '{"checkpoints":["run"],"max_input_tokens":64,"max_new_tokens":8,"mode":"latest","output_dir":"evals"}'
}

test_a_job_that_does_not_fit_gets_remedies_that_do() {
  write_job
  exits 3 estimate tune.yaml --set technique=full --set gpu=L40S --require-fit
  complains 'does not fit'
  estimate tune.yaml --set gradient_checkpointing=false --format table >shown
  holds shown █ '--set gradient_checkpointing=true'
  grep -e '^  --set' shown | sed 's/  (.*//' | while read -r -a changes; do
    estimate tune.yaml --set gradient_checkpointing=false "${changes[@]}" --require-fit >/dev/null
  done
}

test_search_lists_the_cheapest_first() {
  write_job
  echo '[{name: A100, usd_per_gpu_hour: 2}, {name: H100, usd_per_gpu_hour: 200}]' >prices.yaml
  set -- search tune.yaml --gpu-file prices.yaml --set data.tokens=1e9
  exits 0 estimate "$@" --limit 50
  equal "$(jq -sc 'map(.cluster.gpus * .train.per_device_train_batch_size *
    .train.gradient_accumulation_steps) | unique' out)" '[4]'
  equal "$(head -n 1 out | jq -r .cluster.gpu)" A100-SXM4-80GB
  equal "$(estimate "$@" --fastest --limit 1 | jq -c '{gpu: .cluster.gpu, gpus: .cluster.gpus}')" \
    '{"gpu":"H100-SXM-80GB","gpus":4}'
}

test_search_leaves_autocast_off_where_it_is_slower() {
  echo '{model: {path: HuggingFaceTB/SmolLM2-135M}, cluster: {gpu: H100, gpus: 1}, data: {tokens: 1000000},
    train: {technique: lora, torch_dtype: float32, bf16: false, per_device_train_batch_size: 2}}' >job.yaml
  equal "$(estimate search job.yaml --set sequence_length=64 --limit 1 | jq .train.bf16)" false
  equal "$(estimate search job.yaml --set sequence_length=8192 --limit 1 | jq .train.bf16)" true
}

test_the_launchers_files_hold_both_answers() {
  write_job
  ESTIMATOR_MODEL_PATH=$ROOT/testdata/estimate/regression.zip ESTIMATOR_OUTPUT_PATH=answers \
    exits 0 estimate tune.yaml
  equal "$(jq .tps answers/tps_hybrid.json)" "$(jq .estimate.speed.tokens_per_second out)"
  equal "$(jq .tps answers/tps_theory.json)" "$(jq .estimate.answers.theory.tokens_per_second out)"
}

test_a_large_sweep_streams_through() {
  write_job
  local values
  values=$(seq -s, 150)
  equal "$(decode-config tune.yaml --sweep "lora_r=$values" --sweep "max_steps=$values" |
    estimate | awk '{ count++ } END { print count }')" 22500
}

test_a_trainers_word_that_is_unknown_is_not_taken_for_its_default() {
  echo '{base_model: gpt2, adapter: LoRA}' >axolotl.yml
  exits 1 decode-config axolotl.yml
  complains 'axolotl.yml:1: adapter: "LoRA" is not one of lora, qlora'
}

test_only_our_own_settings_are_kept_as_typed() {
  printf '%s\n' 'base_model: gpt2' 'image: {size: 224}' 'ray: {resources: {GPU: 1}}' >axolotl.yml
  equal "$(decode-config axolotl.yml | jq -c '.source.config | {size: .image.size, GPU: .ray.resources.GPU}')" \
    '{"size":224,"GPU":1}'
  printf '%s\n' 'x-common: &common {env: {A: 010}}' 'x-more: {command: &run [run, on]}' \
    'cluster: {<<: *common, command: *run}' >job.yaml
  equal "$(decode-config job.yaml | jq -c '.cluster | {A: .env.A, command}')" '{"A":"010","command":["run","on"]}'
}

test_a_list_of_objects_at_the_margin_is_one_config() {
  printf '%s\n' '{"data": {"loaders": [' '{"name": "a"},' '{"name": "b"}' ']}}' >job.json
  equal "$(decode-config job.json | jq -c '[.data.loaders[].name]')" '["a","b"]'
  printf '%s\n' '{"name": "cut",' '{"name": "b"}' >jobs.json
  exits 1 decode-config jobs.json
  equal "$(jq -r .name out)" b
}

test_a_config_with_a_line_over_the_limit_is_dropped_whole() {
  { printf 'name: a\nmodel: {path: gpt2}\nnote: ' && head -c 17000000 /dev/zero | tr '\0' x; } >jobs.yaml
  printf '\ntrain: {lora_r: 8}\n---\nname: b\n' >>jobs.yaml
  exits 1 decode-config jobs.yaml
  complains "jobs.yaml:3: the line is over the limit"
  equal "$(jq -r .name out)" b
}

test_a_name_or_an_index_cannot_lead_astray() {
  echo '{"name": "../other", "train": {"output_dir": "out"}, "cluster": {"command": ["a"]}}' >job.json
  exits 1 decode-config job.json --sweep lora_r=1
  complains 'name: "../other-1" cannot name a folder inside train.output_dir'
  exits 1 decode-config job.json --set cluster.command.first=b
  complains 'cluster.command is a list, so "first" must be a number'
}

test_a_setting_that_has_no_effect_is_named() {
  printf '%s\n' '{"text": "some words"}' | tee a.jsonl >b.jsonl
  printf '%s\n' 'base_model: gpt2' 'sequence_length: 64' 'dataset_exact_deduplication: true' 'test_datasets: [{path: b.jsonl}]' \
    'datasets: [{path: a.jsonl, type: completion}]' >axolotl.yml
  echo 'train: {gradient_checkpointing: true}' >team.yaml
  exits 0 estimate axolotl.yml --defaults team.yaml
  holds err 'axolotl.yml:2: sequence_length: unknown key; did you mean "sequence_len"?' \
    'train.gradient_checkpointing of --defaults is not used, since axolotl makes it false'
  holds out "dataset_exact_deduplication is not applied"
  exits 1 estimate axolotl.yml --set gpu=T4 --set source.config.bf16=true --require-fit
  holds err "the T4 lacks bfloat16"
  equal "$(decode-config axolotl.yml --set datasets.0.path=b.jsonl | jq -r .data.path)" b.jsonl
}

test_search_counts_the_start_and_the_checkpoints_in_the_price() {
  cp "$ROOT/testdata/examples/"{axolotl.yml,team.yaml} .
  equal "$(estimate search axolotl.yml --defaults team.yaml | jq -s 'map(.estimate.cost.usd) | . == sort')" true
  estimate search axolotl.yml --defaults team.yaml --limit 1 | decode-config --strict >best
  equal "$(jq -c '[.train.sharding, .estimate.fits]' best)" '["no_shard",true]'
}
