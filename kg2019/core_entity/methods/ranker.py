"""The 2016 baseline's labels and decoding: words ranked by their cosine to one vector for the sentence."""

from collections.abc import Sequence

import numpy as np

from kg2019.core_entity.types import Example, ScoredSpan
from kg2019.core_entity.words import WordLevelMethod, find_overlapping_words
from kg2019.text.bucketing import Batch
from kg2019.training.task import TrainingBatch
from kg2019.types import Runner


class Ranker(WordLevelMethod):
    def collate(self, examples: Sequence[Example]) -> TrainingBatch:
        """An entity that the segmenter split has its words share the label."""
        words, inputs = self.encode_texts([example.text for example in examples])
        labels = np.zeros_like(inputs["mask"])
        for row, (example, row_words) in enumerate(zip(examples, words, strict=True)):
            indices = find_overlapping_words(row_words, example.mentions[0])
            labels[row, indices] = 1 / max(len(indices), 1)
        return inputs, {"cosine": labels}, {"cosine": inputs["mask"][..., 0] / len(examples)}

    def predict_spans(self, batch: Batch, run: Runner) -> list[list[ScoredSpan]]:
        words, inputs = self.encode_texts(batch.texts)
        result = []
        for row_words, cosines in zip(words, run(inputs)["cosine"][..., 0].tolist(), strict=True):
            ranked = [
                ScoredSpan(x.span, (1 + cosine) / 2)
                for x, cosine in zip(row_words, cosines, strict=False)
                if not x.is_punctuation
            ]
            result.append(sorted(ranked, key=lambda span: -span.score)[:1])
        return result
