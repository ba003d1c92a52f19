"""Reads CSV and TSV, with delimiter detection, empty rows, and title lines above the header."""

import csv
from collections import deque
from collections.abc import Collection, Iterator
from itertools import chain, islice
from typing import Literal, NamedTuple

from kg2019.errors import RowError, SourceLocation
from kg2019.io.files import MAX_LINE_CHARACTERS, MIN_FULL_HEAD_CHARACTERS, TextFile
from kg2019.io.readers import Entry, table

# What the file name and the options imply about a file.
type ExpectedFormat = Literal["table", "unknown", "prose"]
_DELIMITERS = "\t,;|"
csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE_CHARACTERS))


class Layout(NamedTuple):
    delimiter: str
    cells: list[str]  # of the header, or of the first row if there is none
    header_line: int = 0  # 0 if there is no header
    title_line_count: int = 0
    has_initial_space: bool = False  # a space follows each delimiter


def find_header(file: TextFile, text_columns: Collection[str], expected: ExpectedFormat) -> Layout | None:
    """Return the layout of a table whose header names one of `text_columns`, or None.

    Unless a table is expected, a line of prose can resemble a header, so the lines below must confirm it.
    """
    lines = _get_complete_lines(file.head)
    candidates = ((index, line) for index, line in enumerate(lines) if line.strip())
    search_limit = 1 if expected == "prose" else table.MAX_HEADER_ROWS
    for title_line_count, (index, line) in enumerate(islice(candidates, search_limit)):
        for delimiter in _DELIMITERS[:3] if expected == "prose" else _DELIMITERS:
            cells = next(csv.reader([line.lstrip("\ufeff")], delimiter=delimiter))
            if not table.is_header(cells, text_columns) or table.is_text_above(cells, lines[:index]):
                continue
            records = _sample_records(lines[index + 1 :], delimiter)
            if len(cells) == 1:
                is_confirmed = expected == "unknown" and not title_line_count and line.isascii()
            elif expected == "unknown" and not title_line_count:
                is_confirmed = 2 * sum(len(record) > 1 for record in records) > len(records) or not records
            else:
                has_unique_names = len({cell.strip().lower() for cell in cells}) == len(cells)
                is_confirmed = has_unique_names and set(map(len, records)) == {len(cells)} and cells not in records
            if is_confirmed or expected == "table":
                has_initial_space = 0 < line.count(delimiter + " ") == line.count(delimiter)
                return Layout(delimiter, cells, index + 1, title_line_count, has_initial_space)
    return None


def find_headerless_layout(file: TextFile, delimiters: str = _DELIMITERS) -> Layout | None:
    """Return a layout if one of `delimiters` splits every line into the same number of cells, at least 2."""
    for delimiter in delimiters:
        records = _sample_records(_get_complete_lines(file.head), delimiter)
        if records and sum(map(bool, records[0])) > 1 and len(set(map(len, records))) == 1:
            return Layout(delimiter, records[0])
    return None


def _get_complete_lines(head: str) -> list[str]:
    lines = head.split("\n")
    return lines[:-1] if len(head) >= MIN_FULL_HEAD_CHARACTERS and len(lines) > 2 else lines


def _sample_records(lines: list[str], delimiter: str) -> list[list[str]]:
    """Parse the first non-blank records."""
    records = csv.reader(lines, delimiter=delimiter)
    return list(islice((record for record in records if "".join(record).strip()), table.MAX_HEADER_ROWS))


def read_table(file: TextFile, layout: Layout) -> Iterator[Entry]:
    """Yield each row as a dict, or as a list of cells if the table has no header."""
    records = _read_records(file, layout)
    if not layout.header_line:
        return (record for record in records if isinstance(record, RowError) or "".join(record[1]).strip())
    location = SourceLocation(file.name, layout.header_line)
    table.log_skipped_title(location, layout.title_line_count)
    return table.map_records((location, layout.cells), records)


def _read_records(file: TextFile, layout: Layout) -> Iterator[table.Record | RowError]:
    unread = islice(file.iter_lines(), layout.header_line, None)
    lookahead: deque[tuple[SourceLocation, str]] = deque()
    lines = iter(lambda: lookahead.popleft() if lookahead else next(unread, None), None)
    delimiter = layout.delimiter if len(layout.cells) > 1 else "\0"  # a single column's commas are part of its text

    def parse_record(record_lines: Iterator[str]) -> list[str]:
        return next(
            csv.reader(record_lines, delimiter=delimiter, strict=True, skipinitialspace=layout.has_initial_space)
        )

    def has_literal_quotes(line: str) -> bool:
        """Many TSV writers never quote. A quote is literal if its line is a whole record, and so is the next."""
        if delimiter != "\t" or line.count("\t") != len(layout.cells) - 1:
            return False
        try:
            return len(parse_record(iter([line]))) != len(layout.cells)
        except csv.Error as error:
            if "end of data" not in str(error):
                return True
        while not (lookahead and lookahead[-1][1].strip()):
            if (entry := next(unread, None)) is None:
                return True
            lookahead.append(entry)
        return lookahead[-1][1].count("\t") == len(layout.cells) - 1

    for location, line in lines:
        try:
            if '"' in line and has_literal_quotes(line):
                cells = line.split("\t")
            else:
                cells = parse_record(text + "\n" for text in chain([line], (text for _, text in lines)))
            file.validate_text(location, line)
            file.validate_text(location, "".join(cells))
            yield location, cells
        except csv.Error as error:
            yield RowError(location, f'malformed row ({error}). Close its quotes, and escape an inner quote as "".')
        except RowError as error:
            yield error
