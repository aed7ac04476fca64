# shellcheck shell=bash
# Models and runs in the place of a job. scripts/fixtures/trainer_runs.py has the runs' settings.

test_a_model_is_a_job() {
  cp -r "$ROOT/testdata/models/llama3" "$ROOT/testdata/models/llama3-lora" .
  equal "$(estimate gpt2 Qwen/Qwen3-8B | jq -sc 'map([.name, .estimate.parameters])')" \
    '[["gpt2",124439808],["Qwen3-8B",8190735360]]'
  estimate llama3 llama3/config.json - <"$ROOT/testdata/models/llama3/config.json" >all
  equal "$(jq -sc '[map(.name), (map(.estimate.parameters) | unique | length)]' all)" '[["llama3","llama3","job"],1]'
  equal "$(decode-config llama3-lora | jq -c '.train | [.technique, .lora_r]')" \
    "$(jq -c '["lora", .r]' llama3-lora/adapter_config.json)"
}

test_what_is_no_model_is_not_taken_for_one() {
  mkdir jobs
  exits 1 decode-config jobs/tune
  lacks --fetch err
  exits 1 decode-config gone/tune.yaml
  lacks --fetch err
  exits 1 decode-config jobs
  complains 'no config.json'
  exits 1 estimate Qwen/Qwen3-9B
  complains Qwen/Qwen3-8B --fetch
  HF_HUB_OFFLINE=1 exits 1 estimate Qwen/Qwen3-9B --fetch
  complains HF_HUB_OFFLINE
  echo '{"base_model": "gpt2", "model_type": "AutoModelForCausalLM"}' >config.json
  equal "$(decode-config config.json | jq -r .source.dialect)" axolotl
}

test_a_runs_folder_is_a_job() {
  cp -r "$ROOT"/testdata/trainer-runs/* .
  exits 0 decode-config full
  complains 'does not say cluster.gpu, cluster.gpus'
  equal "$(jq -c '[.name, .model.path, .cluster, (.train | .per_device_train_batch_size, .gradient_accumulation_steps,
    .gradient_checkpointing, .learning_rate, .optim, .torch_dtype, .sequence_length)]' out)" \
    '["full","full",null,2,2,true,0.0003,"adamw_torch_fused","float32",24]'
  exits 0 decode-config full --set gpu=L4 --set gpus=1 --set attn_implementation=sdpa
  lacks note err
  exits 0 decode-config lora
  holds err train.torch_dtype train.trl_version 'logged neither'
  equal "$(jq -c '[.model.path, .measured, (.train | .technique, .lora_r, (.lora_target_modules | sort), .sequence_length)]' out)" \
    '["full",null,"lora",4,["q_proj","v_proj"],16]'
  echo junk >full/training_args.bin
  exits 1 decode-config full
  complains full/training_args.bin
}

test_a_runs_figures_are_learned_from_once_its_gpu_is_known() {
  cp -r "$ROOT/testdata/trainer-runs/full" run
  # Steps of 96 tokens that take 0.5 s, but for a slow start and a restart.
  jq '.log_history[:6] |= map(.train_runtime = [9, 9.5, 10, 7, 7.5, 8][.step - 1])' \
    "$ROOT/testdata/trainer-runs/full/trainer_state.json" >run/trainer_state.json
  echo '{"before_init_mem_gpu": 1000, "init_mem_gpu_alloc_delta": 200, "init_mem_gpu_peaked_delta": 5000,
    "train_mem_gpu_alloc_delta": 30, "train_mem_gpu_peaked_delta": 4}' >run/all_results.json
  equal "$(decode-config run | jq -c '.measured | [.tokens_per_second_per_gpu, .peak_allocated_bytes]')" '[192,1234]'
  exits 1 estimate calibrate run
  holds err 'of no use without cluster.gpu, cluster.gpus'
  equal "$(estimate calibrate run --set gpu=L4 --set gpus=1 | jq -r .kind)" calibration
  # With no clock in the log, the run's mean is left: 24 tokens a sample.
  jq '.log_history |= map(del(.train_runtime))' "$ROOT/testdata/trainer-runs/full/trainer_state.json" >run/trainer_state.json
  near "$(decode-config run | jq .measured.tokens_per_second_per_gpu)" "$(jq '.train_samples_per_second * 24' run/train_results.json)" 0.01
}

test_a_newcomers_slips_get_their_remedy() {
  cp -r "$ROOT/testdata/demo/"{model,sft.yaml} "$ROOT/testdata/tutorial/data" .
  exits 1 bench-loader check data/train.jsonl
  complains 'rows of data' --data
  exits 1 estimate explian sft.yaml
  holds err 'did you mean "explain"?'
  exits 2 estimate sft.yaml --gpu L4
  complains '--set gpu=NAME'
  exits 1 decode-config sft.yaml --sweep learning_rat=1,2
  complains '--sweep learning_rat:' '"learning_rate"'
}
