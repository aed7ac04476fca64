# shellcheck shell=bash
# shellcheck source=tests/support/eval.sh
source "$ROOT/tests/support/eval.sh"

# The first 40 dates, each with a field that says how it is written.
ROWS=(--data rows.jsonl --input '{written}' --target '{iso}' --metrics 'accuracy,loss' --max-new-tokens 12)
write_rows() {
  head -n 40 "$RUN/dates-test.jsonl" |
    jq -c '.meta.form = (if .written | contains("/") then "digits" else "words" end)' >rows.jsonl
}

test_a_comparison_is_that_of_the_examples() {
  write_rows
  exits 0 eval-ckpt "${ROWS[@]}" --mode all --compare --examples "$RUN/output"
  equal "$(column '"\(.step)/\(.against_step)/\(.metric)"' comparison)" \
    "600/300/accuracy 600/300/loss 900/600/accuracy 900/600/loss"
  gains=$(jq -s -c 'def right(step): map(select(.kind == "example" and .step == step)
    | if .prediction == .target then 100 else 0 end); [right(600), right(300)] | transpose | map(.[0] - .[1])' out)
  first='select(.step == 600 and .metric == "accuracy")'
  near "$(column "$first | .difference" comparison)" "$(jq 'add / 40' <<<"$gains")" 1e-9
  near "$(column "$first | .standard_error" comparison)" \
    "$(jq '(add / 40) as $mean | map(. - $mean | . * .) | add / 39 / 40 | sqrt' <<<"$gains")" 1e-9
  equal "$(column 'select(.metric == "loss") | "\(.difference < 0) \(.verdict)"' comparison)" "true better true better"
}

test_a_baseline_is_compared_with_but_takes_no_place() {
  cp -r "$RUN/output/checkpoint-900" base
  cp "$RUN/output/spiece.model" base
  exits 0 eval-ckpt "${TASK[@]}" --mode all --baseline base --best loss:max --output-dir evals "$RUN/output"
  equal "$(column .step) $(column .step best)" "300 600 900 300"
  equal "$(column 'select(.metric == "accuracy") | "\(.against):\(.p_value < 1)"' comparison | cut -d ' ' -f 1,3)" \
    "base:true base:false"
  equal "$(wc -l <evals/inference_eval/dates-metrics.jsonl)" 3
  exits 1 eval-ckpt "${TASK[@]}" --baseline nowhere "$RUN/output"
  complains "--baseline: nowhere"
}

test_the_best_names_those_that_tie() {
  copy_run run
  cp -r run/checkpoint-900 run/checkpoint-1000
  exits 0 eval-ckpt "${TASK[@]}" --type score --metrics loss --mode all --best loss run
  equal "$(column '[.step, .ties, .tied_checkpoints] | tojson' best)" '[900,[1000],["run/checkpoint-1000"]]'
  exits 0 eval-ckpt "${TASK[@]}" --type score --metrics loss --mode all --compare --format markdown run
  holds out "| run/checkpoint-1000 | ties " "|-----" "| unsure "
  exits 0 eval-ckpt --mode all --best wer run --exec -- echo '{"wer": 1}'
  equal "$(column .ties best)" null
}

test_a_breakdown_equals_the_parts_run_alone() {
  write_rows
  exits 0 eval-ckpt "${ROWS[@]}" --by meta.form --baseline "$RUN/output/checkpoint-300" "$RUN/output/checkpoint-600"
  equal "$(column .group group) $(column .group comparison)" "digits words null null digits digits words words"
  part=$(column 'select(.group == "words") | [.examples, .metrics, .standard_errors] | tojson' group)
  exits 2 eval-ckpt "${ROWS[@]}" --by mete "$RUN/output/checkpoint-600"
  complains '"mete" is not one of' meta
  sed -i /digits/d rows.jsonl
  exits 0 eval-ckpt "${ROWS[@]}" "$RUN/output/checkpoint-600"
  equal "$part" "$(column '[.examples, .metrics, .standard_errors] | tojson')"
}

test_wrong_and_changed_examples() {
  line=(eval-ckpt "${TASK[@]}" --output-dir evals "$RUN"/output/checkpoint-{300,600})
  "${line[@]}" --examples | jq -c 'select(.kind == "example")' >all
  exits 0 "${line[@]}" --wrong
  equal "$(column .index example)" "$(jq 'select(.prediction != .target).index' all | xargs)"
  exits 0 "${line[@]}" --changed
  equal "$(column '"\(.before.prediction)>\(.prediction)"' example)" \
    "$(jq -s -r '[.[:20], .[20:]] | transpose[] | map(.prediction) | select(.[0] != .[1]) | join(">")' all | xargs)"
  [ -n "$(column .index example)" ]
}

test_stored_results_are_shown_with_no_model_task_or_data() {
  copy_run run
  write_rows
  views=(--compare --by meta.form --wrong --best loss)
  eval-ckpt "${ROWS[@]}" --mode all "${views[@]}" --output-dir evals run | jq -c 'del(.cached, .curve)' >made
  eval-ckpt "${ROWS[@]}" --num-examples 5 --output-dir evals run/checkpoint-600 >/dev/null 2>&1
  rm -r run rows.jsonl
  exits 0 eval-ckpt --stored evals "${views[@]}"
  equal "$(jq -c 'select(.task == "rows") | del(.cached)' out)" "$(cat made)"
  holds out '"task":"rows@first5-'
  exits 0 eval-ckpt --stored evals --baseline ./run/checkpoint-300 run/checkpoint-900/
  equal "$(column .step) $(column .against_step comparison)" "900 300 300"
  exits 1 eval-ckpt --stored evals --task other
  complains "evals: holds no such result"
}

test_a_result_stored_without_terms_is_made_again_only_for_a_paired_test() {
  line=(eval-ckpt "${TASK[@]}" --type score --metrics loss --mode all --output-dir evals "$RUN/output")
  "${line[@]}" >/dev/null
  for file in evals/ledger/results/dates/*; do jq -c 'del(.tallies, .row, .terms)' "$file" >bare && mv bare "$file"; done
  exits 0 "${line[@]}" --best loss
  equal "$(column .cached) $(column .step best)" "true true true 900"
  exits 0 eval-ckpt --stored evals --compare
  equal "$(column .paired_examples comparison)" "0 0"
  exits 0 "${line[@]}" --compare
  equal "$(column .cached) $(column .paired_examples comparison)" "false false false 20 20"
}

test_a_race_gives_the_winner_its_whole_result_and_stores_no_other() {
  line=(eval-ckpt --task "$RUN/dates.yaml" --num-examples 60 --best loss)
  exits 0 "${line[@]}" --race --output-dir evals "$RUN/output"
  equal "$(column '"\(.partial)/\(.examples < 60)"') $(column .step best)" "true/true true/true null/false 900"
  equal "$(column 'select(.step == 300).beaten_by')" "$RUN/output/checkpoint-900"
  equal "$(jq .step evals/inference_eval/dates-metrics.jsonl) $(find evals/ledger/results -type f | wc -l)" "900 1"
  whole=$(column 'select(.step == 900) | [.metrics, .standard_errors] | tojson')
  first=$(column 'select(.step == 300).metrics.loss')
  exits 0 "${line[@]}" "$RUN/output/checkpoint-900"
  equal "$whole" "$(column '[.metrics, .standard_errors] | tojson')"
  exits 0 "${line[@]}" --race --output-dir evals "$RUN/output"
  equal "$(column .cached) $(column 'select(.step == 300).metrics.loss')" "false false true $first"
  exits 0 "${line[@]}" --race --seed 1 "$RUN/output"
  [ "$(column 'select(.step == 300).metrics.loss')" != "$first" ] || fail "the seed changes nothing"
}

test_an_unknown_best_metric_is_refused_before_any_work() {
  exits 2 eval-ckpt --task "$RUN/dates.yaml" --metrics squad,rouge --mode all --best rouge "$RUN/output"
  complains '--best: "rouge" is not one of em, f1, rouge1, rouge2, rougeLsum'
  equal "$(cat out)" ''
}

test_a_race_goes_on_without_a_damaged_checkpoint() {
  copy_run run
  echo '{}' >run/checkpoint-900/config.json
  line=(eval-ckpt --task "$RUN/dates.yaml" --type score --metrics loss --num-examples 60 --race)
  exits 1 "${line[@]}" --best loss run
  complains checkpoint-900
  equal "$(column .step best)" 600
  exits 2 "${line[@]}" --best los "$RUN/output"
  complains '"los" is not one of loss'
  exits 2 "${line[@]}" run
  complains "--race needs --best"
}

write_group() {
  mkdir tasks
  head -n 40 "$RUN/dates-test.jsonl" >early.jsonl
  tail -n 30 "$RUN/dates-test.jsonl" >late.jsonl
  for part in early late; do
    printf '%s\n' "task: $part" 'dataset_path: json' "dataset_kwargs: {data_files: $part.jsonl}" 'test_split: train' \
      'doc_to_text: written' 'doc_to_target: iso' 'generation_kwargs: {max_gen_toks: 12}' \
      'metric_list: [{metric: exact_match}]' >"tasks/$part.yaml"
  done
  echo '{group: both, task: [early, late], aggregate_metric_list: [{metric: exact_match}]}' >tasks/both.yaml
}

test_a_groups_means_are_shown_from_what_is_stored() {
  write_group
  line=(eval-ckpt --task tasks/both.yaml --output-dir evals --compare "$RUN"/output/checkpoint-{300,600})
  means() { jq -c 'select(.task | test("^both")) | del(.task, .cached)' out; }
  exits 0 "${line[@]}" --num-examples 4
  means >first
  exits 0 "${line[@]}" --num-examples 2
  holds err 'early: the earlier results were made with other data or options' 'as early@'
  means >second
  exits 0 eval-ckpt --stored evals --task both --compare
  equal "$(means)" "$(cat first second)"
  equal "$(column 'select(.tasks).task | split("@") | length')" "1 1 2 2"
  exits 0 eval-ckpt --stored evals --task late
  lacks both out
  echo '{"name": "x", "curves": {"late": ""}, "means": [{"of": {"other": "loss"}}]}' >evals/ledger/groups/x.json
  exits 1 eval-ckpt --stored evals
  complains 'x.json: is not a group'
}

test_of_equals_the_lowest_loss_is_the_best() {
  for step in 1 2 3; do
    mkdir -p "run/checkpoint-$step"
    echo "{\"accuracy\": 0, \"loss\": $(((step - 2) ** 2))}" | tee "run/checkpoint-$step/"{score,.metadata,x.distcp} >/dev/null
  done
  exits 0 eval-ckpt --best accuracy run/* --exec -- cat '{}/score'
  equal "$(column .step best)" 2
  grep -v '"best"' out | eval-ckpt --show | grep -q 'checkpoint-2 *←'
}

test_a_hub_model_is_a_checkpoint_or_the_baseline() {
  export HF_HUB_CACHE=$PWD/hub
  mkdir -p hub/models--some--base/{refs,snapshots}
  printf abc >hub/models--some--base/refs/main
  cp -r "$RUN/output/checkpoint-300" hub/models--some--base/snapshots/abc
  cp "$RUN/output/spiece.model" hub/models--some--base/snapshots/abc
  line=(eval-ckpt --task "$RUN/dates.yaml" --num-examples 4 --metrics loss)
  exits 0 "${line[@]}" some/base "$RUN/output/checkpoint-300"
  equal "$(jq -s 'map(.metrics.loss) | [length, (unique | length)] | add' out)" 3
  exits 0 "${line[@]}" --output-dir evals --baseline some/base --format table "$RUN/output/checkpoint-900"
  grep -q 'better .* some/base$' out
  eval-ckpt --stored evals --baseline some/base --format table "$RUN/output" | cmp - out
  exits 1 "${line[@]}" some/other
  complains 'no such file' --fetch
}

test_a_task_that_cannot_be_read_ends_a_watch() {
  exits 1 timeout 20 eval-ckpt --task missing.yaml --watch run
  complains missing.yaml
}

test_a_group_races_as_one() {
  write_group
  exits 0 eval-ckpt --task tasks/both.yaml --race --best accuracy "$RUN"/output/checkpoint-{300,900}
  equal "$(column '"\(.task)/\(.partial)"')" "early/true late/true both/true early/null late/null both/null"
  equal "$(column 'select(.task == "both").examples') $(column 'select(.task == "both") | .step, .ties[]' best)" "24 70 900"
}

test_losses_over_other_tokens_get_no_verdict() {
  local models=$ROOT/testdata/models
  cp -r "$models/flan" pieces
  cp "$ROOT/testdata/tokenizers/unigram.model" pieces/spiece.model
  exits 0 eval-ckpt --data "$models/data.jsonl" --metrics loss,bits_per_byte --compare --best loss pieces "$models/byt5"
  equal "$(column '"\(.metric) \(.p_value | type)"' comparison)" "loss null bits_per_byte number"
  holds err "--best: data: these models score other tokens"
}
