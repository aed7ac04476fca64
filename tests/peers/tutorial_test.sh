# shellcheck shell=bash
# trainyard-tutorial(7) as a newcomer follows it: installed commands, an empty cache, the real TRL.

# shellcheck source=tests/support/examples.sh
source "$ROOT/tests/support/examples.sh"

use_trl() {
  command -v micromamba >/dev/null || skip 'micromamba is needed to install the trainers'
  PATH=$("$ROOT/scripts/trainer-env" trl):$PATH
  export HF_HOME=$PWD/hf HF_HUB_DISABLE_TELEMETRY=1
}

test_the_tutorial_leads_from_a_recipe_to_the_report() {
  use_trl
  "$ROOT/scripts/install" "$BUILD" "$PWD/usr"
  PATH=$PWD/usr/bin:${PATH//"$BUILD/bin:"/}
  {
    echo "trap 'jobs -p | xargs -r kill' EXIT"
    examples_of usr/share/man/man7/trainyard-tutorial.7 | sed "s|/usr/local|'$PWD/usr'|"
  } >walk.sh
  bash -e -o pipefail walk.sh >printed 2>err || fail "$(cat err; tail -n 5 tutorial/train.log)"
  lacks warning: err
  grep '^{"kind"' printed >records.jsonl
  said() { jq -r -s "map(select(.kind == \"$1\") | $2) | join(\" \")" records.jsonl; }

  equal "$(said job .estimate.fits) $(said finding .rule)" 'true '
  equal "$(said batch '.trained[0][0] | split("<")[0]')" "$(jq -r -s '.[0].completion[0].content' tutorial/data/train.jsonl)"
  equal "$(said rule 'select(.rule == "exploding_tensor") | .job, .status' | tr ' ' '\n' | sort | xargs)" 'passed passed sft-1e-3 sft-1e-4'
  for rate in 1e-4 1e-3; do
    near "$(jq '.log_history[0].learning_rate' "tutorial/runs/sft-$rate/checkpoint-12/trainer_state.json")" "$rate" 1e-12
  done
  equal "$(said metrics 'select(.cached | not).checkpoint')" "$(echo runs/sft-1e-{3,4}/checkpoint-{6,12})"
  equal "$(said comparison 'select(.metric == "loss").verdict')" better
  holds tutorial/report.html 'dates: accuracy' 'dates: loss' runs/sft-1e-3/checkpoint- learning_rate
}

test_check_and_datasets_agree_on_which_answers_become_timestamps() {
  use_trl
  cp -r "$ROOT/testdata/demo/"{model,sft.yaml} .
  for answer in 1995-03-24 '1995-03-24 10:30' 1995-03-24T10 1995-03-24T10:30:59Z 1995-03-24T10:30:59+01:00 \
    1995-03-24T10:30:59.5 1995-03 1995-13-24 1995/03/24 19950324 '1995-03-24 ' 10:30; do
    folder=$(mktemp -d -p .)
    jq -n -c --arg answer "$answer" 'range(16) | {prompt: [{role: "user", content: "\(.)"}],
      completion: [{role: "assistant", content: $answer}]}' >"$folder/train.jsonl"
    bench-loader check sft.yaml --data "$folder/train.jsonl" >out || [ $? = 3 ]
    echo "$folder $(jq -s 'any(.rule == "text_becomes_timestamp")' out)"
  done >ours
  # shellcheck disable=SC2046
  HF_HUB_OFFLINE=1 python -c 'import datasets, sys
for folder in sys.argv[1:]:
    answer = datasets.load_dataset(folder)["train"][0]["completion"][0]["content"]
    print(folder, "false" if isinstance(answer, str) else "true")' $(cut -d ' ' -f 1 ours) >theirs
  holds theirs true false
  diff ours theirs
}
