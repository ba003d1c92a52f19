"""Resolves the short forms of names to full names. The result does not depend on the order of the rows."""

import re
from collections import defaultdict
from collections.abc import Iterable
from functools import cache, lru_cache

from kg2019.text.entities import normalize_entity
from kg2019.text.normalization import fold_case, normalize_text
from kg2019.triples.types import Label

TITLE_TYPE = "《》"  # the internal type of an untyped entity that the text encloses in title marks
_NAME_SEPARATOR = re.compile("[·•・‧]")
_CLAUSE_END = re.compile("[，。、；！？\n]")
_COMPANY_NAME = re.compile("(.{2,}?)(?:股份有限|有限责任|有限)公司")
_ORGANIZATION_TYPE = re.compile("机构|组织|单位|企业|公司|学校|院校|出版社|网站")
_PERSON_TYPE = re.compile("^$|人|^per", re.IGNORECASE)

type Document = str | int  # a file name, or the index of a row that belongs to no document file
type Entity = tuple[Document, str, str]  # document, node key, type


@lru_cache(1 << 14)
def get_node_key(name: str) -> str:
    """Return a key that ignores case, padding, 《》, markup, character width and Traditional spelling."""
    key = normalize_entity(normalize_text(name).text) or normalize_entity(name)
    return fold_case(_NAME_SEPARATOR.sub("·", key))


def is_abbreviation(label: Label) -> bool:
    """Lengths are in UTF-8 bytes, so that CCTV is shorter than 央视."""
    return label.predicate == "简称" and (
        len(get_node_key(label.object).encode()) < len(get_node_key(label.subject).encode())
    )


def _are_types_compatible(first: str, second: str) -> bool:
    """Return whether one entity can have both types: one contains the other, or both are kinds of organization."""
    if TITLE_TYPE in (first, second):
        return first == second
    return first in second or second in first or all(map(_ORGANIZATION_TYPE.search, (first, second)))


class AliasIndex:
    """Collects the short forms of all rows. Call `resolve_key` only after the last row is added."""

    def __init__(self) -> None:
        # By (document, short form). An abbreviation is also stored under the document None, which is the global scope.
        self._full_names = defaultdict[tuple[Document | None, str], set[Entity]](set)
        self._clauses = defaultdict[Document, set[str]](set)  # those with a name separator
        self._ambiguous_forms: set[tuple[Document, str]] = set()
        self._find_target = cache(self._compute_target)

    def add_text(self, document: Document, text: str) -> None:
        if _NAME_SEPARATOR.search(text):
            self._clauses[document].update(map(get_node_key, filter(_NAME_SEPARATOR.search, _CLAUSE_END.split(text))))

    def add_entity(self, document: Document, key: str, type_: str) -> None:
        """Add the first and last parts of a person's transliterated name, or a company name without its legal form."""
        if "·" in key and _PERSON_TYPE.search(type_):
            for part in key.partition("·")[0], key.rpartition("·")[2]:
                if len(part) > 1:
                    self._full_names[document, part].add((document, key, type_))
        elif key.endswith("公司") and (match := _COMPANY_NAME.fullmatch(key)):
            self._full_names[document, match[1]].add((document, key, type_))

    def add_abbreviation(self, abbreviation: str, full_name: Entity) -> None:
        for scope in full_name[0], None:
            self._full_names[scope, abbreviation].add(full_name)

    def mark_ambiguous(self, forms: Iterable[tuple[Document, str]]) -> None:
        self._ambiguous_forms.update(forms)
        self._find_target.cache_clear()

    def resolve_key(self, document: Document, key: str, type_: str) -> str:
        """Return the key of the one full name of a compatible type for which `key` stands, or else `key`."""
        scope = document if (document, key) in self._full_names else None
        if (scope, key) not in self._full_names or (document, key) in self._ambiguous_forms:
            return key
        target, types = self._find_target(scope, key)
        return target if any(_are_types_compatible(type_, full_type) for full_type in types) else key

    def _compute_target(self, scope: Document | None, key: str) -> tuple[str, set[str]]:
        """Return the full name's key and types. The recursion ends, as a full name is longer than its short form."""
        full_names = self._full_names[scope, key]
        target, *others = {self.resolve_key(*entity) for entity in full_names}
        if others or (scope is not None and self._is_part_of_other_name(scope, key, target)):
            return key, set()
        return target, {type_ for _, _, type_ in full_names if type_} or {""}

    def _is_part_of_other_name(self, document: Document, key: str, full_key: str) -> bool:
        """Return whether the document's text has `key` in another transliterated name, even one with no triple."""
        text = "\n".join(self._clauses.get(document, ())).replace(full_key, "\n")
        return f"·{key}" in text or f"{key}·" in text
