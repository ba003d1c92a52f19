"""Prints the figures of docs/documents.md: python -m benchmarks.documents DATA [MODEL].

DATA holds ske/validation.json and real_text/paragraphs.jsonl. The rates need an otherwise idle machine.
"""

import argparse
import random
import re
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from itertools import batched, product
from pathlib import Path
from typing import Any

from opencc import OpenCC

from kg2019 import Extractor, Triple
from kg2019.io.sources import read_rows

type Row = dict[str, Any]
type Key = tuple[str, str, str]
type Variant = Callable[[str, list[str]], str]  # rewrites a text, given its gold entities

_MARKUP_PATTERN = re.compile(r"<[^<>]*>|\]\(/wiki/x\)|[*\[\s\u200b]")
_FULL_WIDTH = {code: code + 0xFEE0 for code in range(128) if chr(code).isalnum()}
_TO_SIMPLIFIED, _TO_TRADITIONAL = OpenCC("tw2s").convert, OpenCC("s2tw").convert
_FROM_FULL_WIDTH = {wide: narrow for narrow, wide in _FULL_WIDTH.items()}


def mark_entities(text: str, entities: list[str], templates: Sequence[str]) -> str:
    pattern = "|".join(map(re.escape, sorted(filter(None, entities), key=len, reverse=True))) or "(?!)"
    return re.sub(pattern, lambda match: templates[match.start() % len(templates)].format(match[0]), text)


VARIANTS: dict[str, Variant] = {
    "Traditional": lambda text, _: _TO_TRADITIONAL(text),
    "hard-wrapped": lambda text, _: "\n".join(text[start : start + 25] for start in range(0, len(text), 25)),
    "HTML": lambda text, names: f"""<p>{mark_entities(text, names, ("<b>{}</b>", '<a href="/wiki/x">{}</a>'))}</p>""",
    "Markdown": lambda text, names: mark_entities(text, names, ("**{}**", "[{}](/wiki/x)")),
    "a space after each character": lambda text, _: " ".join(text),
    "full-width letters and digits": lambda text, _: text.translate(_FULL_WIDTH),
    "spaces around digits": lambda text, _: re.sub(r"\d+", r" \g<0> ", text),
    "zero-width spaces": lambda text, _: "\u200b".join(text[start : start + 5] for start in range(0, len(text), 5)),
}


def make_key(subject: str, predicate: str, object_: str) -> Key:
    """Return a key that is the same in every variant."""
    first, second = (
        _TO_SIMPLIFIED(_MARKUP_PATTERN.sub("", name)).translate(_FROM_FULL_WIDTH).lower().strip("《》")
        for name in (subject, object_)
    )
    return first, predicate, second


def expand_aliases(label: Row) -> frozenset[Key]:
    subjects, objects = ([label[role], *label.get(f"{role}_aliases", ())] for role in ("subject", "object"))
    return frozenset(make_key(subject, label["predicate"], object_) for subject, object_ in product(subjects, objects))


def compute_scores(rows: Sequence[Row], predictions: Iterable[Iterable[Triple]]) -> tuple[float, float, float]:
    """Return precision, recall and F1. A gold fact counts once under any alias, and a `debatable` one not at all."""
    correct_count = wrong_count = gold_count = 0
    for row, triples in zip(rows, predictions, strict=True):
        predicted = {make_key(triple.subject, triple.predicate, triple.object) for triple in triples}
        gold = set(map(expand_aliases, row["spo_list"]))
        gold_count += len(gold)
        correct_count += sum(not keys.isdisjoint(predicted) for keys in gold)
        wrong_count += len(predicted.difference(*gold, *map(expand_aliases, row.get("debatable", ()))))
    predicted_count = correct_count + wrong_count
    f1 = 2 * correct_count / (predicted_count + gold_count)
    return correct_count / max(predicted_count, 1), correct_count / gold_count, f1


def load_extractor(model: Path | None, **settings: Any) -> Extractor:
    extractor = Extractor.load(model)
    defaults: dict[str, Any] = {"normalize": True, "rule_set": "safe", "context": "document"}
    extractor.settings = replace(extractor.settings, **defaults | settings)
    return extractor


def score_rows(extractor: Extractor, rows: Sequence[Row], variant: Variant = lambda text, _: text) -> tuple[float, ...]:
    texts = (variant(row["text"], [x[role] for x in row["spo_list"] for role in ("subject", "object")]) for row in rows)
    return compute_scores(rows, extractor.extract_many(texts))


def join_rows(rows: Sequence[Row], separator: str) -> list[Row]:
    """Join unrelated sentences in groups of 5: no topic may carry over."""
    return [
        {
            "text": separator.join(row["text"].rstrip("。") + "。" for row in group),
            "spo_list": [label for row in group for label in row["spo_list"]],
        }
        for group in batched(random.Random(0).sample(rows, len(rows)), 5, strict=False)
    ]


def measure_rate_ratio(extractor: Extractor, baseline: Extractor, texts: list[str]) -> float:
    """Return the ratio of the two extractors' best rates in 7 alternating runs."""
    durations: tuple[list[float], list[float]] = [], []
    for _ in range(7):
        for model, model_durations in zip((extractor, baseline), durations, strict=True):
            start = time.perf_counter()
            list(model.extract_many(texts))
            model_durations.append(time.perf_counter() - start)
    return min(durations[1]) / min(durations[0])


def read_labelled_rows(path: Path) -> list[Row]:
    return [dict(row.fields) for row in read_rows(path)]


def main(data: Path, model: Path | None) -> None:
    paragraphs = read_labelled_rows(data / "real_text/paragraphs.jsonl")
    sentences = read_labelled_rows(data / "ske/validation.json")
    default, by_sentence = load_extractor(model), load_extractor(model, context="sentence")
    unnormalized = load_extractor(model, context="sentence", normalize=False)

    print(f"| {len(paragraphs)} paragraphs | precision | recall | F1 |\n|---|--:|--:|--:|")
    for name, extractor in ("document", default), ("sentence", by_sentence):
        print(f"| `--context {name}` |", " | ".join(f"{x:.3f}" for x in score_rows(extractor, paragraphs)), "|")

    f1, unnormalized_f1 = score_rows(default, sentences)[2], score_rows(unnormalized, sentences)[2]
    print(f"\nvalidation F1: {f1:.4f}; without normalization and context: {unnormalized_f1:.4f}\n")
    print("| variant | F1 lost | without normalization and context |\n|---|--:|--:|")
    cases = {name: (sentences, variant) for name, variant in VARIANTS.items()}
    cases |= {
        f"5 unrelated sentences, {name}": (join_rows(sentences, separator), lambda text, _: text)
        for name, separator in (("one paragraph", ""), ("one per line", "\n"))
    }
    for name, case in cases.items():
        losses = f1 - score_rows(default, *case)[2], unnormalized_f1 - score_rows(unnormalized, *case)[2]
        print(f"| {name} | {losses[0]:.3f} | {losses[1]:.3f} |")

    paragraph_texts, sentence_texts = [row["text"] for row in paragraphs] * 60, [row["text"] for row in sentences] * 3
    print(f"\nparagraph rate / --context sentence: {measure_rate_ratio(default, by_sentence, paragraph_texts):.2f}")
    print(
        f"sentence rate / no normalization or context: {measure_rate_ratio(default, unnormalized, sentence_texts):.2f}"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("model", type=Path, nargs="?")
    main(**vars(parser.parse_args()))
