# shellcheck shell=bash
# What each release stored, from testdata/run and testdata/examples.

RELEASES=$ROOT/testdata/releases

test_this_release_has_stored_its_formats() {
  version=$(decode-config --version)
  ls "$RELEASES/${version##* }"/{stored-job.jsonl,calibration.json,evals/ledger/results}
}

test_a_stored_job_keeps_its_id_and_results() {
  for job in "$RELEASES"/*/stored-job.jsonl; do
    exits 0 decode-config --strict "$job"
    cmp out "$job"
    exits 0 gen-podspec "$job"
    equal "$(grep -c '"kind":"Job"' out)" "$(wc -l <"$job")"
  done
}

test_a_stored_ledger_still_answers() {
  run=$ROOT/testdata/run
  for stored in "$RELEASES"/*/evals; do
    rm -rf evals && cp -r "$stored" .
    exits 0 eval-ckpt --task "$run/dates.yaml" --num-examples 2 --examples --output-dir evals "$run/output/checkpoint-300"
    equal "$(jq -c 'select(.kind == "metrics") | {cached, metrics}' out)" \
      "$(head -q -n 1 "$stored"/ledger/results/dates/* | jq -c '{cached: true, metrics: .summary.metrics}')"
    equal "$(grep -c '"kind":"example"' out)" 2
    equal "$(jq .step evals/inference_eval/dates-metrics.jsonl)" 300
  done
}

test_a_result_of_version_2_gives_each_examples_part() {
  exits 0 eval-ckpt --stored "$RELEASES/0.2.0/evals" --by iso
  equal "$(jq -c 'select(.kind == "group") | [.group, .metrics.accuracy]' out)" $'["2019-02-15",0]\n["2025-06-18",100]'
}

test_a_result_of_version_1_is_kept_but_made_again_if_its_tokens_differ() {
  run=$ROOT/testdata/run
  for change in 's/"inputs":\[62,/"inputs":[62,62,/' 's/78,1\]}}/78,3,1]}}/'; do
    rm -rf evals && cp -r "$RELEASES/0.1.0/evals" .
    old=$(echo evals/ledger/results/dates/*)
    sed -i "$change" "$old" && cp "$old" before
    exits 0 eval-ckpt --task "$run/dates.yaml" --num-examples 2 --output-dir evals "$run/output/checkpoint-300"
    equal "$(jq -r '"\(.cached) \(.curve)"' out)" "false evals/inference_eval/dates-metrics.jsonl"
    cmp "$old" before
  done
}

test_a_curve_of_version_1_is_not_taken_by_another_run_or_question() {
  run=$ROOT/testdata/run
  cp -r "$RELEASES/0.1.0/evals" .
  mkdir other && cp -r "$run/output/spiece.model" other && cp -r "$run/output/checkpoint-900" other/checkpoint-300
  line=(eval-ckpt --task "$run/dates.yaml" --output-dir evals --num-examples)
  "${line[@]}" 2 other >all 2>err
  "${line[@]}" 3 "$run/output/checkpoint-300" >>all 2>err
  "${line[@]}" 2 "$run/output/checkpoint-300" >>all
  equal "$(jq -r '"\(.cached) \(.curve)"' all | sed -E 's/[0-9a-f]{10}/ID/')" \
    "false evals/runs/other-ID/inference_eval/dates-metrics.jsonl
false evals/inference_eval/dates@first3-ID-metrics.jsonl
true evals/inference_eval/dates-metrics.jsonl"
}

test_a_stored_calibration_is_used() {
  mfu() { estimate "$@" "$ROOT/testdata/examples/axolotl.yml" | jq -e .estimate.speed.mfu; }
  for calibration in "$RELEASES"/*/calibration.json; do
    calibrated=$(mfu --calibration "$calibration")
    [ "$calibrated" != "$(mfu)" ]
  done
}
