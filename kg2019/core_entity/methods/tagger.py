"""The 2016 tagger's labels and decoding: one of five tags per word."""

from collections.abc import Sequence

import numpy as np

from kg2019.core_entity.methods.viterbi import FIRST, LAST, MIDDLE, OUTSIDE, SINGLE, find_best_paths
from kg2019.core_entity.types import Example, ScoredSpan
from kg2019.core_entity.words import WordLevelMethod, find_overlapping_words
from kg2019.text.bucketing import Batch
from kg2019.training.task import TrainingBatch
from kg2019.types import Runner


class Tagger(WordLevelMethod):
    def collate(self, examples: Sequence[Example]) -> TrainingBatch:
        words, inputs = self.encode_texts([example.text for example in examples])
        mask = inputs["mask"][..., 0]
        tags = np.full(mask.shape, OUTSIDE)
        for row, (example, row_words) in enumerate(zip(examples, words, strict=True)):
            for indices in filter(None, (find_overlapping_words(row_words, mention) for mention in example.mentions)):
                first, last = indices[0], indices[-1]
                tags[row, first : last + 1] = SINGLE if first == last else [FIRST, *[MIDDLE] * (last - first - 1), LAST]
        weights = mask * np.array([[example.weight] for example in examples], np.float32)
        return inputs, {"tags": np.eye(5, dtype=np.float32)[tags]}, {"tags": weights / weights.sum()}

    def predict_spans(self, batch: Batch, run: Runner) -> list[list[ScoredSpan]]:
        """Of the entities on the best path, the one with the highest mean log probability."""
        words, inputs = self.encode_texts(batch.texts)
        log_probabilities = np.log(run(inputs)["tags"].clip(min=1e-12))
        for row, row_words in enumerate(words):  # an entity neither starts nor ends with punctuation
            indices = [index for index, word in enumerate(row_words) if word.is_punctuation]
            log_probabilities[row][np.ix_(indices, [SINGLE, FIRST, LAST])] = -1e9
        paths = find_best_paths(log_probabilities, np.array(list(map(len, words))))
        result = []
        for row, (row_words, path) in enumerate(zip(words, paths, strict=True)):
            firsts, lasts = ([i for i, tag in enumerate(path) if tag in (SINGLE, edge)] for edge in (FIRST, LAST))
            path_scores, spans = log_probabilities[row, range(len(path)), path], []
            for first, last in zip(firsts, lasts, strict=True):
                if not row_words[first].is_punctuation:
                    span = row_words[first].span[0], row_words[last].span[1]
                    spans.append(ScoredSpan(span, float(np.exp(path_scores[first : last + 1].mean()))))
            result.append(sorted(spans, key=lambda span: -span.score)[:1])
        return result
