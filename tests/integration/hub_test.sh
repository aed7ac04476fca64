# shellcheck shell=bash
# The real hub, with huggingface_hub as the judge of the cache.

test_huggingface_hub_finds_what_was_fetched() {
  export HF_HOME=$PWD/hf
  unset HF_HUB_CACHE
  echo '{"text": "Hello, world"}' >rows.jsonl
  estimate distilbert/distilgpt2 --fetch --set data.path=rows.jsonl >fetched
  equal "$(jq .estimate.parameters fetched)" 81912576
  export HF_HUB_OFFLINE=1
  equal "$(estimate distilbert/distilgpt2 --set data.path=rows.jsonl)" "$(cat fetched)"
  equal "$(peer_python -c '
from huggingface_hub import scan_cache_dir
from transformers import AutoConfig, AutoTokenizer
id, cache = "distilbert/distilgpt2", scan_cache_dir()
print(AutoConfig.from_pretrained(id).n_layer, AutoTokenizer.from_pretrained(id).encode("Hello, world"),
      [repo.repo_id for repo in cache.repos], cache.warnings)')" "6 [15496, 11, 995] ['distilbert/distilgpt2'] []"
}

test_a_hub_path_reads_as_its_download_does() {
  folder=$(hub_model distilbert/distilgpt2)
  figures() { read-tensors stats --name transformer.h.5.mlp.c_proj.weight "$1" | jq -c 'del(.path)'; }
  equal "$(figures hf://distilbert/distilgpt2 | tee remote)" "$(figures "$folder")"
  [ -s remote ]
  equal "$(estimate hf://distilbert/distilgpt2@main/config.json | jq .estimate.parameters)" 81912576
}

test_an_adapters_base_is_fetched_once() {
  export HF_HOME=$PWD/hf
  unset HF_HUB_CACHE
  peer_python -c '
import peft, transformers, sys
model = transformers.AutoModelForCausalLM.from_pretrained(sys.argv[1])
adapted = peft.get_peft_model(model, peft.LoraConfig(fan_in_fan_out=True, init_lora_weights=False))
adapted.peft_config["default"].base_model_name_or_path = "distilbert/distilgpt2"
adapted.save_pretrained("adapter", save_embedding_layers=False)' "$(hub_model distilbert/distilgpt2)" 2>log
  echo '{"inputs": "Hello", "targets": "world"}' >rows.jsonl
  loss() { eval-ckpt --data rows.jsonl --metrics loss "$@" adapter | jq -e .metrics.loss; }
  exits 1 eval-ckpt --data rows.jsonl adapter
  want=$(loss --base-model "$(hub_model distilbert/distilgpt2)")
  equal "$(loss --fetch)" "$want"
  equal "$(HF_HUB_OFFLINE=1 loss)" "$want"
}
