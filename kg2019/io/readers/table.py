"""Finds the header of a table and maps its records to fields, for delimited text and spreadsheets alike."""

import logging
import re
from collections.abc import Collection, Iterable, Iterator

from kg2019.errors import RowError, SourceLocation
from kg2019.io.readers import Entry

log = logging.getLogger(__name__)
MAX_HEADER_ROWS = 30  # non-blank rows that are searched for a header
COLUMN_NAME = re.compile(r"[^。！？，《》]{0,40}")
_CODE_FENCE = "```"  # closes a table that was copied from Markdown
type Record = tuple[SourceLocation, list[str]]


def is_header(cells: list[str], text_columns: Collection[str]) -> bool:
    """Return whether `cells` names one of the lower-case `text_columns`, and contains no prose."""
    names = [cell.strip() for cell in cells]
    return any(name.lower() in text_columns for name in names) and all(map(COLUMN_NAME.fullmatch, names))


def is_text_above(header: list[str], lines_above: Iterable[str]) -> bool:
    """Return whether a single column has sentences above a Chinese `header` (正文), which is then one of its texts."""
    return len(header) == 1 and not header[0].isascii() and not all(map(COLUMN_NAME.fullmatch, lines_above))


def log_skipped_title(header_location: SourceLocation, row_count: int) -> None:
    if row_count:
        log.warning(
            "%s: this is the header; the %d non-blank line(s) above it are skipped.", header_location, row_count
        )


def build_missing_column_error(location: SourceLocation, text_column: str, first_row: str) -> RowError:
    return RowError(
        location,
        f"a table with no column {text_column!r}: it starts {first_row[:80]!r}. Add that name to a header line; "
        "predict also takes --column NAME. Plain text should be named .txt.",
    )


def map_records(header: Record, records: Iterable[Record | RowError]) -> Iterator[Entry]:
    """Yield each record as a dict. Blank records, repeated headers and a closing code fence are skipped."""
    header_names = [cell.strip() for cell in header[1]]
    names = [name or f"column {number}" for number, name in enumerate(header_names, 1)]
    if len({name.lower() for name in names}) < len(names):
        raise RowError(header[0], "two columns have the same name. Rename one.")
    for record in records:
        if isinstance(record, RowError):
            yield record
            continue
        location, cells = record
        stripped_cells = [cell.strip() for cell in cells]
        if any(stripped_cells[len(names) :]):
            yield RowError(
                location, f"{len(cells)} cells under {len(names)} columns. Quote cells that contain the delimiter."
            )
        elif any(stripped_cells) and stripped_cells not in (header_names, [_CODE_FENCE]):
            columns = zip(names, header_names, cells, strict=False)
            yield location, {name: cell for name, header_name, cell in columns if header_name or cell}
