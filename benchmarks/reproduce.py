"""Prints the rows of docs/reproduce.md's table: each model's scores on the official dev set.

python -m benchmarks.reproduce runs/ske MODEL...

runs/ske is the output of tools.prepare_ske. An ensemble has rows for its mean member, each group and their union.
The last two columns split the gold and the predicted triples by whether train.jsonl has them.
"""

import argparse
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from statistics import fmean
from unittest.mock import patch

import kg2019
from kg2019.triples.data.formats import read_records
from kg2019.triples.evaluation.metrics import score_records
from kg2019.triples.inference.extractor import Device
from kg2019.triples.knowledge_base import KnowledgeBase
from kg2019.triples.types import Label, Triple, get_triple_key

HEADER = "| system | precision | recall | F1 | F1, training triples | F1, other triples |\n|---|--:|--:|--:|--:|--:|"


class DevSet:
    def __init__(self, data_directory: Path, device: Device) -> None:
        self._records, self._device = list(read_records(data_directory / "dev.jsonl")), device
        training_records = read_records(data_directory / "train.jsonl")
        self._training_keys = {get_triple_key(label) for record in training_records for label in record.labels}

    def compute_training_fraction(self) -> float:
        """Return the fraction of the gold triples that are also training triples."""
        return fmean(get_triple_key(x) in self._training_keys for record in self._records for x in record.labels)

    def score_models(self, model_paths: Sequence[Path]) -> list[float]:
        """Return the columns of HEADER for the ensemble of `model_paths`."""
        extractor = kg2019.Extractor.load(model_paths, device=self._device)
        predictions = list(extractor.extract_many(record.text for record in self._records))
        scores = score_records(self._records, predictions)
        columns = [scores["precision"], scores["recall"], scores["f1"]]
        for is_in_training in True, False:
            records = [x._replace(labels=self._select_triples(x.labels, is_in_training)) for x in self._records]
            columns.append(score_records(records, (self._select_triples(x, is_in_training) for x in predictions))["f1"])
        return columns

    def _select_triples[T: Label | Triple](self, triples: Iterable[T], is_in_training: bool) -> list[T]:
        return [triple for triple in triples if (get_triple_key(triple) in self._training_keys) == is_in_training]


def score_parts(dev_set: DevSet, model_path: Path) -> Iterator[tuple[str, list[float]]]:
    """Yield the name and the columns of each row of one model or ensemble."""
    groups = {name: members for name in ("plain", "distant") if (members := sorted(model_path.glob(f"{name}-*")))}
    yield ": union of the groups" if len(groups) > 1 else "", dev_set.score_models([model_path])
    if any(member["distant_supervision"] for member in kg2019.info(model_path)["members"]):
        with patch.object(KnowledgeBase, "from_bytes", return_value=KnowledgeBase.from_examples([], {}, 1)):
            yield ": empty knowledge base", dev_set.score_models([model_path])
    for name, members in groups.items():
        if len(groups) > 1:
            yield f": average of {len(members)} {name}", dev_set.score_models(members)
        member_columns = [dev_set.score_models([member]) for member in members]
        yield f": mean {name} member", list(map(fmean, zip(*member_columns, strict=True)))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data_directory", type=Path)
    parser.add_argument("models", type=Path, nargs="+")
    parser.add_argument("--device", choices=("cpu", "gpu"), default="cpu")
    options = parser.parse_args()
    dev_set = DevSet(options.data_directory, options.device)
    print(f"{dev_set.compute_training_fraction():.1%} of the dev triples are training triples.\n\n{HEADER}")
    for model in options.models:
        for part, columns in score_parts(dev_set, model):
            print(f"| {model.name}{part} | {' | '.join(f'{value:.4f}' for value in columns)} |", flush=True)
