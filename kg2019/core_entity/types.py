"""Data types for core entities, and the reader of labelled rows."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from kg2019.errors import RowError, SourceLocation
from kg2019.io.sources import TEXT_COLUMNS, Source, get_field, read_rows
from kg2019.text.entities import trim_label
from kg2019.types import Span


@dataclass(frozen=True)
class CoreEntity:
    """The core entity of a text, with its `(start, end)` code point offsets and a score in [0, 1]."""

    entity: str
    span: Span
    score: float


class Record(NamedTuple):
    location: SourceLocation
    text: str
    entities: list[str]  # a prediction that equals any of them is correct


class Example(NamedTuple):
    """One window of case-folded text, with every mention of its core entity."""

    text: str
    mentions: list[Span]
    weight: float = 1.0


class ScoredSpan(NamedTuple):
    span: Span
    score: float


def read_records(source: Source) -> Iterator[Record]:
    for row in read_rows(source, ("content", *TEXT_COLUMNS)):
        label = next(
            (x for name in ("core_entity", "entity", "label") if (x := get_field(row.fields, name)) is not None), None
        )
        names = label if isinstance(label, list | tuple) else [label]
        names = [name.entity if isinstance(name, CoreEntity) else name for name in names]
        if not all(type(name) in (str, int) for name in names):
            raise RowError(
                row.location,
                'no strings under "core_entity". Write labelled rows like {"content": "…", "core_entity": ["…"]}.',
            )
        yield Record(row.location, row.text, [trimmed for name in names if (trimmed := trim_label(str(name)))])
