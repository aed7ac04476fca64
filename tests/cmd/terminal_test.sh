# shellcheck shell=bash
# What a terminal is shown, and showing saved records again.

# on_terminal COLUMNS LINE: runs the line in a terminal of that width, into the file `screen`.
on_terminal() {
  env -u COLUMNS TERM=xterm script -q -c "stty cols $1 rows 50; $2" /dev/null </dev/null | tr -d '\r' >screen
}

words_of() { tr -s ' ,' '\n' <"$1" | sed 's/:$//' | LC_ALL=C sort -u; }

# One for each kind of table, in a copy of testdata/run.
TABLES=(
  'decode-config job.yaml'
  'estimate job.yaml --set tokens=1G --set usd_per_gpu_hour=2'
  'estimate gpus'
  'bench-loader check job.yaml'
  'bench-loader describe GptHDF5MapDataProcessor'
  'read-tensors summary output'
  'read-tensors stats --name embed --name shared output'
  'read-tensors values --name shared output'
  'read-tensors check --rule loss_spike --rule tensor_variance:max_threshold=0 output'
  'eval-ckpt --mode all --task dates.yaml --num-examples 3 --output-dir evals --best loss --compare --wrong output'
)

test_tables_fit_and_lose_no_word() {
  cp -r "$ROOT/testdata/run/." .
  export NO_COLOR=1
  for line in "${TABLES[@]}"; do
    $line --format table >piped || [ $? = 3 ]
    on_terminal 80 "$line"
    [ "$(LC_ALL=C.UTF-8 wc -L <screen)" -le 80 ] || fail "$line: $(cat screen)"
    # A pipe's long cells end early, and perhaps within a word.
    equal "$line: $(LC_ALL=C comm -23 <(words_of piped | grep -v …) <(words_of screen))" "$line: "
  done
}

test_columns_rules_a_terminal_and_not_a_pipe() {
  export NO_COLOR=1
  on_terminal 200 'estimate gpus'
  COLUMNS=40 estimate gpus --format table | cmp - screen
  on_terminal 200 'COLUMNS=60 estimate gpus'
  [ "$(wc -L <screen)" -le 60 ]
}

test_help_and_charts_fit_too() {
  export NO_COLOR=1
  on_terminal 60 "eval-ckpt --help; read-tensors plot --name loss '$ROOT/testdata/run/output'"
  holds screen --baseline train/loss
  [ "$(sed '/^Examples:/,/^$/d' screen | LC_ALL=C.UTF-8 wc -L)" -le 60 ]
}

test_a_message_stays_one_line_and_no_word_of_it_crosses_the_edge() {
  on_terminal 30 'decode-config a-file-that-is-not-here.yaml'
  equal "$(sed 's/.*\x1b\[K//' screen | fold -w 30 | sed 's/ *$//' | head -n 2)" $'decode-config:\na-file-that-is-not-here.yaml:'
  equal "$(wc -l <screen)" 1
}

test_verdicts_have_colour_unless_no_color_is_set() {
  cp -r "$ROOT/testdata/run/." .
  unset NO_COLOR
  line='estimate job.yaml; estimate job.yaml --set gpu_memory_bytes=1000; read-tensors check --rule overfit output
    eval-ckpt --mode all --task dates.yaml --num-examples 2 --metrics loss output'
  on_terminal 80 "$line"
  holds screen $'\e[32myes\e[0m' $'\e[31mno\e[0m' $'\e[32mpassed\e[0m' $'\e[32m← loss\e[0m'
  NO_COLOR=1 on_terminal 80 "$line"
  holds screen passed
  lacks $'\e[0m' screen
}

test_saved_lines_are_shown_as_their_table() {
  cp -r "$ROOT/testdata/run/." .
  for line in "${TABLES[@]}"; do
    $line --format table >shown || [ $? = 3 ]
    $line >saved.jsonl || [ $? = 3 ]
    exits 0 "${line%% *}" --show saved.jsonl
    diff shown out || fail "$line"
  done
  jq -c 'select(.kind == "metrics")' saved.jsonl | eval-ckpt --show --format markdown >out
  holds out '| ← accuracy |'
  jq -c 'select(.kind == "best")' saved.jsonl | eval-ckpt --show >out
  holds out loss output/checkpoint-900
  gen-podspec job.yaml | gen-podspec --show | cmp - <(gen-podspec job.yaml --format yaml)
  gen-podspec job.yaml --target shell --json | gen-podspec --show | cmp - <(gen-podspec job.yaml --target shell)
  estimate explain job.yaml | estimate --show >out
  holds out weights matmul █
  bench-loader job.yaml --steps-per-epoch 2 | jq -c '.bench.loaders[0].samples_per_second = 1234' | gzip >timed.gz
  exits 0 bench-loader --show timed.gz
  holds out samples/s 1,234
}

test_show_names_a_line_that_it_cannot_show_and_goes_on() {
  job=$ROOT/testdata/run/job.yaml
  { decode-config "$job" && estimate "$job" | jq -c 'del(.estimate.gpu), .' && echo '[1]'; } >saved.jsonl
  exits 1 estimate --show saved.jsonl
  holds err "saved.jsonl:1: this \"job\" record is another command's" 'saved.jsonl:2: this "job" record lacks a field' \
    'saved.jsonl:4: is not a record'
  equal "$(grep -c L40S out)" 1
  exits 2 estimate --show --set gpu=H100 saved.jsonl
  complains 'takes no --set'
}

test_a_table_has_a_row_for_each_run_sample_or_difference() {
  cp -r "$ROOT/testdata/demo/"{model,sft.yaml,runs} "$ROOT/testdata/tutorial/data" .
  exits 0 read-tensors check runs/* --format table
  equal "$(wc -l <out)" 3
  holds out "$(read-tensors check runs/sft-1e-3 | grep -c '"passed"') passed; "
  exits 0 bench-loader batches sft.yaml --decode --batch-size 3 --steps-per-epoch 1 --format table
  equal "$(wc -l <out)" 4
  exits 0 decode-config sft.yaml --sweep lora_r=2,64 --format table
  equal "$(sed -n '/^name *sft-64/,$p' out | cut -d ' ' -f 1 | xargs)" 'name train.lora_r train.output_dir'
  echo '{"prompt": ' >>data/train.jsonl
  exits 3 bench-loader check sft.yaml --format table
  equal "$(grep -o train.jsonl out | wc -l)" 1
  on_terminal 80 'estimate Qwen/Qwen3-8B'
  holds screen --set
  equal "$(grep -e '--set$' screen || true)" ""
}
