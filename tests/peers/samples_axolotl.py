"""axolotl's own data preparation, sampler and collators, beside ours. See sample_matrix.py."""

import itertools
from collections.abc import Iterator
from typing import Any

import datasets
import torch
from axolotl.cli.config import load_cfg
from axolotl.common.datasets import load_datasets, load_preference_datasets
from axolotl.loaders import load_tokenizer
from axolotl.utils.data import rl, sft
from axolotl.utils.trainer import setup_trainer
from sample_matrix import Batches, Case, Row, collated, compare, rows_of
from transformers import AutoConfig, AutoModelForCausalLM, AutoModelForSequenceClassification

PLAIN = [
    "chatml",
    "qwen2_vl",
    "llama3",
    "gemma3",
    "gemma3n",
    "phi_3",
    "deepseek_v2",
    "cohere",
    "llava",
    "pixtral",
    "gemma4",
    "gemma4_unified",
]
WITH_TOOLS = ["tokenizer_default", "qwen3", "qwen3_5", "qwen_25", "falcon_h1", "llama4", "jamba"]
ENDED = {"special_tokens": {"eos_token": "<|im_end|>"}}
OWN_TEMPLATE = (
    "{% for message in messages %}{{ message.role }}: {{ message.content }}{{ message.name }}"
    "{% for call in message.tool_calls %}{{ call.function | tojson }}{% endfor %}"
    "<|im_end|>{% endfor %}"
)
CHAT: dict[str, tuple[str, Row, Row]] = {  # The layout, the data set's keys, and the job's.
    "flags": ("flagged", {"message_field_training": "train"}, ENDED),
    "parts": ("parts", {}, ENDED),
    "flagged parts": ("flagged_parts", {}, ENDED),
    "roles": ("messages", {"roles_to_train": ["user", "assistant"], "train_on_eos": "last"}, ENDED),
    "every end": ("messages", {"train_on_eos": "all", "drop_system_message": True}, ENDED),
    "eot": (
        "tools",
        {"train_on_eot": "turn", "train_on_eos": "none"},
        {"eot_tokens": ["<|im_end|>"]},
    ),
    "inputs": ("messages", {}, ENDED | {"train_on_inputs": True}),
    "own": ("tools", {"chat_template_jinja": OWN_TEMPLATE}, ENDED),
    "quoted": ("quoted_tools", {"chat_template": "qwen_25"}, ENDED),
    "renamed": (
        "sharegpt",
        {
            "field_messages": "conversations",
            "message_property_mappings": {"role": "from", "content": "value"},
        },
        ENDED,
    ),
    "thoughts": ("thinking", {"split_thinking": True, "chat_template": "qwen3"}, ENDED),
    "switch": (
        "messages",
        {"chat_template": "gemma4"},
        {"chat_template_kwargs": {"enable_thinking": True}, "tokens": ["<turn|>"]},
    ),
}
OWN = {
    "field_instruction": "instruction",
    "field_input": "input",
    "field_output": "output",
    "system_prompt": "Be brief.",
    "system_format": "[{system}]",
    "format": "Q: {instruction} ({input}) A:",
    "no_input_format": "Q: {instruction} A:",
}
TYPES = [
    ("alpaca", "alpaca"),
    ("alpaca", "alpaca:phi"),
    ("alpaca", "alpaca:chat"),
    ("alpaca", "alpaca:chatml"),
    ("alpaca", OWN),
    ("document", "completion"),
    ("segments", "input_output"),
    ("ids", None),
    ("messages", "chat_template"),
]
PACKED = {
    "sample_packing": True,
    "attn_implementation": "sdpa",
    "sequence_len": 192,
    "curriculum_sampling": True,
}
SETTINGS = {
    "whole": {},
    "drop": {"sequence_len": 300, "pad_to_sequence_len": True},
    "cut": {"sequence_len": 70, "excess_length_strategy": "truncate", "pad_to_sequence_len": False},
    "packed": PACKED,
    "one row": PACKED | {"multipack_real_batches": False, "sample_packing_sequentially": True},
    "held": {
        "val_set_size": 0.2,
        "shuffle_merged_datasets": True,
        "sequence_len": 300,
        "micro_batch_size": 1,
    },
}
PREFERENCES = [
    ("dpo", "pair", {"type": "chat_template.default", "field_messages": "prompt"}),
    ("dpo", "whole_pair", {"type": "chat_template.argilla_chat"}),
    ("dpo", "ultra_pair", {"type": "chatml.ultra"}),
    ("dpo", "plain_pair", {"type": "llama3.prompt_pairs"}),
    ("kto", "plain_unpaired", {"type": "llama3.ultra"}),
    ("orpo", "even_pair", {"type": "chat_template.argilla"}),
    ("orpo", "ultra_pair", {"type": "chat_template.argilla"}),
]
REWARDS = [
    ("reward_model", "judged_pair", {"type": "bradley_terry.chat_template"}),
    ("process_reward_model", "steps", {"type": "stepwise_supervised"}),
    ("process_reward_model", "steps", {"type": "stepwise_supervised", "step_separator": " |"}),
]


def case(name: str, model: str, layout: str, entry: Row, settings: Row, is_recorded: bool) -> Case:
    config = {
        "base_model": model,
        "micro_batch_size": 2,
        "gradient_accumulation_steps": 1,
        "learning_rate": 0.1,
        "sequence_len": 2048,
        "shuffle_merged_datasets": False,
        "dataset_num_proc": 1,
        "bf16": False,
    }
    config |= {
        "pretraining_dataset" if name.startswith("pretrain") else "datasets": [
            {"path": "ROWS", "ds_type": "json"} | entry
        ]
    } | settings
    is_ordered = config["micro_batch_size"] > 1
    return Case(
        f"{model} {layout} {name}",
        layout,
        {"job.yaml": config},
        is_ordered=is_ordered,
        is_recorded=is_recorded,
    )


def cases() -> Iterator[Case]:
    for (objective, layout, entry), length in itertools.product(PREFERENCES, [2048, 128]):
        settings = {"rl": objective, "sequence_len": length, "remove_unused_columns": False}
        yield case(f"{objective} {length}", "bytes", layout, entry, settings, length == 2048)
    for (key, layout, entry), (model, length) in itertools.product(
        REWARDS, [("bytes", 2048), ("pieces", 64)]
    ):
        settings = {key: True, "sequence_len": length, "remove_unused_columns": False}
        yield case(f"reward {len(entry)} {length}", model, layout, entry, settings, length == 2048)
    for joins in True, False:
        settings = {
            "max_steps": 100,
            "sequence_len": 128,
            "pretraining_sample_concatenation": joins,
        }
        yield case(
            f"pretrain {joins}",
            "bytes",
            "document",
            {"type": "pretrain", "path": "json", "data_files": "ROWS"},
            settings,
            False,
        )
    for (i, (layout, kind)), (j, name) in itertools.product(enumerate(TYPES), enumerate(SETTINGS)):
        is_recorded = (i + 4) % len(SETTINGS) == j
        if is_recorded or kind in ("completion", "chat_template") or j == 0:
            model = "bytes" if is_recorded or j > 0 else "pieces"
            yield case(
                f"{kind} {name}"[-40:], model, layout, {"type": kind}, SETTINGS[name], is_recorded
            )
    chat = {"type": "chat_template"}
    for name, (layout, entry, settings) in CHAT.items():
        yield case(name, "bytes", layout, chat | entry, settings, True)
    dated = {"chat_template": "llama3_2_vision", "chat_template_kwargs": {"date_string": "today"}}
    yield case("llama3_2_vision", "bytes", "messages", chat, dated, True)
    for name in WITH_TOOLS + PLAIN:
        settings = ENDED | {"chat_template": name}
        yield case(
            name, "bytes", "tools" if name in WITH_TOOLS else "messages", chat, settings, True
        )
        if name in WITH_TOOLS:
            yield case(
                name,
                "pieces",
                "thinking" if name == "qwen3_5" else "reasoning",
                chat,
                settings,
                False,
            )


def both_sides(trainer: Any, rows: list[Row]) -> Row:
    batch = trainer.data_collator(rows)
    if "input_ids" in batch:  # A reward model has no labels.
        return batch | {"labels": batch["input_ids"][:, :0]}
    joined = trainer.concatenated_inputs(batch, padding_value=trainer.padding_value)
    return {key: joined[f"concatenated_{key}"] for key in ("input_ids", "labels")}


def prepare(_: Row) -> Batches:
    config = load_cfg("job.yaml")
    config.dataset_num_proc = None  # Even one worker would import everything again.
    tokenizer = load_tokenizer(config)
    data = (load_preference_datasets if config.rl else load_datasets)(cfg=config)
    sizes = AutoConfig.from_pretrained(config.base_model, vocab_size=len(tokenizer))
    kind = AutoModelForSequenceClassification if config.reward_model else AutoModelForCausalLM
    model, reference = (kind.from_config(sizes) for _ in range(2))
    if config.rl == "kto":  # Its trainer loads the reference model itself.
        model.config._name_or_path = "weights"
        model.save_pretrained("weights")
    trainer = setup_trainer(
        config,
        data.train_dataset,
        None,
        model,
        tokenizer,
        None,
        data.total_num_steps,
        model_ref=reference,
    )
    rows = trainer.train_dataset
    if config.rl == "orpo" or config.reward_model:
        return collated(rows, lambda some: both_sides(trainer, some), config.micro_batch_size)
    if not config.sample_packing:
        return collated(rows, trainer.data_collator, config.micro_batch_size)
    sampler = trainer._create_multipack_sampler(torch.utils.data.SequentialSampler(rows), rows)
    sampler.drop_last, sampler._batches, sampler._len_across_ranks = False, None, None
    rows = rows.remove_columns("length")
    return [
        rows_of(trainer.data_collator([[rows[int(i)] for i in row] for row in batch]))
        for batch in sampler.generate_batches()
    ]


if __name__ == "__main__":
    # Its cache is written by workers, which import everything again.
    sft.save_preprocessed_dataset = rl.save_preprocessed_dataset = lambda *_: None
    datasets.disable_progress_bars()
    compare("axolotl", cases(), prepare)
