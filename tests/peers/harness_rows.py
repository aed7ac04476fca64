"""Made-up rows that fit a task of lm-evaluation-harness, and a small model that answers them."""

import ast
import json
import random
from collections.abc import Callable
from pathlib import Path

import jinja2.meta
import pyarrow as pa
import pyarrow.parquet as pq
import torch
from lm_eval.utils import env
from transformers import (
    AutoTokenizer,
    MistralConfig,
    MistralForCausalLM,
    T5Config,
    T5ForConditionalGeneration,
    T5Tokenizer,
)

WORDS = ["the cat", "sat", "on", "a mat.", "It's", '"red"', "café", "7", "12", "B", "no", "(C)"]
LETTERS = ["A", "B", "C", "D"]
SAID = [" B", " the cat sat on a mat.", " (C) So the answer is 7.", " The answer is 12. #### 12"]
Maker = Callable[[random.Random], object]


def text(draw: random.Random) -> str:
    return " ".join(draw.choices(WORDS, k=draw.randint(2, 5)))


def texts(draw: random.Random) -> list[str]:
    return [f"{text(draw)} {letter}" for letter in LETTERS]


def nested(draw: random.Random) -> dict:
    sides = {key: text(draw) for key in ("en", "fr", "de", "ro", "ar", "stem")}
    return {"text": texts(draw), "label": LETTERS, "choices": texts(draw), **sides}


MAKERS: list[Maker] = [
    text,
    texts,
    nested,
    lambda draw: draw.randrange(2),
    lambda draw: draw.randrange(1, 3),
    lambda draw: draw.choice("AB"),
    lambda draw: draw.choice("ab"),
    lambda draw: draw.choice("12"),
]
RULES = ("doc_to_text", "doc_to_target", "doc_to_choice", "description", "gen_prefix")
TEMPLATES: dict[str, jinja2.Template] = {}


def fields_of(config: dict) -> dict[str, list[str]]:
    """The fields that each rule reads."""
    found = {}
    for key in RULES:
        rule = config.get(key)
        if isinstance(rule, str):
            is_field = key.startswith("doc") and rule and not set(rule) & set("{ \n:")
            names = [rule] if is_field else jinja2.meta.find_undeclared_variables(env.parse(rule))
            found[key] = sorted(set(names) - {"range"})
    return found


def fits(config: dict, row: dict) -> bool:
    def value(key: str) -> object:
        rule = config.get(key)
        if not isinstance(rule, str):
            return rule
        if rule in row:
            return row[rule]
        if rule not in TEMPLATES:
            TEMPLATES[rule] = env.from_string(rule)
        written = TEMPLATES[rule].render(**row)
        is_index = written.isdigit() and config.get("doc_to_choice")
        return ast.literal_eval(written) if key == "doc_to_choice" or is_index else written

    try:
        question, target, choices, *_ = map(value, RULES)
    except (jinja2.TemplateError, LookupError, TypeError, ValueError, SyntaxError):
        return False
    if choices is None:
        return isinstance(question, str) and isinstance(target, str)
    return (
        isinstance(question, str)
        and isinstance(choices, list)
        and all(isinstance(choice, str) and choice for choice in choices)
        and (target in choices or (isinstance(target, int) and 0 <= target < len(choices)))
    )


def find_makers(config: dict, given: dict[str, Maker]) -> dict[str, Maker] | None:
    """Tries kinds of value for each field until the task's templates take them."""
    names = sorted({name for some in fields_of(config).values() for name in some})
    draw = random.Random(0)
    for attempt in range(3000):
        odds = min(attempt / 100, 2 / max(len(names), 1))
        makers = {name: draw.choice(MAKERS) if draw.random() < odds else text for name in names}
        makers |= given
        if all(fits(config, {k: make(draw) for k, make in makers.items()}) for _ in range(8)):
            return makers
    return None


def write_dataset(configs: list[dict], makers: dict[str, Maker], count: int) -> None:
    """A repository as the hub has it, in a folder of the data set's id."""
    draw, card = random.Random(1), []
    for config in configs:
        name, folder = config.get("dataset_name") or "default", Path(config["dataset_path"])
        (folder / name).mkdir(parents=True, exist_ok=True)
        splits = {config[key] for key in config if key.endswith("_split") and config[key]}
        for split in sorted(splits):
            size = 40 if split == "train" and count > 4 else max(count, 9)
            rows = [{key: make(draw) for key, make in makers.items()} for _ in range(size)]
            pq.write_table(pa.Table.from_pylist(rows), folder / name / f"{split}-0.parquet")
        files = [{"split": split, "path": f"{name}/{split}-*"} for split in sorted(splits)]
        card.append({"config_name": name, "data_files": files})
        (folder / "README.md").write_text(f"---\nconfigs: {json.dumps(card)}\n---\nRows.\n")


def train_model(folder: str) -> None:
    """After a colon or a full stop it writes one of SAID, by the letters that came before."""
    tokenizer = AutoTokenizer.from_pretrained("model", bos_token="<|im_start|>", add_bos_token=True)
    sizes = {"hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 2}
    heads = {"num_attention_heads": 2, "num_key_value_heads": 2, "sliding_window": 16}
    torch.manual_seed(0)
    model = MistralForCausalLM(
        MistralConfig(
            vocab_size=len(tokenizer), max_position_embeddings=640, eos_token_id=2, **sizes, **heads
        )
    )
    draw, optimizer = random.Random(0), torch.optim.AdamW(model.parameters(), 0.01)

    def exchange() -> str:
        question = text(draw)
        cue = draw.choice(["\nAnswer:", "\nA:", " phrase:", " step.", " is"])
        return f"{question}{cue}{SAID[ord(question[-1]) % len(SAID)]}\n\n"

    for _ in range(400):
        lines = ["".join(exchange() for _ in range(6)) for _ in range(16)]
        ids = torch.tensor([tokenizer.encode(line)[:80] for line in lines])
        model(ids, labels=ids).loss.backward()
        optimizer.step()
        optimizer.zero_grad()
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)


def make_t5(folder: str) -> None:
    letters = sorted(set("▁".join([*WORDS, *SAID, "QuestionAnswer:FrenchEnglishphrase"])) - {" "})
    pieces = [(piece, -1.0) for piece in ("<pad>", "</s>", "<unk>", *letters)]
    T5Tokenizer(vocab=pieces, extra_ids=0).save_pretrained(folder)
    torch.manual_seed(0)
    sizes = {"d_model": 32, "d_kv": 16, "d_ff": 64, "num_layers": 2, "num_heads": 2}
    config = T5Config(vocab_size=len(pieces), decoder_start_token_id=0, **sizes)
    T5ForConditionalGeneration(config).save_pretrained(folder)
