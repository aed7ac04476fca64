"""llama.cpp on a transformers folder of the Llama kind. Only its forward passes are timed."""

import json
import os
import time
from dataclasses import dataclass
from pathlib import Path

import gguf
import llama_cpp
import numpy
import safetensors.torch


@dataclass
class Outcome:
    seconds: float
    texts: list[list[int]]  # Greedy.
    first: list[numpy.ndarray]  # The logits after each prompt.


def as_gguf(model: Path, kind: str) -> Path:
    target = model / f"{kind}.gguf"
    if target.exists():
        return target
    config = json.loads((model / "config.json").read_text())
    layers, dim = config["num_hidden_layers"], config["head_dim"]
    writer = gguf.GGUFWriter(target.with_suffix(".part"), "llama")
    for key, value in {
        "context_length": config["max_position_embeddings"],
        "embedding_length": config["hidden_size"],
        "feed_forward_length": config["intermediate_size"],
        "block_count": layers,
        "vocab_size": config["vocab_size"],
        "attention.head_count": config["num_attention_heads"],
        "attention.head_count_kv": config["num_key_value_heads"],
    }.items():
        writer.add_uint32(f"llama.{key}", value)
    writer.add_float32("llama.attention.layer_norm_rms_epsilon", config["rms_norm_eps"])
    writer.add_tokenizer_model("none")
    names = gguf.TensorNameMap(gguf.MODEL_ARCH.LLAMA, layers)
    for name, weight in safetensors.torch.load_file(model / "model.safetensors").items():
        if "q_proj" in name or "k_proj" in name:  # llama.cpp rotates neighbours.
            weight = weight.unflatten(0, (-1, 2, dim // 2)).transpose(1, 2).flatten(0, 2)
        form = gguf.GGMLQuantizationType["F32" if weight.ndim == 1 else kind]
        values = gguf.quantize(weight.float().numpy(), form)
        writer.add_tensor(f"{names[name.removesuffix('.weight')]}.weight", values, raw_dtype=form)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return target.with_suffix(".part").rename(target)


@llama_cpp.llama_log_callback  # type: ignore[untyped-decorator, unused-ignore]
def say_nothing(*_: object) -> None:
    pass


def run_llama_cpp(
    model: Path, kind: str, prompts: list[list[int]], new: int, flash: bool
) -> Outcome:
    llama_cpp.llama_log_set(say_nothing, None)
    weights = llama_cpp.llama_model_load_from_file(
        bytes(as_gguf(model, kind)), llama_cpp.llama_model_default_params()
    )
    vocabulary = llama_cpp.llama_vocab_n_tokens(llama_cpp.llama_model_get_vocab(weights))
    settings = llama_cpp.llama_context_default_params()
    settings.n_threads = settings.n_threads_batch = len(os.sched_getaffinity(0))
    settings.n_seq_max, settings.n_batch = len(prompts), sum(map(len, prompts))
    settings.n_ctx = settings.n_batch + len(prompts) * (new + 256)
    settings.flash_attn_type = int(flash)
    context = llama_cpp.llama_init_from_model(weights, settings)
    batch = llama_cpp.llama_batch_init(settings.n_batch, 0, 1)
    outcome = Outcome(0, [[] for _ in prompts], [])

    def feed(pieces: list[list[int]], start: int) -> list[numpy.ndarray]:
        batch.n_tokens, ends = 0, []
        for sequence, piece in enumerate(pieces):
            for position, token in enumerate(piece, start):
                slot = batch.n_tokens
                batch.token[slot], batch.pos[slot], batch.logits[slot] = token, position, False
                batch.n_seq_id[slot], batch.seq_id[slot][0] = 1, sequence
                batch.n_tokens += 1
            ends.append(batch.n_tokens - 1)
            batch.logits[ends[-1]] = True
        began = time.perf_counter()
        assert llama_cpp.llama_decode(context, batch) == 0
        rows = [llama_cpp.llama_get_logits_ith(context, end) for end in ends]
        outcome.seconds += time.perf_counter() - began
        return [numpy.ctypeslib.as_array(row, (vocabulary,)).copy() for row in rows]

    feed([prompts[0][:1]], 0)  # Brings the mapped weights in.
    llama_cpp.llama_memory_clear(llama_cpp.llama_get_memory(context), True)
    outcome.seconds = 0
    logits = outcome.first = feed(prompts, 0)
    for step in range(new):
        for text, row in zip(outcome.texts, logits, strict=True):
            text.append(int(row.argmax()))
        if step + 1 < new:
            logits = feed([text[-1:] for text in outcome.texts], len(prompts[0]) + step)
    llama_cpp.llama_batch_free(batch)
    llama_cpp.llama_free(context)
    llama_cpp.llama_model_free(weights)
    return outcome
