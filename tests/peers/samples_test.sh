# shellcheck shell=bash
# Our token ids and labels are the trainers' own. Each script prints its counts last.

# shellcheck source=tests/support/trainers.sh
source "$ROOT/tests/support/trainers.sh"

# agrees TRAINER SCRIPT [FILE]: with RECORD=1, it also writes that of testdata/samples anew.
agrees() {
  use_trainer "$1"
  local record=()
  [ -z "${RECORD:-}" ] || [ $# -lt 3 ] || record=("$ROOT/testdata/samples/$3")
  python -B "$ROOT/tests/peers/$2.py" "${record[@]}" >counts 2>log || fail "$(tail -n 30 counts log | cut -c 1-400)"
  tail -n 1 counts
}

test_tokenizers_load_as_in_transformers() {
  agrees transformers loaded_tokenizers tokenizers.jsonl
}

test_every_template_that_trl_ships_renders() {
  agrees trl published_templates
}

test_trl_makes_the_same_batches() {
  agrees trl samples_trl .
}

test_axolotl_makes_the_same_batches() {
  agrees axolotl samples_axolotl .
}

test_llama_factory_makes_the_same_batches() {
  agrees llama-factory samples_llama_factory .
}

test_loss_is_the_eval_loss_of_a_run_of_trl() {
  agrees trl eval_loss
}
