"""harness_tasks.py kinds|shapes: runs lm-evaluation-harness and eval-ckpt on the same task files.

`kinds` takes chosen tasks of the harness, and changes to them. `shapes` takes one of its tasks for
each set of Jinja tags that it has. The rows are made up. Prompts, scores, answers and metrics are
compared.
"""

import contextlib
import csv
import json
import math
import os
import random
import re
import shutil
import subprocess
import sys
from dataclasses import dataclass, field
from pathlib import Path

import datasets
import lm_eval
from harness_rows import (
    LETTERS,
    RULES,
    SAID,
    find_makers,
    make_t5,
    text,
    texts,
    train_model,
    write_dataset,
)
from lm_eval import evaluator
from lm_eval.models.huggingface import HFLM
from lm_eval.tasks import TaskManager

NAMES = {  # Ours, and how many times the harness's value ours is.
    "acc": ("accuracy", 100),
    "acc_norm": ("accuracy_norm", 100),
    "acc_bytes": ("accuracy_bytes", 100),
    "acc_mutual_info": ("accuracy_mutual_info", 100),
    "exact_match": ("accuracy", 100),
    "f1": ("f1", 100),
    "mcc": ("matthews_corrcoef", 100),
    "perplexity": ("target_perplexity", 1),
    "bleu": ("bleu_13a", 1),
}


@dataclass
class Case:
    task: str
    shots: int | None = None
    chat: bool = False
    fields: dict = field(default_factory=dict)  # Those that are not left to a search.
    changes: dict = field(default_factory=dict)  # For a file that includes the task's.
    data: str = "repository"
    rows: int = 12
    model: str = "trained"


def said(draw: random.Random) -> str:
    return draw.choice(SAID).strip()


def metrics(*names: str) -> dict:
    return {"metric_list": [{"metric": name} for name in names]}


ARC = {
    "choices": lambda draw: {"text": texts(draw), "label": LETTERS},
    "answerKey": lambda draw: draw.choice(LETTERS),
}
MMLU = {"choices": texts, "answer": lambda draw: draw.randrange(4)}
SUMS = {"answer": lambda draw: f"{text(draw)}\n#### {draw.choice(['7', '12', '1,2'])}"}
SIDES = {"translation": lambda draw: {"fr": text(draw), "en": f"{said(draw)} {text(draw)}"}}
LABEL = {"label": lambda draw: draw.randrange(2)}
KINDS = [
    Case("piqa", fields=LABEL),
    Case("piqa", 3, fields=LABEL, data="cache"),
    Case("piqa", 2, chat=True, fields=LABEL),
    Case("arc_easy", 7, fields=ARC),
    Case("arc_challenge_chat", chat=True, fields=ARC),
    Case("boolq", 1, fields=LABEL, data="csv"),
    Case("cola", fields=LABEL, data="json"),
    Case("mrpc", 2, fields=LABEL, data="bare"),
    Case("sciq"),
    Case("xnli_en", 1, fields=LABEL),
    Case("blimp_passive_1", 2),
    Case("truthfulqa_mc1"),
    Case("lambada_openai", 2),
    Case("pile_10k", fields={"text": lambda draw: "\n".join(texts(draw)) * draw.randint(1, 12)}),
    Case("gsm8k", fields=SUMS),
    Case("gsm8k_cot", 2, fields=SUMS),
    Case("triviaqa", 1, fields={"answer": lambda draw: {"aliases": [said(draw), "b"]}}),
    Case("nq_open", 2, fields={"answer": lambda draw: [said(draw), said(draw)]}),
    Case("wmt14-fr-en", 1, fields=SIDES),
    Case("mmlu_anatomy", 5, fields=MMLU),
    Case("mmlu_anatomy_generative", 1, fields=MMLU),
    Case("mmlu_llama_anatomy", 1, fields=MMLU),
    Case("mmlu_llama_anatomy", 1, chat=True, fields=MMLU),
    Case("mmlu_flan_cot_zeroshot_anatomy", fields=MMLU),
    Case("bbh_cot_fewshot_snarks", 1, fields={"target": lambda draw: draw.choice("7B")}, rows=3),
    Case("piqa", 1, fields=LABEL, model="t5"),
    Case("wmt14-fr-en", fields=SIDES, model="t5"),
    Case("wmdp", fields=MMLU),
    Case("mmlu", 1, fields=MMLU, rows=2),
    Case("piqa", 1, fields=LABEL, changes=metrics("acc_mutual_info", "acc_bytes", "brier_score")),
    Case("wmt14-fr-en", fields=SIDES, changes=metrics("chrf++")),
    Case("piqa", 2, fields=LABEL, changes={"doc_to_text": "label", "doc_to_target": "goal"}),
    Case("piqa", fields=LABEL, changes={"doc_to_target": [0, 5]}),
    Case("cola", 6, fields=LABEL, changes={"test_split": "train", "fewshot_split": "train"}),
]


def leaves(name: str) -> list[dict]:
    entry = INDEX[name]
    if entry.cfg is None:
        return [INDEX[task].cfg for task in sorted(entry.tags)]
    if "group" not in entry.cfg:
        return [entry.cfg]
    members = list(entry.cfg["task"])
    for member in members:
        members += member["task"] if isinstance(member, dict) and "group" in member else []
    return [leaf for member in members if isinstance(member, str) for leaf in leaves(member)]


def move_data(case: Case, config: dict) -> dict:
    """Stores the rows in another way, and gives the keys that then find them."""
    path = config["dataset_path"]
    stored = datasets.load_dataset(path, config.get("dataset_name"), cache_dir="cache")
    shutil.rmtree(path.split("/")[0])
    if case.data == "cache":
        Path("cache", path.split("/")[1]).rename(Path("cache", path.replace("/", "___")))
        return {"dataset_kwargs": {"cache_dir": "cache"}}
    files = {
        split: f"rows/my_{split}.{'csv' if case.data == 'csv' else 'jsonl'}" for split in stored
    }
    Path("rows").mkdir()
    for split, file in files.items():
        rows = stored[split].to_list()
        with Path(file).open("w") as out:
            if case.data == "csv":
                odd = ["None", "3", "", "4.50"]
                rows = [row | {"question": odd[i % 4]} for i, row in enumerate(rows)]
                csv.writer(out).writerows([rows[0], *(row.values() for row in rows)])
            else:
                out.writelines(json.dumps(row) + "\n" for row in rows)
    if case.data == "bare":
        return {"dataset_path": "rows", "dataset_name": None}
    return {
        "dataset_path": case.data,
        "dataset_name": None,
        "dataset_kwargs": {"data_files": files},
    }


def close(ours: object, theirs: float) -> bool:
    return math.isclose(float(ours), theirs, rel_tol=2e-4, abs_tol=2e-3)


def compare_examples(ours: list[dict], samples: list[dict]) -> None:
    filters = {sample["filter"] for sample in samples}
    assert len(ours) * len(filters) == len(samples), f"{len(ours)} examples"
    for sample in samples:
        example, request = ours[sample["doc_id"]], sample["arguments"][0]
        assert example["input"] == request[0], f"{example['input']!r} is not {request[0]!r}"
        answers = sample["filtered_resps"]
        if "output" in example:
            key = f"prediction,{sample['filter']}" if len(filters) > 1 else "prediction"
            answer = answers[0] if isinstance(answers[0], str) else answers[0][0]
            assert (example["output"], example[key]) == (sample["resps"][0][0], answer), (
                f"{example['output']!r}, {example[key]!r} is not {sample['resps']}, {answers}"
            )
            continue
        scores = [answer if isinstance(answer, float) else answer[0] for answer in answers]
        own = example.get("scores") or [example["score"]]
        assert all(map(close, own, scores)), f"scores {own} are not {scores}"


def compare_metrics(ours: dict, theirs: dict) -> int:
    keys = [key for key in theirs if "," in key and "_stderr" not in key]
    assert len(keys) == len(ours["metrics"]), f"{ours['metrics']} is not {theirs}"
    for key in keys:
        metric, chain = key.split(",")
        name, scale = NAMES.get(metric, (metric, 1))
        name = name if name in ours["metrics"] else f"{name},{chain}"
        assert close(ours["metrics"][name], scale * theirs[key]), f"{ours} is not {theirs}"
        error = theirs[f"{metric}_stderr,{chain}"]
        if name.startswith("accuracy"):
            assert close(ours["standard_errors"][name], scale * error), f"{ours} is not {theirs}"
    return len(keys)


def run(case: Case) -> int | None:
    """The number of metrics that agree, or None if no rows were found to fit."""
    configs = leaves(case.task)
    makers = find_makers(configs[0], case.fields)
    if makers is None:
        return None
    write_dataset(configs, makers, case.rows)
    changes = case.changes | (move_data(case, configs[0]) if case.data != "repository" else {})
    file = str(INDEX[case.task].yaml_path)
    if changes:
        Path("changed.yaml").write_text(json.dumps({"include": file, **changes}))
        file = "changed.yaml"
    generates = configs[0].get("output_type", "generate_until") == "generate_until"
    theirs = lm_eval.simple_evaluate(
        MODELS[case.model],
        tasks=[file if changes else case.task],
        task_manager=MANAGER,
        num_fewshot=case.shots,
        limit=case.rows,
        apply_chat_template=case.chat,
        gen_kwargs={"max_gen_toks": 32, "do_sample": False, "temperature": 0.0},
        bootstrap_iters=2,
    )
    options = [f"--num-examples={case.rows}", "--examples", "--task", file, f"../{case.model}"]
    options += ["--max-new-tokens=32", "--temperature=0"] * generates + ["--chat"] * case.chat
    options += [f"--num-fewshot={case.shots}"] * (case.shots is not None)
    done = subprocess.run(["eval-ckpt", *options], capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    records = [json.loads(line) for line in done.stdout.splitlines()]
    for task, samples in theirs["samples"].items():
        own = [one for one in records if one["kind"] == "example" and one["task"] == task]
        compare_examples(own, samples)
    ours = {one["task"]: one for one in records if one["kind"] == "metrics"}
    assert ours.keys() == theirs["results"].keys(), f"{list(ours)}"
    print(case.task, ours[case.task]["metrics"])
    return sum(compare_metrics(ours[task], theirs["results"][task]) for task in ours)


def shapes() -> list[Case]:
    found = {}
    for name, entry in sorted(INDEX.items()):
        config = entry.cfg or {"group": None}
        written = json.dumps(config)
        is_plain = "/" in config.get("dataset_path", "") and "data_files" not in written
        is_ours = "/lm_eval/tasks/" not in written and "hf_evaluate" not in written
        if is_plain and is_ours and "group" not in config and config.get("repeats", 1) == 1:
            tags = [re.findall(r"(?s)\{[{%].*?[%}]\}", str(config.get(key))) for key in RULES]
            blocks = "\n".join("".join(dict.fromkeys(some)) for some in tags)
            shape = re.sub(r"(?<![.|\w])\w+", "x", re.sub(r"(?s)(['\"]).*?\1", "''", blocks))
            filters = json.dumps(config.get("filter_list"))
            found.setdefault((shape, filters if filters.isascii() else ""), name)
    choices = {name: "multi_choice_regex" in str(INDEX[name].cfg) for name in found.values()}
    return [Case(name, 1, fields=MMLU if reads else {}, rows=2) for name, reads in choices.items()]


os.environ["DISABLE_MULTIPROC"] = "1"
evaluator.add_env_info = lambda results: None  # Which takes seconds.
if not Path("trained").exists():
    train_model("trained")
make_t5("t5")
MODELS = {name: HFLM(name, device="cpu", dtype="float32") for name in ("trained", "t5")}
MANAGER = TaskManager()
INDEX = MANAGER.task_index
counts = {"cases": 0, "metrics": 0, "no_rows_fit": 0, "differ": 0}
for number, case in enumerate(KINDS if sys.argv[1] == "kinds" else shapes()):
    if sys.argv[2:] and case.task not in sys.argv[2:]:
        continue
    place = Path(f"{sys.argv[1]}-{number}")
    shutil.rmtree(place, ignore_errors=True)
    place.mkdir()
    datasets.config.HF_DATASETS_CACHE = place.resolve() / "prepared"
    with contextlib.chdir(place):
        try:
            agreed = run(case)
        except AssertionError as fault:
            print(f"DIFFERS {place} {case.task}: {fault}")
            counts["differ"] += 1
            continue
    counts["cases" if agreed is not None else "no_rows_fit"] += 1
    counts["metrics"] += agreed or 0
print(json.dumps(counts))
sys.exit(counts["differ"] > 0 or (sys.argv[1] == "kinds" and counts["no_rows_fit"] > 0))
