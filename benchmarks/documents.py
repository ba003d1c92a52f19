"""Prints the figures of docs/documents.md: python -m benchmarks.documents DATA [MODEL].

DATA holds ske/validation.json and real_text/: paragraphs.jsonl, documents/ and documents.labels. The rates need an
otherwise idle machine.
"""

import argparse
import json
import random
import re
import tempfile
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial
from itertools import batched, product
from pathlib import Path
from timeit import timeit
from typing import Any

from opencc import OpenCC

from benchmarks.speed_inputs import write_document
from kg2019 import Extractor, Triple

type Row = dict[str, Any]
type Key = tuple[str, str, str]
type Variant = Callable[[str, list[str]], str]  # rewrites a text, given its gold entities

_MARKUP_PATTERN = re.compile(r"<[^<>]*>|\]\(/wiki/x\)|[*\[\s\u200b]")
_INVISIBLE_PATTERN = re.compile(r"(?s)<(head|script|style|nav|aside|footer)\b.*?</\1>|<[^<>]*>|-{3,}|[#*|\s]")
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


def join_rows(rows: Sequence[Row], separator: str, full_stop: str) -> list[Row]:
    """Join unrelated sentences in groups of 5: no topic may carry over."""
    return [
        {
            "text": separator.join(row["text"].rstrip("。") + full_stop for row in group),
            "spo_list": [label for row in group for label in row["spo_list"]],
        }
        for group in batched(random.Random(0).sample(rows, len(rows)), 5, strict=False)
    ]


def extract_from_files(extractor: Extractor, paths: Sequence[Path]) -> list[Triple]:
    with tempfile.TemporaryDirectory() as directory:
        extractor.predict_files(paths, output_path := Path(directory, "out.jsonl"))
        return [Triple(**triple) for row in read_labelled_rows(output_path) for triple in row["spo_list"]]


def measure_time_ratio(function: Callable[[], object], baseline: Callable[[], object]) -> float:
    """Return the best time of `baseline` divided by that of `function`, in 5 alternating runs."""
    durations = [[timeit(x, number=1) for x in (function, baseline)] for _ in range(5)]
    return min(x for _, x in durations) / min(x for x, _ in durations)


def read_labelled_rows(path: Path) -> list[Row]:
    return [json.loads(line) for line in path.read_text("utf-8").splitlines()]


def print_scores(data: Path, model: Path | None) -> None:
    paragraphs = read_labelled_rows(data / "real_text/paragraphs.jsonl")
    documents = read_labelled_rows(data / "real_text/documents.labels")
    print("| input | context | precision | recall | F1 |\n|---|---|--:|--:|--:|")
    for context in "sentence", "document":
        extractor = load_extractor(model, context=context)
        triples = [extract_from_files(extractor, [data / "real_text/documents" / row["file"]]) for row in documents]
        for name, scores in (
            (f"{len(documents)} documents", compute_scores(documents, triples)),
            (f"{len(paragraphs)} paragraphs", score_rows(extractor, paragraphs)),
        ):
            print(f"| {name} | {context} |", " | ".join(f"{x:.3f}" for x in scores), "|")
    print("\nRecall on documents, by the structure that holds the fact:")
    for structure, count in Counter(x["structure"] for row in documents for x in row["spo_list"]).most_common():
        rows = [{"spo_list": [x for x in row["spo_list"] if x["structure"] == structure]} for row in documents]
        print(f"{structure} ({count}): {compute_scores(rows, triples)[1]:.2f}")


def print_variants(data: Path, model: Path | None) -> None:
    sentences = read_labelled_rows(data / "ske/validation.json")
    default, unnormalized = load_extractor(model), load_extractor(model, context="sentence", normalize=False)
    f1, unnormalized_f1 = score_rows(default, sentences)[2], score_rows(unnormalized, sentences)[2]
    print(f"\nvalidation F1: {f1:.4f}; without normalization and context: {unnormalized_f1:.4f}\n")
    print("| variant | F1 lost | without normalization and context |\n|---|--:|--:|")
    cases = {name: (sentences, variant) for name, variant in VARIANTS.items()}
    layouts = {"one paragraph": ("", "。"), "one per line": ("\n", "。"), "one per line, no full stops": ("\n", "")}
    for name, layout in layouts.items():
        cases[f"5 unrelated sentences, {name}"] = join_rows(sentences, *layout), lambda text, _: text
    for name, case in cases.items():
        losses = f1 - score_rows(default, *case)[2], unnormalized_f1 - score_rows(unnormalized, *case)[2]
        print(f"| {name} | {losses[0]:.3f} | {losses[1]:.3f} |")


def print_rates(data: Path, model: Path | None) -> None:
    """A document's characters are those that a reader sees, without the topics and headers that its rows repeat."""
    extractor, sentence_path = load_extractor(model), data / "ske/validation.json"
    document_paths = sorted((data / "real_text/documents").iterdir()) * 10
    document_length = sum(len(_INVISIBLE_PATTERN.sub("", path.read_text("utf-8"))) for path in document_paths)
    sentence_length = sum(len(row["text"]) for row in read_labelled_rows(sentence_path))
    paragraphs = [row["text"] for row in read_labelled_rows(data / "real_text/paragraphs.jsonl")] * 20
    with tempfile.TemporaryDirectory() as directory:

        def compare_files(*path_lists: Sequence[Path]) -> float:
            functions = (partial(extractor.predict_files, paths, Path(directory, "out")) for paths in path_lists)
            return measure_time_ratio(*functions)

        ratio = compare_files(document_paths, [sentence_path]) * document_length / sentence_length
        print(f"\ndocument rate / sentence rate, per character: {ratio:.2f}")
        pdf_path, word_path = Path(directory, "in.pdf"), Path(directory, "in.docx")
        for path in pdf_path, word_path:
            write_document(path, paragraphs)
        print(f"PDF rate / Word rate: {compare_files([pdf_path], [word_path]):.2f}")


if __name__ == "__main__":
    sections = {"scores": print_scores, "variants": print_variants, "rates": print_rates}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("model", type=Path, nargs="?")
    parser.add_argument("--only", choices=sections, help="print one section")
    options = parser.parse_args()
    for section in [options.only] if options.only else sections:
        sections[section](options.data, options.model)
