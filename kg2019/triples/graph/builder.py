"""Merges triples into a graph. Memory is linear in nodes and edges; source sentences are spooled to a file."""

import zlib
from array import array
from collections.abc import Iterable, Iterator
from typing import IO, NamedTuple

from kg2019.text.entities import normalize_entity
from kg2019.text.normalization import fold_case
from kg2019.triples.graph.aliases import DocumentAliases, are_types_compatible, get_node_key, is_abbreviation
from kg2019.triples.graph.mentions import MentionIndex
from kg2019.triples.types import Record

MAX_SENTENCES = 5  # per edge
_CHECKSUM_BITS = 24  # stored with a sentence's spool offset, to detect duplicates


class Node(NamedTuple):
    id: str
    name: str
    types: tuple[str, ...]
    aliases: tuple[str, ...]


class Edge(NamedTuple):
    subject: Node
    predicate: str
    object: Node
    row_count: int
    score: float
    sentences: list[str]


class KnowledgeGraph:
    """Nodes and edges are integer indices into columnar arrays, to avoid per-object memory overhead."""

    def __init__(self, spool: IO[bytes], records: Iterable[Record]) -> None:
        self._spool, self._spool_size = spool, 0
        self._nodes: dict[str, int] = {}  # by node key
        self._names: list[str] = []  # the first spelling
        self._types: list[tuple[str, ...]] = []
        self._type_sets: dict[tuple[str, ...], tuple[str, ...]] = {}  # interns the tuples of `_types`
        self._aliases: dict[int, dict[str, str]] = {}  # by node, then by case-folded spelling
        self._abbreviations: dict[str, set[int]] = {}  # the nodes that each abbreviation stands for
        self._abbreviated_nodes: set[int] = set()
        self._predicates: dict[str, int] = {}
        self._edges: dict[int, int] = {}  # by the result of `_pack_key`
        self._counts, self._scores, self._sentences = array("q"), array("d"), array("q")
        document = DocumentAliases()
        for record in records:
            self._add_record(record, document)
        self._merge_abbreviations()

    def _add_record(self, record: Record, document: DocumentAliases) -> None:
        mentions, counted_edges, spool_offsets = MentionIndex(record), set(), dict[str, int]()
        document.add_row(record.source, record.labels, mentions)
        for label in record.labels:
            subject = self._add_node(label.subject, label.subject_type, document)
            if is_abbreviation(label):
                self._add_alias(subject, label.object)
                self._abbreviations.setdefault(get_node_key(label.object), set()).add(subject)
                continue
            object_ = self._add_node(label.object, label.object_type, document)
            key = _pack_key(self._predicates.setdefault(label.predicate, len(self._predicates)), subject, object_)
            if (edge := self._edges.setdefault(key, len(self._edges))) == len(self._counts):
                self._counts.append(0)
                self._scores.append(label.score)
                self._sentences.extend([-1] * MAX_SENTENCES)
            self._scores[edge] = max(self._scores[edge], label.score)
            if edge not in counted_edges:
                counted_edges.add(edge)
                self._counts[edge] += 1
                if self._sentences[(edge + 1) * MAX_SENTENCES - 1] < 0:
                    self._store_sentence(edge, mentions.find_source_sentence(label), spool_offsets)

    def _merge_abbreviations(self) -> None:
        """Merge the node of an abbreviation from other documents into its full name, if it has exactly one."""
        targets: dict[int, int] = {}
        for key in sorted(self._abbreviations.keys() & self._nodes.keys(), key=lambda key: (-len(key.encode()), key)):
            # A full name is longer than its abbreviation, so its own target is already known.
            target, *others = {targets.get(node, node) for node in self._abbreviations[key]}
            node, full_types = self._nodes[key], self._types[target] or ("",)
            is_compatible = all(any(are_types_compatible(x, y) for y in full_types) for x in self._types[node])
            if is_compatible and not others and target != node:
                targets[node] = target
                for name in self._names[node], *self._aliases.pop(node, {}).values():
                    self._add_alias(target, name)
                for type_ in self._types[node]:
                    self._add_type(target, type_)
        for old_key in [key for key in self._edges if not targets.keys().isdisjoint(_unpack_key(key)[1:])]:
            predicate, *nodes = _unpack_key(old_key)
            old_edge = self._edges.pop(old_key)
            edge = self._edges.setdefault(_pack_key(predicate, *(targets.get(x, x) for x in nodes)), old_edge)
            if edge != old_edge:
                self._counts[edge] += self._counts[old_edge]
                self._scores[edge] = max(self._scores[edge], self._scores[old_edge])
                for entry in self._get_sentence_entries(old_edge):
                    if (slot := self._find_free_slot(edge, entry % (1 << _CHECKSUM_BITS))) is not None:
                        self._sentences[slot] = entry
        self._abbreviated_nodes = {targets.get(x, x) for nodes in self._abbreviations.values() for x in nodes}

    def iter_nodes(self, min_count: int) -> Iterator[Node]:
        """Yield the nodes of the edges that occur in at least `min_count` rows."""
        return (self._get_node(node) for node, is_used in enumerate(self._mark_used_nodes(min_count)) if is_used)

    def iter_edges(self, min_count: int) -> Iterator[Edge]:
        predicates = list(self._predicates)
        for (predicate, subject, object_), edge in self._select_edges(min_count):
            triple = self._get_node(subject), predicates[predicate], self._get_node(object_)
            sentences = [self._read_sentence(entry >> _CHECKSUM_BITS) for entry in self._get_sentence_entries(edge)]
            yield Edge(*triple, self._counts[edge], self._scores[edge], sentences)

    def get_size(self, min_count: int) -> tuple[int, int]:
        return self._mark_used_nodes(min_count).count(1), sum(1 for _ in self._select_edges(min_count))

    def _select_edges(self, min_count: int) -> Iterator[tuple[tuple[int, int, int], int]]:
        return ((_unpack_key(key), edge) for key, edge in self._edges.items() if self._counts[edge] >= min_count)

    def _mark_used_nodes(self, min_count: int) -> bytearray:
        is_used = bytearray(len(self._names))
        for (_, subject, object_), _ in self._select_edges(min_count):
            is_used[subject] = is_used[object_] = 1
        for node in self._abbreviated_nodes if min_count <= 1 else ():  # their only triple may be the abbreviation
            is_used[node] = 1
        return is_used

    def _add_node(self, name: str, type_: str, document: DocumentAliases) -> int:
        full_name = document.resolve_name(name, type_)
        if (node := self._nodes.setdefault(key := get_node_key(full_name), len(self._nodes))) == len(self._names):
            spelling = normalize_entity(full_name)
            self._names.append(key if key == spelling else spelling)  # shares the string with `_nodes`
            self._types.append(())
        if name != self._names[node]:
            self._add_alias(node, name)
        self._add_type(node, type_)
        return node

    def _add_alias(self, node: int, name: str) -> None:
        if (folded := fold_case(name := normalize_entity(name))) != fold_case(self._names[node]):
            self._aliases.setdefault(node, {}).setdefault(folded, name)

    def _add_type(self, node: int, type_: str) -> None:
        if type_ and type_ not in self._types[node]:
            types = tuple(sorted((*self._types[node], type_)))
            self._types[node] = self._type_sets.setdefault(types, types)

    def _get_node(self, node: int) -> Node:
        return Node(f"n{node}", self._names[node], self._types[node], tuple(self._aliases.get(node, {}).values()))

    def _get_sentence_entries(self, edge: int) -> list[int]:
        return [entry for entry in self._sentences[edge * MAX_SENTENCES : (edge + 1) * MAX_SENTENCES] if entry >= 0]

    def _find_free_slot(self, edge: int, checksum: int) -> int | None:
        """Return the index in `_sentences` for a sentence of `edge`; None if it is a duplicate or the edge is full."""
        entries = self._get_sentence_entries(edge)
        is_duplicate = any(entry % (1 << _CHECKSUM_BITS) == checksum for entry in entries)
        return None if is_duplicate or len(entries) == MAX_SENTENCES else edge * MAX_SENTENCES + len(entries)

    def _store_sentence(self, edge: int, sentence: str, spool_offsets: dict[str, int]) -> None:
        content = sentence.encode("utf-8", "surrogatepass")
        checksum = zlib.crc32(content) % (1 << _CHECKSUM_BITS)
        if (slot := self._find_free_slot(edge, checksum)) is not None:
            if sentence not in spool_offsets:
                spool_offsets[sentence] = self._spool_size
                self._spool_size += self._spool.write(len(content).to_bytes(2) + content)
            self._sentences[slot] = spool_offsets[sentence] << _CHECKSUM_BITS | checksum

    def _read_sentence(self, offset: int) -> str:
        self._spool.seek(offset)
        return self._spool.read(int.from_bytes(self._spool.read(2))).decode("utf-8", "surrogatepass")


def _pack_key(predicate: int, subject: int, object_: int) -> int:
    return predicate << 64 | subject << 32 | object_


def _unpack_key(key: int) -> tuple[int, int, int]:
    return key >> 64, key >> 32 & 0xFFFFFFFF, key & 0xFFFFFFFF
