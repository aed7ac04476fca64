# shellcheck shell=bash
# The manual, the completions and trainyard.mk.

# shellcheck source=tests/support/examples.sh
source "$ROOT/tests/support/examples.sh"

test_every_example_runs_and_prints_what_the_readme_shows() {
  run_examples -v "$NEEDS_A_MODEL|$NEEDS_A_STORE|$NEEDS_A_CLUSTER"
  awk '/^```/ { inside = /console/; next } inside && NF && !/^(\$ |    )/' "$ROOT/README.md" >shown
  [ -s shown ]
  equal "$(grep -v -F -x -f printed shown || true)" ""
}

test_each_page_has_the_options_of_help_and_no_others() {
  for command in decode-config estimate gen-podspec bench-loader eval-ckpt read-tensors; do
    "$command" --help | tr _ - | sed -n 's/^  \(-., \)\?--\([a-z0-9-]*\).*/\2/p' | sort -u >helped
    grep -h '^\.It ' "$ROOT/man/$command.1" | tr _ - | grep -o -E '(Fl|,) -[a-z][a-z0-9-]*' | sed 's/^[^-]*-//' | sort -u >own
    # Options that several commands share are described once.
    shared=("$ROOT/man/trainyard.7")
    ! grep -q -x defaults helped || shared+=("$ROOT/man/decode-config.1")
    cat "$ROOT/man/$command.1" "${shared[@]}" | tr _ - | grep -o -E -e '-[a-z][a-z0-9-]*' | sed 's/^-//' | sort -u >named
    equal "$command: $(comm -23 helped named)" "$command: "
    [ "$command" != gen-podspec ] || gen-podspec train --flags | tr _ - | grep -o -E -e '--[a-z0-9-]*' | sed 's/^--//' >>helped
    [ "$command" != gen-podspec ] || gen-podspec train --help | tr _ - | grep -o -E -e '--[a-z0-9-]*' | sed 's/^--//' >>helped
    equal "$command: $(sort -u helped | comm -13 - own)" "$command: "
  done
}

test_each_page_names_the_fields_that_its_command_prints() {
  # unnamed PAGE FILTER: the keys of the records on standard input that the page lacks.
  unnamed() {
    jq -r "$2"' | paths | map(strings) | last // empty' | sort -u >keys
    [ -s keys ] || echo "no keys"
    cat "$ROOT/man/"{"$1",trainyard.7,trainyard-job.5,trainyard-estimates.7} | grep -o -w -E '[a-z0-9_-]+' | sort -u | comm -23 keys -
  }
  cp -r "$ROOT/testdata/run/." .
  head -n 20 "$ROOT/testdata/estimate/published.jsonl" >runs.jsonl
  equal "$({ estimate job.yaml && estimate models && estimate gpus && estimate calibrate runs.jsonl; } |
    unnamed estimate.1 '.estimate // del(.config)')" ""
  equal "$({ estimate job.yaml | bench-loader && bench-loader check job.yaml && bench-loader list; } |
    unnamed bench-loader.1 '.bench // .')" ""
  equal "$(decode-config job.yaml | eval-ckpt --examples --best loss --num-examples 2 |
    unnamed eval-ckpt.1 'del(.metrics[]?, .standard_errors[]?)')" ""
  equal "$(for verb in list steps collections values stats; do read-tensors "$verb" "$ROOT/testdata/trial"; done |
    unnamed read-tensors.1 'del(.reduction_config[]?, .save_config[]?)')" ""
}

test_the_tutorials_table_is_the_codes_own() {
  # listed ROW: the names in the rows whose heading matches.
  listed() {
    sed -n '/^\.Sh WHAT IS SUPPORTED/,/^\.El/p' "$ROOT/man/trainyard-tutorial.7" |
      awk -v row="^.It ($1)$" '/^\./ { inside = $0 ~ row; next } inside' | sed 's/^\\&//' | tr -s ', ' '\n' | sort
  }
  choices() { "$1" --help | tr -s ' \n' ' ' | sed "s/.* $2 [A-Z]* //; s/ --.*//; s/.*: //" | tr -s ', ' '\n' | sort; }
  # first_cells FILE TABLE: the text that starts each row of a table in the source.
  first_cells() { sed -n "/ $2\[\] = {/,/^};/s/^ *{\"\([^\"]*\)\".*/\1/p" "$ROOT/lib/formats/$1" | tr ' ' '\n'; }
  families() { jq -r "select($1).type"' | select(test("vision|pixtral|[*]") | not)' "$ROOT/lib/arch/families.jsonl" | sort; }

  equal "$(listed 'Trainers|Other configs')" "$(choices decode-config --dialect)"
  equal "$(listed 'Launch targets')" "$(choices gen-podspec --target)"
  equal "$(listed Logs)" "$(choices read-tensors --source)"
  equal "$(listed 'Families that run')" "$(families .runs)"
  equal "$(listed 'Other families')" "$(families '.runs | not')"
  # TFRecord has no row, since its mark may be anywhere in a name. TensorFlow's row only refuses.
  equal "$(listed 'Data files')" "$({ first_cells table/formats.cc kDataFormats && echo .tfrecord; } | sort)"
  equal "$(listed Weights)" "$(first_cells checkpoint/tensor_store.cc kContainers | grep -v -x tensorflow | sort -u)"
}

test_bash_completes_verbs_options_and_choices() {
  eval "$(read-tensors --completion bash)"
  offers() {
    COMP_CWORD=$1 _read_tensors read-tensors "$3" "$2" || true
    echo "${COMPREPLY[*]}"
  }
  equal "$(offers 1 read-tensors st)" 'steps stats'
  equal "$(offers 2 check --fo)" '--follow --format'
  equal "$(offers 3 --restarts p)" purge
}

test_make_rules_go_from_a_config_to_each_file() {
  unset MAKEFLAGS MAKELEVEL
  cp -r "$ROOT/testdata/run/." .
  line=(make -s -j 8 -f "$ROOT/scripts/trainyard.mk" DECODE_FLAGS='--set debug.path=output')
  "${line[@]}" HEALTH_FLAGS='--rule overfit' job.{k8s.yaml,health.jsonl,eval.jsonl,bench.jsonl} 2>err
  equal "$(jq -r .status job.health.jsonl) $(jq -c -s 'map(.step)' job.eval.jsonl)" 'passed [300,600,900]'
  holds job.k8s.yaml 'kind: Job'
  "${line[@]}" -q job.k8s.yaml
  rm job.estimate.jsonl job.k8s.yaml
  exits 2 "${line[@]}" ESTIMATE_FLAGS='--require-fit --set gpu_memory_bytes=1000' job.k8s.yaml
  [ ! -e job.estimate.jsonl ] && [ ! -e job.k8s.yaml ]
}
