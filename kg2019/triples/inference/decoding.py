"""Decoding of pointer probabilities into triples: subjects first, then the objects of each subject.

For one text, it is this loop. The code below computes the same for a whole batch at once.

    for subject in pair(subject_start, subject_end):
        object_start, object_end = score_objects(text, subject)
        for predicate in predicates:
            for object in pair(object_start[:, predicate], object_end[:, predicate]):
                yield subject, predicate, object

    def pair(starts, ends):
        for first in positions where starts > start_threshold:
            if there is a nearest position `last` >= first where ends > end_threshold:
                yield first, last
"""

from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from kg2019.text.bucketing import Batch, get_batch_size
from kg2019.triples.settings import Settings
from kg2019.triples.spans import find_nearest_ends
from kg2019.triples.types import SpanTriple

# Far above the counts in real text. They bound the work when a degenerate model outputs 1 everywhere.
MAX_SUBJECTS = 64  # per window
MAX_OBJECTS = 128  # per subject

type Indices = NDArray[np.intp]
type Pointers = tuple[NDArray[np.float32], NDArray[np.float32]]  # starts and ends, (rows, length, columns)


class Scorer(Protocol):
    @property
    def bucket_width(self) -> int:
        """Texts are padded to a multiple of this length. It is 1 for graphs that accept no padding."""

    def encode(self, batch: Batch, min_probability: float = 0) -> tuple[Pointers, Any]:
        """Return the subject probabilities, and the state that `score_objects` needs.

        Both methods may return 0 for a probability below `min_probability`.
        """

    def score_objects(self, state: Any, rows: Indices, first: Indices, last: Indices) -> Pointers:
        """Return object probabilities for each subject i: characters first[i] to last[i] of text rows[i]."""


class Spans(NamedTuple):
    row: Indices
    column: Indices
    first: Indices
    last: Indices
    probability: NDArray[np.float32]  # start probability * end probability

    def select(self, indices: slice | Indices) -> Spans:
        return Spans._make(array[indices] for array in self)


def decode_triples(
    scorer: Scorer, batch: Batch, predicates: Sequence[str], settings: Settings
) -> list[list[SpanTriple]]:
    lengths = np.array([len(text) for text in batch.texts])
    pointers, state = scorer.encode(batch, min(settings.pointer_thresholds))
    all_subjects = pair_pointers(pointers, lengths, settings, MAX_SUBJECTS)
    triples: list[list[SpanTriple]] = [[] for _ in batch.texts]
    batch_size = 2 * get_batch_size(batch.length)  # one call nearly always takes all of a batch's subjects
    for offset in range(0, len(all_subjects.row), batch_size):
        subjects = all_subjects.select(slice(offset, offset + batch_size))
        pointers = scorer.score_objects(state, subjects.row, subjects.first, subjects.last)
        objects = pair_pointers(pointers, lengths[subjects.row], settings, MAX_OBJECTS)
        subject_list = list(zip(*(array.tolist() for array in subjects), strict=True))
        for subject, column, first, last, probability in zip(*(array.tolist() for array in objects), strict=True):
            row, _, k1, k2, subject_probability = subject_list[subject]
            score = round((subject_probability * probability) ** 0.25, 6)
            triples[row].append(SpanTriple((k1, k2 + 1), predicates[column], (first, last + 1), score))
    return triples


def pair_pointers(pointers: Pointers, lengths: Indices, settings: Settings, max_count: int) -> Spans:
    """Pair each start with the nearest end at or after it in its row and column. Keep the top `max_count` per row."""
    starts, ends = pointers
    _, length, columns = starts.shape

    def find_keys(mask: NDArray[np.bool]) -> Indices:
        """Return the sorted flat indices, in (row, column, position) order, of the unpadded true elements."""
        row, position, column = np.unravel_index(mask.ravel().nonzero()[0], mask.shape)
        keys: Indices = ((row * columns + column) * length + position)[position < lengths[row]]
        keys.sort()
        return keys

    start_threshold, end_threshold = settings.pointer_thresholds
    start_keys, end_keys = find_keys(starts > start_threshold), find_keys(ends > end_threshold)
    nearest = find_nearest_ends(start_keys, end_keys, starts.size)
    paired = nearest // length == start_keys // length
    row, column, first = np.unravel_index(start_keys[paired], (len(starts), columns, length))
    last = nearest[paired] % length
    spans = Spans(row, column, first, last, starts[row, first, column] * ends[row, last, column])
    if len(row) <= max_count:
        return spans
    order = np.lexsort((-spans.probability, row))
    return spans.select(np.sort(order[np.arange(len(row)) - row.searchsorted(row) < max_count]))
