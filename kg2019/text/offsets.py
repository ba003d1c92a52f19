"""A rewritten text that maps spans to and from the text that it was derived from."""

from bisect import bisect_right
from collections.abc import Iterable, Sequence
from operator import itemgetter
from typing import NamedTuple

from kg2019.types import Span

type Edit = tuple[int, int, str]  # start, end, replacement
type _EditSpans = tuple[int, int, int, int]  # an edit's start and end before it is applied, then after

_BEFORE, _AFTER = 0, 2  # indices into _EditSpans


class MappedText(NamedTuple):
    """`text` is `original` after each of `passes`. Length-preserving changes need no pass."""

    original: str
    text: str
    passes: tuple[list[_EditSpans], ...] = ()

    def apply_edits(self, edits: Iterable[Edit]) -> MappedText:
        """Apply `edits`, which must be sorted and disjoint."""
        parts: list[str] = []
        spans, position, shift = [], 0, 0
        for start, end, replacement in edits:
            parts += self.text[position:start], replacement
            spans.append((start, end, start + shift, start + shift + len(replacement)))
            position, shift = end, shift + len(replacement) - (end - start)
        if not spans:
            return self
        return MappedText(self.original, "".join(parts) + self.text[position:], (*self.passes, spans))

    def to_original(self, span: Span) -> Span:
        """Map a span of `text` to `original`. The result neither starts nor ends with a deleted character."""
        if self.passes:
            span = _strip_span(self.text, span)  # whitespace may stand for markup
        for edits in reversed(self.passes):
            span = _map_span(span, edits, _AFTER, _BEFORE)
        return span

    def from_original(self, span: Span) -> Span:
        """Map a span of `original` to `text`. The result is empty if all of its characters were deleted."""
        for edits in self.passes:
            span = _map_span(span, edits, _BEFORE, _AFTER)
        return span


def _strip_span(text: str, span: Span) -> Span:
    value = text[span[0] : span[1]]
    start = span[1] - len(value.lstrip())
    return (start, start + length) if (length := len(value.strip())) else span


def _map_span(span: Span, edits: Sequence[_EditSpans], source: int, target: int) -> Span:
    def map_character(offset: int) -> Span:
        if not (index := bisect_right(edits, offset, key=itemgetter(source))):
            return offset, offset + 1
        edit = edits[index - 1]
        if offset < edit[source + 1]:
            return edit[target], edit[target + 1]
        offset += edit[target + 1] - edit[source + 1]
        return offset, offset + 1

    start = map_character(span[0])[0]
    return start, map_character(span[1] - 1)[1] if span[0] < span[1] else start
