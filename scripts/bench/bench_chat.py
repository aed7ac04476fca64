"""Conversations beside transformers, and worked examples beside lm-evaluation-harness."""

import json
from functools import partial
from pathlib import Path
from typing import Any

import lm_eval
import transformers
from race import hub_model, records, report, sentences, shell, timed, wanted

MODEL, POOL = hub_model("HuggingFaceTB/SmolLM2-135M-Instruct"), sentences()


def write_rows(path: str, rows: list[dict[str, Any]]) -> None:
    Path(path).write_text("".join(json.dumps(row) + "\n" for row in rows))


def conversations() -> None:
    def turn(row: int, place: int) -> dict[str, str]:
        text = f"{POOL[(row + place) % len(POOL)]} {POOL[row * (place + 2) % len(POOL)]} {row}"
        return {"role": "assistant" if place % 2 else "user", "content": text}

    rows = [[turn(row, place) for place in range(2 + row % 2 * 2)] for row in range(100_000)]
    write_rows("chats.jsonl", [{"messages": row} for row in rows])

    def with_transformers() -> int:
        tokenizer = transformers.AutoTokenizer.from_pretrained(MODEL)
        chats = [
            json.loads(line)["messages"] for line in Path("chats.jsonl").read_text().splitlines()
        ]
        batches = (chats[first : first + 1000] for first in range(0, len(chats), 1000))
        return sum(sum(map(len, tokenizer.apply_chat_template(b)["input_ids"])) for b in batches)

    theirs, tokens = timed(with_transformers, 1)
    job = json.dumps({"model": {"path": str(MODEL)}, "data": {"path": "chats.jsonl"}})
    seconds, output = timed(lambda: shell(f"echo '{job}' | estimate"), 5)
    assert records(output, "job")[0]["estimate"]["tokens"]["total"] == tokens
    report(
        "conversations: count 100,000",
        seconds,
        {"transformers": theirs},
        "ours finds the answers too",
    )


def fewshot() -> None:
    """Questions of PIQA's shape: a short goal, and two solutions of a sentence each."""
    rows = [
        {"goal": " ".join(POOL[i].split()[:8]), "label": i % 2}
        | {"choices": [POOL[(i + offset) % len(POOL)] for offset in (200, 401)]}
        for i in range(205)
    ]
    write_rows("worked.jsonl", rows[:5])
    write_rows("asked.jsonl", rows[5:])
    prompt = "Question: {goal}\nAnswer:"

    def ours(shots: int) -> list[float]:
        task = {"data": "asked.jsonl", "input": prompt, "choices": "{choices}", "target": "{label}"}
        Path("task.json").write_text(
            json.dumps(task | {"fewshot": {"n": shots, "data": "worked.jsonl"}})
        )
        output = shell(f"eval-ckpt --examples --task task.json {MODEL}")
        return [score for example in records(output, "example") for score in example["scores"]]

    (without, _), (seconds, scores) = (timed(partial(ours, shots)) for shots in (0, 5))
    task = {
        "task": "asked",
        "dataset_path": "json",
        "dataset_kwargs": {"data_files": {"train": "worked.jsonl", "test": "asked.jsonl"}},
        "test_split": "test",
        "fewshot_split": "train",
        "fewshot_config": {"sampler": "first_n"},
        "output_type": "multiple_choice",
        "doc_to_text": prompt.replace("{goal}", "{{goal}}"),
        "doc_to_choice": "choices",
        "doc_to_target": "label",
    }
    model = {"model": "hf", "model_args": f"pretrained={MODEL},dtype=float32", "device": "cpu"}
    samples = lm_eval.simple_evaluate(tasks=[task], num_fewshot=5, limit=20, **model)["samples"]
    theirs = [score for sample in samples["asked"] for score, _ in sample["filtered_resps"]]
    assert max(abs(a - b) for a, b in zip(scores[:40], theirs, strict=True)) < 2e-3
    note = f"{seconds / without:.2f} times zero-shot; 40 scores equal lm-evaluation-harness's"
    report("fewshot: 200 x 2 choices, five-shot", seconds, {}, note)


for row in conversations, fewshot:
    if wanted(row.__name__):
        row()
