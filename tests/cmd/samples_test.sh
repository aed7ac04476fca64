# shellcheck shell=bash
# What rows become, by trainer. The recorded answers are written by tests/peers/samples_test.sh.

# As make_models in tests/peers/sample_matrix.py.
make_models() {
  local name
  for name in bytes:llama3 pieces:llama2; do
    mkdir "${name%:*}"
    cp "$ROOT/testdata/tokenizers/${name#*:}.json" "${name%:*}/tokenizer.json"
    cp "$ROOT/testdata/samples/${name%:*}.json" "${name%:*}/tokenizer_config.json"
    cp "$ROOT/testdata/samples/agent.jinja" "${name%:*}/chat_template.jinja"
    cp "$ROOT/testdata/models/llama3/config.json" "${name%:*}"
  done
  cp -r "$ROOT/testdata/chat/marked.jinja" "$ROOT/testdata/samples/rows" .
}

# gives_recorded_batches TRAINER: each case has the MD5 of its ids and labels.
gives_recorded_batches() {
  make_models
  local name sum job info count=0
  while IFS=$'\t' read -r name sum job info; do
    echo "$job" >job.yaml
    echo "$info" >dataset_info.json
    bench-loader batches job.yaml >"$count.json" || fail "$name"
    echo "$sum $name" >>wanted
    count=$((count + 1))
  done < <(jq -r '[.name, .md5, (.files["job.yaml"], .files["dataset_info.json"] | tojson)] | join("\t")' \
    "$ROOT/testdata/samples/$1.jsonl")
  [ "$count" -gt 20 ] || fail "only $count cases"
  # jq starts slowly, so one run takes all of the cases.
  jq -c -n --slurpfile cases "$ROOT/testdata/samples/$1.jsonl" '
    [inputs | .case = (input_filename | rtrimstr(".json") | tonumber)] | group_by(.case)[] | $cases[.[0].case] as $case |
    map([.input_ids // .chosen_input_ids + .rejected_input_ids, .labels // .chosen_labels + .rejected_labels // []] |
      transpose | map(if $case.labels then . else [.[0], []] end)) | if $case.sorted then sort else . end' [0-9]*.json |
    while read -r batches; do md5sum <<<"$batches" | cut -c 1-32; done | paste -d ' ' - <(cut -c 34- wanted) | diff - wanted
}

test_batches_are_those_of_trl() {
  gives_recorded_batches trl
}

test_batches_are_those_of_axolotl() {
  gives_recorded_batches axolotl
}

test_batches_are_those_of_llama_factory() {
  gives_recorded_batches llama-factory
}

test_estimate_counts_the_samples_that_bench_loader_gives() {
  make_models
  echo '{"d": {"file_name": "rows/document.jsonl", "columns": {"prompt": "text"}}}' >dataset_info.json
  local job
  for job in \
    '{model_name_or_path: bytes, use_peft: false, dataset_name: rows/completion.jsonl, max_length: 100}' \
    '{model_name_or_path: bytes, beta: 0.1, dataset_name: rows/pair.jsonl, max_length: 150}' \
    '{base_model: bytes, sequence_len: 192, val_set_size: 0.3, datasets: [{path: rows/messages.jsonl, type: chat_template}]}' \
    '{model_name_or_path: bytes, stage: pt, dataset: d, dataset_dir: ., cutoff_len: 32}' \
    '{model: {path: bytes}, data: {path: rows/ids.jsonl, max_samples: 4}, train: {sequence_length: 40}}'; do
    echo "$job" >job.yaml
    equal "$(estimate job.yaml | jq -c '.estimate.tokens | [.samples, .total]')" "$(bench-loader batches job.yaml | jq -c -s '
      [(map(.input_ids // .chosen_input_ids | length) | add),
       ([.[] | (.attention_mask, .chosen_attention_mask, .rejected_attention_mask) // empty | .[][]] | add)]')"
  done
}

# Each text stands twice, so a held-out row leaks if its twin is in a batch. axolotl drops the first.
test_check_finds_leaks_among_the_rows_that_are_held_out() {
  make_models
  jq -n -c '"long " * 99, (range(20) | "text \(. % 10)") | {segments: [{label: true, text: .}]}' >twice.jsonl
  local job='{base_model: bytes, sequence_len: 64, val_set_size: 0.5, datasets: [{path: twice.jsonl, type: input_output}]'
  echo "$job}" >job.yaml
  exits 3 bench-loader check job.yaml
  local leaks lone
  leaks=$(jq -s -c 'map(select(.rule == "validation_leak") | (.line - 2) % 10) | sort' out)
  lone=$(bench-loader batches job.yaml | jq -s '[.[].input_ids[]] | group_by(.) | map(select(length == 1)) | length')
  equal "$(jq 'length | select(. > 0)' <<<"$leaks")" "$lone"
  echo "$job, shuffle_merged_datasets: false}" | sed 's/0.5/2/' >job.yaml
  exits 3 bench-loader check job.yaml
  equal "$(jq -s -c 'map(select(.rule == "validation_leak").line)' out)" '[20,21]'
  echo "$job, dataset_exact_deduplication: true}" >job.yaml
  bench-loader check job.yaml >out 2>err || true
  lacks validation_leak out
  holds err 'not checked for leaks'
}

test_check_and_estimate_count_the_same_loss() {
  make_models
  local job
  for job in \
    '{model_name_or_path: bytes, use_peft: false, dataset_name: rows/messages.jsonl, max_length: 100}' \
    '{model_name_or_path: bytes, use_peft: false, dataset_name: rows/completion.jsonl}' \
    '{model_name_or_path: bytes, beta: 0.1, dataset_name: rows/pair.jsonl, max_length: 150}' \
    '{base_model: bytes, sequence_len: 900, train_on_inputs: true, datasets: [{path: rows/messages.jsonl, type: chat_template}]}' \
    '{model: {path: bytes}, data: {path: rows/ids.jsonl}, train: {sequence_length: 40}}'; do
    echo "$job" >job.yaml
    bench-loader check job.yaml >out || true
    equal "$(estimate job.yaml | jq -c '.estimate.tokens | [.total, .loss]')" \
      "$(jq -c 'select(.kind == "dataset") | [.tokens - .pad_tokens, .loss_tokens]' out)"
  done
}

test_trl_pads_by_the_compute_capability() {
  make_models
  echo '{model_name_or_path: bytes, use_peft: false, dataset_name: rows/messages.jsonl, attn_implementation: sdpa}' >job.yaml
  echo '[{name: mine, memory_mib: 80000, tflops: 900, memory_gb_per_second: 3000, compute_capability: 9.0}]' >gpus.yaml
  padded() { estimate job.yaml --gpu-file gpus.yaml --set batch_size=1 --set "gpu=$1" | jq .estimate.tokens.padded; }
  equal "$(padded mine)" "$(padded H100)"
  [ "$(padded RTX-5090)" -lt "$(padded mine)" ] || fail 'capability 12 is padded for'
}

test_a_null_field_and_an_empty_file_are_named_as_such() {
  make_models
  echo '{"messages": null}' >null.jsonl
  : >empty.jsonl
  bench-loader batches --data null.jsonl --tokenizer bytes >out 2>err || true
  equal "$(cat err)" 'bench-loader: null.jsonl:1: the field "messages" is null'
  bench-loader batches --data empty.jsonl --tokenizer bytes >out 2>err || true
  equal "$(cat err)" 'bench-loader: empty.jsonl: an epoch has no batch; it is empty, or all of its rows are dropped'
}

test_eval_ckpt_scores_the_tokens_that_have_labels() {
  cp -r "$ROOT/testdata/models/llama3" model
  cp "$ROOT/testdata/tokenizers/gpt2.json" model/tokenizer.json
  echo "{% for m in messages %}{{ m.role }}:{{ m.content }}<|endoftext|>{% endfor %}{{ 'assistant:' if add_generation_prompt }}" >model/chat_template.jinja
  jq -c -n '{messages: ["a", "b", "c", "d"] | to_entries | map({role: ["user", "assistant"][.key % 2], content: .value})}' >rows.jsonl
  # scored ARG...: how many tokens, from the row's total and the mean.
  scored() {
    eval-ckpt --chat --metrics loss --examples --data rows.jsonl "$@" model | jq -s '.[0].score / .[1].metrics.loss | -. | round'
  }
  equal "$(scored)" 4 # Each answer and its end token.
  echo '{model_name_or_path: model, use_peft: false, dataset_name: rows.jsonl}' >job.yaml
  equal "$(scored --job "$(decode-config job.yaml)")" "$(bench-loader batches job.yaml | jq '.input_ids[0] | length - 1')"
}

test_loss_is_on_calls_and_thoughts_but_not_on_results() {
  make_models
  cat >rows.jsonl <<'ROWS'
{"conversations": [{"from": "human", "value": "user"}, {"from": "function_call", "value": "{\"name\": \"f\", \"arguments\": {\"x\": 1}}"}, {"from": "observation", "value": "user"}, {"from": "gpt", "value": "user", "reasoning_content": "hm"}]}
{"messages": [{"role": "user", "content": "q"}, {"role": "assistant", "content": "a"}], "chat_template_kwargs": {"enable_thinking": false}}
ROWS
  equal "$(bench-loader batches --decode --data rows.jsonl --tokenizer bytes | jq -c .trained)" \
    '[["<think></think>\n\ncall f {\"x\": 1}<|im_end|>","<think>hm</think>\nuser<|im_end|>"],["a<|im_end|>"]]'
}

test_a_template_that_we_lack_is_named() {
  make_models
  echo '{base_model: bytes, chat_template: aya, datasets: [{path: rows/messages.jsonl, type: chat_template}]}' >job.yaml
  exits 0 estimate job.yaml
  holds out 'chat template \"aya\" is not one that we have'
  echo '{"d": {"file_name": "rows/alpaca.jsonl"}}' >dataset_info.json
  echo '{model_name_or_path: bytes, stage: sft, dataset: d, dataset_dir: ., template: glm4}' >job.yaml
  exits 0 bench-loader batches job.yaml
  complains 'template "glm4" is not one that we have'
}

test_check_finds_each_fault_at_its_line_and_none_in_sound_rows() {
  make_models
  local layout
  for layout in messages tools reasoning thinking parts completion pair plain_pair unpaired prompt document; do
    exits 0 bench-loader check --data "rows/$layout.jsonl" --tokenizer bytes --vocab-size 999
  done
  echo >rows.jsonl
  jq -c -n 'def turns: [_nwise(2) | {role: .[0], content: .[1]}]; def chat: {messages: turns}; "well " * 30 | . as $long |
    (["user", "q", "bot", "b", "assistant", "a"], ["user", " ", "assistant", "a"], ["user", "q", "user", "r", "assistant", "a"] | chat),
    {messages: (["user", "q", "assistant", "a"] | turns | tojson)},
    (["user", "q", "assistant", ""] | chat | .messages[1].tool_calls = [{function: {name: "f", arguments: "{\"x\": 1}"}}]),
    {prompt: "q", chosen: ($long + "a"), rejected: ($long + "b")}' >>rows.jsonl
  exits 3 bench-loader check --data rows.jsonl --tokenizer bytes --vocab-size 999 --sequence-length 100
  equal "$(jq -r 'select(.rule) | "\(.line) \(.rule)"' out | paste -s -d ' ')" \
    '2 unknown_role 3 empty_turn 4 repeated_turn 5 conversation_as_text 6 arguments_encoded_twice 7 equal_pair'
}

test_a_bad_row_leaves_the_rest_in_all_three_commands() {
  printf '%s\n' '{"q": "a", "a": "x"}' '{"q": "b", "a": null}' '{"q": ' '{"q": "c", "a": "z"}' >rows.jsonl
  echo '{model: {path: gpt2}, data: {path: rows.jsonl, template: "{q} {a}"}}' >job.yaml
  exits 1 estimate job.yaml
  holds err rows.jsonl:2: rows.jsonl:3:
  equal "$(jq .estimate.tokens.samples out)" 2
  exits 1 bench-loader batches job.yaml
  holds err rows.jsonl:2: rows.jsonl:3:
  equal "$(jq -c .text out)" '["a x","c z"]'
  echo '{data: rows.jsonl, input: "{q}", target: "{a}", metrics: [loss]}' >task.yaml
  exits 1 eval-ckpt --task task.yaml "$ROOT/testdata/models/llama3" --tokenizer "$ROOT/testdata/tokenizers/llama3.json"
  holds err rows.jsonl:2: rows.jsonl:3:
  equal "$(jq -c '[.examples, .bad_rows]' out)" '[2,2]'
}

# The rows are those that datasets 5.2 gives for each slice of 25.
test_a_slice_of_a_split_takes_the_rows_that_datasets_does() {
  make_models
  mkdir data
  seq 0 24 | jq -c '{text: "row \(.)"}' | split -l 10 -d --additional-suffix -of-03.jsonl - data/train-
  local slice first end
  while read -r slice first end; do
    echo "{base_model: bytes, sequence_len: 64, datasets: [{path: data, type: completion, split: 'train$slice'}]}" >job.yaml
    equal "$(estimate job.yaml | jq .estimate.tokens.samples)" $((end - first))
    equal "$(bench-loader batches --data data --split "train$slice" </dev/null 2>err | jq -r '.text[]')" \
      "$(seq -f 'row %g' "$first" $((end - 1)))"
  done <<<$'[:10%] 0 2\n[10%:30%] 2 8\n[-30%:] 17 25\n[:-4] 0 21\n[20:1_000] 20 25\n[50:70%] 12 18'
  exits 1 bench-loader batches --data data --split 'train[5]'
  holds err 'a slice is written as'
}

test_check_finds_answers_that_trl_would_get_as_timestamps() {
  cp -r "$ROOT/testdata/tutorial/data" "$ROOT/testdata/demo/"{model,sft.yaml} .
  sed -i 's|/|-|g' data/train.jsonl
  exits 3 bench-loader check sft.yaml
  holds out text_becomes_timestamp completion.content
  sed -i '$s|-|/|g' data/train.jsonl
  exits 0 bench-loader check sft.yaml
}

test_other_data_for_a_job_is_prepared_as_its_own() {
  cp -r "$ROOT/testdata/demo/"{model,sft.yaml} .
  head -n 9 "$ROOT/testdata/tutorial/data/train.jsonl" | jq -c '{messages: (.prompt + .completion)}' >rows.jsonl
  bench-loader batches sft.yaml --set data.path=rows.jsonl >own
  bench-loader batches sft.yaml --data rows.jsonl | cmp - own
}
