"""What the three samples_*.py share: seeded rows, two small models, and the comparison.

Each of those is run as SCRIPT [RECORD], in an empty folder with bench-loader on PATH. It prepares
every case with the real trainer and compares ids and labels one for one. RECORD is a folder for
what `make test` needs to repeat some of the cases. CASES in the environment picks by name.
"""

import contextlib
import hashlib
import io
import json
import os
import random
import re
import shutil
import subprocess
import sys
import traceback
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

Row = dict[str, Any]
Batches = list[list[list[list[int]]]]  # Of rows, each its ids and its labels.

TESTDATA = Path(__file__).resolve().parents[2] / "testdata"
WORDS = [
    "the",
    "tide",
    "is",
    "high",
    "at",
    "Brest",
    "café",
    "42",
    "你好",
    "a",
    "wren",
    "it's",
    "A.",
    "\n",
]
SCHEMA = {"type": "object", "properties": {"port": {"type": "string", "description": "Where."}}}
TOOL = {"name": "tide", "description": "Tides.", "parameters": SCHEMA | {"required": ["port"]}}
RECORDED_ROWS, ROWS = 6, 40


def turn(role: str, content: Any, **more: Any) -> Row:
    return {"role": role, "content": content, **more}


class Writer:
    """Rows of each layout. The same name always gives the same ones."""

    def __init__(self, name: str) -> None:
        self.random = random.Random(name)

    def text(self, most: int = 6) -> str:
        words = self.random.choices(WORDS, k=self.random.randint(1, most))
        edge = self.random.choice(["", "", "", " ", "\n"])
        return self.random.choice(["", "", "", " "]) + " ".join([*words, "so"]) + edge

    def asked(self) -> list[Row]:
        turns = [turn("system", self.text())] * self.random.randint(0, 1)
        for _ in range(self.random.randint(0, 2)):
            turns += [turn("user", self.text()), turn("assistant", self.text())]
        return [*turns, turn("user", self.text())]

    def answer(self) -> list[Row]:
        return [turn("assistant", self.text(12))]

    def call(self) -> Row:
        return {"name": "tide", "arguments": {"port": self.text(2)}}

    def messages(self) -> Row:
        return {"messages": self.asked() + self.answer()}

    def exchange(self) -> Row:
        return {"messages": [turn("user", self.text()), *self.answer()]}

    def tools(self, quoted: bool = False) -> Row:
        calls = [self.call() for _ in range(self.random.choice([1, 1, 2]))]
        if quoted:
            calls = [call | {"arguments": json.dumps(call["arguments"])} for call in calls]
        made = [
            {"id": f"call0000{n}", "type": "function", "function": c} for n, c in enumerate(calls)
        ]
        said = turn("assistant", self.random.choice(["", self.text()]), tool_calls=made)
        results = [turn("tool", self.text(), name="tide", tool_call_id=c["id"]) for c in made]
        tools = [{"type": "function", "function": TOOL}]
        return {"messages": [*self.asked(), said, *results, *self.answer()], "tools": tools}

    def quoted_tools(self) -> Row:
        row = self.tools(quoted=True)
        return row | {"tools": json.dumps(row["tools"])}

    def reasoning(self) -> Row:
        turns = self.messages()["messages"]
        thought = {"reasoning_content": self.text()}
        return {"messages": [t | thought if t["role"] == "assistant" else t for t in turns]}

    def thinking(self) -> Row:
        turns = self.messages()["messages"]
        for said in turns:
            if said["role"] == "assistant" and self.random.random() < 0.7:
                said["content"] = f"<think>\n{self.text()}\n</think>\n\n{said['content']}"
        return {"messages": turns}

    def parts(self, flagged: bool = False) -> Row:
        turns = self.messages()["messages"]
        for said in turns:
            said["content"] = [{"type": "text", "text": self.text()} for _ in range(2)]
            for part in said["content"] if flagged and said["role"] == "assistant" else []:
                part["train"] = self.random.random() < 0.6
        return {"messages": turns}

    def flagged_parts(self) -> Row:
        return self.parts(flagged=True)

    def flagged(self) -> Row:
        return {
            "messages": [
                t | {"train": self.random.random() < 0.5} for t in self.messages()["messages"]
            ]
        }

    def switched(self) -> Row:
        return self.completion() | {
            "chat_template_kwargs": {"enable_thinking": self.random.random() < 0.5}
        }

    def completion(self) -> Row:
        return {"prompt": self.asked(), "completion": self.answer()}

    def plain_completion(self) -> Row:
        return {"prompt": self.text(), "completion": self.text(12)}

    def document(self) -> Row:
        return {"text": self.text(60)}

    def ids(self) -> Row:
        ids = self.random.choices(range(20, 200), k=self.random.randint(3, 90))
        labels = [-100, -100, *ids[2:]]
        return {"input_ids": ids, "attention_mask": [1] * len(ids), "labels": labels}

    def alpaca(self) -> Row:
        extra = self.random.choice(["", self.text()])
        return {"instruction": self.text(), "input": extra, "output": self.text(30)}

    def segments(self) -> Row:
        return {"segments": [{"label": n % 2 == 1, "text": self.text()} for n in range(4)]}

    def sharegpt(self, turns: list[Row] | None = None) -> Row:
        names = {"user": "human", "assistant": "gpt"}
        turns = turns or self.messages()["messages"]
        return {
            "conversations": [
                {"from": names.get(t["role"], t["role"]), "value": t["content"]} for t in turns
            ]
        }

    def sharegpt_thinking(self) -> Row:
        return self.sharegpt(self.thinking()["messages"])

    def sharegpt_tools(self) -> Row:
        calls = self.random.choice([self.call(), [self.call(), self.call()]])
        middle = [turn("function_call", json.dumps(calls)), turn("observation", self.text())]
        if self.random.random() < 0.15:
            middle.pop()  # Two answers in a row.
        return self.sharegpt(self.asked() + middle + self.answer()) | {"tools": json.dumps([TOOL])}

    def sharegpt_pair(self) -> Row:
        sides = {side: {"from": "gpt", "value": self.text(30)} for side in ("chosen", "rejected")}
        return self.sharegpt(self.thinking()["messages"][:-1]) | sides

    def sharegpt_unpaired(self) -> Row:
        return self.sharegpt() | {"label": self.random.random() < 0.5}

    def pair(self) -> Row:
        return {"prompt": self.asked(), "chosen": self.answer(), "rejected": self.answer()}

    def whole_pair(self) -> Row:
        asked = self.asked()
        return {"chosen": asked + self.answer(), "rejected": asked + self.answer()}

    def plain_pair(self) -> Row:
        return {"prompt": self.text(), "chosen": self.text(30), "rejected": self.text(30)}

    def plain_whole_pair(self) -> Row:
        asked = self.text()
        return {"chosen": asked + self.text(), "rejected": asked + self.text()}

    def ultra_pair(self) -> Row:
        asked = [turn("user", self.text())]
        return {
            "prompt": asked[0]["content"],
            "chosen": asked + self.answer(),
            "rejected": asked + self.answer(),
        }

    def even_pair(self) -> Row:
        asked = [turn("user", self.text()), *self.answer(), turn("user", self.text())]
        return {"system": "Be brief."} | {
            side: asked + self.answer() for side in ("chosen", "rejected")
        }

    def judged_pair(self) -> Row:
        system = self.text() if self.random.random() < 0.5 else ""
        sides = {side: self.text(30) for side in ("chosen", "rejected")}
        return {"system": system, "input": self.text()} | sides

    def steps(self) -> Row:
        labels = [self.random.random() < 0.5 for _ in range(self.random.randint(1, 4))]
        steps = [self.text(10) for _ in labels]
        return {"prompt": self.text(), "completions": steps, "labels": labels}

    def unpaired(self) -> Row:
        return self.completion() | {"label": self.random.random() < 0.5}

    def plain_unpaired(self) -> Row:
        return self.plain_completion() | {"label": self.random.random() < 0.5}

    def prompt(self) -> Row:
        return {"prompt": self.asked()}

    def plain_prompt(self) -> Row:
        return {"prompt": self.text()}


def write_rows(layout: str, count: int) -> str:
    writer, path = Writer(layout), Path(f"rows{count}/{layout}.jsonl")
    path.parent.mkdir(exist_ok=True)
    rows = [getattr(writer, layout)() for _ in range(count)]
    path.write_text(
        "".join(json.dumps(row, ensure_ascii=False, separators=(",", ":")) + "\n" for row in rows)
    )
    return str(path)


def make_models() -> None:
    """`bytes` is byte-level, and `pieces` is of Llama 2's kind. The shell tests make the same."""
    for name, vocabulary in ("bytes", "llama3"), ("pieces", "llama2"):
        Path(name).mkdir(exist_ok=True)
        shutil.copy(TESTDATA / f"tokenizers/{vocabulary}.json", f"{name}/tokenizer.json")
        shutil.copy(TESTDATA / f"samples/{name}.json", f"{name}/tokenizer_config.json")
        shutil.copy(TESTDATA / "samples/agent.jinja", f"{name}/chat_template.jinja")
        shutil.copy(TESTDATA / "models/llama3/config.json", name)
    shutil.copy(TESTDATA / "chat/marked.jinja", ".")


def our_batches(*arguments: str) -> Batches:
    done = subprocess.run(
        ["bench-loader", "batches", *arguments], capture_output=True, text=True, check=False
    )
    if done.returncode != 0:
        print(done.stderr[-400:], file=sys.stderr)
    batches = []
    for batch in map(json.loads, done.stdout.splitlines()):
        sides = ["chosen_", "rejected_"] if "chosen_input_ids" in batch else [""]
        ids = [row for side in sides for row in batch[f"{side}input_ids"]]
        labels = [row for side in sides for row in batch.get(f"{side}labels", [[]] * len(ids))]
        batches.append([list(row) for row in zip(ids, labels, strict=True)])
    return batches


def rows_of(batch: Any) -> list[list[list[int]]]:
    ids = batch["input_ids"]
    labels = (
        batch["labels"]
        if "labels" in batch
        else ids.masked_fill(batch["completion_mask"] == 0, -100)
    )
    return [list(row) for row in zip(ids.tolist(), labels.tolist(), strict=True)]


def collated(dataset: Any, collator: Callable[[list[Row]], Any], size: int) -> Batches:
    rows = list(dataset)
    return [rows_of(collator(rows[first : first + size])) for first in range(0, len(rows), size)]


def show_difference(name: str, theirs: Batches, ours: Batches, model: str) -> None:
    from transformers import AutoTokenizer

    print(f"DIFFERS {name}: {len(theirs)} batches of theirs, {len(ours)} of ours")
    tokenizer = AutoTokenizer.from_pretrained(model)
    pairs = zip((r for b in theirs for r in b), (r for b in ours for r in b), strict=False)
    for ids, labels in next((pair for pair in pairs if pair[0] != pair[1]), ()):
        trained = [token for token in labels if token >= 0]
        print(
            f"  {len(ids)} {tokenizer.decode(ids)[:700]!r}\n    {tokenizer.decode(trained)[:300]!r}"
        )


class Case:
    """`files` are written as JSON; in them, ROWS stands for the path of the layout's rows."""

    def __init__(
        self,
        name: str,
        layout: str,
        files: Row,
        *,
        is_ordered: bool = True,
        is_recorded: bool = False,
    ) -> None:
        self.name, self.layout, self.files = name, layout, files
        self.is_ordered, self.is_recorded = is_ordered, is_recorded
        self.model = "pieces" if '"pieces"' in json.dumps(files) else "bytes"

    def write(self, count: int) -> tuple[str, Row]:
        rows = write_rows(self.layout, count)
        for name, content in self.files.items():
            Path(name).write_text(json.dumps(content).replace("ROWS", rows))
        return rows, json.loads(Path("job.yaml").read_text())


def compare(trainer: str, cases: Iterable[Case], prepare: Callable[[Row], Batches]) -> None:
    make_models()
    record = Path(sys.argv[1]) if len(sys.argv) > 1 else None
    recorded, totals = [], {"cases": 0, "rows": 0, "tokens": 0, "wrong": 0}
    for case in (case for case in cases if re.search(os.environ.get("CASES", ""), case.name)):
        order = list if case.is_ordered else sorted
        try:
            config = case.write(ROWS)[1]
            with contextlib.redirect_stdout(io.StringIO()):  # Trainers print their first sample.
                theirs = order(prepare(config))
            ours = order(our_batches("job.yaml"))
            if theirs and not theirs[0][0][1]:  # A reward model has no labels.
                ours = [[[ids, []] for ids, _ in batch] for batch in ours]
        except Exception:
            print(f"FAILS {case.name}: {traceback.format_exc(limit=-3)[-900:]}")
            theirs = ours = []
        if theirs != ours:
            show_difference(case.name, theirs, ours, case.model)
        totals["cases"] += 1
        totals["wrong"] += theirs != ours or not theirs
        totals["rows"] += sum(map(len, theirs))
        totals["tokens"] += sum(len(ids) for batch in theirs for ids, _ in batch)
        if record and case.is_recorded and theirs:
            rows, config = case.write(RECORDED_ROWS)
            shutil.copy(rows, record / "rows")
            with contextlib.redirect_stdout(io.StringIO()):
                theirs = order(prepare(config))
            if not theirs:
                continue  # Its few rows are all dropped.
            text = json.dumps(theirs, separators=(",", ":")) + "\n"
            answer = {
                "sorted": not case.is_ordered,
                "labels": bool(theirs[0][0][1]),
                "md5": hashlib.md5(text.encode()).hexdigest(),
            }
            files = json.loads(json.dumps(case.files).replace("ROWS", f"rows/{case.layout}.jsonl"))
            recorded.append({"name": case.name, **answer, "files": files})
    if record:
        lines = (json.dumps(case, separators=(",", ":")) + "\n" for case in recorded)
        (record / f"{trainer}.jsonl").write_text("".join(lines))
    print(trainer, json.dumps(totals))
    sys.exit(totals["wrong"] > 0)
