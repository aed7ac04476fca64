# shellcheck shell=bash
# The same model in process, and on real servers.
# shellcheck source=tests/support/servers.sh
source "$ROOT/tests/support/servers.sh"
# shellcheck source=tests/support/eval.sh
source "$ROOT/tests/support/eval.sh"

PYTHON_SERVER=$BUILD/llama-cpp-python
LLAMA_SERVER=("$BUILD/llama-cpp/bin/llama-server" --host 127.0.0.1 -c 1024 -np 2 -t 1 -fa off -ctk f32 -ctv f32)

# Sets `model`, and `bare`: its config and tokenizer under a family that we cannot run, with a GGUF.
prepare() {
  (from_conda_forge "$BUILD/llama-cpp" llama-server 'llama.cpp=9222=cpu*')
  (from_conda_forge "$PYTHON_SERVER" python llama-cpp-python=0.3.16 'llama.cpp=*=cpu*' gguf)
  model=$(hub_model HuggingFaceTB/SmolLM2-135M-Instruct)
  bare=$BUILD/served-model
  if [ ! -e "$bare/config.json" ]; then
    mkdir -p "$bare"
    "$PYTHON_SERVER/bin/python" "$ROOT/tests/integration/llama_gguf.py" "$model" "$bare/model.gguf"
    cp "$model"/{tokenizer,tokenizer_config,generation_config}.json "$bare"
    jq '.model_type = "unheard_of" | del(.architectures)' "$model/config.json" >"$bare/config.json"
  fi
  cat >rows.jsonl <<'ROWS'
{"inputs": "The capital of France is", "targets": "Paris", "other": "a small dog"}
{"inputs": "One, two, three,", "targets": "four, five", "other": "seven"}
{"inputs": "In Japanese, a cat is written", "targets": "猫", "other": "naïve"}
ROWS
  common='data: rows.jsonl\nadd_bos: true\n'
  printf '%b' "$common" 'metrics: [accuracy, loss, token_accuracy]\nmax_new_tokens: 8\nstop: ["."]' >write.yaml
  printf '%b' "$common" 'choices: ["{other}", "{targets}"]\ntarget: "1"\nmetrics: [accuracy, loss]' >choose.yaml
}

# agrees FILE TOLERANCE: `out` has the records of FILE, with each number that near.
agrees() {
  local keep='del(.checkpoint, .step, .seconds, .precision, .served_model, .standard_errors, .cached, .curve)'
  equal "$(jq -c "$keep | walk(if type == \"number\" then 0 else . end)" out)" \
    "$(jq -c "$keep | walk(if type == \"number\" then 0 else . end)" "$1")"
  near "$(jq -n --slurpfile a out --slurpfile b "$1" \
    "[\$a, \$b | [.[] | $keep | .. | numbers]] | transpose | map(.[0] - .[1] | fabs) | max")" 0 "$2"
}

test_llama_cpp_gives_the_metrics_of_our_own_forward_pass() {
  prepare
  printf '%s\n' 'data: rows.jsonl' 'chat: true' 'metrics: [bleu]' 'max_new_tokens: 10' 'num_examples: 2' >chat.yaml
  tasks=(--task write.yaml --task choose.yaml --task chat.yaml --examples --output-dir evals)
  eval-ckpt "${tasks[@]}" "$model" >ours
  line=(eval-ckpt "${tasks[@]}" "$bare" --serve -- "${LLAMA_SERVER[@]}" -m '{}/model.gguf' --port '{port}')
  exits 0 "${line[@]}"
  agrees ours 2e-3
  port=$(grep -o -m 1 '127.0.0.1:[0-9]*' err | cut -d : -f 2)
  ! listens "$port" || fail "the server was left running"
  exits 0 "${line[@]}"
  equal "$(column .cached) $(wc -c <err)" "true true true 0"
}

test_a_running_llama_cpp_with_a_key_and_a_penalty() {
  prepare
  port=$(free_port)
  serve "${LLAMA_SERVER[@]}" -m "$bare/model.gguf" --port "$port" --api-key sesame-123 --alias smol
  eventually curl -f "http://127.0.0.1:$port/health"
  mkdir penalised
  ln -s "$model"/{config.json,model.safetensors,tokenizer.json,tokenizer_config.json} penalised
  echo '{"eos_token_id": 2, "repetition_penalty": 1.5}' >penalised/generation_config.json
  task=(--task write.yaml --metrics accuracy --examples)
  eval-ckpt "${task[@]}" penalised >ours
  line=(eval-ckpt --server "http://127.0.0.1:$port/v1" "${task[@]}")
  OPENAI_API_KEY=sesame-123 exits 0 "${line[@]}" --output-dir evals penalised
  agrees ours 0
  OPENAI_API_KEY=sesame-123 exits 0 "${line[@]}" --output-dir evals penalised
  equal "$(column '"\(.served_model) \(.cached)"')" "smol true"
  lacks sesame -r out err evals
  OPENAI_API_KEY=sesame-456 exits 1 "${line[@]}" penalised
  complains "HTTP 401" OPENAI_API_KEY
  OPENAI_API_KEY=sesame-123 exits 1 "${line[@]}" --tokenizer "$ROOT/testdata/tokenizers/gpt2.json"
  complains "does not have the tokenizer"
}

test_llama_cpp_python_echoes_the_same_scores_and_is_refused_where_they_are_wrong() {
  prepare
  port=$(free_port)
  serve "$PYTHON_SERVER/bin/python" -m llama_cpp.server --model "$bare/model.gguf" --host 127.0.0.1 \
    --port "$port" --n_ctx 128 --n_threads 1 --n_threads_batch 1 --type_k 0 --type_v 0
  eval-ckpt --task write.yaml --task choose.yaml --examples "$model" >ours
  eventually listens "$port"
  line=(eval-ckpt --server "http://127.0.0.1:$port" --tokenizer "$bare")
  exits 0 "${line[@]}" --task write.yaml --task choose.yaml --examples
  agrees ours 2e-3
  exits 1 "${line[@]}" --data rows.jsonl --metrics loss
  complains "cannot score a prompt"
}
