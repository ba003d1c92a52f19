"""Distant supervision: a knowledge base of the training triples, and the subject and object priors computed from it.

For one text, it is this loop. The code below indexes the entities, so that its cost does not grow with their number.

    for subject, predicate, object in the triples of other training rows:
        if subject in text and object in text:
            mark the first and last character of the subject's first mention in subject_prior
            if that mention is the subject whose objects are being scored:
                mark the first and last character of the object's first mention in object_prior[:, predicate]
"""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, pairwise
from typing import Any, NamedTuple, Self

import numpy as np
import safetensors.numpy
from numpy.typing import NDArray

from kg2019.triples.types import Example, Schema
from kg2019.types import Span

# Source rows stored per triple and fold. An augmented example excludes 2: its own row and the replacement entities'.
_MAX_SOURCE_ROWS = 3

type CandidateTriples = dict[Span, set[tuple[int, Span]]]  # subject -> (predicate column, object)


def get_fold(group_index: int, folds: int) -> int:
    """Return the fold that validates on a text. `group_index` is its index in one shuffle of the distinct texts."""
    return group_index % folds


class Candidate(NamedTuple):
    subject: Span
    column: int
    object: Span
    source_row_index: int  # a training row that has this triple


class KnowledgeBase:
    def __init__(self, entities: list[str], facts: NDArray[np.int32]) -> None:
        """`facts` has rows (subject, object, column, source row), by subject. The first two index `entities`."""
        from ahocorasick_rs import AhoCorasick, Implementation

        self._entities, self._facts = entities, facts
        self._subject_offsets = facts[:, 0].searchsorted(np.arange(len(entities) + 1)).tolist()
        self._matcher = AhoCorasick(entities, store_patterns=False, implementation=Implementation.ContiguousNFA)

    @classmethod
    def from_examples(cls, examples: Iterable[Example], schema: Schema, folds: int) -> Self:
        columns = {predicate: column for column, predicate in enumerate(schema)}
        entities: dict[str, int] = {}
        values: list[int] = []
        for text, triples, (source,) in examples:
            for subject, predicate, object_ in (triple.get_strings(text) for triple in triples):
                subject_index = entities.setdefault(subject, len(entities))
                object_index = entities.setdefault(object_, len(entities))
                values += subject_index, object_index, columns[predicate], get_fold(source, folds), source
        facts = np.unique(np.array(values, np.int32).reshape(-1, 5), axis=0)  # sorted by triple, then fold
        is_kept = np.ones(len(facts), bool)
        is_kept[_MAX_SOURCE_ROWS:] = (facts[_MAX_SOURCE_ROWS:, :4] != facts[:-_MAX_SOURCE_ROWS, :4]).any(axis=1)
        return cls(list(entities), np.ascontiguousarray(np.delete(facts[is_kept], 3, axis=1)))

    @cached_property
    def stored(self) -> bytes:
        names = np.frombuffer("".join(self._entities).encode(), np.uint8)
        lengths = np.array(list(map(len, self._entities)), np.int32)
        return safetensors.numpy.save({"names": names, "lengths": lengths, "facts": self._facts})

    @classmethod
    def from_bytes(cls, stored: bytes) -> Self:
        arrays = safetensors.numpy.load(stored)
        names, ends = arrays["names"].tobytes().decode(), accumulate(arrays["lengths"].tolist(), initial=0)
        return cls([names[start:end] for start, end in pairwise(ends)], arrays["facts"])

    def __reduce__(self) -> tuple[Any, ...]:
        return self.from_bytes, (self.stored,)

    def find_candidates(self, texts: Sequence[str], _length: int = 0) -> list[list[Candidate]]:
        """For each text, return the stored triples whose subject and object both occur in it, at first mention."""
        candidates = []
        for text in texts:
            matches = self._matcher.find_matches_as_indexes(text, overlapping=True)
            spans = {entity: (start, end) for entity, start, end in reversed(matches)}
            candidates.append(
                [
                    Candidate(spans[subject], column, spans[object_], source)
                    for subject in spans
                    if (first := self._subject_offsets[subject]) < (end := self._subject_offsets[subject + 1])
                    for _, object_, column, source in self._facts[first:end].tolist()
                    if object_ in spans
                ]
            )
        return candidates


@dataclass(frozen=True)
class Priors:
    """One model's view of the knowledge base: every fold except its validation fold."""

    base: KnowledgeBase
    predicate_count: int
    fold: int
    folds: int

    def group_candidates(self, candidates: Iterable[Candidate], excluded: Collection[int] = ()) -> CandidateTriples:
        """Group by subject, omitting candidates from the validation fold or from the `excluded` source rows."""
        by_subject: CandidateTriples = {}
        for subject, column, object_, source in candidates:
            if source not in excluded and (self.folds == 1 or get_fold(source, self.folds) != self.fold):
                by_subject.setdefault(subject, set()).add((column, object_))
        return by_subject

    def build_subject_prior(self, rows: Sequence[CandidateTriples], length: int) -> NDArray[np.float32]:
        prior = np.zeros((len(rows), length, 2), np.float32)
        for row, candidates in enumerate(rows):
            for start, end in candidates:
                prior[row, start, 0] = prior[row, end - 1, 1] = 1
        return prior

    def build_object_prior(
        self, rows: Sequence[CandidateTriples], subjects: Iterable[Span], length: int
    ) -> NDArray[np.float32]:
        prior = np.zeros((len(rows), length, 2 * self.predicate_count), np.float32)
        for row, (candidates, subject) in enumerate(zip(rows, subjects, strict=True)):
            for column, (start, end) in candidates.get(subject, ()):
                prior[row, start, 2 * column] = prior[row, end - 1, 2 * column + 1] = 1
        return prior
