"""Scorers: one network, whose two subgraphs run in Keras or in ONNX Runtime, and the average of several."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from kg2019.text.bucketing import BUCKET_WIDTH, Batch
from kg2019.text.vocabulary import Vocabulary
from kg2019.triples.inference.decoding import Indices, Pointers, Scorer
from kg2019.triples.knowledge_base import CandidateTriples, Priors
from kg2019.types import Arrays, Runner

PARTS = ("encoder", "objects")
SUBJECT_INPUTS = ("k1", "k2", "object_prior")  # inputs of the `objects` subgraph only
# A member's probability below the threshold still counts in a mean, so members skip only those far below it.
_MEMBER_THRESHOLD_FACTOR = 0.05

type State = tuple[Arrays, list[CandidateTriples], int]  # encoder outputs, candidates per text, padded length


@dataclass(frozen=True)
class NetworkScorer:
    vocabulary: Vocabulary
    run_encoder: Runner
    run_objects: Runner
    priors: Priors | None = None
    columns: Indices | None = None  # the permutation of its predicates into the ensemble's order

    @property
    def bucket_width(self) -> int:
        return 1 if self._is_optimized else BUCKET_WIDTH

    @cached_property
    def _is_optimized(self) -> bool:
        """Whether the graphs have no masks and gather `rows` themselves, unlike Keras and formats 1 and 2."""
        return "rows" in getattr(self.run_objects, "input_names", ())

    def encode(self, batch: Batch, min_probability: float = 0) -> tuple[Pointers, State]:
        assert not self._is_optimized or min(map(len, batch.texts)) == batch.length, "these graphs accept no padding"
        inputs, candidates = batch.compute_once(self.vocabulary.inputs), []
        if self.priors:
            candidates = list(map(self.priors.group_candidates, batch.compute_once(self.priors.base.find_candidates)))
            inputs = inputs | {"subject_prior": self.priors.build_subject_prior(candidates, batch.length)}
        if "min_probability" in getattr(self.run_encoder, "input_names", ()):
            inputs = inputs | {"min_probability": np.full((len(batch.texts), 1, 1), min_probability, np.float32)}
        state = self.run_encoder(inputs)
        return (state.pop("subject_start"), state.pop("subject_end")), (state, candidates, batch.length)

    def score_objects(self, state: State, rows: Indices, first: Indices, last: Indices) -> Pointers:
        arrays, candidates, length = state
        inputs: Arrays = {"k1": first.astype(np.int32)[:, None], "k2": last.astype(np.int32)[:, None]}
        if self.priors:
            subjects = zip(first.tolist(), (last + 1).tolist(), strict=True)
            inputs["object_prior"] = self.priors.build_object_prior([candidates[row] for row in rows], subjects, length)
        if self._is_optimized:
            subject_rows, rows = rows, np.bincount(rows).nonzero()[0]  # texts without a subject are skipped
            inputs["rows"] = rows.searchsorted(subject_rows)
        if not self._is_optimized or len(rows) < len(next(iter(arrays.values()))):
            arrays = {name: array.take(rows, axis=0) for name, array in arrays.items()}
        outputs = self.run_objects(arrays | inputs)
        starts, ends = outputs["object_start"], outputs["object_end"]
        return (starts, ends) if self.columns is None else (starts[..., self.columns], ends[..., self.columns])


@dataclass(frozen=True)
class AverageScorer:
    """Subjects are decoded from the averaged probabilities. Every member then scores their objects."""

    members: Sequence[Scorer]

    @property
    def bucket_width(self) -> int:
        return min(member.bucket_width for member in self.members)

    def encode(self, batch: Batch, min_probability: float = 0) -> tuple[Pointers, list[Any]]:
        if len(self.members) > 1:
            min_probability *= _MEMBER_THRESHOLD_FACTOR
        encoded = [member.encode(batch, min_probability) for member in self.members]
        return _average_pointers(pointers for pointers, _ in encoded), [state for _, state in encoded]

    def score_objects(self, state: list[Any], rows: Indices, first: Indices, last: Indices) -> Pointers:
        return _average_pointers(
            member.score_objects(member_state, rows, first, last)
            for member, member_state in zip(self.members, state, strict=True)
        )


def _average_pointers(members: Iterable[Pointers]) -> Pointers:
    """Compute a running mean, which unlike sum / count is exact for identical members."""
    (starts, ends) = next(members := iter(members))
    for count, (other_starts, other_ends) in enumerate(members, 2):
        starts, ends = starts + (other_starts - starts) / count, ends + (other_ends - ends) / count
    return starts, ends
