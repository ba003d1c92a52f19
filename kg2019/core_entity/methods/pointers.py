"""The default method's labels and decoding: one softmax over the characters for the start, and one for the end."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from kg2019.core_entity.types import Example, ScoredSpan
from kg2019.text.bucketing import Batch
from kg2019.text.vocabulary import Vocabulary
from kg2019.text.windows import Window, split_into_windows
from kg2019.training.task import TrainingBatch
from kg2019.types import Runner

_TOP_STARTS, _TOP_ENDS = 4, 2  # per window, and per start
_MAX_ENTITY_LENGTH = 100


@dataclass(frozen=True)
class Pointers:
    vocabulary: Vocabulary
    window: int

    def split_text(self, text: str) -> Iterator[Window]:
        return split_into_windows(text, self.window, across_sentences=True)

    def collate(self, examples: Sequence[Example]) -> TrainingBatch:
        """The label is uniform over the entity's mentions."""
        length = max(len(example.text) for example in examples)
        inputs = self.vocabulary.encode([example.text for example in examples], length, word_positions=True)
        starts, ends = np.zeros((2, len(examples), length, 1), np.float32)
        for row, (_, mentions, _) in enumerate(examples):
            for start, end in mentions:
                starts[row, start] = ends[row, end - 1] = 1 / len(mentions)
        weights = np.array([[example.weight / len(examples)] * length for example in examples], np.float32)
        return inputs, {"start": starts, "end": ends}, {"start": weights, "end": weights}

    def predict_spans(self, batch: Batch, run: Runner) -> list[list[ScoredSpan]]:
        """Each start's probability mass is allocated to the following ends, nearest first, capped by each end's own."""
        outputs = run(self.vocabulary.inputs(batch.texts, batch.length, word_positions=True))
        starts, ends = (np.exp(outputs[name][..., 0]) for name in ("start", "end"))
        firsts = np.argsort(-starts, axis=1, kind="stable")[:, :_TOP_STARTS]  # (rows, starts)
        start_probabilities = np.take_along_axis(starts, firsts, axis=1)[..., None]
        distances = np.arange(batch.length) - firsts[..., None]  # (rows, starts, length)
        following = ends[:, None] * ((distances >= 0) & (distances < _MAX_ENTITY_LENGTH))
        remaining = (start_probabilities - (following.cumsum(axis=2) - following)).clip(min=0)
        scores = np.minimum(following, remaining)
        lasts = np.argsort(np.where(distances < 0, 1, -scores), axis=2, kind="stable")[..., :_TOP_ENDS]
        best = np.take_along_axis(scores, lasts, axis=2)
        return [
            [
                ScoredSpan((first, last + 1), score)
                for first, span_ends, span_scores in zip(*row, strict=True)
                for last, score in zip(span_ends, span_scores, strict=True)
                if first <= last < len(text)
            ]
            for text, *row in zip(batch.texts, firsts.tolist(), lasts.tolist(), best.tolist(), strict=True)
        ]
