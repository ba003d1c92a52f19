"""Finds the sentences that state each triple of a row, in time linear in the row."""

from bisect import bisect_left, bisect_right
from functools import cached_property

from ahocorasick_rs import AhoCorasick

from kg2019.text.entities import find_starts, normalize_entity
from kg2019.text.normalization import fold_case
from kg2019.text.windows import find_sentence_ends
from kg2019.triples.types import Label, Record
from kg2019.types import Span

_MAX_SENTENCE_LENGTH = 600
_MIN_AUTOMATON_NAMES = 64  # with fewer, one scan per name is faster than building an automaton


class MentionIndex:
    """Built lazily: predictions have valid offsets, and seldom need it."""

    def __init__(self, record: Record) -> None:
        self._text, self._labels = record.text, record.labels

    @cached_property
    def _spans(self) -> dict[str, list[Span]]:
        names = list({fold_case(normalize_entity(name)) for x in self._labels for name in (x.subject, x.object)} - {""})
        spans: dict[str, list[Span]] = {}
        text = fold_case(self._text)
        if len(names) < _MIN_AUTOMATON_NAMES:
            return {name: [(start, start + len(name)) for start in find_starts(name, text)] for name in names}
        for index, start, end in AhoCorasick(names).find_matches_as_indexes(text, overlapping=True):
            spans.setdefault(names[index], []).append((start, end))
        return spans

    @cached_property
    def _boundaries(self) -> list[int]:
        return [0, *find_sentence_ends(self._text), len(self._text)]

    def _find_mentions(self, name: str, span: Span | None) -> list[Span]:
        """Return the sorted mentions of one of the row's entities: only `span`, if it is valid."""
        if span and span[0] >= 0 and self._text.startswith(name, span[0]):
            return [(span[0], span[0] + len(name))]
        return self._spans.get(fold_case(normalize_entity(name)), [])

    def find_evidence(self, label: Label) -> str:
        """Return the sentences from the first mention of the rarer entity to the nearest mention of the other."""
        mentions = (
            self._find_mentions(label.subject, label.subject_span),
            self._find_mentions(label.object, label.object_span),
        )
        rarer, other = sorted(mentions, key=len)
        anchor = (rarer or other or [(0, 0)])[0]
        index = bisect_left(other, anchor)
        nearest = min(other[max(index - 1, 0) : index + 1], key=lambda span: abs(span[0] - anchor[0]), default=anchor)
        first, last = min(anchor + nearest), max(anchor + nearest)
        if last - first <= _MAX_SENTENCE_LENGTH * 5 // 6:
            return self._get_sentences(first, last, _MAX_SENTENCE_LENGTH)
        # A document's topic starts the row, and the object can be far from it.
        return "…".join(self._get_sentences(*span, _MAX_SENTENCE_LENGTH // 2 - 1) for span in sorted((anchor, nearest)))

    def _get_sentences(self, first: int, last: int, max_length: int) -> str:
        boundaries = self._boundaries
        start, end = boundaries[bisect_right(boundaries, first) - 1], boundaries[bisect_left(boundaries, last)]
        if end - start > max_length:
            start = max(start, first - max_length // 6)
        return self._text[start : min(end, start + max_length)].strip()
