"""loaded_weights.py TRAINER: the bytes of a small mixture of experts, as the trainer loads it."""

import json
import subprocess
import sys
from pathlib import Path

from transformers import Qwen3MoeConfig, Qwen3MoeForCausalLM


def axolotl():
    from axolotl.cli.config import load_cfg
    from axolotl.loaders import ModelLoader, load_tokenizer

    job = {"base_model": "model", "datasets": [{"path": "d.jsonl", "type": "alpaca"}], "bf16": True}
    job |= {"learning_rate": 1e-3, "micro_batch_size": 1, "gradient_accumulation_steps": 1}
    lora = {"lora_r": 8, "lora_alpha": 16, "lora_target_modules": ["q_proj", "v_proj"]}
    lora |= {f"lora_{part}_kernel": False for part in ("mlp", "qkv", "o")}
    for case in (
        {},
        {"attn_implementation": "flex_attention"},
        {"adapter": "lora", **lora},
        {"adapter": "qlora", "load_in_4bit": True, **lora},
        {"adapter": "lora", "load_in_8bit": True, **lora},
    ):
        Path("job.yml").write_text(json.dumps(job | case))
        config = load_cfg("job.yml")
        yield case, ModelLoader(config, load_tokenizer(config)).load()[0]


def llama_factory():
    from llamafactory.hparams import get_train_args
    from llamafactory.model import load_model, load_tokenizer

    job = {"model_name_or_path": "model", "stage": "sft", "dataset": "d", "output_dir": "out"}
    job |= {"do_train": True, "use_cpu": True, "report_to": "none"}
    for case in (
        {"finetuning_type": "full", "bf16": True},
        {"finetuning_type": "full"},
        {"finetuning_type": "lora", "bf16": True},
        {"finetuning_type": "lora", "bf16": True, "additional_target": "lm_head"},
    ):
        Path("job.yml").write_text(json.dumps(job | case))
        model, _, _, tuning, _ = get_train_args(job | case)
        yield case, load_model(load_tokenizer(model)["tokenizer"], model, tuning, True)


sizes = {"hidden_size": 256, "moe_intermediate_size": 128, "num_hidden_layers": 2}
heads = {"num_attention_heads": 4, "num_key_value_heads": 4, "head_dim": 64}
experts = Qwen3MoeConfig(vocab_size=4096, num_experts=16, pad_token_id=0, **sizes, **heads)
Qwen3MoeForCausalLM(experts).bfloat16().save_pretrained("model")

wrong = []
for case, loaded in {"axolotl": axolotl, "llama-factory": llama_factory}[sys.argv[1]]():
    theirs = sum(weight.nbytes for weight in loaded.parameters())
    printed = subprocess.check_output(["estimate", "job.yml", "--set", "gpus=1"])
    ours = json.loads(printed)["estimate"]["memory"]["weights_bytes"]
    if abs(ours / theirs - 1) > 0.01:
        wrong.append(f"{case}: {ours} bytes, not {theirs}")
assert not wrong, "\n".join(wrong)
