# shellcheck shell=bash
# eval-ckpt gives transformers' and PEFT's answers, on wider models than those of testdata.

# shellcheck source=tests/support/trainers.sh
source "$ROOT/tests/support/trainers.sh"
# shellcheck source=tests/support/eval.sh
source "$ROOT/tests/support/eval.sh"

test_every_family_and_adapter_scores_and_writes_as_transformers_does() {
  use_trainer trl
  local here=$PWD seed known model base
  for seed in 1 2; do
    (cd "$ROOT" && python scripts/fixtures/families_fixture.py "$here/made" $seed) 2>log || fail "$(tail -n 5 log)"
    while read -r known; do
      model=made/$(jq -r .model <<<"$known") base=made/$(jq -r '.base // .model' <<<"$known")
      scores_are "$known" --base-model "$base" "$model"
      exits 0 eval-ckpt "${FAMILY_ROWS[@]}" --max-new-tokens 20 --base-model "$base" "$model"
      equal "$(jq -c 'select(.kind == "example").prediction | gsub("^\\s+|\\s+$"; "")' out)" \
        "$(jq -c '.rows[].text | gsub("^\\s+|\\s+$"; "")' <<<"$known")"
    done <made/answers.jsonl
  done
}

test_the_shards_of_fsdp_and_zero_score_as_the_whole_model() {
  use_trainer counting
  local model step
  for model in gemma4_text mixtral; do
    rm -rf model run lock
    cp -r "$FAMILIES/$model" model
    python "$ROOT/tests/peers/sharded_model.py" >log 2>&1 || fail "$(tail -n 5 log)"
    for step in 1 2 3 4; do
      echo "{\"global_step\": $step}" >run/checkpoint-$step/trainer_state.json
      scores_are "$(answers_of $model)" --base-model model run/checkpoint-$step
    done
    exits 0 eval-ckpt "${FAMILY_ROWS[@]}" --metrics loss --base-model model --mode all run
    equal "$(column .step)" "1 2 3 4"
  done
}
