# shellcheck shell=bash

# shellcheck source=tests/support/examples.sh
source "$ROOT/tests/support/examples.sh"

# agrees_with_transformers ID FOLDER
agrees_with_transformers() {
  jq -c --arg id "$1" 'select(.model == $id)' "$ROOT/testdata/real-models.jsonl" >rows.jsonl
  eval-ckpt --data rows.jsonl --metrics loss --examples "$2" | jq '.score | values' >scores
  equal "$(jq -n --slurpfile got scores --slurpfile want rows.jsonl \
    '[range(5) as $i | $got[$i] - $want[$i].score | fabs < 2e-3] | all')" true
  eval-ckpt --data rows.jsonl --metrics bleu --max-new-tokens 64 --examples "$2" >out
  equal "$(jq '.prediction | values' out)" "$(jq .greedy rows.jsonl)"
}

test_t5_small_agrees_with_transformers_on_each_instruction_set() {
  folder=$(hub_model google-t5/t5-small)
  for isa in portable avx2 avx512 neon; do
    if ! TRAINYARD_ISA=$isa read-tensors "$folder" >/dev/null 2>err; then
      complains "\"$isa\" is not one of portable" # This machine lacks it.
      continue
    fi
    TRAINYARD_ISA=$isa agrees_with_transformers google-t5/t5-small "$folder"
  done
  [ -s scores ]
}

test_flan_t5_small_agrees_too_with_only_its_sentencepiece_model() {
  folder=$(hub_model google/flan-t5-small)
  agrees_with_transformers google/flan-t5-small "$folder"
  mkdir bare
  ln -s "$folder"/{config.json,model.safetensors,spiece.model} bare
  agrees_with_transformers google/flan-t5-small bare
}

test_the_examples_with_a_real_model_run() {
  HF_HUB_CACHE=${TRAINYARD_MODELS:-$BUILD/models}/hub run_examples "$NEEDS_A_MODEL"
  holds printed bleu
}

test_a_download_resumes() {
  whole=$(hub_model google-t5/t5-small)
  mkdir model
  cp "$whole"/*.json model
  ln -s "$whole/model.safetensors" model
  head -c 100000 "$whole/spiece.model" >model/spiece.model.part
  "$ROOT/scripts/get-model" google-t5/t5-small model
  cmp "$whole/spiece.model" model/spiece.model
}

test_published_tokenizers_agree_with_their_libraries_on_10000_lines() {
  # Each file alone: beside its model's config it is read as transformers does, not as its library.
  cp "$(hub_model google-t5/t5-small)/spiece.model" .
  for model in google-t5/t5-small google/flan-t5-small openai-community/gpt2; do
    mkdir "${model#*/}"
    cp "$(hub_model "$model")/tokenizer.json" "${model#*/}"
  done
  peer_python "$ROOT/scripts/fixtures/tokenizers_fixture.py" answers.jsonl "$PWD/spiece.model" \
    "$PWD"/*/tokenizer.json "$ROOT"/testdata/tokenizers/*.{model,json}
  TOKENIZER_ANSWERS=$PWD/answers.jsonl "$BUILD/tests/unit" '[published-tokenizers]'
}

test_tensorboard_opens_our_events() {
  eval-ckpt --mode all --task "$ROOT/testdata/run/dates.yaml" --output-dir evals "$ROOT/testdata/run/output" >out
  equal "$(peer_python -c '
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
for point in EventAccumulator("evals/inference_eval/dates").Reload().Scalars("eval/accuracy"):
    print(point.step, f"{point.value:g}")')" "$(jq -r '"\(.step) \(.metrics.accuracy)"' out)"
}

test_memory_stays_within_its_bound_over_a_run() {
  folder=$(hub_model google-t5/t5-small)
  mkdir run
  for step in 1 2 3; do ln -s "$folder" "run/checkpoint-$step"; done
  for _ in $(seq 20); do cat "$ROOT/testdata/real-models.jsonl"; done >rows.jsonl
  /usr/bin/time -f %M -o peak eval-ckpt --mode all --data rows.jsonl --metrics bleu,loss run >out
  weights=$(stat -L -c %s "$folder/model.safetensors")
  [ $(($(cat peak) * 1024)) -lt $((weights * 13 / 10 + 200000000)) ] || fail "the peak was $(cat peak) KiB"
}

test_a_published_chat_template_agrees_with_transformers() {
  folder=$(hub_model HuggingFaceTB/SmolLM2-135M-Instruct)
  jq -j .chat_template "$folder/tokenizer_config.json" >smol.jinja
  # CHAT_TEMPLATES may name a folder of more.
  templates=("$PWD/smol.jinja" "$ROOT"/testdata/chat/*.jinja ${CHAT_TEMPLATES:+"$CHAT_TEMPLATES"/*.jinja})
  here=$PWD
  cd "$ROOT" || exit
  scripts/peer-python scripts/fixtures/chat_fixture.py "$here/answers.jsonl" "${templates[@]}"
  CHAT_ANSWERS=$here/answers.jsonl "$BUILD/tests/unit" '[published-templates]'
}
