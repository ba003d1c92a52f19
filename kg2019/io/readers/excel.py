"""Reads the sheets of an Excel workbook as tables of strings."""

import logging
import re
import zipfile
from collections.abc import Iterator, Sequence
from itertools import chain, islice
from typing import Any, BinaryIO

from kg2019.errors import RowError, SourceLocation
from kg2019.io.readers import Entry, table
from kg2019.io.readers.archive import check_size, report_corruption

log = logging.getLogger(__name__)
MAX_XML_BYTES = 300_000_000
MAX_SHEET_CELLS = 20_000_000
# A non-empty cell's column and row, and its index if it refers to a shared string.
_CELL = re.compile(
    rb'<(?:\w+:)?c(?=[^<>]* r="([A-Z]{1,3})(\d{1,9})")(?:(?=[^<>]* t="s")[^<>]*><[\w:]+>(\d{1,9})|[^<>]*[^/<>]>)'
)


def check_workbook_size(name: str, archive: zipfile.ZipFile) -> None:
    """Check what calamine will allocate: each sheet's bounding box, and a copy of a shared string for each use."""
    members = archive.infolist()
    shared_strings = [member for member in members if member.filename.lower() == "xl/sharedstrings.xml"]
    string_sizes = [len(x) for member in shared_strings for x in re.split(rb"</(?:\w+:)?si>", archive.read(member))]
    for member in members:
        row_count, last_column, byte_count = 0, b"A", 0
        for match in _CELL.finditer(archive.read(member)):
            column, row, string_index = match.groups()
            row_count, last_column = max(row_count, int(row)), max(last_column, column, key=lambda x: (len(x), x))
            if string_index and int(string_index) < len(string_sizes):
                byte_count += string_sizes[int(string_index)]
        check_size(name, byte_count, MAX_XML_BYTES, "the text of a sheet")
        column_count = sum((letter - 64) * 26**power for power, letter in enumerate(reversed(last_column)))
        if row_count * column_count > MAX_SHEET_CELLS:
            raise RowError(
                SourceLocation(name),
                f"a sheet extends to {last_column.decode()}{row_count}, over the limit of {MAX_SHEET_CELLS:,} cells. "
                "Delete stray cells, or save the sheet as CSV.",
            )


def read_workbook(
    name: str, stream: BinaryIO, text_columns: Sequence[str], is_column_required: bool, is_labelled: bool
) -> Iterator[Entry]:
    """Yield the rows of every sheet whose header names one of `text_columns`.

    If no sheet has such a header, labelled rows are lists of cells, and a single column is read as texts.
    """
    from python_calamine import CalamineError, CalamineWorkbook

    stream.seek(0)
    with report_corruption(name, CalamineError), CalamineWorkbook.from_filelike(stream) as workbook:

        def read_sheet(sheet_name: str) -> Iterator[table.Record]:
            display_name = f"{name}/{sheet_name}" if len(workbook.sheet_names) > 1 else name
            return _read_records(display_name, workbook.get_sheet_by_name(sheet_name, load_merged_cells=True))

        headerless_sheets, has_header = [], False
        for sheet_name in workbook.sheet_names:
            records = read_sheet(sheet_name)
            head = list(islice(records, table.MAX_HEADER_ROWS))
            index = next((i for i, (_, cells) in enumerate(head) if table.is_header(cells, text_columns)), None)
            if index is not None:
                has_header = True
                table.log_skipped_title(head[index][0], index)
                yield from table.map_records(head[index], chain(head[index + 1 :], records))
            elif head:
                headerless_sheets.append(sheet_name)
        for sheet_name in headerless_sheets:
            if has_header:
                log.warning("%s: the sheet %r has no column %r, and is skipped.", name, sheet_name, text_columns[0])
                continue
            for location, cells in read_sheet(sheet_name):
                if len(cells) == 1 and not is_column_required:
                    yield location, {text_columns[0]: cells[0]}
                elif is_labelled:
                    yield location, cells
                else:
                    raise table.build_missing_column_error(location, text_columns[0], ", ".join(cells))


def _read_records(name: str, sheet: Any) -> Iterator[table.Record]:
    """Yield the non-blank rows. A vertically merged cell has its value in each of its rows."""
    if sheet.start is None:
        return
    first_column = sheet.start[1]
    merges: dict[int, list[tuple[int, int]]] = {}
    for (top, left), (bottom, _) in sheet.merged_cell_ranges:
        merges.setdefault(top, []).append((left - first_column, bottom))
    merged_values: dict[int, tuple[int, str]] = {}  # column index -> last row index and value
    for row_index, values in enumerate(sheet.iter_rows()):
        cells = list(map(_format_cell, values))
        if not "".join(cells).strip():
            continue
        for column, bottom in merges.get(row_index, ()):
            if 0 <= column < len(cells):
                merged_values[column] = bottom, cells[column]
        for column, (bottom, value) in merged_values.items():
            if row_index <= bottom:
                cells[column] = cells[column] or value
        yield SourceLocation(name, row_index + 1), cells


def _format_cell(value: Any) -> str:
    """Excel stores every number as a float, so 1968.0 is formatted as 1968."""
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)
