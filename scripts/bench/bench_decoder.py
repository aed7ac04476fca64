"""eval-ckpt on decoders of real width, beside llama.cpp and transformers. Loading is not timed."""

import json
import random
import re
import shutil
import statistics
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
import transformers
from race import hub_model, records, report, shell, wanted
from tokenizers import Tokenizer

LLAMA_CPP = "llama-cpp-python==0.3.38"
GGUF_KINDS = {"float32": "F32", "bf16": "BF16", "int8": "Q8_0"}
# A few layers with the widths of Llama 3.2 1B, Qwen3-30B-A3B and Qwen3.5-0.8B.
MODELS: dict[str, dict[str, int]] = {
    "llama": {"hidden_size": 2048, "intermediate_size": 8192, "num_key_value_heads": 8},
    "qwen3_moe": {"num_hidden_layers": 2, "head_dim": 128},
    "qwen3_5_text": {"num_hidden_layers": 8, "hidden_size": 1024, "intermediate_size": 3584}
    | {"num_attention_heads": 8, "num_key_value_heads": 2, "linear_num_value_heads": 16},
}
TOKENIZER_FILE = hub_model("HuggingFaceTB/SmolLM2-135M-Instruct") / "tokenizer.json"
TOKENIZER = Tokenizer.from_file(str(TOKENIZER_FILE))
TARGET = TOKENIZER.token_to_id("Ġit")


@dataclass
class Work:
    title: str
    family: str
    texts: int
    length: int
    new: int  # 0 scores one token.
    precision: str = "float32"

    def prompts(self) -> list[list[int]]:
        """Each token is a word, so a text gives its tokens back."""
        words = sorted(
            i for word, i in TOKENIZER.get_vocab().items() if re.fullmatch("Ġ[a-z]{4,}", word)
        )
        return [random.Random(row).choices(words, k=self.length) for row in range(self.texts)]


WORK = [
    Work("Llama, 16 answers of 64", "llama", 16, 16, 64),
    Work("Llama, 16 answers of 64 in bf16", "llama", 16, 16, 64, "bf16"),
    Work("Llama, one answer of 128", "llama", 1, 16, 128),
    Work("Llama, 8 prompts of 256", "llama", 8, 256, 0),
    Work("Llama, 8 prompts of 256 in int8", "llama", 8, 256, 0, "int8"),
    Work("Llama, a prompt of 4,096 in bf16", "llama", 1, 4096, 0, "bf16"),
    Work("experts, 16 answers of 32", "qwen3_moe", 16, 16, 32),
    Work("experts, 8 prompts of 256", "qwen3_moe", 8, 256, 0),
    Work("Qwen3.5, 16 answers of 32", "qwen3_5_text", 16, 16, 32),
    Work("Qwen3.5, 8 prompts of 256", "qwen3_5_text", 8, 256, 0),
]


def made(family: str) -> Path:
    folder = Path(f"wide-{family}")
    if not (folder / "tokenizer.json").exists():
        shared = {"vocab_size": 49152, "num_hidden_layers": 4, "max_position_embeddings": 8192}
        config = transformers.AutoConfig.for_model(
            family, **shared | MODELS[family], tie_word_embeddings=True, eos_token_id=0
        )
        torch.manual_seed(0)
        transformers.AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16).save_pretrained(
            folder
        )
        shutil.copy(TOKENIZER_FILE, folder)
    return folder


def run_ours(work: Work) -> tuple[float, float, list[Any]]:
    """The median seconds, the peak memory over the checkpoint's size, and the answers."""
    rows = ({"inputs": TOKENIZER.decode(ids), "targets": "it"} for ids in work.prompts())
    Path("rows.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    task: dict[str, Any] = {"max_new_tokens": work.new} if work.new else {"type": "score"}
    Path("task.json").write_text(
        json.dumps({"data": "rows.jsonl", "max_input_tokens": 8000, **task})
    )
    model = made(work.family)
    line = f"eval-ckpt --examples --task task.json --precision {work.precision} {model}"
    outs = [shell(f"/usr/bin/time -f %M -o peak.kib {line}") for _ in range(3)]
    return (
        statistics.median(records(out, "metrics")[0]["seconds"] for out in outs),
        int(Path("peak.kib").read_text()) * 1024 / (model / "model.safetensors").stat().st_size,
        [e["prediction"] if work.new else e["score"] for e in records(outs[0], "example")],
    )


def beside_llama_cpp(work: Work) -> tuple[float, list[Any]]:
    subprocess.run([sys.executable, "-m", "pip", "install", "-q", LLAMA_CPP], check=True)
    from llama_cpp_peer import run_llama_cpp

    kind = GGUF_KINDS[work.precision]
    tries = [
        run_llama_cpp(made("llama"), kind, work.prompts(), work.new, flash)
        for flash in (False, True)
    ]
    scores = [float(torch.tensor(row).log_softmax(0)[TARGET]) for row in tries[0].first]
    return min(each.seconds for each in tries), TOKENIZER.decode_batch(
        tries[0].texts
    ) if work.new else scores


@torch.no_grad()
def beside_transformers(work: Work) -> tuple[float, list[Any]]:
    model = transformers.AutoModelForCausalLM.from_pretrained(
        made(work.family), dtype=torch.float32
    )
    ids = torch.tensor(work.prompts())
    model(ids[:, :2])
    began = time.perf_counter()
    if work.new:
        out = model.generate(ids, attention_mask=torch.ones_like(ids), max_new_tokens=work.new)
        answers = TOKENIZER.decode_batch(out[:, work.length :].tolist())
    else:
        answers = model(ids, logits_to_keep=1).logits[:, -1].log_softmax(-1)[:, TARGET].tolist()
    return time.perf_counter() - began, answers


def least_seconds(work: Work, operations_per_s: float, bytes_per_s: float) -> tuple[float, str]:
    """What the products with weights, and attention's, would take at the machine's limits.

    In int8, twice the float32 rate is the limit, and choosing a token takes a product in int8.
    """
    c = transformers.AutoConfig.from_pretrained(made(work.family))
    head = c.vocab_size * c.hidden_size
    stored = (made(work.family) / "model.safetensors").stat().st_size / 2 - head
    routed = (
        getattr(c, "num_experts", 0) and c.num_experts * 3 * c.hidden_size * c.moe_intermediate_size
    )
    routed *= c.num_hidden_layers
    share = c.num_experts_per_tok / c.num_experts if routed else 1
    used = stored - routed * (1 - share)
    # Of a prompt, the last layer needs only the keys and values.
    kinds = getattr(c, "layer_types", None) or ["full_attention"] * c.num_hidden_layers
    width = c.num_attention_heads * c.head_dim
    per_token = used * (1 - 1 / len(kinds)) + 2 * c.hidden_size * c.num_key_value_heads * c.head_dim
    products = per_token / (2 if work.precision == "int8" else 1)
    attention = (kinds.count("full_attention") - 1) * width * work.length
    seconds = 2 * work.texts * work.length * (products + attention) / operations_per_s
    arithmetic = 2 * work.texts * (used + head / 2) / operations_per_s
    memory = (2 * (stored - routed * (1 - share) ** work.texts) + head) / bytes_per_s
    limit = "memory" if work.new and memory > arithmetic else "arithmetic"
    return seconds + work.new * max(arithmetic, memory), limit


def main() -> None:
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    operations, isa, bandwidth = shell("./peak").split()
    giga = [round(float(rate) / 1e9) for rate in (operations, bandwidth)]
    print(f"eval-ckpt: {isa}, peak {giga[0]} GFLOP/s and {giga[1]} GB/s", flush=True)
    for work in WORK:
        if not wanted(work.title):
            continue
        seconds, memory, ours = run_ours(work)
        is_llama = work.family == "llama"
        peer_seconds, theirs = beside_llama_cpp(work) if is_llama else beside_transformers(work)
        # Even in float32, llama.cpp rounds its cache to 16 bits.
        tolerance = {"float32": 5e-3, "bf16": 0.05, "int8": 0.2}[work.precision]
        agree = statistics.mean(
            a.split()[:4] == b.split()[:4] if work.new else abs(a - b) < tolerance
            for a, b in zip(ours, theirs, strict=True)
        )
        assert agree >= (0.9 if work.precision == "float32" else 0.5), f"{agree:.0%} agree"
        least, limit = least_seconds(work, float(operations), float(bandwidth))
        note = f"{agree:.0%} agree; {least / seconds:.0%} of the limit of {limit}"
        note += f"; memory {memory:.2f} x the checkpoint"
        report(
            work.title, seconds, {"llama.cpp" if is_llama else "transformers": peer_seconds}, note
        )


if __name__ == "__main__":
    main()
