# shellcheck shell=bash
# What all six commands have in common.
COMMANDS=(decode-config estimate gen-podspec bench-loader eval-ckpt read-tensors)
JOB=$ROOT/testdata/run/job.yaml

test_each_has_help_a_version_and_a_usage_error() {
  for command in "${COMMANDS[@]}"; do
    exits 0 "$command" --help
    holds out "Usage: $command" Examples:
    exits 0 "$command" --version
    holds out "$command (Trainyard)"
    exits 2 "$command" --treads 2
    complains "$command: unknown option --treads" "--threads"
  done
}

test_a_missing_file_costs_only_itself() {
  exits 1 decode-config missing.yaml "$JOB"
  complains "decode-config: missing.yaml: no such file"
  equal "$(jq -r .name out)" dates
}

test_an_output_file_appears_only_on_success() {
  echo old >target
  exits 1 decode-config -o target "$JOB" missing.yaml
  equal "$(cat target) $(jq -r .name target.failed)" "old dates"
  exits 0 decode-config -o target "$JOB"
  equal "$(jq -r .name target) $(echo target* .t*)" "dates target .t*"
}

test_a_signal_leaves_no_partial_file() {
  mkfifo input
  for signal in INT TERM HUP; do
    env --default-signal decode-config -o target <input &
    exec 3>input
    echo '{"name": "first"}' >&3
    until [ -n "$(find . -type f -size +0)" ]; do sleep 0.02; done
    kill "-$signal" $!
    exec 3>&- # ThreadSanitizer may hold a signal back until a read returns.
    status=0
    wait $! || status=$?
    equal "$(kill -l "$status") $(find . -type f)" "$signal "
  done
}

test_a_closed_pipe_is_quiet_and_a_full_disk_is_not() {
  record=$(decode-config "$JOB")
  for _ in $(seq 2000); do echo "$record"; done >jobs.jsonl
  decode-config jobs.jsonl 2>err | head -n 1 >/dev/null
  equal "$(cat err)" ""
  exits 1 decode-config -o /dev/full jobs.jsonl
  complains "no space left on device"
}

test_a_result_comes_out_while_input_pauses() {
  coproc decode-config
  echo '{"name": "first"}' >&"${COPROC[1]}"
  read -r -t 60 line <&"${COPROC[0]}"
  equal "$(jq -r .name <<<"$line")" first
}

test_an_instruction_set_that_the_machine_lacks_is_refused() {
  TRAINYARD_ISA=mmx exits 2 read-tensors "$ROOT/testdata/run/output"
  complains '"mmx" is not one of portable'
}

test_the_layer_check_refuses_an_include_from_below() {
  mkdir -p lib/io lib/eval
  echo '#include "lib/model/model.h"' >lib/eval/fine.cc
  echo '#include "lib/json/json.h"' >lib/io/wrong.cc
  exits 1 "$ROOT/scripts/check-layers" .
  equal "$(cat out)" "lib/io/wrong.cc:1: lib/io may not include from lib/json"
}

test_the_demo_tells_its_story() {
  exits 0 "$ROOT/scripts/demo" "$BUILD/bin" .
  holds out "${COMMANDS[@]}" "trl sft --config" passed "← accuracy" better
  equal "$(tail -n 1 out)" "The report: $PWD/demo/report.html"
  holds demo/report.html sft-1e-3 sft-1e-2/checkpoint-180 'dates: accuracy'
  equal "$(sed '/: note: /d' err)" ""
}

test_a_failure_inside_a_substitution_fails_its_test() {
  # shellcheck disable=SC2016
  printf '%s\n' 'test_it() {' '  equal "$(false | echo right)" right' '}' >inner_test.sh
  exits 1 env -u ONLY "$ROOT/tests/run" "$BUILD" inner_test.sh
  holds out '0 passed, 1 failed'
}
