# shellcheck shell=bash
# The verbs of read-tensors that show runs to a person, and its hook.

SAVED=$ROOT/testdata/saved

field() { read-tensors "${@:2}" 2>notes | jq -c -s "map($1)"; }

# logged FOLDER STEPS FILTER: a trainer_state.json whose entry for step . is FILTER.
logged() {
  mkdir -p "$1"
  jq -c -n "{global_step: $2, max_steps: 1000000, log_history: [range(1; $2 + 1) | {step: .} + ($3)]}" |
    sed 's/"NaN"/NaN/' >new && mv new "$1/trainer_state.json"
}

await() { for _ in $(seq 600); do "$@" && return || sleep 0.05; done && fail "never: $*"; }

test_a_summary_has_the_ends_and_extremes() {
  logged run 5 '{loss: [4, 9, "NaN", 1, 2][. - 1]}'
  equal "$(field 'del(.kind, .path)' summary run)" \
    '[{"name":"loss","points":5,"first":4,"last":2,"min":1,"min_step":4,"max":9,"max_step":2,"not_finite":1}]'
}

test_the_same_curve_is_paired_across_loggers() {
  logged a 3 '{loss: 1, eval_loss: 5, train_loss: 7}'
  logged b 3 '{"train/loss": 3, val_loss: 5, "train/train_loss": 7}'
  equal "$(field '{name_before, name, status}' diff a b)" \
    '[{"name_before":"loss","name":"train/loss","status":"changed"},{"name_before":"train_loss","name":"train/train_loss","status":"same"},{"name_before":"eval_loss","name":"val_loss","status":"same"}]'
  equal "$(read-tensors plot a b | grep -c └)" 3
}

test_settings_are_those_that_differ_and_hold_no_secret() {
  cp -r "$SAVED/lightning_logs/version_0" mine
  exits 0 read-tensors settings "$SAVED/mlflow.db" mine
  complains 'the same settings'
  sed -i 's/0.01/0.5/' mine/hparams.yaml
  equal "$(field '{name, value}' settings --name '^lr' "$SAVED/run-abc.wandb" mine)" \
    '[{"name":"lr","value":0.01},{"name":"lr","value":0.5}]'
  for log in run-abc.wandb mlruns lightning_logs; do
    read-tensors settings "$SAVED/$log" >out
    read-tensors report "$SAVED/$log" >page 2>notes
    holds out hub_token
    lacks not-a-real-one out page
  done
  echo 'words: [--hub_token, Not-a-real-1]' >>mine/hparams.yaml
  equal "$(field .value settings --name words mine)" '[["--hub_token","<secret:HUB_TOKEN>"]]'
  echo 'dtype: !!python/name:torch.half' >>mine/hparams.yaml
  read-tensors settings mine 2>notes || true
  holds notes 'is not plain data; its settings are left out'
  equal "$(field .value settings --name optim "$ROOT/testdata/events")" '["adam"]'
}

test_the_hook_gets_each_finding_and_no_name_becomes_code() {
  # shellcheck disable=SC2016
  logged '$(touch x)' 9 '{loss: (if . < 9 then 1 / . else "NaN" end)}'
  # shellcheck disable=SC2016
  exits 3 read-tensors check ./?\(* --on-finding -- sh -c 'echo "$1" >message; echo "$TRAINYARD_FINDING" >record' sh {}
  # shellcheck disable=SC2016
  equal "$(cat message)" 'exploding_tensor in ./$(touch x), loss, step 9: it is NaN'
  equal "$(cat record)" "$(head -n 1 out)"
  [ ! -e x ]
  exits 3 read-tensors check ./?\(* --on-finding -- false
  complains '--on-finding' false
  exits 0 read-tensors check "$ROOT/testdata/run/output" --on-finding -- touch x
  [ ! -e x ]
}

test_a_terminal_shows_how_a_followed_run_is_going() {
  logged run 10 '{loss: (1 / .)}'
  TERM=xterm script -q -f -e -c 'read-tensors check --follow --idle-timeout 30 run' screen </dev/null >/dev/null &
  await grep -q -s 'run: step 10 of 1,000,000, loss 0.1' screen
  logged run 20 '{loss: (1 / .)}'
  await grep -q -E 'step 20 .*(steps/s|s/step), .* left' screen
  touch run/training_job_end.ts
  wait $!
  holds screen └ passed
}

test_a_followed_plot_is_drawn_again() {
  logged run 10 '{loss: .}'
  read-tensors plot --follow --svg live.svg run &
  await test -s live.svg
  logged run 20 '{loss: ., later: 1}'
  await grep -q later live.svg
  touch run/training_job_end.ts
  wait $!
}

test_a_report_keeps_a_spike_and_names_stay_text() {
  logged '<b>' 6000 '{loss: (if . == 4321 then 77 else 1 + 1 / . end), "</script>": 1}'
  exits 0 read-tensors report -o page.html '<b>'
  lacks '<b>' page.html
  sed -n 's|^<script id="data"[^>]*>\(.*\)</script>$|\1|p' page.html >data.json
  equal "$(jq -c '.charts[1].lines[0] | {thinned: (.steps | length < 2100), peak: .steps[.values | index(77)], marks}' data.json)" \
    '{"thinned":true,"peak":4321,"marks":[{"step":4321,"rule":"loss_spike"}]}'
  equal "$(jq -r '.charts[0].title' data.json)" '</script>'
}

test_a_sweep_differs_only_in_its_rate_and_its_scores_are_no_run() {
  cp -r "$ROOT/testdata/tutorial/"{data,dates.yaml} "$ROOT/testdata/demo/"{model,runs} .
  equal "$(read-tensors settings runs/* | jq -r .name | uniq | xargs)" 'learning_rate output_dir'
  eval-ckpt --task dates.yaml --metrics loss --num-examples 2 --output-dir evals runs >scores 2>notes
  read-tensors report runs/* evals | sed -n 's|^<script id="data"[^>]*>\(.*\)</script>$|\1|p' >data.json
  equal "$(jq -c '[.runs[].label], [.evaluations[0].lines[].label] | sort' data.json | uniq)" '["runs/sft-1e-2","runs/sft-1e-3"]'
  read-tensors report evals >page
  holds page 'dates: loss'
}

test_a_sweeps_folder_stands_for_its_runs() {
  cp -r "$ROOT/testdata/demo/runs" .
  read-tensors summary runs/* >each
  read-tensors summary runs | cmp - each
}
