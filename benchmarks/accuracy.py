"""Prints the figures of docs/model-card.md: python -m benchmarks.accuracy DATA [MODEL]... [--core MODEL].

no_facts.txt holds reviews, news and chat with no SKE fact. It is model-written and model-labelled.
"""

import argparse
from collections.abc import Sequence
from pathlib import Path
from random import Random

import kg2019
from kg2019 import CoreEntityRecognizer, Extractor
from kg2019.core_entity.metrics import compare_entities
from kg2019.core_entity.types import read_records as read_entity_records
from kg2019.triples.data.formats import read_records
from kg2019.triples.evaluation.metrics import Evaluation
from kg2019.triples.types import Record
from tools.line_files import read_lines
from tools.training_sets.held_out import is_scoring_news


def evaluate_records(extractor: Extractor, records: Sequence[Record]) -> Evaluation:
    gold = [{"text": record.text, "spo_list": [label[:3] for label in record.labels]} for record in records]
    texts = [record.text for record in records]
    predictions = zip(texts, extractor.extract_many(texts), strict=True)
    return kg2019.evaluate(gold, [{"text": text, "spo_list": triples} for text, triples in predictions])


def print_extractor_scores(data_directory: Path, model: str, sample_news: bool) -> None:
    extractor, contrast = Extractor.load(model), list(read_records(data_directory / "real_text/contrast.jsonl"))
    results = {
        "plain facts": evaluate_records(extractor, [record for record in contrast if record.labels]),
        "validation": evaluate_records(extractor, list(read_records(data_directory / "ske/validation.json"))),
        "dev": evaluate_records(extractor, list(read_records(data_directory / "ske/dev_data.json.gz"))),
    }
    for name, result in results.items():
        print(f"{model}, {name}: P {result.precision:.4f}, R {result.recall:.4f}, F1 {result.f1:.4f}")
    for name, texts in (
        ("hard negatives", [record.text for record in contrast if not record.labels]),
        ("no_facts.txt", list(read_lines(Path(__file__).with_name("no_facts.txt")))),
    ):
        print(f"{model}, {name}: {sum(map(bool, extractor.extract_many(texts)))} of {len(texts)} get a triple")
    print(*(f"{name} {x.gold} {x.f1:.2f}" for name, x in results["dev"].by_predicate.items()), sep=" | ")
    if sample_news:
        lines = list(filter(is_scoring_news, read_lines(data_directory / "corpus/news.txt.gz")))
        triples = [(line, x) for line, own in zip(lines, extractor.extract_many(lines), strict=True) for x in own]
        print(f"{len(triples)} triples from {len(lines)} held-out lines of news. A sample to label:")
        for line, triple in Random(0).sample(triples, min(100, len(triples))):
            print(f"({triple.subject}, {triple.predicate}, {triple.object})\t{line}")


def print_recognizer_scores(data_directory: Path, model: str) -> None:
    recognizer = CoreEntityRecognizer.load(model)
    for name in "dev", "test", "dianping_test":
        records = list(read_entity_records(data_directory / f"core_entity/{name}.json"))
        texts = [record.text for record in records]
        entities = (prediction.entity if prediction else "" for prediction in recognizer.recognize_many(texts))
        result = compare_entities(records, dict(zip(texts, entities, strict=True)))
        print(f"{model}, {name}: accuracy {result.accuracy:.4f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("models", nargs="*", help="extractors: bundled, tiny or model directories")
    parser.add_argument("--core", action="append", default=[], help="a recognizer: bundled or a model directory")
    parser.add_argument("--news", action="store_true", help="also print 100 triples from held-out news")
    options = parser.parse_args()
    for extractor_name in options.models:
        print_extractor_scores(options.data, extractor_name, options.news)
    for recognizer_name in options.core:
        print_recognizer_scores(options.data, recognizer_name)
