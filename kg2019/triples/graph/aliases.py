"""Resolves a short form of a name to the full name in the same document."""

import re
from collections.abc import Iterator, Sequence
from functools import lru_cache

from kg2019.text.entities import normalize_entity
from kg2019.text.normalization import fold_case, normalize_text
from kg2019.triples.graph.mentions import MentionIndex
from kg2019.triples.types import Label

_ABBREVIATION_PREDICATE = "简称"
_NAME_SEPARATOR = re.compile("[·•・‧]")
_COMPANY_NAME = re.compile("(.{2,}?)(?:股份有限|有限责任|有限)公司")
_ORGANIZATION_TYPE = re.compile("机构|组织|单位|企业|公司|学校|院校|出版社|网站")
_DOCUMENT_PATH = re.compile(r".*\.(?:docx|pdf|html?|md|markdown|txt)(?=:[^:]*\Z)", re.IGNORECASE)


@lru_cache(1 << 14)
def get_node_key(name: str) -> str:
    """Return a key that ignores case, padding, 《》, markup, character width and Traditional spelling."""
    key = normalize_entity(normalize_text(name).text) or normalize_entity(name)
    return fold_case(_NAME_SEPARATOR.sub("·", key))


def is_abbreviation(label: Label) -> bool:
    """Lengths are in UTF-8 bytes, so that CCTV is shorter than 央视."""
    return label.predicate == _ABBREVIATION_PREDICATE and (
        len(get_node_key(label.object).encode()) < len(get_node_key(label.subject).encode())
    )


def are_types_compatible(first: str, second: str) -> bool:
    """Return whether one entity can have both types: one contains the other, or both are kinds of organization."""
    return first in second or second in first or all(map(_ORGANIZATION_TYPE.search, (first, second)))


def _derive_short_forms(key: str) -> Iterator[str]:
    """Yield the first and last parts of a transliterated name, and a company name without its legal form."""
    if "·" in key:
        parts = key.split("·")
        yield from (part for part in (parts[0], parts[-1]) if len(part) > 1)
    elif match := _COMPANY_NAME.fullmatch(key):
        yield match[1]


class DocumentAliases:
    """The short forms of the current document: one row, or consecutive rows whose `source` is one document file."""

    def __init__(self) -> None:
        self._document: str | None = None
        # By short form. None marks one with several full names. An abbreviation has no type, so it matches any.
        self._full_names: dict[str, tuple[str, str] | None] = {}  # (name, type)

    def add_row(self, source: str, labels: Sequence[Label], mentions: MentionIndex) -> None:
        match = _DOCUMENT_PATH.match(source)
        if not match or match[0] != self._document:
            self._full_names = {}
        self._document = match[0] if match else None
        entities = {x: type_ for y in labels for x, type_ in ((y.subject, y.subject_type), (y.object, y.object_type))}
        for name, type_ in entities.items():
            for short_form in _derive_short_forms(get_node_key(name)):
                self._add_short_form(short_form, name, type_)
        if self._full_names:
            self._remove_ambiguous_forms(list(entities), labels, mentions)
        for label in filter(is_abbreviation, labels):
            self._add_short_form(get_node_key(label.object), label.subject, "")

    def resolve_name(self, name: str, type_: str) -> str:
        """Return the full name for which `name` stands, or `name` if there is none of a compatible type."""
        full_name, full_type = self._full_names.get(get_node_key(name)) or (name, type_)
        return full_name if are_types_compatible(type_, full_type) else name

    def _add_short_form(self, short_form: str, name: str, type_: str) -> None:
        known = self._full_names.setdefault(short_form, (name, type_))
        is_same = known is not None and get_node_key(known[0]) == get_node_key(name)
        self._full_names[short_form] = (name, type_) if is_same else None

    def _remove_ambiguous_forms(self, names: list[str], labels: Sequence[Label], mentions: MentionIndex) -> None:
        """Drop a short form that is part of another name in the text, or that a triple relates to its full name."""
        text = mentions.text
        for name in names:
            if known := self._full_names.get(key := get_node_key(name)):
                full_key = get_node_key(known[0])
                for start, end in mentions.find_mentions(name):
                    context = text[max(end - len(full_key), 0) : start + len(full_key)]
                    is_name_part = _NAME_SEPARATOR.search(text, max(start - 1, 0), end + 1)
                    if is_name_part and full_key not in get_node_key(context):
                        self._full_names[key] = None
        for label in labels:
            keys = get_node_key(label.subject), get_node_key(label.object)
            for short_form, other in keys, keys[::-1]:
                known = self._full_names.get(short_form)
                if known and get_node_key(known[0]) == other and not is_abbreviation(label):
                    self._full_names[short_form] = None
