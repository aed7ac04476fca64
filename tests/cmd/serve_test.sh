# shellcheck shell=bash disable=SC2016
# What needs no real server. Those are in tests/integration.
# shellcheck source=tests/support/eval.sh
source "$ROOT/tests/support/eval.sh"

SERVED=(eval-ckpt --data "$ROOT/testdata/models/data.jsonl" --tokenizer "$ROOT/testdata/tokenizers/gpt2.json"
  "$ROOT/testdata/models/llama3")
# It never listens, and has a child that ignores SIGTERM.
DEAF=(sh -c '(trap "" TERM; exec sleep 60) & echo $$ $! >started; mv started pids; wait' sh {} '{port}')

all_ended() {
  read -r -a ids <pids
  for pid in "${ids[@]}"; do
    ! grep -q -s '^State:.[^Z]' "/proc/$pid/status" || return 1
  done
}

test_a_server_that_ends_or_is_never_ready_is_an_error_and_is_stopped() {
  exits 1 "${SERVED[@]}" --serve -- sh -c 'exit 7' sh {} '{port}'
  complains "exited with status 7 before it was ready"
  exits 1 "${SERVED[@]}" --serve-timeout 0.5 --serve -- "${DEAF[@]}"
  complains "was not ready at http://127.0.0.1:" --serve-timeout
  await all_ended
}

test_a_server_is_stopped_even_if_we_are_killed() {
  "${SERVED[@]}" --serve -- "${DEAF[@]}" &
  await test -e pids
  sleep 0.3 # Its guard is started just after it.
  kill -KILL $!
  await all_ended
}

test_what_a_server_cannot_do_is_refused() {
  exits 2 "${SERVED[@]}" --serve -- server --port '{port}'
  complains "needs {} for the checkpoint"
  exits 2 "${SERVED[@]}" --server http://127.0.0.1:1/v1 --mode all
  complains "use --serve"
  exits 2 "${SERVED[@]}" --server http://me:sesame@127.0.0.1:1/v1
  lacks sesame err
  exits 1 "${SERVED[@]}" --beams 2 --serve -- "${DEAF[@]}"
  complains "beam search"
  exits 1 eval-ckpt "${TASK[@]}" "$RUN/output/checkpoint-300" --serve -- "${DEAF[@]}"
  complains "encoder-decoder"
  [ ! -e pids ]
}
