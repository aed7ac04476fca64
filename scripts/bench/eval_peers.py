"""CTranslate2 and transformers on one workload. Each call loads the model, as eval-ckpt does."""

import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import ctranslate2
import torch
import transformers
from tokenizers import Tokenizer


@dataclass
class Workload:
    title: str
    model: Path
    inputs: list[str]
    tails: list[list[str]] = field(
        default_factory=list
    )  # To score after each input; else generate.
    max_new_tokens: int = 128
    beams: int = 0  # 0 is greedy.
    precision: str = "float32"

    @property
    def seq2seq(self) -> bool:
        return "t5" in self.model.name

    def tokenizer(self) -> Tokenizer:
        return Tokenizer.from_file(str(self.model / "tokenizer.json"))

    def pairs(self, tokenizer: Tokenizer) -> list[tuple[list[int], list[int]]]:
        """The ids of each input, and of each text that is scored after it."""
        found = []
        for text, tails in zip(self.inputs, self.tails, strict=True):
            head = tokenizer.encode(text).ids
            for tail in tails:
                whole = tokenizer.encode(tail if self.seq2seq else f"{text} {tail}").ids
                found.append((head, whole if self.seq2seq else whole[len(head) :]))
        return found


def converted(work: Workload) -> str:
    folder = Path(work.model.name + ".ct2")
    if not folder.exists():
        ctranslate2.converters.TransformersConverter(str(work.model)).convert(
            str(folder), quantization="float32"
        )
    return str(folder)


def run_ctranslate2(work: Workload, batch: int, replicas: int) -> list[Any]:
    tokenizer, cores = work.tokenizer(), len(os.sched_getaffinity(0))
    kind = ctranslate2.Translator if work.seq2seq else ctranslate2.Generator
    engine = kind(
        converted(work),
        compute_type=work.precision,
        inter_threads=replicas,
        intra_threads=cores // replicas,
    )

    def pieces(ids: list[int]) -> list[str]:
        return [tokenizer.id_to_token(i) for i in ids]

    if not work.tails:
        results = engine.translate_batch(
            [tokenizer.encode(text).tokens for text in work.inputs],
            max_batch_size=batch,
            beam_size=work.beams or 1,
            length_penalty=0.6 if work.beams else 0,
            max_decoding_length=work.max_new_tokens,
        )
        return [
            tokenizer.decode(list(map(tokenizer.token_to_id, r.hypotheses[0]))) for r in results
        ]
    pairs = work.pairs(tokenizer)
    if work.seq2seq:
        sides = [pieces(head) for head, _ in pairs], [pieces(tail[:-1]) for _, tail in pairs]
        return [sum(r.log_probs) for r in engine.score_batch(*sides, max_batch_size=batch)]
    results = engine.score_batch([pieces(a + b) for a, b in pairs], max_batch_size=batch)
    return [sum(r.log_probs[-len(tail) :]) for r, (_, tail) in zip(results, pairs, strict=True)]


def padded(rows: list[list[int]], fill: int = 0) -> torch.Tensor:
    return torch.tensor([row + [fill] * (max(map(len, rows)) - len(row)) for row in rows])


@torch.no_grad()
def run_transformers(work: Workload, batch: int) -> list[Any]:
    tokenizer = work.tokenizer()
    kind = transformers.AutoModelForSeq2SeqLM if work.seq2seq else transformers.AutoModelForCausalLM
    model = kind.from_pretrained(work.model, dtype=torch.float32)
    items = (
        work.pairs(tokenizer)
        if work.tails
        else [(tokenizer.encode(t).ids, []) for t in work.inputs]
    )
    order = sorted(range(len(items)), key=lambda i: len(items[i][0]) + len(items[i][1]))
    answers: dict[int, Any] = {}
    for first in range(0, len(order), batch):
        chosen = order[first : first + batch]
        heads, tails = [items[i][0] for i in chosen], [items[i][1] for i in chosen]
        inputs = {"input_ids": padded(heads), "attention_mask": padded(heads, -1) >= 0}
        if not work.tails:
            out = model.generate(
                **inputs, num_beams=work.beams or 1, max_new_tokens=work.max_new_tokens
            )
            answers |= zip(chosen, tokenizer.decode_batch(out.tolist()), strict=True)
            continue
        if work.seq2seq:
            logits = model(**inputs, labels=padded(tails, -100)).logits
        else:
            logits = model(padded([(a + b)[:-1] for a, b in zip(heads, tails, strict=True)])).logits
        for row, index in enumerate(chosen):
            start, tail = 0 if work.seq2seq else len(heads[row]) - 1, tails[row]
            chances = logits[row, start : start + len(tail)].log_softmax(-1)
            answers[index] = float(chances[range(len(tail)), tail].sum())
    return [answers[index] for index in range(len(items))]
