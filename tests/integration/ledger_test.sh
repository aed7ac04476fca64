# shellcheck shell=bash

test_200_kills_at_random_times_lose_and_duplicate_nothing() {
  mkdir run
  cp "$ROOT/testdata/run/output/spiece.model" run
  for step in $(seq 12); do cp -r "$ROOT/testdata/run/output/checkpoint-$((step % 3 * 300 + 300))" "run/checkpoint-$step"; done
  line=(eval-ckpt --threads 1 --mode all --task "$ROOT/testdata/run/dates.yaml" --num-examples 30 run --output-dir)
  start=$(date +%s%N)
  "${line[@]}" want >/dev/null
  whole_us=$((($(date +%s%N) - start) / 1000))

  RANDOM=1
  kills=0
  while [ "$kills" -lt 200 ]; do
    "${line[@]}" got >printed &
    sleep "$((RANDOM * whole_us / 32768 / 2))e-6"
    kill -KILL $! 2>/dev/null || true
    status=0
    wait $! 2>/dev/null || status=$?
    # Whatever was printed is stored, and no view is ever half written.
    for step in $(jq .step printed); do compgen -G "got/ledger/results/dates/$(printf %09d "$step")_*" >/dev/null; done
    [ ! -e got/inference_eval/dates-metrics.jsonl ] || jq -e -s 'map(.step) | . == unique' got/inference_eval/dates-metrics.jsonl >/dev/null
    if [ "$status" = 137 ]; then kills=$((kills + 1)); else equal "$status" 0; fi
    [ "$status" = 0 ] || [ $((kills % 5)) = 0 ] || continue

    "${line[@]}" got >/dev/null
    equal "$(find got/ledger/results -name '*.jsonl' | wc -l)" 12
    diff -r -x ledger -x 'events.*' -x '.trainyard-*' want got
    equal "$(read-tensors values got/inference_eval | jq -c 'del(.wall_time, .path)')" \
      "$(read-tensors values want/inference_eval | jq -c 'del(.wall_time, .path)')"
    rm -r got
  done
}
