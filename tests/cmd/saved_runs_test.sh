# shellcheck shell=bash
# read-tensors on what trackers and distributed training wrote; scripts/fixtures/saved_runs.py says
# what is in the files.

SAVED=$ROOT/testdata/saved

field() { read-tensors "${@:2}" 2>notes | jq -c -s "map($1)"; }

test_each_tracker_gives_its_curves_by_the_trainers_step() {
  for log in run-abc.wandb mlruns mlflow.db lightning_logs/version_0; do
    equal "$(field '{step, loss: (.value * 60 | round)}' values --name '^loss$' "$SAVED/$log")" \
      '[{"step":10,"loss":6},{"step":20,"loss":3},{"step":30,"loss":2}]'
    equal "$(field '{name, nan, inf}' stats --name 'odd|weights' "$SAVED/$log" | jq -c 'sort_by(.name)')" \
      '[{"name":"odd/inf","nan":0,"inf":1},{"name":"odd/nan","nan":1,"inf":0}]'
  done
}

test_a_resumed_lightning_run_is_one_curve() {
  equal "$(field '{run, step}' values --name loss --step 30: "$SAVED/lightning_logs")" \
    '[{"run":"version_0","step":30},{"run":"version_0","step":40}]'
}

test_a_csv_log_may_be_saved_again_but_a_cell_that_is_no_number_is_named() {
  mkdir run
  printf '"phase";"step";"loss"\nfit;10.0; 2.5\nfit;20.0;1.5 \n' >run/metrics.csv
  equal "$(field '[.name, .step, .value]' values run)" '[["loss",10,2.5],["loss",20,1.5]]'
  printf 'step;loss\n10;2,5\n20;1,5\n' >run/metrics.csv
  exits 1 read-tensors values run
  complains 'metrics.csv:2: loss: "2,5" is not a number'
}

test_a_trackers_file_may_be_cut_but_damage_is_named() {
  head -c -9 "$SAVED/run-abc.wandb" >cut.wandb
  equal "$(field .step values --name '^loss' cut.wandb)" '[10,20,30]'
  printf '!' | dd of=cut.wandb bs=1 seek=9000 conv=notrunc status=none
  exits 1 read-tensors values --name '^loss' cut.wandb
  complains 'checksum is wrong; reading on from byte 32768'
  equal "$(wc -l <out)" 3
  head -c 2000 "$SAVED/mlflow.db" >cut.db
  exits 1 read-tensors values cut.db
  complains cut.db malformed
}

test_a_second_loggers_copy_of_the_curves_is_named_and_not_read() {
  mkdir -p run/wandb/latest-run run/wandb/run-1
  cp "$SAVED/mlflow.db" run
  for folder in run/wandb/*; do cp "$SAVED/run-abc.wandb" "$folder"; done
  equal "$(field .run values --name '^loss' --step 10 run)" '["abc"]'
  equal "$(cat notes)" 'read-tensors: note: run: also holds curves for --source mlflow'
  equal "$(field '.run[:5]' values --name '^loss' --step 10 --source mlflow run)" '["kept-"]'
}

test_shards_are_put_together() {
  local counts='[.value | flatten | . == [range(length)]][0]'
  for folder in dcp ranks dtensors zero1 zero3; do
    equal "$(field "{shape, counts: $counts}" values --name '^[abc]$' "$SAVED/$folder")" \
      '[{"shape":[4,5],"counts":true},{"shape":[2,5,2],"counts":true},{"shape":[3],"counts":true}]'
    equal "$(field .value values --name '^b$' --slice 1,1:5:3,1 "$SAVED/$folder")" '[[13,19]]'
  done
  for folder in zero1 zero3; do
    equal "$(field "{name, shape, counts: $counts}" values --name '..' "$SAVED/$folder")" \
      '[{"name":"buffer","shape":[2],"counts":true},{"name":"frozen","shape":[2,2],"counts":true},{"name":"head.tied","shape":[4,5],"counts":true}]'
  done
}

test_a_missing_rank_is_named() {
  cp -r "$SAVED"/{dcp,ranks,dtensors,zero1,zero3} .
  rm dcp/__1_0.distcp dtensors/*rank_1.pt zero1/*rank_1_*optim* zero3/*rank_1_*model*
  find ranks -name 'shard-00002-*' -delete
  for folder in dcp ranks dtensors zero1 zero3; do
    exits 1 read-tensors stats $folder
    complains 'rank 1' 'is missing'
  done
  exits 1 read-tensors stats dcp/__0_0.distcp
  complains 'name its folder'
  exits 1 read-tensors values --name a dtensors/*rank_0.pt
  complains "only one rank's part, [2, 5]"
}

test_weights_that_stand_still_together_are_one_finding() {
  mkdir -p run/checkpoint-{10,20,30}
  for step in 10 20 30; do cp "$ROOT/testdata/run/output/checkpoint-300/model.safetensors" run/checkpoint-$step; done
  exits 3 read-tensors check run
  equal "$(jq -c -s 'map(select(.advice) | [.rule, .step, ([.also[]?.rule] | unique)])' out)" \
    '[["weight_update_ratio",20,["unchanged_tensor","weight_update_ratio"]]]'
}

test_sharded_and_lightning_checkpoints_are_steps() {
  mkdir -p run/checkpoint-{5,6} lightning
  cp -r "$SAVED/dcp" run/checkpoint-5/pytorch_model_fsdp_0
  cp -r "$SAVED/zero3" run/checkpoint-6/global_step6
  equal "$(field .step checkpoints run)" '[5,6]'
  equal "$(field .status diff --name '^[abc]$' --step 5,6 run)" '["same","same","same"]'
  cp "$ROOT/testdata/tensors/zip.pt" lightning/epoch=9-step=40.ckpt
  equal "$(field .step checkpoints lightning)" '[40]'
}

test_gguf_blocks_are_what_its_own_library_unpacks() {
  read-tensors values "$SAVED/blocks.gguf" >out
  equal "$(jq -s 'group_by(.name | rtrimstr(".want")) | map(select([.[].value | flatten] | transpose |
    all((.[0] - .[1] | fabs) <= 1e-6 * (.[1] | fabs)))) | length' out)" 13
  equal "$(field '.value' values --name Q6_K --slice 1,250:253 "$SAVED/blocks.gguf" | jq '.[0] == .[1]')" true
  head -c -100 "$SAVED/blocks.gguf" >cut.gguf
  exits 1 read-tensors cut.gguf
  complains 'cut short'
}

test_pytorchs_half_precision_events_keep_their_values() {
  equal "$(field .value values "$SAVED/half.tfevents")" '[[0,1,-2.5],[0,1,-2.5]]'
}
