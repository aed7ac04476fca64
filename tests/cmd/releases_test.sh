# shellcheck shell=bash
# What earlier releases stored, from the run in testdata/run.

each_release() {
  for release in "$ROOT"/testdata/releases/*/; do
    rm -rf run && cp -r "$ROOT/testdata/run" run && cp -r "$release/." run
    (cd run && "$1")
  done
}

test_a_stored_job_keeps_its_id_and_results() {
  check() {
    exits 0 decode-config --strict stored-job.jsonl
    cmp out stored-job.jsonl
  }
  each_release check
}

test_a_stored_ledger_still_answers() {
  check() {
    exits 0 eval-ckpt --task dates.yaml --num-examples 2 --examples --output-dir evals output/checkpoint-300
    equal "$(jq -c '[.cached, .metrics] | select(.[0] != null)' out)" \
      "$(head -q -n 1 evals/ledger/results/dates/* | jq -c '[true, .summary.metrics]')"
    equal "$(grep -c '"kind":"example"' out)" 2
  }
  each_release check
}

test_a_stored_calibration_is_used() {
  check() {
    speed() { estimate "$@" "$ROOT/testdata/examples/axolotl.yml" 2>/dev/null | jq -e .estimate.speed.mfu; }
    calibrated=$(speed --calibration calibration.json)
    [ "$calibrated" != "$(speed)" ]
  }
  each_release check
}
