"""Standoff annotation: entities as offsets into the text, and relations that refer to them by id."""

import re
from collections.abc import Mapping
from itertools import accumulate
from typing import Any, NamedTuple

from kg2019.errors import RowError, SourceLocation
from kg2019.text.entities import trim_label
from kg2019.triples.types import Label
from kg2019.types import Span

_DEFAULT_ENTITY_TYPE = "实体"  # annotation tools reject an entity with no type
_AMBIGUOUS_CHARACTER = re.compile("\r\n|[\U00010000-\U0010ffff]")
_INVALID_BOUNDARY = re.compile(r"^[\s，。、；：]|[\s，。、；：]\Z")


class Entity(NamedTuple):
    name: str | None  # None where the format stores only offsets
    type: str
    span: Span
    offset_error: str = ""


class OffsetUnit(NamedTuple):
    """How a tool counts the two sequences whose length is ambiguous."""

    astral_length: int  # of a character above U+FFFF, such as an emoji
    crlf_length: int

    def get_offsets(self, text: str) -> list[int]:
        """Return the offset in this unit of each code point of `text`, and of its end."""
        lengths = [1] * len(text)
        for match in _AMBIGUOUS_CHARACTER.finditer(text):
            lengths[match.start()] = self.crlf_length - 1 if match[0] == "\r\n" else self.astral_length
        return [0, *accumulate(lengths)]


CODE_POINTS, UTF16, UTF16_LF, GRAPHEMES = OffsetUnit(1, 2), OffsetUnit(2, 2), OffsetUnit(2, 1), OffsetUnit(1, 1)


def resolve_offsets[Id](text: str, entities: Mapping[Id, Entity]) -> dict[Id, Entity]:
    """Convert the offsets of one row to code points, and fill in missing names.

    UTF-16, which browsers count, is assumed unless the names or the text length contradict it. The length of CRLF
    depends on a project setting that exports omit: it is the length with which no entity starts or ends in whitespace
    or punctuation. If both lengths qualify, the entities that they disagree on get an `offset_error`.
    """
    if not _AMBIGUOUS_CHARACTER.search(text):
        return {id_: slice_entity(text, entity, *entity.span) for id_, entity in entities.items()}

    def convert_entities(unit: OffsetUnit) -> dict[Id, Entity]:
        indices = {offset: index for index, offset in reversed(list(enumerate(unit.get_offsets(text))))}
        return {id_: slice_entity(text, x, *(indices.get(y, -1) for y in x.span)) for id_, x in entities.items()}

    def is_valid(candidate: dict[Id, Entity]) -> bool:
        return all(not x.offset_error and text[slice(*x.span)] == x.name for x in candidate.values())

    utf16 = list(map(convert_entities, (UTF16, UTF16_LF)))
    valid = list(filter(is_valid, utf16)) or list(filter(is_valid, map(convert_entities, (CODE_POINTS, GRAPHEMES))))
    plausible = [x for x in valid if not any(_INVALID_BOUNDARY.search(entity.name or "") for entity in x.values())]
    candidates = plausible or valid or utf16
    first, second = candidates[0], candidates[-1]
    offset_error = (
        "the offsets {} follow a CRLF, which may count as 1 or 2 (if as 1, replace \\r\\n by \\n in the file)"
    )
    return {
        id_: first[id_]._replace(offset_error=offset_error.format(list(entity.span)))
        if entity.name is None and first[id_] != second[id_]
        else first[id_]
        for id_, entity in entities.items()
    }


def slice_entity(text: str, entity: Entity, start: int, end: int) -> Entity:
    if 0 <= start < end <= len(text):
        return entity._replace(name=text[start:end] if entity.name is None else entity.name, span=(start, end))
    if entity.name is not None:  # alignment reports the offsets and searches for the name
        return entity
    return entity._replace(name="", offset_error=f"the offsets {list(entity.span)} are not a span of the text")


def build_relation(
    location: SourceLocation, entities: Mapping[Any, Entity], subject_id: Any, predicate: Any, object_id: Any
) -> Label:
    if missing := [id_ for id_ in (subject_id, object_id) if id_ not in entities]:
        raise RowError(location, f"a relation refers to the entity {missing[0]!r}, which is missing. Export it again.")
    subject, object_ = entities[subject_id], entities[object_id]
    strings = subject.name or "", trim_label(str(predicate or "")), object_.name or "", subject.type, object_.type
    return Label(*strings, subject.span, object_.span, 1.0, location, subject.offset_error or object_.offset_error)


def split_triples(triples: list[dict[str, Any]]) -> tuple[list[Entity], list[tuple[int, str, int]]]:
    """Convert predicted triples to one entity per span, and relations between entity indices."""
    indices: dict[Span, int] = {}
    entities: list[Entity] = []

    def add_entity(triple: dict[str, Any], role: str) -> int:
        start, end = triple[f"{role}_span"]
        if indices.setdefault((start, end), len(entities)) == len(entities):
            entities.append(Entity(triple[role], get_entity_label(triple[f"{role}_type"]), (start, end)))
        return indices[start, end]

    relations = [(add_entity(x, "subject"), x["predicate"], add_entity(x, "object")) for x in triples]
    return entities, relations


def get_entity_label(entity_type: str) -> str:
    return entity_type or _DEFAULT_ENTITY_TYPE
