"""The field names that datasets use for the parts of a triple, and the parsing of one triple."""

import math
import re
import unicodedata
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import is_dataclass
from functools import lru_cache
from typing import Any

from kg2019.errors import RowError, SourceLocation
from kg2019.io.readers import FORMULA_ERROR, UNCALCULATED_FORMULA
from kg2019.text.entities import trim_label
from kg2019.triples.types import Label
from kg2019.types import Span

MAIN_SLOT = "@value"
EXAMPLE_ROW = '{"text": "…", "spo_list": [{"subject": "…", "predicate": "…", "object": "…"}]}'
_NO_RELATION = frozenset("none null n na n/a norelation unknown 未知 无 无关系 没有关系".split())  # noqa: SIM905
_SEPARATORS = re.compile(r"[\s_\-\ufeff]+")

# Aliases are in order of precedence, in the form that `normalize_name` returns.
_ROLE_ALIASES = {
    "subject": "subject head subj h headentity entity1 ent1 e1 em1text 主体 主语 头实体 实体1 实体一 人物1",
    "object": "object tail obj t tailentity entity2 ent2 e2 em2text 客体 宾语 尾实体 实体2 实体二 人物2",
}
_ATTRIBUTE_ALIASES = {
    "type": "type 类型 类别",
    "span": "span charspan pos position offset startoffset start startidx startindex 位置 起始位置",
}
_ALIASES = {
    **_ROLE_ALIASES,
    **{
        f"{role}_{attribute}": " ".join(prefix + suffix for prefix in prefixes.split() for suffix in suffixes.split())
        for role, prefixes in _ROLE_ALIASES.items()
        for attribute, suffixes in _ATTRIBUTE_ALIASES.items()
    },
    "predicate": "predicate relation rel relationtype 关系 关系类型 关系名称 谓词 谓语 label type",
    "score": "score confidence probability 置信度 得分 分数",
    # of a row
    "spo_list": "spolist",
    "triples": "triplelist relationlist triples spo spos relationmentions kg 三元组 relations relation",
    "entities": "entities entitylist",
    "annotations": "annotations completions",
    "tokens": "tokens token",
    # of a nested entity
    "name": "name word text mention entity",
    "type": "type label",
    "span": _ATTRIBUTE_ALIASES["span"],
    "end": "end endoffset",
}

type Fields = dict[str, Any]  # keyed by the names of _ALIASES


@lru_cache(4096)
def normalize_name(name: object) -> str:
    """Remove differences of case, width and word separators: `Head Type` and `head_type` are both `headtype`."""
    return _SEPARATORS.sub("", unicodedata.normalize("NFKC", str(name)).lower())


@lru_cache(1024)
def _match_aliases(keys: tuple[Any, ...]) -> dict[str, Any]:
    keys_by_name = {normalize_name(key): key for key in reversed(keys)}
    return {
        field: keys_by_name[alias]
        for field, aliases in _ALIASES.items()
        for alias in reversed(aliases.split())
        if alias in keys_by_name
    }


def resolve_fields(mapping: Mapping[Any, Any]) -> Fields:
    """Return the values of `mapping` under their standard field names."""
    return {field: mapping[key] for field, key in _match_aliases(tuple(mapping)).items()}


def is_no_relation(predicate: str) -> bool:
    return normalize_name(predicate).rstrip(".。") in _NO_RELATION


def get_slot_predicate(predicate: str, slot: str) -> str:
    """Flatten a slot of a DuIE 2.0 object into a predicate: the `inWork` slot of 饰演 is 饰演_inWork."""
    return predicate if slot == MAIN_SLOT else f"{predicate}_{slot}"


def parse_triple(location: SourceLocation, triple: Any) -> list[Label]:
    """Parse a mapping, a Triple or [subject, predicate, object]. A DuIE 2.0 object gives one label per slot."""
    if isinstance(triple, dict):
        fields = resolve_fields(triple)
    elif isinstance(triple, list | tuple) and len(triple) == 3:
        fields = dict(zip(("subject", "predicate", "object"), triple, strict=True))
    elif is_dataclass(triple):
        fields = dict(vars(triple))
    else:
        problem = f"the triple {str(triple)[:60]} is not a JSON object or a list of 3."
        raise RowError(location, f"{problem} Write {EXAMPLE_ROW}.")
    if not isinstance(slots := fields.get("object"), dict) or not slots or "name" in resolve_fields(slots):
        return [build_label(location, fields)]
    types = fields["object_type"] if isinstance(fields.get("object_type"), dict) else {}
    labels = {x: build_label(location, fields | {"object": slots[x], "object_type": types.get(x)}) for x in slots}
    return [label._replace(predicate=get_slot_predicate(label.predicate, slot)) for slot, label in labels.items()]


def build_label(location: SourceLocation, fields: Fields) -> Label:
    subject, subject_type, subject_span = _parse_entity(location, fields, "subject", "subject_type", "subject_span")
    object_, object_type, object_span = _parse_entity(location, fields, "object", "object_type", "object_span")
    predicate = trim_label(_parse_string(location, fields.get("predicate"), "predicate"))
    score = _parse_score(location, fields.get("score"))
    return Label(subject, predicate, object_, subject_type, object_type, subject_span, object_span, score, location)


def _parse_entity(
    location: SourceLocation, fields: Fields, role: str, type_field: str, span_field: str
) -> tuple[str, str, Span | None]:
    name, type_, span = fields.get(role), fields.get(type_field), fields.get(span_field)
    if isinstance(name, dict):
        entity = resolve_fields(name)
        name, type_, span = entity.get("name"), entity.get("type", type_), entity.get("span", span)
    name = _parse_string(location, name, role)
    type_ = trim_label(_parse_string(location, type_, type_field)) if type_ else ""
    return name, type_, None if span is None else _parse_span(location, span, span_field, name)


def _parse_string(location: SourceLocation, value: Any, field: str) -> str:
    if value == UNCALCULATED_FORMULA:
        raise RowError(location, FORMULA_ERROR)
    if isinstance(value, str):
        return value
    if type(value) is int or (type(value) is float and math.isfinite(value)):  # spreadsheets store years as numbers
        return str(value).removesuffix(".0")
    raise RowError(location, f'a triple\'s "{field}" is {str(value)[:60]}. It must be a string.')


def _parse_span(location: SourceLocation, value: Any, field: str, name: str) -> Span | None:
    """Parse [start, end] or a start offset, either of which may be a table cell."""
    if isinstance(value, str):
        value = re.findall(r"[^\s,\[\]()]+", value)
    match value if isinstance(value, list | tuple) else [value]:
        case [int(start), int(end)]:
            return start, end
        case [[int(start), int(end)], *_]:  # one span per mention
            return start, end
        case []:
            return None
        case [start]:
            return (start := parse_offset(location, start, field)), start + len(trim_label(name))
        case [start, end]:
            return parse_offset(location, start, field), parse_offset(location, end, field)
    raise RowError(location, f'a triple\'s "{field}" is {str(value)[:60]}. Write [start, end], or omit it.')


def parse_offset(location: SourceLocation, value: Any, field: str = "") -> int:
    """Parse an integer offset, which a spreadsheet may store as "12.0"."""
    with suppress(ValueError, TypeError, OverflowError):
        if float(value).is_integer():
            return int(float(value))
    raise RowError(location, f"the offset {str(value)[:60]!r} is not an integer. Correct {field or 'it'}.")


def _parse_score(location: SourceLocation, value: Any) -> float:
    if isinstance(value, str):  # a table cell, possibly a percentage or with a decimal comma
        value = unicodedata.normalize("NFKC", value).strip().replace(",", ".").replace("%", "e-2") or None
    try:
        if math.isfinite(score := 1.0 if value is None else float(value)):
            return score
    except ValueError, TypeError, OverflowError:
        pass
    raise RowError(location, f'a triple\'s "score" is {str(value)[:60]}. Write a number, or rename the field.')
