"""Random augmentation of training examples, so that the network learns from context instead of entity names."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from random import Random

from kg2019.text.replacement import replace_names
from kg2019.triples.settings import Settings
from kg2019.triples.types import Example, SpanTriple

_MIN_REPLACEMENT_SCORE = 0.5
_FINAL_PUNCTUATION = "。！？!?.；;"
_ENDING_WEIGHTS = {"。": 12, "": 3, "！": 1, "？": 1, "；": 1, "!": 1, ".": 1}
_CLAUSE_END = re.compile("[，。！？；,!?;\\n]")
_MAX_CLAUSE_ATTEMPTS = 8
_RANDOM_WORD_FRACTION = 0.5  # of the synthetic negatives


class Augmenter:
    def __init__(self, examples: Iterable[Example], settings: Settings, words: Sequence[str] = ()) -> None:
        """`words` are sorted by descending frequency, and are used in synthetic negatives."""
        self._settings, self._words = settings, words
        self._entity_pairs: dict[str, list[tuple[str, str, tuple[int, ...]]]] = defaultdict(list)
        for text, triples, sources in examples:
            for triple in triples:
                if triple.score >= _MIN_REPLACEMENT_SCORE:
                    subject, predicate, object_ = triple.get_strings(text)
                    self._entity_pairs[predicate].append((subject, object_, sources))

    def __call__(self, example: Example, random: Random) -> Example:
        augmented = example
        if self._settings.negative_rate and random.random() < self._settings.negative_rate:
            if self._words and random.random() < _RANDOM_WORD_FRACTION:
                augmented = Example(sample_random_text(self._words, random), [], example.sources)
            else:
                augmented = sample_negative_clauses(example, random)
        elif example.triples and random.random() < self._settings.swap_rate:
            triple = random.choice(example.triples)
            if pairs := self._entity_pairs.get(triple.predicate):
                augmented = swap_entities(example, triple, *random.choice(pairs))
        if random.random() < self._settings.punctuation_rate:
            (ending,) = random.choices(list(_ENDING_WEIGHTS), list(_ENDING_WEIGHTS.values()))
            augmented = replace_final_punctuation(augmented, ending)
        return augmented if 0 < len(augmented.text) <= (self._settings.window or 0) else example


def sample_negative_clauses(example: Example, random: Random) -> Example:
    """Return consecutive clauses that do not mention both entities of any triple, or `example` if none are found."""
    text, triples = example.text, [triple.get_strings(example.text) for triple in example.triples]
    boundaries = [0, *(match.end() for match in _CLAUSE_END.finditer(text, 0, len(text) - 1)), len(text)]
    for _ in range(_MAX_CLAUSE_ATTEMPTS):
        start, end = sorted(random.sample(boundaries, 2))
        clauses = text[start:end].strip().rstrip("，,")
        if clauses and not any(subject in clauses and object_ in clauses for subject, _, object_ in triples):
            return Example(clauses, [], example.sources)
    return example


def sample_random_text(words: Sequence[str], random: Random) -> str:
    """Join words drawn by Zipf's law: out-of-domain text that states no triple of any schema."""
    return "".join(words[int(len(words) ** random.random()) - 1] for _ in range(random.randint(4, 40)))


def swap_entities(
    example: Example, triple: SpanTriple, subject: str, object_: str, replacement_row_indices: tuple[int, ...] = ()
) -> Example:
    """Replace every mention of `triple`'s entities, unless a labelled span starts or ends inside one."""
    old_subject, _, old_object = triple.get_strings(example.text)
    if old_subject == old_object:
        return example
    text, offset_map = replace_names(example.text, {old_subject: subject, old_object: object_})
    triples = []
    for other in example.triples:
        match [offset_map[offset] for offset in (*other.subject, *other.object)]:
            case [int(a), int(b), int(c), int(d)]:
                triples.append(SpanTriple((a, b), other.predicate, (c, d), other.score))
            case _:
                return example
    return Example(text, triples, example.sources + replacement_row_indices)


def replace_final_punctuation(example: Example, ending: str) -> Example:
    """SKE rows almost never end in punctuation, while real text almost always does."""
    last_entity_end = max((max(triple.subject[1], triple.object[1]) for triple in example.triples), default=0)
    length = max(len(example.text.rstrip(_FINAL_PUNCTUATION)), last_entity_end)
    return example._replace(text=example.text[:length] + ending)
