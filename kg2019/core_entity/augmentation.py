"""Random augmentation of examples, so that the network learns from context instead of entity names or positions."""

import re
from collections.abc import Iterable
from random import Random

from kg2019.core_entity.settings import CoreSettings
from kg2019.core_entity.types import Example
from kg2019.text.replacement import replace_names
from kg2019.text.vectors import WordVectors

_CLAUSE_END = re.compile("[，。！？；,!?;]")
_FREQUENT_WORD_COUNT = 2000  # the most frequent words are not used in synthetic names


class Augmenter:
    def __init__(self, examples: Iterable[Example], vectors: WordVectors | None, settings: CoreSettings) -> None:
        self._settings = settings
        self._names = [text[start:end] for text, ((start, end), *_), _ in examples]
        self._words = (vectors and vectors.words[_FREQUENT_WORD_COUNT:]) or self._names

    def __call__(self, example: Example, random: Random) -> Example:
        augmented, settings, sample = example, self._settings, random.random()
        if sample < settings.invent_rate:
            augmented = replace_entity(example, "".join(random.choices(self._words, k=random.choice((1, 2, 2)))))
        elif sample < settings.invent_rate + settings.swap_rate:
            augmented = replace_entity(example, random.choice(self._names))
        if random.random() < settings.rotate_rate:
            augmented = rotate_clauses(augmented, random)
        return augmented if len(augmented.text) <= (settings.window or 0) else example


def replace_entity(example: Example, name: str) -> Example:
    start, end = example.mentions[0]
    text, offsets = replace_names(example.text, {example.text[start:end]: name})
    mentions = [(a, b) for start, end in example.mentions if (a := offsets[start]) is not None and (b := offsets[end])]
    return Example(text, mentions, example.weight) if len(mentions) == len(example.mentions) else example


def rotate_clauses(example: Example, random: Random) -> Example:
    """Move the last clauses to the front: descriptions start with their entity, while reviews often do not."""
    text, mentions, weight = example
    boundaries = [match.end() for match in _CLAUSE_END.finditer(text, 0, len(text) - 1)]
    if not boundaries or any(start < boundary < end for boundary in boundaries for start, end in mentions):
        return example
    pivot = random.choice(boundaries)
    prefix = text[pivot:] + ("" if _CLAUSE_END.match(text[-1]) else "，")
    shifts = [-pivot if start >= pivot else len(prefix) for start, _ in mentions]
    shifted = [(start + shift, end + shift) for (start, end), shift in zip(mentions, shifts, strict=True)]
    return Example(prefix + text[:pivot], shifted, weight)
