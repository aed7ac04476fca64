"""Trains a tiny model with TRL for 80 steps, and holds eval-ckpt's loss to its eval_loss."""

import json
import subprocess
import sys
from pathlib import Path

import datasets
import torch
import trl
from sample_matrix import make_models, write_rows
from transformers import AutoConfig, AutoModelForCausalLM, AutoTokenizer

TOLERANCE = 0.001
MARKED = {"assistant_only_loss": True, "chat_template_path": "marked.jinja"}
RUNS = [  # The layout, TRL's settings, and whether eval-ckpt is given the job.
    ("switched", {}, False),
    ("plain_completion", {}, False),
    ("messages", MARKED, False),
    ("messages", {"max_length": 150}, True),
]

make_models()
worst = 0.0
for number, (layout, settings, has_job) in enumerate(RUNS):
    folder = Path(f"run{number}")
    rows = write_rows(layout, 32)
    data = datasets.load_dataset("json", data_files=rows)["train"]
    tokenizer = AutoTokenizer.from_pretrained("bytes")
    torch.manual_seed(0)
    model = AutoModelForCausalLM.from_config(
        AutoConfig.from_pretrained("bytes", vocab_size=len(tokenizer), max_position_embeddings=512)
    )
    # With all rows in one batch, eval_loss is a mean over tokens and not over batches.
    config = trl.SFTConfig(
        output_dir=str(folder),
        max_steps=80,
        learning_rate=0.02,
        per_device_train_batch_size=4,
        per_device_eval_batch_size=len(data),
        eval_strategy="steps",
        eval_steps=20,
        save_steps=20,
        save_only_model=True,
        gradient_checkpointing=False,
        use_cpu=True,
        bf16=False,
        report_to=[],
        disable_tqdm=True,
        **settings,
    )
    trainer = trl.SFTTrainer(
        model, config, train_dataset=data, eval_dataset=data, processing_class=tokenizer
    )
    trainer.train()
    theirs = {
        entry["step"]: entry["eval_loss"]
        for entry in trainer.state.log_history
        if "eval_loss" in entry
    }
    chat = [] if layout == "plain_completion" else ["--chat"]
    if has_job:
        job = {"model_name_or_path": "bytes", "dataset_name": rows, "use_peft": False} | settings
        Path("job.yaml").write_text(json.dumps(job))
        chat += ["--job", subprocess.check_output(["decode-config", "job.yaml"], text=True)]
    checkpoints = [str(path) for path in folder.glob("checkpoint-*")]
    output = subprocess.check_output(
        ["eval-ckpt", "--data", rows, "--metrics", "loss", *chat, *checkpoints], text=True
    )
    ours = {
        result["step"]: result["metrics"]["loss"]
        for result in map(json.loads, output.splitlines())
        if "metrics" in result
    }
    assert ours.keys() == theirs.keys() == {20, 40, 60, 80}
    assert theirs[80] < theirs[20]
    for step, loss in theirs.items():
        print(f"LOSS {layout} step {step}: TRL {loss:.6f}, eval-ckpt {ours[step]:.6f}")
        worst = max(worst, abs(ours[step] / loss - 1))
print(json.dumps({"worst_relative_difference": worst}))
sys.exit(worst > TOLERANCE)
