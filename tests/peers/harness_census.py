"""Counts the task files of lm-evaluation-harness that eval-ckpt loads, and why it refuses the rest.

A file loads if all that is missing is its data, and a group if all its members load.
"""

import collections
import importlib.util
import json
import re
import subprocess
from pathlib import Path

ROOT = Path(importlib.util.find_spec("lm_eval").origin).parent / "tasks"
LACKS_DATA = re.compile("is in no cache|HF_HUB_OFFLINE")


def errors_of(paths: list[Path]) -> list[str]:
    # Short names, so that one command line holds them all.
    Path("t").unlink(missing_ok=True)
    Path("t").symlink_to(ROOT)
    tasks = [f"--task=t/{path.relative_to(ROOT)}" for path in paths]
    command = ["eval-ckpt", "--task-path", "t", *tasks, "model"]
    run = subprocess.run(command, capture_output=True, text=True, check=False)
    assert run.returncode == 1, run.stderr[-500:]
    return [line.removeprefix("eval-ckpt: ") for line in run.stderr.splitlines()]


def cause_of(error: str) -> str:
    return "needs Python" if "needs Python" in error else re.sub(r'\S+\.yaml: |"[^"]*"', "", error)


def census(paths: list[Path], is_group: bool) -> dict:
    faults, lacking = {}, set()
    for error in errors_of(paths):
        name, _, cause = error.removeprefix("t/").partition(": ")
        if LACKS_DATA.search(cause):
            lacking.add(name)
        else:
            faults.setdefault(name.split(":")[0], cause_of(cause))
    names = [str(path.relative_to(ROOT)) for path in paths]
    refused = collections.Counter(faults[name] for name in names if name in faults)
    assert is_group or all(name in faults or name in lacking for name in names)
    return {"files": len(names), "loaded": len(names) - refused.total(), "refused": dict(refused)}


files = sorted(ROOT.rglob("*.yaml"))
groups = {path for path in files if re.search(r'(?m)^"?group"?:', path.read_text())}
tasks = [path for path in files if path not in groups]
print(json.dumps({"tasks": census(tasks, False), "groups": census(sorted(groups), True)}))
