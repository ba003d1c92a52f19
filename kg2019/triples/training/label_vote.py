"""The label vote: add each unlabelled triple that every model predicts, and remove each label that none predicts."""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from kg2019.io.serialization import encode_json_line
from kg2019.triples.types import Label, Record, Triple, TripleKey, get_triple_key

MAX_REMOVED_FRACTION = 0.2  # of the labels; above it, the voters' recall is too low to apply the vote


class Change(NamedTuple):
    row_index: int
    added: Sequence[TripleKey]
    removed: Sequence[TripleKey]


def count_votes(records: Mapping[int, Record], predictions: Iterable[Iterable[Iterable[Triple]]]) -> list[Change]:
    """`predictions` has, for each model, its triples for each of `records` in order."""
    unanimous: dict[int, set[TripleKey]] = {}
    unpredicted = {index: set(map(get_triple_key, record.labels)) for index, record in records.items()}
    for model_predictions in predictions:
        for index, triples in zip(records, model_predictions, strict=True):
            predicted = set(map(get_triple_key, triples))
            unanimous[index] = unanimous.get(index, predicted) & predicted
            unpredicted[index] -= predicted
    changes = (
        Change(index, sorted(unanimous[index] - set(map(get_triple_key, record.labels))), sorted(unpredicted[index]))
        for index, record in records.items()
    )
    return [change for change in changes if change.added or change.removed]


def apply_changes(records: Mapping[int, Record], changes: Iterable[Change]) -> dict[int, Record]:
    """A row that loses every label is dropped, since it would otherwise be a false negative."""
    result = dict(records)
    for index, added, removed in changes:
        kept = [label for label in records[index].labels if get_triple_key(label) not in set(map(tuple, removed))]
        result[index] = records[index]._replace(labels=kept + [Label(*triple) for triple in added])
        if not result[index].labels:
            del result[index]
    return result


def serialize_changes(records: Mapping[int, Record], changes: Iterable[Change]) -> bytes:
    return b"".join(
        encode_json_line(
            {"added": added, "removed": removed, "text": records[index].text, "row": str(records[index].location)}
        )
        for index, added, removed in changes
    )
