"""Expands paths, DataFrames and in-memory rows into rows, and finds the text field of each."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence, Sized
from typing import Any, NamedTuple

from kg2019.errors import RowError, SourceLocation, UserError
from kg2019.io.detection import FileScanner
from kg2019.io.files import expand_path, refuse_overwriting_inputs
from kg2019.io.readers import Entry
from kg2019.io.serialization import convert_to_json_types
from kg2019.types import PathLike

type SourceItem = PathLike | Mapping[str, Any]  # a path or an in-memory row
type Source = PathLike | Iterable[SourceItem]  # or a pandas DataFrame

TEXT_COLUMNS = ("text", "content", "sentence", "文本", "内容", "句子", "正文", "文本内容", "原文", "语句", "input")
MAX_LABELLED_CHARACTERS = 100_000
_TASK_RESULT_FIELDS = {"annotations", "completions", "predictions"}  # of a Label Studio task
_URL_OR_PATH = re.compile(r"(\w+://|/data/)\S*")


class Row(NamedTuple):
    location: SourceLocation
    fields: dict[str, Any]
    text: str
    error: str = ""  # why the row was skipped, if it was


def scan_values(
    path: PathLike, columns: Sequence[str], is_column_required: bool = False, *, is_labelled: bool = False
) -> Iterator[Entry]:
    """Yield each parsed value of one file with its location, or a RowError. See `FileScanner` for the parameters."""
    return FileScanner(columns, is_column_required, is_labelled).scan_path(path)


def raise_row_errors[T](entries: Iterable[T | RowError]) -> Iterator[T]:
    for entry in entries:
        if isinstance(entry, RowError):
            raise entry
        yield entry


def iter_source_items(source: Any) -> Iterator[Any]:
    """Iterate over the paths and rows of `source` lazily. A DataFrame's named index becomes a field."""
    if isinstance(source, str | os.PathLike | Mapping):
        return iter([source])
    if hasattr(source, "itertuples"):
        if new_levels := [name for name in source.index.names if name is not None and name not in source.columns]:
            source = source.reset_index(new_levels)
        if source.columns.has_duplicates:
            raise UserError("Two columns of the DataFrame have the same name. Rename one.")
        names = list(source.columns)
        return (dict(zip(names, values, strict=True)) for values in source.itertuples(index=False, name=None))
    if not isinstance(source, Iterable):
        raise UserError(f"The input is a {type(source).__name__}. Give paths, a DataFrame, or a list of dicts.")
    return iter(source)


def expand_sources(source: Source, out: PathLike | None = None) -> list[SourceItem]:
    """Return the files and in-memory rows of `source`, with directories expanded.

    Raises UserError before any file is read if a path does not exist, or if writing `out` would overwrite an input.
    """
    items: list[SourceItem] = []
    for item_number, item in enumerate(iter_source_items(source), 1):
        if not isinstance(item, str | os.PathLike | Mapping):
            raise UserError(f'Item {item_number} is a {type(item).__name__}. Give paths, or rows like {{"text": "…"}}.')
        items += [convert_to_json_types(item)] if isinstance(item, Mapping) else expand_path(item, out)
    if out is not None:
        refuse_overwriting_inputs(out, select_paths(items))
    return items


def is_empty_source(source: Source | None) -> bool:
    """Return whether `source` is None or has length 0. `not source` raises ValueError for a DataFrame."""
    return source is None or (isinstance(source, Sized) and len(source) == 0)


def select_paths(items: Iterable[SourceItem]) -> list[PathLike]:
    return [item for item in items if not isinstance(item, Mapping)]


def read_rows(source: Source, columns: Sequence[str] = TEXT_COLUMNS) -> Iterator[Row]:
    """Yield the rows of `source`, raising RowError at the first invalid one."""
    for item_number, item in enumerate(expand_sources(source), 1):
        if isinstance(item, Mapping):
            yield build_row(SourceLocation("", item_number), item, columns)
        else:
            yield from (build_row(*entry, columns) for entry in raise_row_errors(scan_values(item, columns)))


def build_row(location: SourceLocation, fields: Any, columns: Sequence[str] = TEXT_COLUMNS) -> Row:
    """Return a row whose text is the first string under `columns`, preferably not blank, or raise RowError."""
    if not isinstance(fields, dict):
        raise RowError(location, "not a JSON object. Write each row as {…}.")
    if (text := _find_text(fields, columns)) is None and (text := _find_task_text(location, fields, columns)) is None:
        field_types = ", ".join(f"{name} ({type(value).__name__})" for name, value in list(fields.items())[:10])
        raise RowError(
            location,
            f'no string under "{columns[0]}"; the row has {field_types or "no field"}. Put its text there; '
            "predict also takes --column NAME.",
        )
    return Row(location, fields, text)


def _find_text(fields: Mapping[str, Any], columns: Sequence[str]) -> str | None:
    blank_text = None
    for column in columns:
        if isinstance(text := get_field(fields, column), str):
            if text and not text.isspace():
                return text
            blank_text = text if blank_text is None else blank_text
    return blank_text


def _find_task_text(location: SourceLocation, fields: dict[str, Any], columns: Sequence[str]) -> str | None:
    """Return the text under `data`. In a Label Studio task, a sole string may have any name."""
    if not isinstance(data := fields.get("data"), dict):
        return None
    text, strings = _find_text(data, columns), [value for value in data.values() if isinstance(value, str)]
    is_task = fields.keys() <= {"id", "data", "meta"} or fields.keys() & _TASK_RESULT_FIELDS
    if text is None and is_task and len(strings) == 1:
        text = strings[0]
    if text is not None and _URL_OR_PATH.fullmatch(text):
        raise RowError(location, f'the text under "data" is a path or URL ({text[:60]}). Put the text itself there.')
    return text


def get_field(fields: Mapping[str, Any], name: str) -> Any:
    """Return the value of the field `name`, ignoring case and surrounding whitespace, or None."""
    if name in fields:
        return fields[name]
    return next((value for key, value in fields.items() if str(key).strip().lower() == name.strip().lower()), None)


def check_labelled_length(location: SourceLocation, text: str) -> None:
    if len(text) > MAX_LABELLED_CHARACTERS:
        raise RowError(location, f"over {MAX_LABELLED_CHARACTERS:,} characters. Split it into several rows.")
