"""Time and peak memory at a usual size, and at ten times that."""

import json
import shutil
from collections.abc import Callable
from pathlib import Path

import h5py
import numpy as np
from race import ROOT, shell, timed, wanted
from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.summary.writer.record_writer import RecordWriter

RUN, HERE = ROOT / "testdata/run", Path("scale")
DATES = f"--task '{RUN}/dates.yaml'"


# Each of these writes an input of some size into HERE, and gives the command that reads it.
def jobs(count: int) -> str:
    (HERE / "jobs.jsonl").write_text(shell(f"decode-config '{RUN}/job.yaml'") * count)
    return f"estimate {HERE}/jobs.jsonl"


def examples(count: int) -> str:
    (HERE / "rows.jsonl").write_text((RUN / "dates-test.jsonl").read_text() * (count // 200))
    return f"eval-ckpt {DATES} --data {HERE}/rows.jsonl '{RUN}/output/checkpoint-900'"


def checkpoints(count: int) -> str:
    shutil.copy(RUN / "output/spiece.model", HERE)
    for step in range(count):
        shutil.copytree(RUN / "output/checkpoint-900", HERE / f"checkpoint-{step}")
    return f"eval-ckpt {DATES} --mode all --output-dir $(mktemp -d -p {HERE}) {HERE}"


def events(count: int) -> str:
    """Each file is one run of 20 curves, so the points grow as a sweep's do."""
    path = HERE / "events.out.tfevents.0"
    with path.open("wb") as file:
        writer = RecordWriter(file)
        for point in range(100_000):
            value = Summary.Value(tag=f"metric_{point % 20}", simple_value=point)
            writer.write(
                Event(step=point // 20, summary=Summary(value=[value])).SerializeToString()
            )
    for run in range(1, count // 100_000):
        (HERE / str(run)).mkdir()
        shutil.copy(path, HERE / str(run))
    return f"read-tensors values {HERE}"


def shards(count: int) -> str:
    with h5py.File(HERE / "0.h5", "w") as shard:
        layout = {"chunks": (1, 3, 2048), "compression": "gzip"}
        shard.create_dataset("data", data=np.ones((10, 3, 2048), "i4"), **layout)
    for number in range(1, count):
        shutil.copy(HERE / "0.h5", HERE / f"{number}.h5")
    return f"bench-loader --shuffle --num-epochs 1 --data {HERE}"


def conversations(count: int) -> str:
    turns = [{"role": "user", "content": "Name a prime."}, {"role": "assistant", "content": "7"}]
    (HERE / "rows.jsonl").write_text((json.dumps({"messages": turns}) + "\n") * count)
    model = {"path": "gpt2", "tokenizer": f"{ROOT}/testdata/tokenizers/llama3.json"}
    model["chat_template"] = f"{ROOT}/testdata/chat/plain.jinja"
    (HERE / "job.json").write_text(
        json.dumps({"model": model, "data": {"path": f"{HERE}/rows.jsonl"}})
    )
    return f"estimate {HERE}/job.json"


def measure(make: Callable[[int], str], count: int) -> str:
    shutil.rmtree(HERE, ignore_errors=True)
    HERE.mkdir()
    line = f"ulimit -n 256; /usr/bin/time -f %M -o peak.txt {make(count)} > /dev/null"
    seconds = timed(lambda: shell(line))[0]
    return f"{count:,}: {seconds:.3g} s, {int(Path('peak.txt').read_text()) / 1024:.0f} MiB"


SIZES = {jobs: 10_000, examples: 2000, checkpoints: 30, events: 1_000_000, shards: 1000}
for make, usual in (SIZES | {conversations: 100_000}).items():
    if wanted(make.__name__):
        print(f"{make.__name__}: {measure(make, usual)}; {measure(make, 10 * usual)}", flush=True)
shutil.rmtree(HERE, ignore_errors=True)
