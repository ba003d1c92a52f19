"""Reads JSON Lines, and streams JSON arrays and indented objects of any size."""

import io
import json
import re
from collections.abc import Collection, Iterator
from contextlib import suppress
from itertools import chain
from typing import Any

from kg2019.errors import RowError, SourceLocation, UserError
from kg2019.io import files
from kg2019.io.files import TextFile
from kg2019.io.readers import Entry

MAX_NESTING = 100
_OBJECT_START = re.compile(r"""\s*\{\s*(["'“]|\}|$)""")
_DOCUMENT_START = re.compile(r'\s*(\[\s*([{"]|\]\s*\["|\[\s*[\[{"]|\]?\s*$)|\{[ \t]*\n\s*")')
_SEPARATORS = re.compile(r"[\s,\ufeff]*")
_NESTING_ERROR = f"nested more than {MAX_NESTING} levels deep. Flatten the row."
_BLOCK_CHARACTERS = 1 << 16
_decoder = json.JSONDecoder(strict=False)


def is_document(head: str) -> bool:
    return bool(_DOCUMENT_START.match(head))


def is_json_lines(head: str, has_json_suffix: bool) -> bool:
    """Return whether the first line, or at least half of the lines, starts a JSON object.

    With `has_json_suffix` one such line suffices, so JSON below a title or a comment is an error instead of prose.
    """
    matches = [bool(_OBJECT_START.match(line)) for line in head.split("\n", 100)[:100] if line.strip()]
    return bool(matches) and (matches[0] or (has_json_suffix and any(matches)) or 2 * sum(matches) >= len(matches))


def has_text_rows(head: str, text_columns: Collection[str]) -> bool:
    """Return whether `head` consists of JSON objects with a text field, which overrules a `.txt` name."""
    if not is_document(head):
        lines = [line for line in head.split("\n", 100)[:100] if line.strip()]
        return 2 * sum(bool(parse_text_row(line, text_columns)) for line in lines) > len(lines)
    sample = TextFile("", head, io.TextIOWrapper(io.BytesIO(head.encode()), "utf-8"))
    items: list[Entry] = []
    try:
        items.extend(read_document_items(sample))
    except UserError:
        if len(head) < files.MIN_FULL_HEAD_CHARACTERS:  # otherwise the error is where the head was truncated
            return False
    return bool(items) and all(not isinstance(x, RowError) and _is_text_row(x[1], text_columns) for x in items)


def parse_text_row(line: str, text_columns: Collection[str]) -> Any:
    """Return the JSON object in `line` if it has a text field, or else None."""
    with suppress(RowError):
        if _OBJECT_START.match(line) and _is_text_row(value := parse_line(SourceLocation(""), line), text_columns):
            return value
    return None


def _is_text_row(value: Any, text_columns: Collection[str]) -> bool:
    fields = value.items() if isinstance(value, dict) else ()
    return any(name.strip().lower() in text_columns and isinstance(text, str) for name, text in fields)


def parse_line(location: SourceLocation, line: str) -> Any:
    try:
        value = _decoder.decode(line)
    except RecursionError:
        raise RowError(location, _NESTING_ERROR) from None
    except ValueError as error:
        reason = f"{error.msg}, column {error.colno}" if isinstance(error, json.JSONDecodeError) else error
        raise RowError(
            location, f"not valid JSON ({reason}). Write one JSON object per line, or one array, and nothing else."
        ) from None
    return _check_nesting(location, value, line)


def read_document_items(file: TextFile) -> Iterator[Entry]:
    """Yield the items of each top-level array, and any other top-level value. A syntax error raises UserError."""
    text, offset, line, item_count, is_in_array = "", 0, 1, 0, False

    def extend_buffer() -> bool:
        nonlocal text, offset
        pending_length = len(text) - offset  # doubling the buffer keeps the repeated parsing of one item linear
        if pending_length > files.MAX_LINE_CHARACTERS:
            return False
        if block := file.stream.read(max(_BLOCK_CHARACTERS, pending_length)):
            text, offset = text[offset:] + block, 0
        return bool(block)

    while offset < len(text) or extend_buffer():
        start = offset
        if (separators := _SEPARATORS.match(text, offset)) and separators[0]:
            offset = separators.end()
        elif text[offset] == ("]" if is_in_array else "["):
            offset, is_in_array = offset + 1, not is_in_array
        else:
            location = SourceLocation(file.name, line, item_count + 1)
            try:
                value, offset = _decoder.raw_decode(text, offset)
            except RecursionError:
                raise UserError(f"{location}: {_NESTING_ERROR}") from None
            except ValueError as error:
                if extend_buffer():
                    continue
                raise _build_syntax_error(location, error, text, offset) from None
            item_count += 1
            try:
                yield location, _check_nesting(location, value, file.validate_text(location, text[start:offset]))
            except RowError as error:
                yield error
        line += text.count("\n", start, offset)
    if is_in_array:
        raise UserError(
            f"{SourceLocation(file.name, line)}: the JSON array is not closed. Copy or export the file again."
        )


def _build_syntax_error(location: SourceLocation, error: ValueError, text: str, start: int) -> UserError:
    error_offset = getattr(error, "pos", start)
    reason = getattr(error, "msg", str(error))
    if len(text) - start > files.MAX_LINE_CHARACTERS and (error_offset >= len(text) - 8 or "Unterminated" in reason):
        return UserError(
            f"{location}: longer than {files.MAX_LINE_CHARACTERS:,} characters. Split it into several rows."
        )
    location = location._replace(line=location.line + text.count("\n", start, error_offset))
    return UserError(f"{location}: not valid JSON ({reason}). Correct it, or export the file again.")


def _check_nesting(location: SourceLocation, value: Any, source: str) -> Any:
    if source.count("{") + source.count("[") > MAX_NESTING and isinstance(value, dict | list):
        level: list[Any] = [value]
        for _ in range(MAX_NESTING):
            children = chain.from_iterable(node.values() if isinstance(node, dict) else node for node in level)
            level = [child for child in children if isinstance(child, dict | list)]
        if level:
            raise RowError(location, _NESTING_ERROR)
    return value
