"""How long it takes, and how much memory, to refuse an input that is past a stated limit."""

import json
import pickle
import shutil
import struct
import subprocess
import zipfile
from collections.abc import Callable, Iterator
from functools import partial
from io import BytesIO
from pathlib import Path

from race import ROOT, timed, wanted

HERE, MIB = Path("limits"), 1 << 20
MODEL = f"{ROOT}/testdata/run/output/checkpoint-300"
ROWS = "bench-loader batches --data"
CHAT = (
    f"{ROWS} chat.jsonl --tokenizer {ROOT}/testdata/tokenizers/llama3.json --chat-template t.jinja"
)
TURNS = b'{"messages":[{"role":"user","content":"a"},{"role":"assistant","content":"b"}]}\n'
Files = dict[str, bytes]


def doubling(first: str, line: Callable[[int], str]) -> bytes:
    return "\n".join([first, *map(line, range(1, 60))]).encode()


def safetensors(header: bytes) -> Files:
    return {"t.safetensors": struct.pack("<Q", len(header)) + header}


def npy(header: str) -> Files:
    return {"t.npy": b"\x93NUMPY\x02\x00" + struct.pack("<I", len(header)) + header.encode()}


def pytorch(pickled: bytes) -> Files:
    packed = BytesIO()
    with zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("archive/data.pkl", pickled)
    return {"t.pt": packed.getvalue()}


def shared_lists() -> bytes:
    value: list[object] = [1]
    for _ in range(60):
        value = [value, value]
    return pickle.dumps({"a": value}, 2)


def cases() -> Iterator[tuple[str, str, Files]]:
    """A title, a command, and the files that it reads."""
    config, tensors = "decode-config c", "read-tensors stats t"
    yield "a config's line", config, {"c": b"a: " + b"x" * 17 * MIB}
    yield "a config's size", config, {"c": b"a: 1\n" * 4 * MIB}
    yield "YAML nesting", config, {"c": b"a: " + b"[" * 8 * MIB}
    yield "YAML values", config, {"c": b"a:\n" + b"- 1\n" * 3 * MIB}
    aliases = doubling("a0: &a0 [1]", lambda i: f"a{i}: &a{i} [*a{i - 1}, *a{i - 1}]")
    yield "YAML aliases", config, {"c": aliases}
    yield "JSON nesting", config, {"c": b'{"a":' + b"[" * 8 * MIB}
    yield "a pickled config's shared nodes", config, {"c": shared_lists()}
    macros = doubling("A0 = [1]", lambda i: f"A{i} = [%A{i - 1}, %A{i - 1}]")
    yield "gin macros", f"{config}.gin", {"c.gin": macros + b"\nTRAIN_STEPS = %A59"}
    includes = {f"{i}.gin": f"include '{i + 1}.gin'\n".encode() * 2 for i in range(18)}
    yield "gin includes", "decode-config 0.gin", includes | {"18.gin": b"A = 1"}
    repeats = {"0.gin": b"include '1.gin'\n" * 200, "1.gin": b"A = [" + b"1," * (MIB // 2) + b"]"}
    yield "gin includes' size", "decode-config 0.gin", repeats
    bindings = "".join(f"T{i % 1900}.a = 1\n" for i in range(100_001))
    yield "gin bindings", f"{config}.gin", {"c.gin": bindings.encode()}
    keys = ["lora_r", "max_steps", "save_steps", "sequence_length", "gpus"]
    sweep = " ".join(f"--sweep {key}={','.join(map(str, range(1, 101)))}" for key in keys)
    yield "a sweep's size", f"{config} {sweep}", {"c": b"model: {path: gpt2}"}

    yield "a line of data", f"{ROWS} d.jsonl", {"d.jsonl": b'{"text":"' + b"x" * 65 * MIB}
    yield "JSON values", f"{ROWS} d.json", {"d.json": b"[\n" + b'{"ids":[1,2]},\n' * 3 * MIB}
    yield "a JSON file", f"{ROWS} d.json", {"d.json": b"[\n" + (b'"%s",\n' % (b"x" * MIB)) * 257}
    yield "a CSV row", f"{ROWS} d.csv", {"d.csv": b'text,b\n1,"' + b"x\n" * 10 * MIB}
    yield "a CSV row's cells", f"{ROWS} d.csv", {"d.csv": b"text,b\n" + b"," * 60 * MIB}
    footer = b"PAR1" + bytes(65 * MIB) + struct.pack("<I", 65 * MIB) + b"PAR1"
    yield "a Parquet footer", f"{ROWS} d.parquet", {"d.parquet": footer}
    message = b"\xff" * 4 + struct.pack("<I", 65 * MIB) + bytes(65 * MIB)
    yield "an Arrow header", f"{ROWS} d.arrow", {"d.arrow": message}
    loop = b"{% set r = range(9999) %}{% for a in r %}{% for b in r %}{% endfor %}{% endfor %}"
    yield "a template's steps", CHAT, {"chat.jsonl": TURNS, "t.jinja": loop}
    growth = b"{% set a = 'xx' %}" + b"{% set a = a + a %}" * 40
    yield "a template's memory", CHAT, {"chat.jsonl": TURNS, "t.jinja": growth}
    tasks = {f"{i}.yaml": f"tasks: {[f'{i + 1}.yaml'] * 50}".encode() for i in range(7)}
    leaf = f"data: {ROOT}/testdata/run/dates-test.jsonl".encode()
    yield "a mixture of tasks", f"eval-ckpt --task 0.yaml {MODEL}", tasks | {"7.yaml": leaf}

    yield "a safetensors header", f"{tensors}.safetensors", safetensors(b"{" + b" " * 100 * MIB)
    huge = {"dtype": "F32", "shape": [1 << 30, 1 << 30], "data_offsets": [0, 4]}
    yield "a tensor's size", f"{tensors}.safetensors", safetensors(json.dumps({"w": huge}).encode())
    yield "a NumPy header", f"{tensors}.npy", npy("{" + " " * 2 * MIB)
    layout = f"{{'descr': '<f4', 'fortran_order': False, 'shape': {(1,) * 100_000}}}"
    yield "a tensor's rank", f"{tensors}.npy", npy(layout)
    yield "a pickle's size", f"{tensors}.pt", pytorch(b"\x80\x02" + b"N0" * 129 * MIB)
    yield "a pickle's nodes", f"{tensors}.pt", pytorch(b"\x80\x02(" + b"]" * 20 * MIB + b"l.")
    integers = (b"\x8b" + struct.pack("<I", 1024) + b"\x01" * 1024) * 20_000
    yield "a pickle's integers", f"{tensors}.pt", pytorch(b"\x80\x02(" + integers + b"l.")
    tree = b"\x81\xa1a\xdd" + struct.pack(">I", 20 * MIB) + bytes(20 * MIB)
    yield "msgpack values", "read-tensors stats checkpoint", {"checkpoint": tree}


def refuse(line: str) -> str:
    command = ["/usr/bin/time", "-q", "-f", "%M", "-o", "peak.txt", *line.split()]
    done = subprocess.run(command, cwd=HERE, capture_output=True, text=True, check=False)
    if done.returncode not in (1, 2):
        raise SystemExit(f"{line} exited {done.returncode}: {done.stderr}")
    return done.stderr.splitlines()[-1]


for title, line, files in cases():
    if wanted(title):
        shutil.rmtree(HERE, ignore_errors=True)
        HERE.mkdir()
        for name, content in files.items():
            (HERE / name).write_bytes(content)
        seconds, complaint = timed(partial(refuse, line))
        peak = int((HERE / "peak.txt").read_text()) / 1024
        print(f"{title}: {seconds:.2f} s, {peak:.0f} MiB; {complaint[:160]}", flush=True)
shutil.rmtree(HERE, ignore_errors=True)
