# shellcheck shell=bash
# What earlier releases stored, from the run in testdata/run.

RELEASES=("$ROOT"/testdata/releases/*)

test_a_stored_job_keeps_its_id_and_results() {
  for release in "${RELEASES[@]}"; do
    exits 0 decode-config --strict "$release/stored-job.jsonl"
    cmp out "$release/stored-job.jsonl"
  done
}

test_a_stored_ledger_still_answers() {
  run=$ROOT/testdata/run
  for release in "${RELEASES[@]}"; do
    rm -rf evals && cp -r "$release/evals" .
    exits 0 eval-ckpt --task "$run/dates.yaml" --num-examples 2 --examples --output-dir evals "$run/output/checkpoint-300"
    equal "$(jq -c 'select(.kind == "metrics") | [.cached, .metrics]' out)" \
      "$(head -q -n 1 "$release"/evals/ledger/results/dates/* | jq -c '[true, .summary.metrics]')"
    equal "$(grep -c '"kind":"example"' out)" 2
  done
}

test_a_stored_calibration_is_used() {
  mfu() { estimate "$@" "$ROOT/testdata/examples/axolotl.yml" | jq -e .estimate.speed.mfu; }
  for release in "${RELEASES[@]}"; do
    calibrated=$(mfu --calibration "$release/calibration.json")
    [ "$calibrated" != "$(mfu)" ]
  done
}
