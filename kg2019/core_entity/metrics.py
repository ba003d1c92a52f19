"""The competition's metric: exact-match accuracy."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from kg2019.core_entity.types import Record, read_records
from kg2019.errors import UserError
from kg2019.io.sources import Source
from kg2019.text.normalization import fold_case


@dataclass(frozen=True)
class Accuracy:
    """The result of `evaluate_core`."""

    accuracy: float
    correct: int
    rows: int
    unanswered_rows: int  # absent from the predictions; counted as incorrect


def evaluate_core(gold: Source, predictions: Source) -> Accuracy:
    """Compute exact-match accuracy, pairing rows by text.

    Args:
        gold: Labelled rows: a path, several paths, or mappings with "content" and "core_entity".
        predictions: Predicted rows, in any of the same forms.

    Returns:
        The accuracy and its counts.
    """
    if not (expected := list(read_records(gold))):
        raise UserError("The gold data has no rows. Check the first argument.")
    return compare_entities(
        expected, {record.text: next(iter(record.entities), "") for record in read_records(predictions)}
    )


def compare_entities(gold: Iterable[Record], predictions: Mapping[str, str]) -> Accuracy:
    """Compare case-insensitively. A row with no entity requires an empty prediction."""
    outcomes = [
        fold_case(predictions[record.text]) in map(fold_case, record.entities or [""])
        if record.text in predictions
        else None
        for record in gold
    ]
    return Accuracy(outcomes.count(True) / len(outcomes), outcomes.count(True), len(outcomes), outcomes.count(None))
