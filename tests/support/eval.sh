# shellcheck shell=bash disable=SC2034
# What the tests of eval-ckpt share.

RUN=$ROOT/testdata/run
TASK=(--task "$RUN/dates.yaml" --num-examples 20)

copy_run() { cp -r "$RUN/output" "${1:-run}"; }
column() { jq -r "select(.kind == \"${2:-metrics}\") | $1" out | paste -s -d ' '; }

# await COMMAND...: until it succeeds.
await() {
  for _ in $(seq 600); do
    "$@" && return
    sleep 0.1
  done
  fail "gave up waiting for: $*"
}

FAMILIES=$ROOT/testdata/families
FAMILY_ROWS=(--examples --data "$ROOT/testdata/models/data.jsonl" --tokenizer "$ROOT/testdata/tokenizers/gpt2.json")
answers_of() { jq -c --arg model "$1" 'select(.model == $model)' "$FAMILIES/answers.jsonl"; }

# scores_are ANSWERS ARGUMENT...: eval-ckpt gives those rows the scores of a line of answers.jsonl.
scores_are() {
  echo '{"type": "score", "data": "rows"}' >score.json
  exits 0 eval-ckpt --task score.json "${FAMILY_ROWS[@]}" "${@:2}"
  near "$(jq -s --argjson known "$1" '[map(select(.kind == "example").score), [$known.rows[].score]] |
    transpose | map(.[0] - .[1] | fabs) | max' out)" 0 0.0005
}
