# shellcheck shell=bash
# lm-evaluation-harness's task files give its prompts and its metrics. Each script prints its counts
# last.

# shellcheck source=tests/support/trainers.sh
source "$ROOT/tests/support/trainers.sh"

with_harness() {
  use_trainer harness
  python -B "$ROOT/tests/peers/$1.py" "${@:2}" >out 2>log || fail "$(tail -n 30 out log | cut -c 1-400)"
  tail -n 1 out
}

test_tasks_give_the_same_prompts_and_metrics() {
  with_harness harness_tasks kinds
}

test_each_shape_of_template_gives_the_same() {
  with_harness harness_tasks shapes
}

test_the_manual_counts_the_files_that_load() {
  with_harness harness_census
  local count
  for count in $(tail -n 1 out | jq '.tasks, .groups | .files, .loaded'); do
    grep -qw "$(sed -E 's/([0-9])([0-9]{3})$/\1,\2/' <<<"$count")" "$ROOT/man/trainyard-task.5" ||
      fail "trainyard-task(5) lacks the count $count"
  done
}
