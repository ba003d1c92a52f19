"""Groups the lines of plain text into paragraphs, and removes their hard wraps."""

import re
from bisect import bisect_right
from collections.abc import Iterator
from itertools import accumulate, batched, groupby

from kg2019.errors import SourceLocation
from kg2019.io import files
from kg2019.text.offsets import MappedText
from kg2019.text.whitespace import ends_sentence, find_line_wrap_edits, remove_line_wraps

type Line = tuple[SourceLocation, str]

_INDENTS = ("\u3000", "  ", "\t")
_BATCH_LINES = 10_000  # bounds the memory of a file that has no paragraph breaks


def read_paragraphs(file: files.TextFile) -> Iterator[Line]:
    """Yield each paragraph without its hard wraps. The caller passes each to `validate_text`."""
    for paragraph in _group_lines(file):
        start, first_line = next(paragraph)
        lines, character_count = [first_line], len(first_line)
        while character_count <= files.MAX_LINE_CHARACTERS and (entry := next(paragraph, None)):
            lines.append(entry[1])
            character_count += len(entry[1])
        text = "\n".join(lines)
        yield start, text if character_count > files.MAX_LINE_CHARACTERS else remove_line_wraps(text).strip()


def read_unwrapped_lines(file: files.TextFile) -> Iterator[Line]:
    """Yield each line, joined with the lines that hard wraps split from it, and the location at which it starts."""
    for batch in (x for paragraph in _group_lines(file) for x in batched(paragraph, _BATCH_LINES, strict=False)):
        text, line_ends = "\n".join(line for _, line in batch), list(accumulate(len(line) + 1 for _, line in batch))
        unwrapped = MappedText(text, text).apply_edits(find_line_wrap_edits(text))
        for line in re.finditer(".+", unwrapped.text):
            yield batch[bisect_right(line_ends, unwrapped.to_original(line.span())[0])][0], line[0]


def _group_lines(file: files.TextFile) -> Iterator[Iterator[Line]]:
    """Yield the lines of each paragraph, which ends at a blank line, or at a sentence end before an indented line."""

    def index_lines() -> Iterator[tuple[int, Line]]:
        paragraph_index, previous_line = 0, ""
        for location, line in file.iter_lines():
            paragraph_index += not line.strip() or (line.startswith(_INDENTS) and ends_sentence(previous_line))
            if (previous_line := line).strip():
                yield paragraph_index, (location, line)

    return ((line for _, line in group) for _, group in groupby(index_lines(), lambda pair: pair[0]))


def is_hard_wrapped(text: str) -> bool:
    """Return whether hard wraps end at least a third of the non-blank lines."""
    wrap_count = sum(1 for _ in find_line_wrap_edits(text))
    return wrap_count > 0 and 3 * wrap_count >= sum(bool(line.strip()) for line in text.split("\n"))
