"""Reads the schema files of other datasets and tools."""

import re
from collections.abc import Iterable, Iterator
from html import unescape
from itertools import takewhile
from typing import Any

from kg2019.errors import RowError, SourceLocation, UserError
from kg2019.io.sources import raise_row_errors, scan_values
from kg2019.text.entities import trim_label
from kg2019.triples.data.formats.fields import MAIN_SLOT, get_slot_predicate, is_no_relation, resolve_fields
from kg2019.triples.types import EntityTypes, Schema
from kg2019.types import PathLike

_LINE = "predicate"  # the field under which `scan_values` yields a line of plain text
_PREDICATE_COLUMNS = _LINE, "relation", "rel", "label", "关系", "关系类型", "关系名称", "谓词", "谓语"
_HEADER_PREFIXES = tuple(f"{name} " for name in _PREDICATE_COLUMNS)
_EXAMPLE_ENTRY = '{"predicate": "…", "subject_type": "…", "object_type": "…"}'
# A predicate and its id, in either order: relation2id.txt or id2relation.txt.
_NUMBERED_LINE = re.compile(r"(?P<before>.*?\S)[\s,;:]+\d+|\d+[\s,;:.、]+(?P<after>\S.*)")
_BRAT_RELATION = re.compile(r"(\S+)\s+[^\s:]+:([^\s,|]+)\S*\s*[^\s:]+:([^\s,|]+).*")
_LABEL_STUDIO_RELATION = re.compile(r"""<Relation\s[^>]*?value=(["'])(.*?)\1""")
_PREDICATE = re.compile(r"[^{\[`]")  # not empty, JSON or a code fence
_PLACEHOLDERS = frozenset(("O", "I", "empty"))  # ids 0 and 1 in the files of DuIE's baseline

type Entry = tuple[Any, Any, Any]  # predicate, subject type, object type


def parse_schema_file(path: PathLike) -> Schema:
    """Read a schema file, without its no-relation class. The first entry of a predicate determines its types."""
    items = list(raise_row_errors(scan_values(path, _PREDICATE_COLUMNS, is_labelled=True)))
    values = [value for _, value in items]
    if values and all(isinstance(value, dict) and value.keys() == {_LINE} for value in values):
        entries = [(items[0][0], entry) for entry in _parse_lines([value[_LINE] for value in values])]
    else:
        if items and items[-1][0].line == 3 and _is_iepile_file(items):
            items = [(location, value) for location, value in items if location.line == 2]
        entries = [(location, entry) for location, value in items for entry in _parse_value(value)]
    schema: Schema = {}
    for location, entry in entries:
        if not all(isinstance(name, str) for name in entry) or not _PREDICATE.match(trim_label(entry[0])):
            raise RowError(location, f"not a schema entry. Write {_EXAMPLE_ENTRY}, or one predicate per line.")
        predicate, *types = map(trim_label, entry)
        if not is_no_relation(predicate) and predicate not in _PLACEHOLDERS:
            schema.setdefault(predicate, EntityTypes(*types))
    if not schema:
        raise UserError(f"{path}: the file has no predicate. Add some, or omit --schema.")
    return schema


def _is_iepile_file(items: list[tuple[SourceLocation, Any]]) -> bool:
    """IEPile's schema has 3 lines: a list of entity types, a list of predicates and a dict."""
    return isinstance(items[-1][1], dict) and all(isinstance(value, str) for _, value in items[:-1])


def _parse_lines(lines: list[str]) -> list[Entry]:
    lines = list(map(trim_label, lines))
    if lines[0].startswith("<"):  # Label Studio's labelling config
        return [(unescape(match[2]), "", "") for match in _LABEL_STUDIO_RELATION.finditer("\n".join(lines))]
    if "[relations]" in lines:  # brat's annotation.conf
        section = takewhile(lambda line: not line.startswith("["), lines[lines.index("[relations]") + 1 :])
        matches = (_BRAT_RELATION.fullmatch(line) for line in section if not line.startswith(("#", "<")))
        return [(match[1], match[2], match[3]) for match in matches if match]
    has_header = lines[0].isdecimal() or lines[0].lower().startswith(_HEADER_PREFIXES)  # OpenKE starts with a count
    numbered = [_NUMBERED_LINE.fullmatch(line) for line in lines[has_header:]]
    if numbered and all(numbered):
        return [(match["before"] or match["after"], "", "") for match in numbered if match]
    return [(line, "", "") for line in lines]


def _parse_value(value: Any) -> Iterator[Entry]:
    """Yield the entries of one JSON value or table row. An unknown layout yields an entry that is not all strings."""
    match value:
        case [str(name), int()] | [int(), str(name)]:
            yield name, "", ""
        case [str(first), str(second)] if first.isdecimal() != second.isdecimal():
            yield second if first.isdecimal() else first, "", ""
        case [str(subject_type), str(predicate), str(object_type)]:
            yield predicate, subject_type, object_type
        case {"relations": dict(relations) | list(relations)}:  # SpERT's types.json
            yield from (entry for relation in relations for entry in _parse_value(relation))
        case {"predicate": list(predicates), "subject_type": list(subject_types), "object_type": list(object_types)}:
            yield from zip(map(_remove_main_slot, predicates), subject_types, object_types, strict=False)
        case {"text": str(name), "background_color": _} | {"text": str(name), "backgroundColor": _}:  # doccano's labels
            yield name, "", ""
        case dict():
            yield from _parse_mapping(value)
        case _:
            yield value, "", ""


def _parse_mapping(mapping: dict[str, Any]) -> Iterable[Entry]:
    values, fields = list(mapping.values()), resolve_fields(mapping)
    if all(name.isdecimal() for name in mapping) and all(isinstance(name, str) for name in values):  # id2predicate
        return [(_remove_main_slot(mapping[id_]), "", "") for id_ in sorted(mapping, key=int)]
    if all(str(id_).isdecimal() for id_ in values):  # predicate2id
        return [(_remove_main_slot(name), "", "") for name in sorted(mapping, key=lambda name: int(mapping[name]))]
    if all(isinstance(names, list) for names in values):  # UIE: the predicates of each subject type
        return [
            (name, "" if type_.startswith(_PREDICATE_COLUMNS) else type_, "")
            for type_ in mapping
            for name in mapping[type_]
        ]
    predicate = fields.get("predicate")
    subject_type, slots = (fields.get(f"{role}_type") or fields.get(role) or "" for role in ("subject", "object"))
    slots = slots if isinstance(slots, dict) and isinstance(predicate, str) else {MAIN_SLOT: slots}
    return [(predicate and get_slot_predicate(predicate, x), subject_type, slots[x]) for x in slots]


def _remove_main_slot(predicate: Any) -> Any:
    return predicate.removesuffix(f"_{MAIN_SLOT}") if isinstance(predicate, str) else predicate
