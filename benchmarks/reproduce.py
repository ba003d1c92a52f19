"""Prints the rows of docs/reproduce.md's table: each model's scores on the official dev set.

python -m benchmarks.reproduce DATA/ske/dev_data.json.gz MODEL...

For an ensemble it also scores the first member and the average of each group.
"""

import argparse
from collections.abc import Iterator
from pathlib import Path

import kg2019
from kg2019.triples.data.formats import read_records
from kg2019.triples.evaluation.metrics import score_records
from kg2019.triples.inference.extractor import Device


def list_configurations(model_directory: Path) -> Iterator[tuple[str, list[Path]]]:
    """Yields each row's name, and the models that it loads."""
    for group in "plain", "distant":
        if members := sorted(model_directory.glob(f"{group}-*")):
            yield f"{model_directory.name}: {members[0].name}", members[:1]
            yield f"{model_directory.name}: average of {len(members)} {group}", members
    yield model_directory.name, [model_directory]


def format_row(name: str, paths: list[Path], dev_path: Path, device: Device) -> str:
    records, extractor = list(read_records(dev_path)), kg2019.Extractor.load(paths, device=device)
    scores = score_records(records, extractor.extract_many(record.text for record in records))
    return f"| {name} | {scores['precision']:.4f} | {scores['recall']:.4f} | {scores['f1']:.4f} |"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("dev", type=Path)
    parser.add_argument("models", type=Path, nargs="+")
    parser.add_argument("--device", choices=("cpu", "gpu"), default="cpu")
    options = parser.parse_args()
    for model in options.models:
        for configuration in list_configurations(model):
            print(format_row(*configuration, options.dev, options.device), flush=True)
