# shellcheck shell=bash
# eval-ckpt takes checkpoints as trainers leave them.

# shellcheck source=tests/support/eval.sh
source "$ROOT/tests/support/eval.sh"

test_an_adapters_base_comes_from_the_hub_cache() {
  export HF_HUB_CACHE=$PWD/hub
  local snapshot=hub/models--some--base/snapshots/abc
  cp -r "$FAMILIES/lora-tokens" adapter
  jq '.base_model_name_or_path = "some/base"' "$FAMILIES/lora-tokens/adapter_config.json" >adapter/adapter_config.json
  mkdir -p $snapshot
  cp "$FAMILIES/gemma2/config.json" $snapshot
  exits 1 eval-ckpt "${FAMILY_ROWS[@]}" adapter
  complains '"some/base"' --fetch --base-model
  cp "$FAMILIES/gemma2/model.safetensors" $snapshot
  scores_are "$(answers_of lora-tokens)" adapter
}

test_an_adapter_with_no_tensors_is_not_taken_for_its_base() {
  cp -r "$FAMILIES/lora-tokens" adapter
  printf '\x02\0\0\0\0\0\0\0{}' >adapter/adapter_model.safetensors
  exits 1 eval-ckpt "${FAMILY_ROWS[@]}" --base-model "$FAMILIES/gemma2" adapter
  complains 'the adapter holds no weights'
  [ ! -s out ]
}

test_weights_without_a_config_take_their_models() {
  mkdir -p run/last
  cp "$FAMILIES/olmoe/model.safetensors" run/last
  exits 1 eval-ckpt "${FAMILY_ROWS[@]}" run/last
  complains 'has no config.json' --base-model
  scores_are "$(answers_of olmoe)" --base-model "$FAMILIES/olmoe" run/last
  cp "$FAMILIES/olmoe/config.json" run
  scores_are "$(answers_of olmoe)" run/last
}

test_adapters_that_share_a_base_do_not_see_each_other() {
  local base=(--base-model "$FAMILIES/gemma2" --metrics loss)
  cp -r "$FAMILIES/lora-tokens" first
  cp -r first second
  jq '.lora_alpha = 9' first/adapter_config.json >second/adapter_config.json
  exits 0 eval-ckpt "${FAMILY_ROWS[@]}" "${base[@]}" second
  local alone
  alone=$(column .metrics.loss)
  exits 0 eval-ckpt "${FAMILY_ROWS[@]}" "${base[@]}" first second
  equal "$(column .metrics.loss | cut -d ' ' -f 2)" "$alone"
  [ "$(column .metrics.loss | cut -d ' ' -f 1)" != "$alone" ]
}

test_an_adapter_applies_to_the_weights_beside_it() {
  cp -r "$FAMILIES/gemma2" both
  cp "$FAMILIES/lora-tokens/"* both
  scores_are "$(answers_of lora-tokens)" both
  scores_are "$(answers_of gemma2)" both/model.safetensors
}

test_an_adapter_must_hold_what_its_config_says() {
  cp -r "$FAMILIES/lora-tokens" adapter
  refused() {
    jq "$1" "$FAMILIES/lora-tokens/adapter_config.json" >adapter/adapter_config.json
    exits 1 eval-ckpt "${FAMILY_ROWS[@]}" --metrics loss --base-model "$FAMILIES/gemma2" adapter
    complains "$2"
  }
  refused '.r = 8' 'has rank 3, and its config says 8'
  refused '.target_modules += ["o_proj"]' 'lacks tensors for "model.layers.0.self_attn.o_proj"'
  refused '.target_modules = ["fc"]' 'has tensors for "model.layers.0.self_attn.v_proj"'
  refused '.modules_to_save = ["norm"]' 'lacks "model.norm.weight"'
}
