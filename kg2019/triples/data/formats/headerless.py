"""Tables with no header, such as FinRE and SanWen, whose columns are inferred from their content."""

import logging
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import Any

from kg2019.errors import RowError, SourceLocation

log = logging.getLogger(__name__)
_SAMPLE_ROW_COUNT = 200
_MIN_SUBSTRING_FRACTION = 0.8
_COLUMN_COUNT = 4

type Entry = tuple[SourceLocation, Any]


def name_columns(entries: Iterable[Entry]) -> Iterator[Entry]:
    """Convert rows of cells to dicts. Entries of any other kind pass through."""
    entries = iter(entries)
    sample = list(islice(entries, 1))
    if not (sample and _is_cell_list(sample[0][1])):
        yield from chain(sample, entries)
        return
    sample += islice(entries, _SAMPLE_ROW_COUNT - 1)
    names = _infer_names(sample)
    log.warning("%s has no header. Its columns are read as: %s.", sample[0][0].file, ", ".join(names))
    for location, cells in chain(sample, entries):
        if not _is_cell_list(cells) or len(cells) < _COLUMN_COUNT or any(cells[_COLUMN_COUNT:]):
            raise RowError(location, f"expected {_COLUMN_COUNT} cells: {', '.join(names)}. Correct the row.")
        yield location, dict(zip(names, cells, strict=False))


def _is_cell_list(value: Any) -> bool:
    return isinstance(value, list) and all(isinstance(cell, str) for cell in value)


def _infer_names(sample: list[Entry]) -> list[str]:
    """The longest column is the text. The two that are most often its substrings are subject and object, in order."""
    location, first_row = sample[0]
    rows = [cells for _, cells in sample if _is_cell_list(cells) and len(cells) >= _COLUMN_COUNT]
    if len(first_row) >= _COLUMN_COUNT and not any(first_row[_COLUMN_COUNT:]):
        text = max(range(_COLUMN_COUNT), key=lambda column: sum(len(row[column]) for row in rows))
        counts = {x: sum(row[x].strip() in row[text] for row in rows) for x in range(_COLUMN_COUNT) if x != text}
        predicate, *entities = sorted(counts, key=counts.__getitem__)
        is_unambiguous = counts[predicate] < counts[entities[0]] >= _MIN_SUBSTRING_FRACTION * len(rows)
        if is_unambiguous and any(first_row[x].strip() in first_row[text] for x in entities):  # else it is a header
            names = {text: "text", predicate: "predicate", min(entities): "subject", max(entities): "object"}
            return [names[column] for column in range(_COLUMN_COUNT)]
    raise RowError(
        location,
        f"a table with no known header, whose columns cannot be inferred. Its first row is {str(first_row)[:120]}. "
        "Add a header that names the columns subject, object, predicate and text, in the table's order.",
    )
