"""eval-ckpt beside CTranslate2 and transformers, and as a share of the cores' multiply-add peak."""

import functools
import json
import os
import statistics
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import transformers
from eval_peers import Workload, converted, run_ctranslate2, run_transformers
from race import hub_model, records, report, sentences, shell, timed, wanted

Layouts = list[
    tuple[int, int]
]  # CTranslate2's batch size, and its replicas: 1, or 0 for one a core.


def workloads() -> Iterator[tuple[Workload, Layouts]]:
    pool = sentences()

    def passage(index: int, length: int) -> str:
        return " ".join(pool[(index * 7 + i) % len(pool)] for i in range(length))

    t5, german = hub_model("google-t5/t5-small"), "translate English to German: "
    translations = [german + passage(i, 1) for i in range(256)]
    yield Workload("t5-small, 256 translations", t5, translations), [(32, 0), (64, 0), (128, 1)]
    yield (
        Workload("t5-small, 128 with 4 beams", t5, translations[:128], beams=4),
        [(32, 0), (32, 1)],
    )
    yield Workload("t5-small, 256 in int8", t5, translations, precision="int8"), [(32, 0), (64, 0)]

    reviews = [f"Is this review positive or negative? {passage(i, 1)}" for i in range(872)]
    flan, moods = hub_model("google/flan-t5-small"), [["negative", "positive"]] * 872
    yield Workload("flan-t5-small, 872 x 2 choices", flan, reviews, moods), [(32, 0), (64, 1)]

    questions = [f"question: Who may do this? context: {passage(i, 5)}" for i in range(64)]
    flan = hub_model("google/flan-t5-base")
    yield (
        Workload("flan-t5-base, 64 passages", flan, questions, max_new_tokens=32),
        [(4, 0), (16, 1)],
    )

    cut = [passage(i, 3)[:-1].rsplit(" ", 1) for i in range(200)]
    contexts, words = [context for context, _ in cut], [[word] for _, word in cut]
    gpt2 = hub_model("openai-community/gpt2")
    yield Workload("gpt2, 200 last words", gpt2, contexts, words), [(4, 0), (16, 1)]

    goals = [f"Question: {' '.join(passage(i, 1).split()[:8])}\nAnswer:" for i in range(200)]
    choices = [[passage(i + 200, 1), passage(i + 401, 1)] for i in range(200)]
    smol = hub_model("HuggingFaceTB/SmolLM2-135M-Instruct")
    yield Workload("SmolLM2-135M, 200 x 2 choices", smol, goals, choices), [(4, 0), (16, 0)]


def run_ours(work: Workload) -> list[Any]:
    tails = work.tails or [[""]] * len(work.inputs)
    rows = [{"inputs": text, "tails": both} for text, both in zip(work.inputs, tails, strict=True)]
    Path("rows.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    task: dict[str, Any] = {"data": "rows.jsonl", "target": "0"}
    if work.tails:
        task["choices"] = "{tails}"
    else:
        task["max_new_tokens"] = work.max_new_tokens
    Path("task.json").write_text(json.dumps(task | ({"beams": work.beams} if work.beams else {})))
    out = shell(f"eval-ckpt --examples --task task.json --precision {work.precision} {work.model}")
    return [a for e in records(out, "example") for a in e.get("scores", [e["prediction"]])]


def agreement(work: Workload, ours: list[Any], theirs: list[Any]) -> float:
    """The share of answers that are the same. Only other searches and roundings may differ."""
    pairs = zip(ours, theirs, strict=True)
    share = statistics.mean(
        abs(a - b) < 5e-3 if work.tails else a.strip() == b.strip() for a, b in pairs
    )
    assert share >= 0.98 or work.beams or work.precision != "float32", f"{share:.0%} agree"
    return share


def needed_operations(work: Workload, answers: list[Any]) -> float:
    """Two for each weight that each token meets, with what texts share counted once."""
    c, tokenizer = transformers.AutoConfig.from_pretrained(work.model), work.tokenizer()
    d, head = c.hidden_size, c.hidden_size * c.vocab_size
    if work.seq2seq:
        attention, mlp = d * c.num_heads * c.d_kv, d * c.d_ff * (3 if c.is_gated_act else 2)
        per_input = c.num_layers * (4 * attention + mlp) + c.num_decoder_layers * 2 * attention
        per_output = c.num_decoder_layers * (6 * attention + mlp) + head
        inputs = sum(len(tokenizer.encode(text).ids) for text in work.inputs)
        if work.tails:  # An input's choices share their first position.
            outputs = sum(len(tail) - 1 for _, tail in work.pairs(tokenizer)) + len(work.inputs)
        else:
            outputs = sum(len(tokenizer.encode(text).ids) for text in answers) * (work.beams or 1)
        return float(2 * (inputs * per_input + outputs * per_output))
    keys = d * d * getattr(c, "num_key_value_heads", c.num_attention_heads) // c.num_attention_heads
    layer = (
        2 * d * d
        + 2 * keys
        + (8 * d * d if c.model_type == "gpt2" else 3 * d * c.intermediate_size)
    )
    pairs = work.pairs(tokenizer)
    fed = {tuple((a + b)[:end]) for a, b in pairs for end in range(1, len(a + b))}
    scored = {tuple((a + b)[:end]) for a, b in pairs for end in range(len(a), len(a + b))}
    unscored_last_layer = (len(fed) - len(scored)) * (layer - 2 * keys)
    return float(
        2 * (len(fed) * layer * c.num_hidden_layers - unscored_last_layer + len(scored) * head)
    )


def main() -> None:
    transformers.logging.disable_progress_bar()
    peak, isa, _ = shell("./peak").split()
    cores = len(os.sched_getaffinity(0))
    print(f"eval-ckpt: {cores} cores, {isa}, peak {float(peak) / 1e9:.0f} GFLOP/s", flush=True)
    for work, layouts in workloads():
        if not wanted(work.title):
            continue
        converted(work)
        seconds, ours = timed(functools.partial(run_ours, work))
        tries = [
            timed(functools.partial(run_ctranslate2, work, batch, replicas or cores), 1)
            for batch, replicas in layouts
        ]
        peers = {"CTranslate2": min(time for time, _ in tries)}
        notes = [f"{agreement(work, ours, tries[0][1]):.0%} of answers are CTranslate2's"]
        if work.precision == "float32":
            batch = 32 if work.seq2seq and work.max_new_tokens > 32 else 8
            peers["transformers"], theirs = timed(
                functools.partial(run_transformers, work, batch), 1
            )
            agreement(work, ours, theirs)
        notes.append(f"{needed_operations(work, ours) / float(peak) / seconds:.0%} of the peak")
        report(work.title, seconds, peers, "; ".join(notes))


if __name__ == "__main__":
    main()
