"""Collates examples into input, label and sample-weight arrays."""

from collections.abc import Iterator, Sequence
from random import Random

import numpy as np
from numpy.typing import NDArray

from kg2019.text.vocabulary import Vocabulary
from kg2019.training.task import TrainingBatch
from kg2019.triples.knowledge_base import Priors
from kg2019.triples.types import Example, SpanTriple
from kg2019.types import Span


def collate_examples(
    examples: Sequence[Example],
    vocabulary: Vocabulary,
    columns: dict[str, int],
    priors: Priors | None,
    random: Random,
    length: int | None = None,
    subject_count: int = 1,
) -> TrainingBatch:
    """The object head's arrays have `subject_count` rows per example. A triple's score is its soft label."""
    texts = [example.text for example in examples]
    length = length or max(map(len, texts))
    subject_labels = np.zeros((2, len(texts), length, 1), np.float32)
    object_labels = np.zeros((2, len(texts) * subject_count, length, len(columns)), np.float32)
    subjects: list[Span] = [(0, 1)] * (len(texts) * subject_count)
    is_sampled = np.zeros((len(subjects), 1), np.float32)

    def set_span_labels(labels: NDArray[np.float32], row: int, span: Span, column: int, probability: float) -> None:
        for index in (0, row, span[0], column), (1, row, span[1] - 1, column):
            labels[index] = max(labels.item(index), probability)

    for row, example in enumerate(examples):
        for triple in example.triples:
            set_span_labels(subject_labels, row, triple.subject, 0, triple.score)
        for object_row, subject in enumerate(
            sample_subjects(example.triples, subject_count, random), row * subject_count
        ):
            subjects[object_row], is_sampled[object_row] = subject, 1
            for triple in example.triples:
                if triple.subject == subject:
                    set_span_labels(object_labels, object_row, triple.object, columns[triple.predicate], triple.score)

    spans = np.array(subjects, np.int32)
    inputs = vocabulary.encode(texts, length) | {"k1": spans[:, :1], "k2": spans[:, 1:] - 1}
    if priors:
        # A triple that only the example's own source rows contain would leak the label.
        candidates = list(
            map(priors.group_candidates, priors.base.find_candidates(texts), (x.sources for x in examples), strict=True)
        )
        inputs["subject_prior"] = priors.build_subject_prior(candidates, length)
        inputs["object_prior"] = priors.build_object_prior(
            [x for x in candidates for _ in range(subject_count)], subjects, length
        )
    names = "subject_start", "subject_end", "object_start", "object_end"
    subject_weights = (inputs["char_ids"] > 0) / np.float32(sum(map(len, texts)))
    object_weights = subject_weights.repeat(subject_count, axis=0) * is_sampled
    weights = [subject_weights] * 2 + [object_weights] * 2
    return (
        inputs,
        dict(zip(names, [*subject_labels, *object_labels], strict=True)),
        dict(zip(names, weights, strict=True)),
    )


def sample_subjects(triples: Sequence[SpanTriple], count: int, random: Random) -> Iterator[Span]:
    """Yields up to `count` distinct spans, in proportion to their scores.

    The first span's start and end are sampled independently: a pair that is no subject is a negative example.
    """
    scores = {triple.subject: triple.score for triple in sorted(triples, key=lambda x: x.score) if triple.score > 0}

    def sample_key[T](weights: dict[T, float]) -> T:
        return random.choices(list(weights), list(weights.values()))[0]

    if scores:
        start = sample_key({start: score for (start, _), score in scores.items()})
        yield (subject := (start, sample_key({end: score for (_, end), score in scores.items() if end > start})))
        for _ in range(count - 1):
            scores.pop(subject, None)
            if scores:
                yield (subject := sample_key(scores))
