"""One reader per file format. Each yields entries or blocks, and imports its parser lazily."""

from collections.abc import Iterable, Iterator
from itertools import groupby
from typing import Any

from kg2019.errors import RowError, SourceLocation
from kg2019.io.blocks import Block, BlockKind, convert_table

type Entry = tuple[SourceLocation, Any] | RowError  # a parsed value, or the error of one row
type Element = tuple[str, BlockKind, int] | list[str]  # a block's text, kind and level, or the cells of a table row

MAX_MERGED_COLUMNS, MAX_MERGED_LENGTH = 64, 200  # these bound how much a merged cell multiplies its text
UNCALCULATED_FORMULA = "(a formula that has no saved value)"  # the value of such a cell in a labelled workbook
FORMULA_ERROR = "a formula has no saved value. Open the workbook in Excel and save it."
_SUPERSCRIPTS = str.maketrans("0123456789", "⁰¹²³⁴⁵⁶⁷⁸⁹")


def number_elements(name: str, elements: Iterable[Element]) -> Iterator[Block]:
    """Yield the blocks of a format that has no pages. Each paragraph or table row that has text takes a number."""
    number = 0
    for is_table, group in groupby(elements, lambda element: isinstance(element, list)):
        numbered: list[Any] = [x for x in group if "".join(x if isinstance(x, list) else x[0]).strip()]
        rows = [(SourceLocation(name, n, unit="paragraph"), x) for n, x in enumerate(numbered, number + 1)]
        number += len(rows)
        yield from convert_table(rows) if is_table else (Block(location, *x) for location, x in rows)


def repeat_cell(text: str, column_count: int) -> list[str]:
    """Return the cells of one row that a horizontally merged cell covers."""
    return [text] * max(min(column_count, MAX_MERGED_COLUMNS), 1)


def format_superscript(text: str) -> str:
    """Return superscript digits as such, so that a footnote number does not extend the number before it."""
    return text.translate(_SUPERSCRIPTS) if text.strip().isdigit() else text
