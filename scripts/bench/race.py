"""What the benchmarks share. They start in a scratch folder, with the commands on PATH."""

import json
import os
import re
import statistics
import subprocess
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

ROOT = Path(__file__).resolve().parents[2]
T = TypeVar("T")


def wanted(title: str) -> bool:
    """Whether `make bench ONLY=NAME:WORD` asks for this row."""
    return os.environ.get("BENCH_ONLY", "") in title


def timed(work: Callable[[], T], runs: int = 3) -> tuple[float, T]:
    """The median time in seconds, and the last result."""
    seconds = []
    for _ in range(runs):
        start = time.perf_counter()
        result = work()
        seconds.append(time.perf_counter() - start)
    return statistics.median(seconds), result


def shell(line: str) -> str:
    command = ["bash", "-o", "pipefail", "-c", line]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def records(text: str, kind: str) -> list[dict[str, Any]]:
    parsed = (json.loads(line) for line in text.split("\n") if line)
    return [record for record in parsed if record["kind"] == kind]


def hub_model(hub_id: str) -> Path:
    folder = Path(os.environ.get("TRAINYARD_MODELS", "../models")) / hub_id.split("/")[1]
    if not (folder / "model.safetensors").exists():
        subprocess.run([ROOT / "scripts/get-model", hub_id, folder], check=True)
    return folder.resolve()


def report(title: str, ours: float, peers: dict[str, float], note: str = "") -> None:
    """Prints one row. Check that the answers agree before calling it."""
    ratios = "; ".join(f"{name} {s:.3g} s, {s / ours:.2f} x" for name, s in peers.items())
    print("; ".join(filter(None, [f"{title}: {ours:.3g} s", ratios, note])), flush=True)


def sentences() -> list[str]:
    """Those of the licences that every Debian system has, or of the file BENCH_TEXT."""
    named = os.environ.get("BENCH_TEXT")
    paths = [Path(named)] if named else sorted(Path("/usr/share/common-licenses").iterdir())
    text = " ".join(" ".join(path.read_text().split()) for path in paths)
    found = re.findall(r"(?<=[.?!] )[A-Z][a-z][^.?!*]+[.?!]", text)
    return list(dict.fromkeys(s for s in found if 6 <= len(s.split()) <= 40))
