"""Groups the lines of plain text into paragraphs."""

from collections.abc import Iterator

from kg2019.errors import RowError, SourceLocation
from kg2019.io import files
from kg2019.io.readers import Paragraph
from kg2019.text.whitespace import ends_sentence, find_line_wrap_edits, remove_line_wraps

_INDENTS = ("\u3000", "  ", "\t")


def read_paragraphs(file: files.TextFile) -> Iterator[Paragraph | RowError]:
    """Yield paragraphs, which end at a blank line, or at a sentence end before an indented line."""
    start, character_count = SourceLocation(file.name), 0
    lines: list[str] = []

    def finish_paragraph() -> Paragraph | RowError:
        try:
            file.validate_text(start, "".join(lines))
        except RowError as error:
            return error
        return start, remove_line_wraps("\n".join(lines)).strip()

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


def is_hard_wrapped(head: str) -> bool:
    """Return whether hard wraps end at least a third of the first 200 lines."""
    lines = head.split("\n", 200)[:200]
    wrap_count = sum(1 for _ in find_line_wrap_edits("\n".join(lines)))
    return wrap_count > 0 and 3 * wrap_count >= sum(bool(line.strip()) for line in lines)
