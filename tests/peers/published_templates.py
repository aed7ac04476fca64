"""Every chat template that TRL ships, rendered by transformers and by us. See sample_matrix.py.

For each, the ids must be equal; with no job, loss must fall on all that the assistant says and on
nothing that it is told; and with assistant_only_loss, ids and labels must equal those of the
variant that TRL swaps in.
"""

import collections
import json
import os
import re
import subprocess
import sys
from pathlib import Path
from typing import Any

import trl
import xxhash
from sample_matrix import TOOL, Row, Writer, make_models, our_batches, turn
from transformers import AutoTokenizer
from trl.chat_template_utils import get_training_chat_template

TEMPLATES = sorted((Path(trl.__file__).parent / "chat_templates").glob("*.jinja"))
MARKS = r"<\|[\w:. -]+\|?>|<[\w]+\|>|<｜[^｜]+｜>|\[/?[A-Z_]{3,}\]|<(?:start|end)_of_\w+>|</?s>"


def call(*ports: str) -> Row:
    calls = [{"name": "tide", "arguments": {"port": port}} for port in ports]
    made = [{"id": f"call0000{n}", "type": "function", "function": c} for n, c in enumerate(calls)]
    return turn("assistant", "", tool_calls=made)


def result(text: str, index: int = 0) -> Row:
    return turn("tool", text, name="tide", tool_call_id=f"call0000{index}")


def parts(text: str) -> list[Row]:
    return [{"type": "text", "text": text}]


# Words that start with SAID are the assistant's, and those that start with TOLD are not.
ASK, SAY, ASK_AGAIN, SAY_AGAIN = (
    turn("user", "TOLD1"),
    turn("assistant", "SAID1"),
    turn("user", "TOLD2"),
    turn("assistant", "SAID2"),
)
TOOLS = {"tools": [{"type": "function", "function": TOOL}]}
MARKED: list[Row] = [
    {"messages": [ASK, SAY]},
    {"messages": [turn("system", "TOLD0"), ASK, SAY, ASK_AGAIN, SAY_AGAIN]},
    {"messages": [ASK, turn("assistant", "SAID1 user"), turn("user", "user"), SAY_AGAIN, ASK, SAY]},
    {"messages": [ASK, call("SAID3"), result("TOLD3"), SAY]} | TOOLS,
    {
        "messages": [
            ASK,
            call("SAID3", "SAID4"),
            result("TOLD3"),
            result("TOLD4", 1),
            SAY,
            ASK_AGAIN,
            SAY_AGAIN,
        ]
    }
    | TOOLS,
    {"messages": [ASK, call("SAID3")]} | TOOLS,
    {
        "messages": [
            ASK,
            SAY | {"reasoning_content": "SAID5"},
            ASK_AGAIN,
            SAY_AGAIN | {"reasoning_content": "SAID6"},
        ]
    },
    {
        "messages": [ASK, SAY, ASK_AGAIN, SAY_AGAIN],
        "chat_template_kwargs": {"enable_thinking": False},
    },
    {
        "messages": [ASK, SAY | {"reasoning_content": "SAID5"}],
        "chat_template_kwargs": {"enable_thinking": False},
    },
    {
        "messages": [ASK, SAY, ASK_AGAIN, SAY_AGAIN | {"reasoning_content": "SAID6"}],
        "chat_template_kwargs": {"enable_thinking": True},
    },
    {"messages": [ASK, turn("assistant", "<think>\nSAID5\n</think>\n\nSAID1")]},
    {"messages": [turn("user", parts("TOLD1")), turn("assistant", parts("SAID1"))]},
]
SEEDED = [
    getattr(Writer(name), name)()
    for name in ("messages", "tools", "quoted_tools", "reasoning", "thinking", "parts")
]


def encode(tokenizer: Any, row: Row, template: str, *, masks: bool = False) -> Any:
    try:
        more = row.get("chat_template_kwargs", {}) | {"return_assistant_tokens_mask": masks}
        return tokenizer.apply_chat_template(
            row["messages"], tools=row.get("tools"), chat_template=template, **more
        )
    except Exception:
        return None


def ours(rows: list[Row], *arguments: str) -> list[list[list[int]]]:
    Path("rows.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    made = [batch[0] for batch in our_batches(*arguments, "--batch-size", "1")] if rows else []
    return made if len(made) == len(rows) else [[[], []]] * len(rows)


make_models()
config = json.loads(Path("bytes/tokenizer_config.json").read_text())
marks = {mark for path in TEMPLATES for mark in re.findall(MARKS, path.read_text())}
Path("bytes/tokenizer_config.json").write_text(
    json.dumps(config | {"extra_special_tokens": sorted(marks)})
)
tokenizer = AutoTokenizer.from_pretrained("bytes")
job = {
    "model_name_or_path": "bytes",
    "dataset_name": "rows.jsonl",
    "assistant_only_loss": True,
    "max_length": None,
}
Path("job.yaml").write_text(json.dumps(job))
counts: collections.Counter[str] = collections.Counter(templates=len(TEMPLATES))


def judge(kind: str, name: str, is_right: bool, *shown: list[int]) -> None:
    counts[kind] += 1
    counts[f"{kind} wrong"] += not is_right
    if not is_right:
        texts = (
            "".join("_" if token < 0 else tokenizer.decode(token) for token in ids) for ids in shown
        )
        print(kind, name, *(repr(re.sub("_{2,}", "_", text)[-300:]) for text in texts), sep="\n  ")


for path in (path for path in TEMPLATES if re.search(os.environ.get("CASES", ""), path.stem)):
    source = tokenizer.chat_template = path.read_text()
    taken = [(row, made) for row in MARKED + SEEDED if (made := encode(tokenizer, row, source))]
    rows = [row for row, _ in taken]
    plain = ours(rows, "--data", "rows.jsonl", "--tokenizer", "bytes", "--chat-template", str(path))
    for (row, made), (ids, labels) in zip(taken, plain, strict=True):
        name = f"{path.stem} {(MARKED + SEEDED).index(row)}"
        judge("ids", name, ids == made["input_ids"], made["input_ids"], ids)
        if row in MARKED and "generation %}" not in source and "generation -%}" not in source:
            trained = tokenizer.decode([token for token in labels if token >= 0])
            is_right = "TOLD" not in trained and all(
                word in trained for word in re.findall(r"SAID\d", tokenizer.decode(ids))
            )
            judge("turns", name, is_right, labels)
    checked = ["bench-loader", "batches", "job.yaml", "--chat-template", str(path)]
    notes = subprocess.run(checked, capture_output=True, text=True, check=False).stderr
    try:
        variant = get_training_chat_template(tokenizer, require_prefix_preservation=False)
    except ValueError:
        judge("notes", path.stem, "TRL will refuse" in notes)
        continue
    digest = xxhash.xxh3_64_hexdigest(source.removesuffix("\n").encode())
    judge("notes", f"{path.stem} {digest}", "TRL will refuse" not in notes)
    taken = [
        (row, made)
        for row in rows
        if (made := encode(tokenizer, row, variant or source, masks=True))
    ]
    # A template that takes no list of parts loses such a row's text, which `check` reports.
    taken = [
        (row, made)
        for row, made in taken
        if any(made["assistant_masks"])
        and (row != MARKED[-1] or "SAID" in tokenizer.decode(made["input_ids"]))
    ]
    for (row, made), (ids, labels) in zip(
        taken,
        ours([row for row, _ in taken], "job.yaml", "--chat-template", str(path)),
        strict=True,
    ):
        theirs = [
            token if mask else -100
            for token, mask in zip(made["input_ids"], made["assistant_masks"], strict=True)
        ]
        judge(
            "imitated" if variant else "marked",
            f"{path.stem} {(MARKED + SEEDED).index(row)}",
            [ids, labels] == [made["input_ids"], theirs],
            theirs,
            labels,
        )

print(json.dumps(counts))
sys.exit(any(counts[f"{kind} wrong"] for kind in ("ids", "turns", "marked", "imitated", "notes")))
