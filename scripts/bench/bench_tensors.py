"""read-tensors, as a whole process, beside TensorBoard's Rust loader, smdebug and PyTorch."""

import json
import math
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import tensorboard_data_server
import torch
from race import ROOT, hub_model, records, report, shell, timed, wanted
from safetensors import safe_open
from torch.utils.tensorboard import SummaryWriter

STEPS, TAGS = 50_000, 20


def ours(line: str) -> float:
    return timed(lambda: shell(f"read-tensors {line} > /dev/null"), 7)[0]


def rust_loader_seconds(log: Path) -> float:
    """What the server itself reports for one load, which leaves out its start."""
    command = [tensorboard_data_server.server_binary(), "--logdir", str(log), "--checksum", "-v"]
    command += ["--reload", "once", "--host", "127.0.0.1", "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE) as server:
        assert server.stderr
        line = next(line for line in server.stderr if b"Finished load cycle" in line)
        server.terminate()
    time = line.decode().split("(")[-1].strip().removesuffix("s)")
    return float(time.removesuffix("m")) / (1000 if time.endswith("m") else 1)


def events() -> None:
    log = Path("scalars")
    if not log.exists():
        with SummaryWriter("scalars.partial", max_queue=1000) as writer:
            for point in range(STEPS * TAGS):
                writer.add_scalar(f"train/metric_{point % TAGS}", math.cos(point), point // TAGS)
        Path("scalars.partial").rename(log)
    listed = records(shell(f"read-tensors list {log}"), "tensor")
    assert [tensor["step_count"] for tensor in listed] == [STEPS] * TAGS
    peers = {"TensorBoard": statistics.median(rust_loader_seconds(log) for _ in range(3))}
    report("events: list a million scalars", ours(f"list {log}"), peers)
    report("events: print them all", ours(f"values {log}"), peers, "the peer prints nothing")


def total_l1(path: Path | str) -> float:
    return float(sum(row["l1"] for row in records(shell(f"read-tensors stats {path}"), "stats")))


def with_smdebug(arguments: str) -> Any:
    fixtures, python = ROOT / "scripts/fixtures", Path("smdebug/bin/python")
    if not python.exists():
        subprocess.run([sys.executable, "-m", "venv", "smdebug"], check=True)
    subprocess.run([python, "-m", "pip", "install", "-qr", fixtures / "smdebug.txt"], check=True)
    output = shell(f"{python} '{fixtures}/smdebug_trial.py' {arguments}")
    return json.loads(output.splitlines()[-1])


def trial() -> None:
    theirs = with_smdebug("trial 2000")
    assert math.isclose(total_l1(Path("trial")), theirs["l1"], rel_tol=1e-5)
    report("trial: stats of 2,000 steps x 50", ours("stats trial"), {"smdebug": theirs["seconds"]})


def store() -> None:
    """The trial in SeaweedFS on loopback, behind a proxy that adds 20 ms to each request."""
    if not Path("trial").exists():
        with_smdebug("trial 2000")
    script = """source "$ROOT/tests/support/checks.sh"; source "$ROOT/tests/support/store.sh"
        start_store; upload "$1" runs trial; start_proxy --delay 0.02
        jq -c -n 'env | with_entries(select(.key | startswith("AWS_")))'; cat"""
    command = ["bash", "-ec", script, "store", str(Path("trial").resolve())]
    places = os.environ | {"ROOT": str(ROOT), "BUILD": str(Path("..").resolve())}
    pipe = subprocess.PIPE
    with (
        tempfile.TemporaryDirectory() as scratch,
        subprocess.Popen(command, cwd=scratch, env=places, stdin=pipe, stdout=pipe) as server,
    ):
        assert server.stdout
        os.environ |= json.loads(server.stdout.readline())
        os.environ["AWS_REGION"] = os.environ["AWS_DEFAULT_REGION"]
        path = "s3://runs/trial"
        theirs = with_smdebug(path)
        part = total_l1(f"{path} --name layer_0 --step :100")
        assert math.isclose(part, theirs["l1"], rel_tol=1e-5), (part, theirs)
        assert total_l1(path) == total_l1("trial")
        seconds = ours(f"stats {path}")
    note = "the peer reads one tensor at 100 steps"
    report("store: stats of 2,000 steps x 50", seconds, {"smdebug": theirs["seconds"]}, note)


def checkpoint() -> None:
    path = hub_model("google/flan-t5-base") / "model.safetensors"

    def with_pytorch() -> float:
        l1 = 0.0
        with safe_open(path, "pt") as file:
            for x in map(file.get_tensor, file.keys()):
                _ = torch.aminmax(x), x.mean(), x.std(correction=0), torch.linalg.vector_norm(x)
                _ = x.isnan().sum(), x.isinf().sum(), x.count_nonzero()
                l1 += x.abs().sum().item()
        return l1

    seconds, l1 = timed(with_pytorch)
    assert math.isclose(total_l1(path), l1, rel_tol=1e-5)
    report("checkpoint: stats of 990 MB", ours(f"stats {path}"), {"PyTorch": seconds})


for row in events, trial, store, checkpoint:
    if wanted(row.__name__):
        row()
