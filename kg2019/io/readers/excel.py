"""Reads the sheets of an Excel workbook as tables of strings."""

import logging
import re
import tempfile
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import date
from functools import partial
from itertools import chain, islice
from typing import Any, BinaryIO

from kg2019.errors import RowError, SourceLocation
from kg2019.io.readers import FORMULA_ERROR, UNCALCULATED_FORMULA, Entry, table
from kg2019.io.readers.archive import check_size, report_corruption

log = logging.getLogger(__name__)
MAX_XML_BYTES = 300_000_000
MAX_SHEET_CELLS = 20_000_000
# A non-empty cell's column and row, and its index if it refers to a shared string.
_CELL = re.compile(
    rb'<(?:\w+:)?c(?=[^<>]* r="([A-Z]{1,3})(\d{1,9})")(?:(?=[^<>]* t="s")[^<>]*><[\w:]+>(\d{1,9})|[^<>]*[^/<>]>)'
)
_MEDIA_MEMBER = re.compile(r"xl/(media|embeddings|fonts)/(?!.*\.rels$)")
# calamine reads a formula that has no saved value as an empty cell. Excel saves an empty result with t="str".
_UNCALCULATED_CELL = re.compile(
    rb'<c( r="\w+")(?![^<>]* t="str")[^<>]*><f\b[^<>]*>(?:[^<>]*</f>)?(?:<v ?/>|<v></v>)?</c>'
)


@contextmanager
def copy_package(name: str, archive: zipfile.ZipFile) -> Iterator[BinaryIO]:
    """Yield a temporary copy of an .xlsx file with its sizes checked, no media, and uncalculated formulas marked.

    The copy stops at each member's declared size. calamine would decompress past it, and bypass `MAX_XML_BYTES`.
    """
    members = {x.filename: x for x in archive.infolist() if not _MEDIA_MEMBER.match(x.filename)}
    check_size(name, sum(member.file_size for member in members.values()), MAX_XML_BYTES, "its XML")
    string_sizes: list[int] = []
    with tempfile.TemporaryFile() as stream:
        with zipfile.ZipFile(stream, "w") as copy:
            for member_name in sorted(members, key=lambda x: "sharedstrings" not in x.lower()):
                with archive.open(members[member_name]) as source:
                    xml = source.read(members[member_name].file_size)
                if "sharedstrings" in member_name.lower():
                    string_sizes += map(len, re.split(rb"</(?:\w+:)?si>", xml))
                xml = _UNCALCULATED_CELL.sub(rf'<c\1 t="str"><v>{UNCALCULATED_FORMULA}</v></c>'.encode(), xml)
                _check_sheet_size(name, xml, string_sizes)
                copy.writestr(member_name, xml)
        yield stream


def _check_sheet_size(name: str, xml: bytes, string_sizes: list[int]) -> None:
    """Check what calamine will allocate: the sheet's bounding box, and a copy of a shared string for each use."""
    row_count, last_column, byte_count = 0, b"A", 0
    for match in _CELL.finditer(xml):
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

    check_formulas = partial(_check_formulas, text_columns, is_labelled)
    stream.seek(0)
    with report_corruption(name, CalamineError), CalamineWorkbook.from_filelike(stream) as workbook:

        def read_sheet(sheet_name: str) -> Iterator[table.Record]:
            display_name = f"{name}/{sheet_name}" if len(workbook.sheet_names) > 1 else name
            sheet = workbook.get_sheet_by_name(sheet_name, load_merged_cells=True)
            return _read_records(display_name, sheet, is_labelled)

        headerless_sheets, has_header = [], False
        for sheet_name in workbook.sheet_names:
            records = read_sheet(sheet_name)
            head = list(islice(records, table.MAX_HEADER_ROWS))
            index = next((i for i, (_, cells) in enumerate(head) if table.is_header(cells, text_columns)), None)
            if index is not None and not table.is_text_above(head[index][1], [x[0] for _, x in head[:index]]):
                has_header = True
                table.log_skipped_title(head[index][0], index)
                yield from map(check_formulas, table.map_records(head[index], chain(head[index + 1 :], records)))
            elif head:
                headerless_sheets.append(sheet_name)
        for sheet_name in headerless_sheets:
            if has_header:
                log.warning("%s: the sheet %r has no column %r, and is skipped.", name, sheet_name, text_columns[0])
                continue
            for location, cells in read_sheet(sheet_name):
                if len(cells) == 1 and not is_column_required:
                    yield check_formulas((location, {text_columns[0]: cells[0]}))
                elif is_labelled:
                    yield location, cells
                else:
                    raise table.build_missing_column_error(location, text_columns[0], ", ".join(cells))


def _check_formulas(text_columns: Sequence[str], is_labelled: bool, entry: Entry) -> Entry:
    """Reject an uncalculated formula in a text column. Blank the others, unless the parser of labels checks them."""
    if isinstance(entry, RowError):
        return entry
    keys = [key for key, cell in entry[1].items() if cell == UNCALCULATED_FORMULA]
    if any(key.lower() in text_columns for key in keys):
        return RowError(entry[0], FORMULA_ERROR)
    return entry if is_labelled else (entry[0], entry[1] | dict.fromkeys(keys, ""))


def _read_records(name: str, sheet: Any, is_labelled: bool) -> Iterator[table.Record]:
    """Yield the non-blank rows. A vertically merged cell has its value in each of its rows."""
    if sheet.start is None:
        return
    first_column = sheet.start[1]
    merges: dict[int, list[tuple[int, int]]] = {}
    for (top, left), (bottom, _) in sheet.merged_cell_ranges:
        merges.setdefault(top, []).append((left - first_column, bottom))
    merged_values: dict[int, tuple[int, str]] = {}  # column index -> last row index and value
    for row_index, values in enumerate(sheet.iter_rows()):
        cells = [_format_cell(value, values if is_labelled else ()) for value in values]
        if not "".join(cells).strip():
            continue
        for column, bottom in merges.get(row_index, ()):
            if 0 <= column < len(cells):
                merged_values[column] = bottom, cells[column]
        for column, (bottom, value) in merged_values.items():
            if row_index <= bottom:
                cells[column] = cells[column] or value
        yield SourceLocation(name, row_index + 1), cells


def _format_cell(value: Any, row: Sequence[Any]) -> str:
    """Format 1968.0 as 1968, as Excel stores every number as a float, and a date as a text in `row` spells it."""
    if isinstance(value, date):
        month, day = rf"{value.year} ?[年./-] ?0?{value.month}(?!\d)", rf" ?[月./-] ?0?{value.day}(?!\d)(?: ?[日号])?"
        for pattern in [month + day, month + "月?"][: 1 + (value.day == 1)]:  # Excel completes 1968年3月 with day 1
            if match := re.search(pattern, "\n".join(cell for cell in row if isinstance(cell, str))):
                return match[0]
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)
