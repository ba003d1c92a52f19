"""Sentence splitting and overlapping windows of bounded length."""

import re
from bisect import bisect_right
from collections.abc import Iterator
from typing import NamedTuple

_MAX_BRACKETED_LENGTH = 60
_UNSAFE_MARGIN = 3
_TERMINATORS = "。！？!?\n\r"
_OPENERS, _CLOSERS = "《（(“「『【〈", "》）)”」』】〉"
_TERMINATOR_PATTERN = re.compile(f"[{_TERMINATORS}]")
# Terminators inside brackets or quotes are ignored only if the pair closes within _MAX_BRACKETED_LENGTH characters,
# so an unclosed bracket does not disable sentence splitting.
_BRACKETED = "|".join(
    f"{re.escape(a)}[^{re.escape(a + b)}\n]{{0,{_MAX_BRACKETED_LENGTH}}}{re.escape(b)}"
    for a, b in zip(_OPENERS, _CLOSERS, strict=True)
)
_SENTENCE_END_PATTERN = re.compile(f"{_BRACKETED}|(?P<end>[{_TERMINATORS}][{_TERMINATORS}{_CLOSERS}]*)")


class Window(NamedTuple):
    """The slice text[start:end]. An entity that extends outside [safe_start, safe_end) may be truncated."""

    start: int
    end: int
    safe_start: int
    safe_end: int


def find_sentence_ends(text: str) -> list[int]:
    """Return the end offset of every sentence except the last."""
    if not _TERMINATOR_PATTERN.search(text, 0, len(text) - 1):
        return []
    return [match.end() for match in _SENTENCE_END_PATTERN.finditer(text) if match["end"] and match.end() < len(text)]


def split_into_windows(text: str, size: int, across_sentences: bool) -> Iterator[Window]:
    """Yield non-blank windows of at most `size` characters. Only with `across_sentences` may one span sentences."""
    ends = find_sentence_ends(text)
    if not ends and 0 < len(text) == len(text.strip()) <= size:  # the usual row: one short sentence
        yield Window(0, len(text), 0, len(text))
        return
    start = 0
    for end in [len(text)] if across_sentences else [*ends, len(text)]:
        segment = text[start:end]
        if length := len(segment.strip()):
            content_start = end - len(segment.lstrip())
            yield from _split_with_overlap(content_start, content_start + length, size, ends)
        start = end


def _split_with_overlap(start: int, end: int, size: int, ends: list[int]) -> Iterator[Window]:
    """Adjacent windows overlap by at least `size` / 4, so an entity truncated in one is complete in the other."""

    def find_boundary(limit: int) -> tuple[int, int]:
        """Return (offset, unsafe margin): a sentence end within `size` / 4 before `limit`, or else `limit`."""
        index = bisect_right(ends, limit)
        return (ends[index - 1], 0) if index and ends[index - 1] > limit - size // 4 else (limit, _UNSAFE_MARGIN)

    start_margin = 0
    while end - start > size:
        stop, stop_margin = find_boundary(start + size)
        yield Window(start, stop, start + start_margin, stop - stop_margin)
        start, start_margin = find_boundary(stop - size // 4)
    yield Window(start, end, start + start_margin, end)
