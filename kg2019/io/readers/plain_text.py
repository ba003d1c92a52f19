"""Groups the lines of plain text into paragraphs, and detects and removes hard line wraps."""

import re
from collections.abc import Iterator, Sequence
from itertools import pairwise

from kg2019.errors import RowError, SourceLocation
from kg2019.io import files
from kg2019.io.readers import Paragraph

SENTENCE_END = re.compile(r"""[。！？!?…；;.][”’」』）)"'\s]*$""")
_INDENTS = ("\u3000", "  ", "\t")
_MIN_WRAP_WIDTH = 20  # in columns; a Chinese character occupies 2


def read_paragraphs(file: files.TextFile) -> Iterator[Paragraph | RowError]:
    """Yield paragraphs, which end at a blank line, or at a sentence end before an indented line."""
    start, character_count = SourceLocation(file.name), 0
    lines: list[str] = []

    def finish_paragraph() -> Paragraph | RowError:
        try:
            file.validate_text(start, "".join(lines))
        except RowError as error:
            return error
        return start, unwrap_lines(lines)

    for location, line in file.iter_lines():
        if lines and (not line.strip() or (line.startswith(_INDENTS) and ends_sentence(lines[-1]))):
            yield finish_paragraph()
            lines, character_count = [], 0
        if line.strip() and character_count <= files.MAX_LINE_CHARACTERS:  # a longer paragraph is an error
            start = start if lines else location
            lines.append(line)
            character_count += len(line)
    if lines:
        yield finish_paragraph()


def ends_sentence(line: str) -> bool:
    return bool(SENTENCE_END.search(line.rstrip()[-8:]))


def get_wrap_separator(left: str, right: str) -> str:
    """Return the text that a line wrap between `left` and `right` replaced: a space between Latin words only."""
    is_latin = all(character and character < "\u2000" for character in (left[-1:], right[:1]))
    splits_number = re.fullmatch(r"\d[\d.,]|[.,]\d", left[-1:] + right[:1]) and re.search(r"\d[.,]?$", left[-2:])
    return " " if is_latin and not splits_number and not re.search(r"\S-$", left[-2:]) else ""


def unwrap_lines(lines: Sequence[str]) -> str:
    """Join the lines of a paragraph. A line break is kept after a sentence end or a short line."""
    min_width = max(_MIN_WRAP_WIDTH, 0.75 * max(map(_measure_width, lines)))
    lines = [line.strip() for line in lines]
    parts = [lines[0]]
    for previous, line in pairwise(lines):
        is_wrap = _measure_width(previous) >= min_width and not ends_sentence(previous)
        parts += [get_wrap_separator(previous, line) if is_wrap else "\n", line]
    return "".join(parts)


def is_hard_wrapped(head: str) -> bool:
    """Return whether at least a third of the lines reach the maximum width and stop inside a sentence."""
    lines = head.split("\n", 200)[:200]
    widths = sorted(_measure_width(line) for line in lines if line.strip())
    if not widths or not any(map(ends_sentence, lines)):
        return False
    min_width = max(_MIN_WRAP_WIDTH, 0.85 * widths[len(widths) * 19 // 20])
    wrap_count = sum(
        _measure_width(line) >= min_width and not ends_sentence(line) and bool(following.strip())
        for line, following in pairwise(lines)
    )
    return 3 * wrap_count >= len(widths)


def _measure_width(line: str) -> int:
    return 2 * len(line) - len(line.encode("ascii", "ignore"))
