# shellcheck shell=bash
# shellcheck source=tests/support/eval.sh
source "$ROOT/tests/support/eval.sh"

test_a_trained_run_climbs_and_its_best_is_the_last() {
  exits 0 eval-ckpt --mode all --task "$RUN/dates.yaml" --best loss "$RUN/output"
  equal "$(column .step)" "300 600 900"
  equal "$(jq -s '[.[].metrics.accuracy | values] | . == sort and .[0] < .[2]' out)" true
  equal "$(column '[.step, .metric] | @csv' best)" '900,"loss"'
  exits 0 eval-ckpt --mode all "${TASK[@]}" --best loss:max "$RUN/output"
  equal "$(column .step best)" 300
  exits 0 eval-ckpt --mode all --task "$RUN/dates.yaml" --format table "$RUN/output"
  holds out "± " "checkpoint-900  ← accuracy"
  exits 2 eval-ckpt --mode latest "${TASK[@]}" --best los "$RUN/output"
  complains '"los" is not one of accuracy, loss'
}

test_data_and_metrics_need_no_task_file() {
  printf 'inputs;targets\r\n3 March 1995;1995-03-03\r\n4 May 2001;no\r\n' >two.csv
  exits 0 eval-ckpt --data two.csv --metrics accuracy --examples "$RUN/output/checkpoint-900"
  equal "$(column .prediction example)" "1995-03-03 2001-05-04"
  equal "$(column '"\(.task) \(.metrics.accuracy) \(.standard_errors.accuracy)"')" "two 50 50"
}

test_stop_and_extract_shape_the_answer() {
  echo '{"inputs": "3 March 1995", "targets": "99"}' >one.jsonl
  printf '%s\n' 'data: one.jsonl' 'stop: ["-03"]' "extract: '1(\\d\\d)'" >year.yaml
  exits 0 eval-ckpt --task year.yaml --examples "$RUN/output/checkpoint-900"
  equal "$(column '"\(.output) \(.prediction)"' example) $(column .metrics.accuracy)" "1995 99 100"
}

test_threads_and_batches_change_no_bit() {
  for options in "--type score" "--beams 3" "--temperature 2 --seed 5" "--precision int8 --beams 2"; do
    read -r -a words <<<"$options"
    for layout in 1:1 3:7; do
      eval-ckpt "${TASK[@]}" "${words[@]}" --examples --threads "${layout%:*}" --batch-size "${layout#*:}" \
        "$RUN/output/checkpoint-300" | jq -c 'del(.seconds)' >"$layout"
    done
    holds 1:1 '"score":-'
    cmp 1:1 3:7
  done
}

test_narrow_precisions_stay_close_and_are_recorded() {
  exits 0 eval-ckpt "${TASK[@]}" "$RUN/output/checkpoint-300"
  exact=$(column .metrics.loss)
  for option in precision=bf16 precision=int8 restore-dtype=bfloat16; do
    exits 0 eval-ckpt "${TASK[@]}" "--$option" --output-dir evals "$RUN/output/checkpoint-300"
    near "$(column .metrics.loss)" "$exact" 0.01
    [ "$(column .metrics.loss)" != "$exact" ] || fail "--$option changed nothing"
    equal "$(column .cached)" false
  done
  equal "$(jq -r .restore_dtype evals/eval-config.json) $(column .precision)" "bfloat16 float32"
}

test_records_on_standard_input_select_checkpoints() {
  read-tensors checkpoints "$RUN/output" | jq -c 'select(.step > 300)' >picked
  exits 0 eval-ckpt "${TASK[@]}" <picked
  equal "$(column .step)" "600 900"
  (cd "$RUN" && decode-config job.yaml | eval-ckpt --num-examples 5) >out
  equal "$(column '"\(.job):\(.step)"')" "dates:300 dates:600 dates:900"
}

test_a_result_is_made_once_for_the_same_weights_and_task() {
  copy_run 'my run'
  line=(eval-ckpt --mode all --output-dir evals --examples "${TASK[@]}")
  "${line[@]}" 'my run' | jq -c 'del(.cached, .checkpoint)' >first
  exits 0 "${line[@]}" './my run/../my run'
  equal "$(column .cached)" "true true true"
  jq -c 'del(.cached, .checkpoint)' out | cmp - first
  exits 0 "${line[@]}" --max-new-tokens 3 'my run/checkpoint-600'
  equal "$(column .cached)" false
  cp 'my run/checkpoint-300/model.safetensors' 'my run/checkpoint-900/'
  exits 0 "${line[@]}" 'my run'
  equal "$(column .cached)" "true true false"
  jq -c 'select(.kind == "metrics") | {step} + .metrics' out | cmp - <(jq -c . evals/inference_eval/dates-metrics.jsonl)
}

test_the_output_folder_has_the_files_of_t5x() {
  copy_run
  exits 0 eval-ckpt --mode all --output-dir evals --training-eval "${TASK[@]}" run
  equal "$(cat evals/eval.dates.ckpt)" $'run/checkpoint-300\nrun/checkpoint-600\nrun/checkpoint-900'
  holds evals/model-info.txt "Variable shared.weight" "shape (112, 40)" "Total number of parameters: "
  equal "$(head -n 1 evals/inference_eval/dates-000900.jsonl | jq -c '{keys: keys_unsorted, keeps_row: (.input.iso == .target), last_id: (.input.inputs[-1])}')" \
    '{"keys":["input","target","output","prediction"],"keeps_row":true,"last_id":1}'
  near "$(read-tensors values --name eval/loss --step 600 evals/inference_eval | jq .value)" \
    "$(column 'select(.step == 600).metrics.loss')" 1e-6
  equal "$(read-tensors values --name '^z_loss$' evals/training_eval | jq .step | xargs)" "300 600 900"
}

test_what_t5x_evaluated_is_skipped_and_joins_the_curve() {
  copy_run
  mkdir -p evals/inference_eval
  printf '/old/checkpoint_100\n/old/checkpoint_300' >evals/eval.dates.ckpt
  printf '{"step": %s, "accuracy": 1.5}\n' 100 300 >evals/inference_eval/dates-metrics.jsonl
  exits 0 eval-ckpt --mode all --output-dir evals "${TASK[@]}" run
  equal "$(column .cached) $(column 'select(.cached).metrics.accuracy')" "true false false 1.5"
  equal "$(jq .step evals/inference_eval/dates-metrics.jsonl | xargs)" "100 300 600 900"
}

test_shards_share_one_output_folder() {
  copy_run
  for step in 1 2 3 4; do cp -r run/checkpoint-300 "run/checkpoint-$step"; done
  for index in 0 1 2; do
    JOB_COMPLETION_INDEX=$index eval-ckpt --mode all --shard auto/3 --threads 1 --output-dir evals "${TASK[@]}" run >"shard$index" &
  done
  wait
  equal "$(jq .step shard0 | xargs), $(jq .step shard1 | xargs), $(jq .step shard2 | xargs)" "1 4 900, 2 300, 3 600"
  equal "$(jq .step evals/inference_eval/dates-metrics.jsonl | xargs)" "1 2 3 4 300 600 900"
  exits 2 eval-ckpt --shard 3/3 "${TASK[@]}" run
}

test_watching_waits_for_whole_checkpoints_and_ends_with_the_run() {
  mkdir -p run/checkpoint-600
  cp -r "$RUN/output/"{spiece.model,checkpoint-300} run
  cp "$RUN/output/checkpoint-600/config.json" run/checkpoint-600
  head -c 9000 "$RUN/output/checkpoint-600/model.safetensors" >run/checkpoint-600/model.safetensors
  eval-ckpt --watch --idle-timeout 60 "${TASK[@]}" run >out 2>err &
  await test -s out
  cp "$RUN/output/checkpoint-600/model.safetensors" run/checkpoint-600
  echo '{"global_step": 600, "max_steps": 600}' >run/trainer_state.json
  wait $!
  equal "$(column .step)$(cat err)" "300 600"
  exits 1 eval-ckpt --watch --idle-timeout 0 "${TASK[@]}" nothing-yet
  complains "nothing-yet: holds no checkpoint"
}

test_a_bad_checkpoint_costs_only_itself() {
  copy_run
  cp -r run/checkpoint-300 run/checkpoint-400
  truncate -s 20000 run/checkpoint-300/model.safetensors
  exits 1 eval-ckpt --mode all "${TASK[@]}" run
  complains run/checkpoint-300/model.safetensors "cut short"
  equal "$(column .step)" "400 600 900"
  echo 'version https://git-lfs.github.com/spec/v1' >run/checkpoint-400/model.safetensors
  exits 1 eval-ckpt "${TASK[@]}" run/checkpoint-400 run/checkpoint-600
  complains "Git LFS pointer"
  equal "$(column .step)" 600
  exits 1 eval-ckpt "${TASK[@]}" no-such-run
  complains "no-such-run: no such file"
}

test_a_special_token_that_the_model_lacks_costs_only_texts_that_have_it() {
  jq -n '{model: {type: "BPE", merges: [], vocab: ([range(112) | {key: ([. + 9] | implode), value: .}] | from_entries)},
    added_tokens: [{id: 112, content: "<spare>", special: true}]}' >more.json
  jq '.added_tokens = []' more.json >exact.json
  line=(eval-ckpt --data d.jsonl --metrics loss "$RUN/output/checkpoint-300" --tokenizer)
  echo '{"inputs":"1","targets":"2"}' >d.jsonl
  plain=$("${line[@]}" exact.json | jq -e .metrics.loss)
  equal "$("${line[@]}" more.json | jq .metrics.loss)" "$plain"
  echo '{"inputs":"1<spare>","targets":"2"}' >d.jsonl
  exits 1 "${line[@]}" more.json
  complains "no row for the token"
}

test_another_models_tokenizer_is_refused() {
  exits 1 eval-ckpt "${TASK[@]}" --tokenizer "$ROOT/testdata/tokenizers/gpt2.json" "$RUN/output/checkpoint-300"
  complains "has 112 tokens and the tokenizer's 421"
}

test_another_program_can_evaluate_under_the_same_ledger() {
  copy_run
  cat >judge <<'SCRIPT'
#!/bin/sh
echo "$1" >>calls
case $1 in *-300) rm -r run/checkpoint-600 ;; esac
printf 'loading {\n{\n  "wer": %s\n}\n' "${1##*-}"
SCRIPT
  chmod +x judge
  exits 1 eval-ckpt --mode all --output-dir evals --best wer run --exec -- ./judge {}
  complains "run/checkpoint-600: was deleted"
  equal "$(column '"\(.task):\(.metrics.wer)"') $(column .step best)" "judge:300 judge:900 300"
  exits 0 eval-ckpt --mode all --output-dir evals run --exec -- ./judge {}
  equal "$(column .cached) $(wc -l <calls)" "true true 2"
  exits 1 eval-ckpt run/checkpoint-300 --exec -- echo finished
  complains 'ends with "finished", not with a JSON object'
}

test_the_example_tasks_read_their_usual_layouts() {
  cp "$ROOT"/testdata/tasks/*.yaml .
  mkdir sst2 squad wmt piqa lambada
  printf 'sentence\tlabel\nfine \t1\n' >sst2/dev.tsv
  echo '{"question": "q", "context": "c", "answers": {"text": ["a", "b"]}}' >squad/validation.jsonl
  echo one | tee wmt/test.en >wmt/test.de
  echo '{"goal": "g", "sol1": "a", "sol2": "b", "label": 0}' >piqa/validation.jsonl
  echo '{"context": "a", "word": "b"}' >lambada/test.jsonl
  echo 'tasks: [sst2, squad, wmt-en-de, piqa, lambada]' >all.yaml
  exits 0 eval-ckpt --task all.yaml "$RUN/output/checkpoint-300"
  equal "$(column '.metrics | keys_unsorted | join(",")')" "accuracy em,f1 bleu accuracy,accuracy_norm accuracy,loss"
}

test_gin_drives_an_evaluation_as_it_does_t5x() {
  mkdir run tasks
  cp -r "$ROOT/testdata/models/t5x" run/checkpoint_7
  cp "$ROOT/testdata/tokenizers/unigram.model" run/sentencepiece.model
  echo "data: $ROOT/testdata/models/data.jsonl" >tasks/mine.yaml
  cat >run/config.gin <<'GIN'
network.T5Config:
  vocab_size = 270
  emb_dim = 12
  mlp_dim = 20
  num_heads = 3
  head_dim = 5
  num_encoder_layers = 2
  num_decoder_layers = 3
  mlp_activations = ('gelu', 'linear')
seqio.SentencePieceVocabulary.sentencepiece_model_file = 'gs://bucket/sentencepiece.model'
GIN
  cat >eval.gin <<'GIN'
CHECKPOINT_PATH = %gin.REQUIRED
evaluate.output_dir = 'evals'
utils.DatasetConfig.mixture_or_task_name = %MIXTURE_OR_TASK_NAME
utils.DatasetConfig.task_feature_lengths = {'inputs': 512, 'targets': 6}
utils.RestoreCheckpointConfig.path = %CHECKPOINT_PATH
GIN
  line=(eval-ckpt --gin_file=eval.gin --gin.CHECKPOINT_PATH="'run'" --task-path tasks --examples)
  decoding() { jq -c '.tasks[0] | {beams, top_k, max_new_tokens}' evals/eval-config.json; }
  mv run/sentencepiece.model .
  exits 1 "${line[@]}" --gin.MIXTURE_OR_TASK_NAME="'mine'"
  holds err "gs://bucket/sentencepiece.model: is not fetched unasked"
  mv sentencepiece.model run
  exits 0 "${line[@]}" --gin.MIXTURE_OR_TASK_NAME="'mine'"
  equal "$(column '"\(.task) \(.step)"') $(decoding)" 'mine 7 {"beams":1,"top_k":null,"max_new_tokens":6}'
  equal "$(column '.score < 0' example)" "true true true"
  holds evals/config.gin "CHECKPOINT_PATH = "
  holds evals/model-info.txt "Variable encoder/layers_0/mlp/wi_0/kernel" "Variable step"
  exits 0 "${line[@]}" --gin.MIXTURE_OR_TASK_NAME="'mine'" --gin_bindings 'decoding.temperature_sample.topk = 40' \
    --gin_bindings 'models.EncoderDecoderModel.decode_fn = @decoding.temperature_sample'
  equal "$(decoding)" '{"beams":null,"top_k":40,"max_new_tokens":6}'
  exits 1 "${line[@]}" --gin.MIXTURE_OR_TASK_NAME="'glue_v002'"
  complains "exists only as Python"
  exits 2 eval-ckpt --fdl_config=base
  complains Fiddle
}

test_a_chat_task_shows_the_prompt_that_the_model_saw() {
  model=(--examples --max-new-tokens 2 --tokenizer "$ROOT/testdata/tokenizers/gpt2.json" "$ROOT/testdata/models/llama3")
  template=(--chat-template "$ROOT/testdata/chat/plain.jinja")
  printf '%s\n' '{"inputs": "a", "targets": "b"}' '{"conversations": [{"from": "human", "value": "c"}, {"from": "gpt", "value": "d"}]}' >rows.jsonl
  printf '%s\n' 'data: rows.jsonl' 'chat: true' 'system: S' 'fewshot: {n: 1}' >chat.yaml
  exits 0 eval-ckpt --task chat.yaml "${template[@]}" "${model[@]}"
  equal "$(column 'select(.index == 1) | .input + .target | gsub("<.endoftext.>"; "/")' example)" \
    "[system] S/ [user] a/ [assistant] b/ [user] c/ [assistant] d"
  exits 1 eval-ckpt --task chat.yaml "${model[@]}"
  complains "has no chat template; name one with --chat-template"

  cp "$ROOT"/testdata/tasks/{gsm8k,mmlu}.yaml .
  mkdir gsm8k mmlu
  echo '{"question": "q", "number": "4"}' >gsm8k/test.jsonl
  for _ in 1 2 3 4 5; do echo '{"question": "q", "choices": [1, 2, 3, 4], "answer": 2}'; done | tee mmlu/dev.jsonl >mmlu/test.jsonl
  exits 0 eval-ckpt --task gsm8k.yaml --task mmlu.yaml --num-examples 1 "${template[@]}" "${model[@]}"
  equal "$(column .target example) $(column '.input | [scan("Answer: C")] | length' example)" "4 C 0 5"
}

test_a_conversation_that_ends_with_no_answer_is_named_as_such() {
  echo '{"messages": [{"role": "user", "content": "a"}, {"role": "bot", "content": "b"}]}' >rows.jsonl
  exits 1 eval-ckpt --data rows.jsonl --chat --chat-template "$ROOT/testdata/chat/plain.jinja" \
    --tokenizer "$ROOT/testdata/tokenizers/gpt2.json" "$ROOT/testdata/models/llama3"
  complains 'the conversation has no answer to score: its last turn has the role "bot"'
}

test_labels_stand_for_choices_even_if_one_is_spelt_alike() {
  echo '{"inputs": "Which blood type?", "choices": ["O", "A", "B", "AB"], "answer": 0}' >blood.jsonl
  printf '%s\n' 'data: blood.jsonl' 'choices: "{choices}"' 'target: "{answer}"' 'labels: [A, B, C, D]' >t.yaml
  exits 0 eval-ckpt --task t.yaml --examples "$RUN/output/checkpoint-900"
  equal "$(column .target example)" O
}

test_a_row_is_not_its_own_worked_example_under_another_spelling() {
  printf '%s\n' inputs,targets a,1 b,2 >d.csv
  printf '%s\n' 'data: d.csv' 'fewshot: {n: 1, data: ./d.csv}' 'type: score' >t.yaml
  exits 0 eval-ckpt --task t.yaml --examples "$RUN/output/checkpoint-900"
  equal "$(column '.input | @json' example)" '"b 2\n\na" "a 1\n\nb"'
}

test_a_header_is_found_under_a_title_and_above_longer_rows() {
  printf '%s\n' 'Eval set, March' inputs,targets a,b c,d >title.csv
  printf '%s\n' inputs,targets a,b, c,d, >commas.csv
  printf '%s\n' inputs 'a, b' 'c, d' >one.tsv
  printf '%s\n' Inputs id,inputs 1,e >named.csv
  for file in title.csv commas.csv one.tsv named.csv; do
    eval-ckpt --data "$file" --target x --type score --examples "$RUN/output/checkpoint-900" >>out
  done
  equal "$(column '.input | @json' example)" '"a" "c" "a" "c" "a, b" "c, d" "e"'
}

test_the_only_split_of_a_folder_is_read_with_a_note() {
  mkdir data
  head -n 2 "$RUN/dates-test.jsonl" >data/train.jsonl
  echo 'import datasets' >data/load.py
  exits 0 eval-ckpt "${TASK[@]}" --data data "$RUN/output/checkpoint-900"
  complains "data: has no split named test, so train is read in its place"
}

test_a_result_removed_from_the_ledger_is_made_again() {
  exits 0 eval-ckpt --mode all "${TASK[@]}" --output-dir evals "$RUN/output"
  rm evals/ledger/results/dates/000000600_*
  exits 0 eval-ckpt --mode all "${TASK[@]}" --output-dir evals "$RUN/output"
  equal "$(column .cached)" "true false true"
}

test_several_runs_are_watched_together() {
  mkdir first second
  cp -r "$RUN/output/checkpoint-300" "$RUN/output/spiece.model" second
  eval-ckpt --watch "${TASK[@]}" --best loss:max first second third >out 2>err &
  await grep -q second/checkpoint-300 out
  holds err "third: does not exist yet; waiting"
  rm -r second/checkpoint-300
  for run in first second third; do
    mkdir -p "$run"
    cp -r "$RUN/output/spiece.model" "$run"
    cp -r "$RUN/output/checkpoint-900" staged && mv staged "$run/checkpoint-900"
    touch "$run/training_job_end.ts"
  done
  wait $!
  equal "$(jq -r .checkpoint out | sort | paste -s -d ' ')" \
    "first/checkpoint-900 second/checkpoint-300 second/checkpoint-300 second/checkpoint-900 third/checkpoint-900"
  holds err "second/checkpoint-300: is the best, but has been deleted"
}

test_sigterm_reaches_another_evaluator() {
  eval-ckpt "$RUN/output/checkpoint-300" --exec -- bash -c \
    'trap "touch told; exit" TERM; touch began; for _ in {1..900}; do sleep 0.1; echo; done' &
  await test -e began
  sleep 0.2
  kill -TERM $!
  await test -e told
}

test_weights_that_the_config_has_no_place_for_are_refused() {
  models=$ROOT/testdata/models
  exits 1 eval-ckpt --data "$models/data.jsonl" --metrics loss --tokenizer "$ROOT/testdata/tokenizers/gpt2.json" \
    --job '{"model": {"config": {"model_type": "llama"}}}' "$models/qwen2"
  complains 'self_attn.k_proj.bias", for which its config has no place'
}

test_sharded_pods_get_every_setting_of_the_job() {
  jq -n --arg run "$RUN" '{cluster: {image: "i"}, eval: {checkpoints: ($run + "/output/checkpoint-300"),
    tasks: ($run + "/dates.yaml"), output_dir: "evals", num_examples: 20, restore_dtype: "bfloat16"}}' >job.json
  mapfile -t line < <(gen-podspec job.json --eval-shards 1 2>/dev/null | jq -r '.spec.template.spec.containers[0].command[]')
  JOB_COMPLETION_INDEX=0 exits 0 "${line[@]}"
  equal "$(column .metrics.loss)" \
    "$(eval-ckpt "${TASK[@]}" --restore-dtype bfloat16 "$RUN/output/checkpoint-300" | jq .metrics.loss)"
}

test_a_run_is_watched_while_its_pipe_stays_open() {
  mkdir run
  mkfifo input
  eval-ckpt --watch "${TASK[@]}" --job '{"eval": {"batch_size": 3}}' <input >out &
  exec 3>input
  echo '{"train": {"output_dir": "run"}}' >&3
  sleep 0.5
  cp -r "$RUN/output" staged && mv -T staged run
  await grep -q checkpoint-900 out
  exec 3>&-
  wait $!
}

test_a_final_model_is_taken_with_a_note_of_its_checkpoints() {
  copy_run
  cp run/checkpoint-900/* run
  exits 0 eval-ckpt "${TASK[@]}" run
  complains "run: taking the final model, not its 3 checkpoints; --mode all takes each"
}

test_the_other_flags_of_t5x_are_accepted() {
  printf '%s\n' '# Few.' --num_examples=3 '' --nologtostderr >flags
  exits 0 eval-ckpt --tfds_data_dir /data --alsologtostderr -v 1 --stderrthreshold=info --jax_platforms=cpu \
    --task "$RUN/dates.yaml" --flagfile flags "$RUN/output/checkpoint-300"
  equal "$(column .examples)" 3
  exits 0 eval-ckpt "$RUN/output/checkpoint-300" --exec -- sh -c 'echo "{\"words\": $#}"' sh -v --logtostderr
  equal "$(column .metrics.words)" 2
  exits 2 eval-ckpt --fdl.model.size=3
  complains Fiddle
  echo --flagfile=flags >flags
  exits 2 eval-ckpt --flagfile=flags
  complains "does flags name itself"
}

test_a_group_of_the_harness_scores_as_our_own_task_does() {
  printf '%s\n' '{"q":"3 May 2001","a":"2001-05-03","b":"1999-01-01","right":0}' \
    '{"q":"9 June 1980","a":"2020-02-02","b":"1980-06-09","right":0}' >rows.jsonl
  echo '{data: rows.jsonl, input: "{q}", choices: ["{a}", "{b}"], target: "{right}"}' >ours.yaml
  mkdir tasks
  cat >tasks/one.yaml <<'YAML'
task: one
dataset_path: json
dataset_kwargs: {data_files: rows.jsonl}
test_split: train
output_type: multiple_choice
doc_to_text: q
doc_to_choice: "{{[a, b]}}"
doc_to_target: right
YAML
  echo '{include: one.yaml, task: other, doc_to_target: 1}' >tasks/other.yaml
  echo '{group: both, task: [one, other], aggregate_metric_list: [{metric: acc}]}' >tasks/both.yaml
  cp -r "$ROOT/testdata/models/llama3" model
  cp "$ROOT/testdata/tokenizers/gpt2.json" model/tokenizer.json
  eval-ckpt --examples --task ours.yaml model >out
  local scores
  scores=$(column '.scores[]' example)
  eval-ckpt --examples --task-path tasks --task one model >out
  equal "$(column '.scores[]' example)" "$scores"
  cp -r model copy
  eval-ckpt --compare --wrong --task tasks/both.yaml model copy >out
  equal "$(column 'select(.task == "both") | .metrics.accuracy + 0')" '50 50'
  equal "$(column 'select(.task == "both") | .paired_examples' comparison)" 4
}

test_generation_config_is_followed_or_named_and_is_part_of_a_result() {
  copy_run
  line=(eval-ckpt "${TASK[@]}" --output-dir evals run/checkpoint-900)
  "${line[@]}" >/dev/null
  echo '{"no_repeat_ngram_size": 1, "do_sample": true}' >run/checkpoint-900/generation_config.json
  exits 0 "${line[@]}"
  equal "$(column '"\(.cached) \(.metrics.accuracy)"')" "false 0" # Each date has two dashes.
  complains "not followed: do_sample;"
}

test_targets_that_the_vocabulary_cannot_write_are_counted() {
  printf '%s\n' '{"inputs": "a", "targets": "1995"}' '{"inputs": "a", "targets": "{1995}"}' \
    '{"inputs": "a", "targets": ["{1}", " 1  2"]}' >rows.jsonl
  exits 0 eval-ckpt --data rows.jsonl --max-new-tokens 2 "$RUN/output/checkpoint-900"
  equal "$(column .unwritable)" 1
  complains "cannot write 1 of 3 targets"
}

test_each_filter_of_a_harness_task_has_its_metrics() {
  echo '{"q":"3 May 2001","a":"it was a fine day"}' >rows.jsonl
  cat >task.yaml <<'YAML'
task: said
dataset_path: json
dataset_kwargs: {data_files: rows.jsonl}
test_split: train
doc_to_text: q
doc_to_target: a
generation_kwargs: {max_gen_toks: 2, temperature: 1}
repeats: 3
metric_list: [{metric: chrf}, {metric: ter}]
filter_list:
  - {name: right, filter: [{function: map, default_value: it was a fine day}, {function: majority_vote}]}
  - {name: wrong, filter: [{function: take_first_k, k: 3}, {function: map, default_value: zzz}]}
YAML
  eval-ckpt --examples --task task.yaml --tokenizer "$ROOT/testdata/tokenizers/gpt2.json" "$ROOT/testdata/models/llama3" >out
  equal "$(column '.metrics | map_values(. + 0) | tojson')" '{"chrf,right":100,"ter,right":0,"chrf,wrong":0,"ter,wrong":100}'
  equal "$(column '.["prediction,wrong"], .right' example)" 'zzz true'
}
