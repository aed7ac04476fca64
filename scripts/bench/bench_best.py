"""eval-ckpt --race beside evaluating everything, on a run that it trains."""

import json
import shutil
import statistics
import sys
from pathlib import Path
from typing import Any

from race import ROOT, records, shell, timed, wanted

sys.path.append(str(ROOT / "scripts/fixtures"))

CHECKPOINTS, STEPS_APART, EXAMPLES, SEEDS = 20, 60, 2000, 100
RUN = Path("raced-run")


def train() -> None:
    """The demo's tiny T5 and its dates, at a steady rate, so that the best need not be the last."""
    import demo_run
    import numpy
    import torch

    shutil.rmtree(RUN, ignore_errors=True)
    RUN.mkdir()
    vocabulary = (ROOT / "testdata/run/output/spiece.model").read_bytes()
    (RUN / "spiece.model").write_bytes(vocabulary)
    pairs = demo_run.dates(EXAMPLES + 2048)
    samples, rng = demo_run.to_samples(pairs[EXAMPLES:], vocabulary), numpy.random.default_rng(0)
    torch.set_num_threads(1)
    model = demo_run.new_model()
    optimizer = torch.optim.AdamW(model.parameters(), lr=1.6e-3)
    for step in range(1, CHECKPOINTS * STEPS_APART + 1):
        optimizer.zero_grad()
        demo_run.loss_of(model, samples[rng.choice(len(samples), 32, replace=False)]).backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        if step % STEPS_APART == 0:
            model.save_pretrained(RUN / f"checkpoint-{step}")
    rows = (json.dumps({"inputs": text, "targets": iso}) + "\n" for text, iso in pairs[:EXAMPLES])
    (RUN / "test.jsonl").write_text("".join(rows))


def race(metric: str) -> None:
    line = f"eval-ckpt --data {RUN}/test.jsonl --metrics {metric} --max-new-tokens 16 {RUN}"
    line += f" --mode all --best {metric}"
    whole_seconds, whole = timed(lambda: shell(line), runs=1)
    (best,) = records(whole, "best")
    picks, shares = [], []

    def one(seed: int) -> None:
        out = shell(f"{line} --race --seed {seed}")
        results: list[dict[str, Any]] = records(out, "metrics")
        picks.append(records(out, "best")[0]["step"])
        # No answer is made twice, so the examples that each checkpoint got are all of the work.
        shares.append(sum(result["examples"] for result in results) / (CHECKPOINTS * EXAMPLES))

    seeds = iter(range(SEEDS))
    seconds, _ = timed(lambda: one(next(seeds)), runs=SEEDS)
    right = picks.count(best["step"])
    tied = sum(pick in best["ties"] for pick in picks)
    print(
        f"race by {metric}: the best (step {best['step']}, tied by {best['ties']}) in {right} of"
        f" {SEEDS} seeds, and a tie in {tied}; {statistics.mean(shares):.1%} of the examples, at"
        f" most {max(shares):.1%}; {seconds:.2f} s, {seconds / whole_seconds:.0%} of the time",
        flush=True,
    )
    assert right + tied >= 0.95 * SEEDS
    # Those that tie with the best cannot be dropped, however many they are.
    assert statistics.mean(shares) <= 1 / 3 + len(best["ties"]) / CHECKPOINTS


if __name__ == "__main__":
    for name in ("loss", "accuracy"):
        if not wanted(f"race by {name}"):
            continue
        if not (RUN / "test.jsonl").exists():
            train()
        race(name)
