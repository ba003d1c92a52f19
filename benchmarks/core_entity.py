"""Prints the table of docs/core-entities.md: python -m benchmarks.core_entity DATA WORK.

Trainings that WORK already holds are not repeated. As in the contest, the test rows' text is the unlabelled set.
"""

import sys
from pathlib import Path

from kg2019 import CoreEntityRecognizer, train_core
from kg2019.core_entity.metrics import compare_entities
from kg2019.core_entity.types import Record, read_records
from kg2019.text.normalization import fold_case, make_deduplication_key

REVIEWS = Path(__file__).with_name("reviews.jsonl")
ARTICLE = {"ranker": "0.35", "model 1": "0.46 to 0.52", "model 5": "0.53 to 0.56"}


def format_accuracy(model: CoreEntityRecognizer, rows: list[Record]) -> str:
    texts = [row.text for row in rows]
    predictions = {text: x.entity if x else "" for text, x in zip(texts, model.recognize_many(texts), strict=True)}
    return f"{compare_entities(rows, predictions).accuracy:.3f}"


def main(data: Path, work: Path) -> None:
    train, dev, test = (list(read_records(data / f"core_entity/{name}.json")) for name in ("train", "dev", "test"))
    held_out = {make_deduplication_key(row.text) for row in dev + test}
    rows = [
        {"content": row.text, "core_entity": row.entities}
        for row in train
        if make_deduplication_key(row.text) not in held_out
    ]
    for preset in "competition", "ranker":
        if not (work / preset).exists():
            unlabelled = [{"content": row.text} for row in test]
            train_core(rows, work / preset, unlabelled=unlabelled, preset=preset)
    if not (work / "tagger").exists():
        train_core(rows, work / "tagger", preset="competition", own_vectors=False, batch_size=64, epochs=12)

    known = {fold_case(name) for row in train for name in row.entities}
    unseen = [row for row in test if known.isdisjoint(map(fold_case, row.entities))]
    reviews = list(read_records(REVIEWS))
    print(f"| model | `test`, {len(test):,} | new entities, {len(unseen):,} | reviews, {len(reviews)} | the article |")
    print("|---|--:|--:|--:|--:|")
    models = {"ranker": work / "ranker"}
    models |= {f"model {number}": work / f"competition/model{number}" for number in range(1, 6)}
    models |= {"model 1 on the bundled vectors": work / "tagger"}
    for name, directory in models.items():
        model = CoreEntityRecognizer.load(directory)
        cells = [name, *(format_accuracy(model, records) for records in (test, unseen, reviews)), ARTICLE.get(name, "")]
        print("|", " | ".join(cells), "|")


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
