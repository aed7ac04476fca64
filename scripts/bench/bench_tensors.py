"""read-tensors, as a whole process, beside TensorBoard's Rust loader, smdebug and others."""

import json
import math
import os
import shutil
import sqlite3
import statistics
import struct
import subprocess
import sys
import tempfile
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import tensorboard_data_server
import torch
from race import ROOT, hub_model, records, report, shell, timed, wanted
from safetensors import safe_open
from safetensors.torch import save_file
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


def race_tracker(title: str, path: str, with_library: Callable[[], float]) -> None:
    """Both sides read every point."""
    seconds, total = timed(with_library)
    curves = records(shell(f"read-tensors summary --name metric_ {path}"), "summary")
    assert [curve["points"] for curve in curves] == [STEPS] * TAGS
    assert math.isclose(total_l1(f"--name metric_ {path}"), total, rel_tol=1e-9)
    report(title, ours(f"summary {path}"), {"its library": seconds}, "10 x is the aim")


def weights_and_biases() -> None:
    import wandb
    from wandb.proto.wandb_internal_pb2 import Record

    if not Path("wandb.done").exists():
        shutil.rmtree("wandb", ignore_errors=True)
        with wandb.init(mode="offline") as run:
            for step in range(STEPS):
                run.log({f"metric_{tag}": math.cos(step + tag) for tag in range(TAGS)})
        Path("wandb.done").touch()
    (path,) = Path("wandb").glob("offline-*/*.wandb")

    def with_library() -> float:
        """wandb's Python has no reader of these files, only the classes of their records."""
        data, at, payload, total = path.read_bytes(), 7, b"", 0.0
        while at + 7 <= len(data):
            if (room := -at % 32768) in range(1, 7):
                at += room
                continue
            checksum, size, kind = struct.unpack_from("<IHB", data, at)
            assert zlib.crc32(data[at + 6 : at + 7 + size]) == checksum
            payload += data[at + 7 : (at := at + 7 + size)]
            if kind in (1, 4):
                for item in Record.FromString(payload).history.item:
                    if "".join([item.key, *item.nested_key]).startswith("metric_"):
                        total += abs(json.loads(item.value_json))
                payload = b""
        return total

    race_tracker("wandb: a million points", str(path), with_library)


def mlflow_stores() -> None:
    os.environ |= {"MLFLOW_ALLOW_FILE_STORE": "true", "MLFLOW_DISABLE_TELEMETRY": "true"}
    from mlflow import MlflowClient
    from mlflow.entities import Metric

    keys = [f"metric_{tag}" for tag in range(TAGS)]
    later = range(1, STEPS)

    # MLflow takes many minutes to log so much, so it logs one step and we add the rest likewise.
    def fill_folder(run: str) -> None:
        for key in keys:
            with Path("mlruns", "0", run, "metrics", key).open("a") as file:
                file.writelines(f"{step} {math.cos(step)} {step}\n" for step in later)

    def fill_database(run: str) -> None:
        rows = ((key, math.cos(step), step, run, step) for step in later for key in keys)
        with sqlite3.connect("mlflow.db") as database:
            columns = "key, value, timestamp, run_uuid, step, is_nan"
            database.executemany(f"INSERT INTO metrics ({columns}) VALUES (?,?,?,?,?,0)", rows)

    def race(path: str, client: MlflowClient, fill: Callable[[str], None]) -> None:
        done = Path(f"{path}.done")
        if not done.exists():
            for unfinished in client.search_runs(["0"]):
                client.delete_run(unfinished.info.run_id)
            run = client.create_run("0").info.run_id
            client.log_batch(run, [Metric(key, 1.0, 0, 0) for key in keys])
            fill(run)
            done.write_text(run)

        def with_library() -> float:
            run = done.read_text()
            return sum(abs(m.value) for key in keys for m in client.get_metric_history(run, key))

        race_tracker(f"mlflow: a million points in {path}", path, with_library)

    race("mlruns", MlflowClient("mlruns"), fill_folder)
    race("mlflow.db", MlflowClient("sqlite:///mlflow.db"), fill_database)


def shards() -> None:
    """A gigabyte, whole and as four ranks' DTensors, cut by rows and by columns in turn."""
    ranks = 4

    def save(rank: int) -> None:
        from torch.distributed import checkpoint as dcp
        from torch.distributed.tensor import Shard, distribute_tensor, init_device_mesh

        os.environ["GLOO_SOCKET_IFNAME"] = "lo"
        meeting = Path("ranks.lock").resolve().as_uri()
        torch.distributed.init_process_group("gloo", meeting, rank=rank, world_size=ranks)
        mesh = init_device_mesh("cpu", (ranks,))
        torch.set_num_threads(1)
        torch.manual_seed(0)
        whole = {f"w{i}": torch.randn(4096, 4096) for i in range(16)}
        cuts = {name: [Shard(i % 2)] for i, name in enumerate(whole)}
        dcp.save(
            {k: distribute_tensor(whole[k], mesh, cuts[k]) for k in whole}, checkpoint_id="dcp"
        )
        if rank == 0:
            save_file(whole, "whole.safetensors")

    if not Path("whole.safetensors").exists():
        Path("ranks.lock").unlink(missing_ok=True)
        torch.multiprocessing.start_processes(save, nprocs=ranks, start_method="fork")
    assert math.isclose(total_l1("dcp"), total_l1("whole.safetensors"), rel_tol=1e-12)
    peak_kb = shell("/usr/bin/time -f %M read-tensors stats dcp 2>&1 >/dev/null")
    note = f"{int(peak_kb) // 1000} MB at most; 0.5 x and 200 MB are the aim"
    whole = {"whole": ours("stats whole.safetensors")}
    report("shards: stats of 1 GB from 4 ranks", ours("stats dcp"), whole, note)


# The first forks, so it goes before PyTorch has threads.
for row in shards, events, trial, store, checkpoint, weights_and_biases, mlflow_stores:
    if wanted(row.__name__):
        row()
