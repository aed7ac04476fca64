# shellcheck shell=bash disable=SC2016
# eval-ckpt over a run's life: what it stores is never lost, mixed up or served stale.

# shellcheck source=tests/support/eval.sh
source "$ROOT/tests/support/eval.sh"

CURVE=evals/inference_eval/dates-metrics.jsonl
BY_FILE=(--name t --output-dir evals --exec -- cat {}/score)

# save FOLDER LOSS: a checkpoint of a layout that only another program reads, made in one move.
save() {
  mkdir -p staged/shards "$(dirname "$1")"
  echo "$2" | tee staged/shards/{__0_0.distcp,.metadata} >/dev/null
  echo "{\"loss\": $2}" >staged/score
  echo "{\"global_step\": ${1##*-}, \"max_steps\": 100}" >staged/trainer_state.json
  rm -rf "$1" && mv staged "$1"
}
points() { jq -r '"\(.step):\(.loss)"' "$1" | xargs; }
curves() { column .curve | sed -E 's/[0-9a-f]{10}/ID/g; s/evals.|inference_eval.|-metrics.jsonl//g'; }

test_each_run_of_a_folder_keeps_its_own_curve() {
  save runs/a/checkpoint-1 5 && save runs/a/checkpoint-2 4 && save runs/more/a/checkpoint-1 3
  exits 0 eval-ckpt --mode all runs/a "${BY_FILE[@]}"
  exits 0 eval-ckpt --mode all --best loss runs "${BY_FILE[@]}"
  equal "$(cat err)" ""
  equal "$(curves) $(column .cached) $(column .checkpoint best)" "t t runs/a-ID/t true true false runs/more/a/checkpoint-1"
  equal "$(points evals/inference_eval/t-metrics.jsonl), $(points evals/runs/*/inference_eval/t-metrics.jsonl)" "1:5 2:4, 1:3"
}

test_a_run_is_known_under_another_spelling_and_after_a_move() {
  save old/run/checkpoint-1 5
  (cd old && eval-ckpt run "${BY_FILE[@]}" >/dev/null)
  mv old new && cd new || return
  save run/checkpoint-2 4 && rm -r run/checkpoint-1
  ln -s run link
  for path in run "$PWD/run/" link ./run/../run/checkpoint-2; do
    exits 0 eval-ckpt "$path" "${BY_FILE[@]}"
    equal "$(curves)" t
  done
  mv run first && save run/checkpoint-2 9 && mv run second
  exits 0 eval-ckpt second first "${BY_FILE[@]}"
  equal "$(curves) $(column .cached)" "runs/second-ID/t t false true"
  save run/checkpoint-2 7
  exits 0 eval-ckpt run "${BY_FILE[@]}"
  equal "$(curves) $(points evals/inference_eval/t-metrics.jsonl)" "runs/run-ID/t 1:5 2:4"
}

test_runs_that_start_at_once_do_not_mix() {
  for n in 1 2 3 4; do
    for step in 1 2 3 4; do save "runs/r$n/checkpoint-$step" "$n"; done
  done
  for n in 1 2 3 4; do
    for shard in 0 1; do eval-ckpt --mode all --shard "$shard/2" "runs/r$n" "${BY_FILE[@]}" >/dev/null 2>&1 & done
  done
  wait
  exits 0 eval-ckpt --mode all runs "${BY_FILE[@]}"
  equal "$(jq .cached out | sort -u)" true
  for n in 1 2 3 4; do
    equal "$(points "$(column "select(.step == 1 and .metrics.loss == $n).curve")")" "1:$n 2:$n 3:$n 4:$n"
  done
}

test_splits_and_quick_looks_keep_their_own_curves() {
  head -n 4 "$RUN/dates-test.jsonl" >test.jsonl
  tail -n 4 "$RUN/dates-test.jsonl" >dev.jsonl
  printf '%s\n' 'data: "{split}.jsonl"' 'input: "{written}"' 'target: "{iso}"' 'type: score' >dates.yaml
  line=(eval-ckpt --mode all --task dates.yaml --output-dir evals "$RUN/output")
  exits 0 "${line[@]}"
  cp "$CURVE" before
  for options in "--split dev:dev-" "--num-examples 2:first2-" "--precision int8:int8-" "--data dev.jsonl:dev-"; do
    read -r -a words <<<"${options%:*}"
    exits 0 "${line[@]}" "${words[@]}" --mode latest
    equal "$(curves)" "dates@${options#*:}ID"
    cmp before "$CURVE"
  done
  sed -i 1d test.jsonl
  exits 0 "${line[@]}"
  equal "$(curves) $(column .cached)" "dates dates dates false false false"
}

test_a_result_rests_on_tokens_and_not_on_how_the_tokenizer_is_written() {
  cp "$ROOT/testdata/tokenizers/gpt2.json" t.json
  line=(eval-ckpt --data "$ROOT/testdata/models/data.jsonl" --metrics "loss,accuracy" --max-new-tokens 2
    --tokenizer t.json --output-dir evals "$ROOT/testdata/models/llama3")
  exits 0 "${line[@]}"
  echo >>t.json
  exits 0 "${line[@]}"
  equal "$(column .cached)" true
  jq '.model.merges = []' "$ROOT/testdata/tokenizers/gpt2.json" >t.json
  exits 0 "${line[@]}"
  equal "$(column .cached)" false
}

test_another_programs_result_rests_on_the_files_that_it_names() {
  save run/checkpoint-1 5
  mkdir bin && PATH=$PWD/bin:$PATH
  printf '#!/bin/sh\ncat "${1#*=}"\n' >bin/judge && chmod +x bin/judge
  echo '{"a": 1}' >a.json
  cached() { eval-ckpt --output-dir evals run --exec -- "$@" 2>>err | jq .cached; }
  direct() { cached judge --from=a.json {} --hub-token s3cr3tvalue; }
  equal "$(direct) $(direct)" "false true"
  for file in bin/judge a.json run/checkpoint-1/config.json run/checkpoint-1/shards/__0_0.distcp; do
    echo >>"$file"
    equal "$file $(direct) $(direct)" "$file false true"
  done
  echo x | tee run/checkpoint-1/{optimizer.pt,results.json} >/dev/null
  equal "$(direct)" true
  scripted() { cached sh -c 'echo >>calls; cat a.json | tail -n 9'; }
  equal "$(scripted) $(scripted) $(echo >>a.json && scripted)" "false true false"
  exits 1 grep -r s3cr3tvalue evals err
}

test_a_name_is_never_shell_code_and_a_helper_is_not_waited_for() {
  save 'x;touch ran;y/checkpoint-1' 5
  exits 0 eval-ckpt 'x;touch ran;y' --exec -- sh -c 'cat "$1/score"; sleep 900 2>&- & echo $! >helper' sh {}
  kill "$(cat helper)"
  equal "$(column .metrics.loss)" 5
  exits 2 eval-ckpt 'x;touch ran;y' --exec -- sh -c 'cat<{}/score'
  holds err "no {} there stands for the checkpoint"
  [ ! -e ran ]
}

test_the_final_model_is_a_checkpoint_at_its_true_step() {
  copy_run run
  mv run/checkpoint-900/* run && rmdir run/checkpoint-900
  steps() { eval-ckpt "${TASK[@]}" --output-dir evals "$@" run 2>err | jq -r '"\(.checkpoint[-3:]):\(.step)"' | xargs; }
  equal "$(steps --mode all), $(steps --mode latest), $(steps)" "300:300 600:600 run:900, run:900, run:900"
  equal "$(jq .step "$CURVE" | xargs)" "300 600 900"
  head -c 64 /dev/zero | tr '\0' '\377' | dd of=run/model.safetensors bs=1 seek=333664 conv=notrunc status=none
  exits 3 read-tensors check --rule exploding_tensor run
  equal "$(column .step finding)" 900
  cp run/checkpoint-300/model.safetensors run
  echo '{"global_step": 900, "best_model_checkpoint": "/elsewhere/checkpoint-300"}' >run/trainer_state.json
  equal "$(steps --mode all), $(steps)" "300:300 600:600, run:300"
  rm run/trainer_state.json
  equal "$(steps --mode all) $(jq .step "$CURVE" | xargs)" "300:300 600:600 run:null 300 600 900"
}

test_the_best_may_have_been_deleted() {
  save run/checkpoint-1 3 && save run/checkpoint-2 4
  printf '#!/bin/sh\ncat "$1/score"\n' >judge && chmod +x judge
  line=(eval-ckpt --mode all --best loss --output-dir evals run --exec -- ./judge {})
  exits 0 "${line[@]}"
  rm -r run/checkpoint-1
  exits 0 "${line[@]}"
  complains "run/checkpoint-1: is the best, but has been deleted"
  equal "$(column .step) $(column '"\(.step) \(.deleted)"' best)" "2 1 true"
  echo '# Corrected.' >>judge
  exits 0 "${line[@]}"
  complains "measured in another way"
  equal "$(column .step best)" 2
}

test_watching_scores_a_step_again_when_it_is_saved_again() {
  save run/checkpoint-1 1 && save run/checkpoint-2 5
  eval-ckpt --watch --best loss run "${BY_FILE[@]}" >out &
  await grep -q '"loss":5' out
  save run/checkpoint-1 9
  await grep -q '"loss":9' out
  save run/checkpoint-100 7
  wait $!
  equal "$(points evals/inference_eval/t-metrics.jsonl) $(column .step best)" "1:9 2:5 100:7 2"
}

test_watching_waits_for_the_tokenizer_and_the_template() {
  mkdir -p run/checkpoint-2
  cp -r "$ROOT/testdata/models/llama3" run/checkpoint-1
  cp "$ROOT/testdata/tokenizers/gpt2.json" run/checkpoint-1/tokenizer.json
  cp "$ROOT/testdata/chat/plain.jinja" run/checkpoint-1/chat_template.jinja
  cp "$ROOT"/testdata/models/llama3/* run/checkpoint-2
  eval-ckpt --watch --chat --data "$ROOT/testdata/models/data.jsonl" --metrics loss run >out 2>err &
  await test -s out
  cp run/checkpoint-1/tokenizer.json run/checkpoint-2
  sleep 1.2
  cp run/checkpoint-1/chat_template.jinja run/checkpoint-2
  await grep -q checkpoint-2 out
  touch run/training_job_end.ts
  wait $!
  equal "$(column .step)" "1 2"
}

test_watching_follows_a_finished_run_only_if_it_is_extended() {
  save run/checkpoint-100 2
  touch -d '2 days ago' run/checkpoint-100/*
  exits 0 timeout 60 eval-ckpt --watch run "${BY_FILE[@]}"
  rm out
  eval-ckpt --watch --idle-timeout 900 run "${BY_FILE[@]}" >out &
  await test -s out
  cp "$RUN"/output/events.* run
  save run/checkpoint-200 1
  await grep -q '"step":200' out
  kill $! && wait $!
  rm -r out run/checkpoint-200
  eval-ckpt --watch run "${BY_FILE[@]}" >out &
  await test -s out
  save run/checkpoint-1000 1
  wait $!
  equal "$(column .step)" "100 1000"
}

# finish STEP LOSS: the final model, in the run's own folder.
finish() {
  echo "{\"loss\": $2}" >run/score
  cp "$RUN/output/checkpoint-$1"/{config.json,model.safetensors} run
}

test_watching_waits_for_a_final_model_that_follows_the_final_state() {
  save run/checkpoint-1 5
  echo '{"global_step": 300, "max_steps": 300}' >run/trainer_state.json
  eval-ckpt --watch --best loss run "${BY_FILE[@]}" >out &
  await test -s out
  finish 300 1
  wait $!
  equal "$(column .step) $(column .step best)" "1 300 300"
}

test_the_best_may_be_a_final_model_that_was_saved_over() {
  save run/checkpoint-1 5
  for end in 300:1 600:3; do
    finish "${end%:*}" "${end#*:}"
    echo "{\"global_step\": ${end%:*}}" >run/trainer_state.json
    exits 0 eval-ckpt --mode all --best loss run "${BY_FILE[@]}"
  done
  complains "run: an earlier final model there is the best"
  equal "$(column .step) $(column '"\(.step) \(.deleted)"' best)" "1 600 300 true"
}

test_a_sharded_checkpoint_is_whole_once_it_has_its_last_file() {
  save run/checkpoint-1 5
  mkdir -p run/checkpoint-2/pytorch_model_fsdp_0 run/checkpoint-3/global_step3
  echo x | tee run/checkpoint-2/pytorch_model_fsdp_0/__0_0.distcp \
    run/checkpoint-3/global_step3/mp_rank_00_model_states.pt >/dev/null
  line=(--exec -- echo '{"a": 1}')
  exits 0 eval-ckpt --mode all run "${line[@]}"
  equal "$(column .step)" 1
  exits 1 eval-ckpt run/checkpoint-2 "${line[@]}"
  complains "not yet their .metadata"
  echo x >run/checkpoint-2/pytorch_model_fsdp_0/.metadata
  printf global_step3 >run/checkpoint-3/latest
  exits 0 eval-ckpt --mode all run "${line[@]}"
  equal "$(column .step)" "1 2 3"
  exits 0 eval-ckpt run/checkpoint-3 "${line[@]}"
  equal "$(column .checkpoint)" run/checkpoint-3
}

test_steps_may_be_named_as_other_trainers_name_them() {
  for name in global_step iter_00000 step_; do
    mkdir -p "$name/$name"{10,20}
    echo x | tee "$name/$name"{10,20}/weights.pt >/dev/null
    exits 0 eval-ckpt --mode all "$name" --exec -- echo '{"a": 1}'
    equal "$(column .step)" "10 20"
  done
  printf global_step10 >global_step/latest
  echo 10 >iter_00000/latest_checkpointed_iteration.txt
  exits 0 eval-ckpt global_step iter_00000 --exec -- echo '{"a": 1}'
  equal "$(column .step)" "10 10"
}

# Release 0.1 made this key from the words "sh k.sh {}" and the weights of step 300.
stored_by_release_1() {
  mkdir -p run evals/ledger/results/sh && cp -r "$RUN/output/checkpoint-300" run
  echo "echo '{\"a\": 1}'" >k.sh
  echo '{"version":1,"checkpoint":"run/checkpoint-300","summary":{"metrics":{"a":1}}}' \
    >"evals/ledger/results/sh/000000300_$(date +%s%N)_ec758e7d4fdaff53.jsonl"
}

test_a_result_of_version_1_is_made_again_after_an_older_file_is_moved_over_its_script() {
  echo "echo '{\"a\": 2}'" >older.sh
  stored_by_release_1
  exits 0 eval-ckpt --output-dir evals run --exec -- sh k.sh {}
  equal "$(column .cached)" true
  rm -r evals && stored_by_release_1
  sleep 0.05 && mv older.sh k.sh
  exits 0 eval-ckpt --output-dir evals run --exec -- sh k.sh {}
  equal "$(column .cached) $(column .metrics.a)" "false 2"
}

test_another_command_does_not_take_a_curve_of_version_1() {
  stored_by_release_1
  mv run/checkpoint-300 run/checkpoint-600
  exits 0 eval-ckpt --output-dir evals run --exec -- sh k.sh {} --other
  equal "$(curves)" sh@ID
}

test_a_folder_of_runs_is_watched_for_new_ones() {
  save runs/a/checkpoint-1 1
  cp -r "$RUN/output/checkpoint-300" runs/base
  echo '{"loss": 9}' >runs/base/score
  eval-ckpt --watch runs "${BY_FILE[@]}" >out 2>err &
  await grep -q runs/base out
  save runs/b/checkpoint-100 2
  await grep -q runs/b/ out
  save runs/a/checkpoint-100 3
  wait $!
  equal "$(column .metrics.loss)" "1 9 2 3"
}

test_weights_saved_again_during_their_evaluation_get_a_new_one() {
  copy_run run
  touch run/training_job_end.ts
  exits 0 eval-ckpt --watch --mode latest --output-dir evals run --exec -- sh -c \
    'n=2; [ -e again ] || { n=1; touch again; echo >>"$1/model.safetensors"; truncate -s -1 "$1/model.safetensors"; }; echo "{\"n\": $n}"' sh {}
  equal "$(column .metrics.n)" 2
}

test_a_signal_with_work_left_is_a_failure() {
  for step in 1 2 3; do save "run/checkpoint-$step" "$step"; done
  exits 1 eval-ckpt --watch --best loss -o results run --exec -- sh -c 'kill $PPID; cat "$1/score"' sh {}
  complains "interrupted with 2 checkpoints not evaluated"
  equal "$(jq -r .kind results.failed)" metrics
  [ ! -e results ]
}

test_a_point_that_a_kill_left_without_its_events_is_not_taken_for_t5xs() {
  line=(eval-ckpt --task "$ROOT/testdata/run/dates.yaml" --num-examples 2 --output-dir evals
    "$ROOT/testdata/run/output/checkpoint-300")
  exits 0 "${line[@]}"
  find evals -name '*tfevents*' -delete
  exits 0 "${line[@]}"
  equal "$(find evals/ledger/results -name '*.jsonl' | wc -l)" 1
}

test_what_a_kill_leaves_is_cleared_and_what_is_in_use_is_not() {
  save run/checkpoint-1 1
  staged() { find evals -name '.trainyard-*' | wc -l; }
  mkdir evals
  eval-ckpt --watch -o evals/live run --exec -- sh -c 'touch began; cat "$1/score"' sh {} &
  await test -e began
  exits 0 eval-ckpt run "${BY_FILE[@]}"
  equal "$(staged)" 1
  kill -KILL $!
  wait $! || true
  exits 0 eval-ckpt run "${BY_FILE[@]}"
  equal "$(staged)" 0
}
