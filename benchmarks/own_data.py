"""Prints the figures of docs/own-data.md: F1 on other schemas, by starting model.

python -m benchmarks.own_data DATA --init bundled none
"""

import argparse
import tempfile
import time
from itertools import islice, product
from pathlib import Path
from typing import Any

import kg2019
from kg2019.triples.data.formats import read_records
from kg2019.triples.evaluation.metrics import score_records

DATASETS = {
    "faults": ("faults_train.json", "faults_test.json"),
    "instructie": ("instructie_train.json.gz", "instructie_test.json"),
}
NEGATIVE_TEXTS = (Path(__file__).parent / "no_facts.txt").read_text("utf-8").splitlines()


def compute_f1(extractor: kg2019.Extractor, path: Path) -> float:
    records = list(read_records(path))
    return score_records(records, extractor.extract_many(record.text for record in records))["f1"]


def measure_training(options: argparse.Namespace, dataset: str, init: str | None, output_directory: Path) -> str:
    train_path, test_path = (options.data / "own_schema" / name for name in DATASETS[dataset])
    records = islice(read_records(train_path), options.rows)
    rows: list[dict[str, Any]] = [{"text": x.text, "spo_list": [label[:3] for label in x.labels]} for x in records]
    settings = dict(assignment.split("=", 1) for assignment in options.set)
    is_union, start_time = bool(init and options.keep_predicates), time.perf_counter()
    model = kg2019.train(rows, output_directory, init=init, keep_predicates=is_union, preset=options.preset, **settings)
    minutes = (time.perf_counter() - start_time) / 60
    fine_tuned = kg2019.Extractor.load(output_directory / "fine-tuned") if is_union else model
    false_positive_count = sum(map(bool, fine_tuned.extract_many(NEGATIVE_TEXTS)))
    result = (
        f"{dataset}, {len(rows)} rows, from {init or 'random weights'}: F1 {compute_f1(fine_tuned, test_path):.4f}; "
        f"{false_positive_count} of {len(NEGATIVE_TEXTS)} negative texts get a triple; {minutes:.1f} minutes"
    )
    if is_union:
        ske_path = options.data / "ske/validation.json"
        before, after = (compute_f1(extractor, ske_path) for extractor in (kg2019.Extractor.load(init), model))
        result += f"\n  --keep-predicates: F1 {compute_f1(model, test_path):.4f}; on SKE {before:.4f} -> {after:.4f}"
    return result


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--init", nargs="+", default=["bundled", "none"], help="starting models; none: random weights")
    parser.add_argument("--datasets", nargs="+", choices=DATASETS, default=list(DATASETS))
    parser.add_argument("--rows", type=int, help="train on the first ROWS rows only")
    parser.add_argument("--keep-predicates", action="store_true", help="also score the union with the starting model")
    parser.add_argument("--preset")
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    options = parser.parse_args()
    for dataset, init in product(options.datasets, options.init):
        with tempfile.TemporaryDirectory() as directory:
            result = measure_training(options, dataset, None if init == "none" else init, Path(directory, "model"))
            print(result, flush=True)


if __name__ == "__main__":
    main()
