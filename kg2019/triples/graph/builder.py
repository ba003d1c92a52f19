"""Merges triples into a graph, in a temporary SQLite database. The graph is the same for any order of the rows."""

import re
import sqlite3
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from itertools import groupby
from operator import itemgetter
from typing import NamedTuple

from kg2019.text.entities import normalize_entity
from kg2019.text.normalization import fold_case
from kg2019.triples.graph.aliases import TITLE_TYPE, AliasIndex, Document, get_node_key, is_abbreviation
from kg2019.triples.graph.conflicts import are_contradictory
from kg2019.triples.graph.mentions import MentionIndex
from kg2019.triples.types import Record

MAX_SENTENCES, MAX_SOURCES = 5, 100  # per edge
_DOCUMENT_SOURCE = re.compile(
    r"(.+):(?:page|paragraph) \d+|(.+\.(?:docx|pdf|html?|md|markdown|te?xt)(?:\.gz)?):[^:]*", re.I
)
_TITLE = re.compile("《([^《》]+)》")
_SURROGATE = re.compile("[\ud800-\udfff]")

# A statement is one triple of one row. That of an abbreviation has no predicate, and only adds a name to its subject.
_CREATE_TABLES = """
CREATE TABLE statements (
    document, subject_key, subject_type, subject_name, object_key, object_type, object_name,
    predicate, score, sentence, source
);
CREATE TABLE nodes (key PRIMARY KEY, id, name, types, aliases) WITHOUT ROWID;
"""
_SUBJECT, _OBJECT = (f"resolve_key(document, {role}_key, {role}_type)" for role in ("subject", "object"))
_SELECT_SELF_LOOPS = f"""
SELECT document, subject_key, object_key FROM statements WHERE subject_key != object_key AND {_SUBJECT} = {_OBJECT}
"""
_RESOLVE_KEYS = f"""
UPDATE statements SET subject_key = {_SUBJECT}, object_key = {_OBJECT}
WHERE subject_key != {_SUBJECT} OR object_key != {_OBJECT}
"""
_CREATE_EDGES = """
CREATE TABLE edges AS SELECT subject_key, object_key FROM statements
GROUP BY subject_key, predicate, object_key HAVING count(DISTINCT document) >= ?
"""
_SELECT_NAMES = """
SELECT key, name, type, count(*) FROM (
    SELECT subject_key AS key, subject_name AS name, subject_type AS type FROM statements
    UNION ALL SELECT object_key, object_name, object_type FROM statements
) GROUP BY key, name, type HAVING key IN (SELECT subject_key FROM edges UNION SELECT object_key FROM edges)
ORDER BY key, name, type
"""
_SELECT_STATEMENTS = """
SELECT subject_key, predicate, object_key, document, score, sentence, source,
    s.id, s.name, s.types, s.aliases, o.id, o.name, o.types, o.aliases
FROM statements JOIN nodes s ON s.key = subject_key JOIN nodes o ON o.key = object_key WHERE predicate != ''
ORDER BY subject_key, predicate, object_key, score DESC, sentence, source
"""


class Node(NamedTuple):
    id: str
    name: str
    types: str  # a list, as `join_items` writes it
    aliases: str  # likewise


class Edge(NamedTuple):
    subject: Node
    predicate: str
    object: Node
    document_count: int
    score: float
    sentences: list[str]  # by decreasing score
    sources: list[str]  # likewise
    has_conflict: bool = False


def join_items(items: Iterable[str]) -> str:
    """Join with Neo4j's array delimiter, which has no escape."""
    return ";".join(item.replace(";", "；") for item in items)


class KnowledgeGraph:
    """The edges that at least `min_count` documents state, and their nodes. `database` must be empty."""

    def __init__(self, database: sqlite3.Connection, records: Iterable[Record], min_count: int) -> None:
        self._database, self._min_count, self._aliases = database, min_count, AliasIndex()
        database.executescript(_CREATE_TABLES)
        for index, record in enumerate(records):
            match = _DOCUMENT_SOURCE.fullmatch(record.source)
            self._add_record(_SURROGATE.sub("\ufffd", match[1] or match[2]) if match else index, record)
        database.create_function("resolve_key", 3, self._aliases.resolve_key)
        # A triple that relates a short form to its full name shows that they are two entities.
        self_loops = database.execute(_SELECT_SELF_LOOPS).fetchall()
        self._aliases.mark_ambiguous((document, key) for document, *keys in self_loops for key in keys)
        database.execute(_RESOLVE_KEYS)
        database.execute(_CREATE_EDGES, [min_count])
        groups = enumerate(groupby(database.execute(_SELECT_NAMES), itemgetter(0)))
        nodes = ((key, *_create_node(f"n{index}", key, list(rows))) for index, (key, rows) in groups)
        self.node_count = database.executemany("INSERT INTO nodes VALUES (?, ?, ?, ?, ?)", nodes).rowcount

    def iter_nodes(self) -> Iterator[Node]:
        return map(Node._make, self._database.execute("SELECT id, name, types, aliases FROM nodes ORDER BY key"))

    def iter_edge_groups(self, single_valued: Collection[str]) -> Iterator[list[Edge]]:
        """Yield the edges of each subject and predicate. Only a predicate in `single_valued` can have a conflict."""
        for (_, predicate), group in groupby(self._database.execute(_SELECT_STATEMENTS), itemgetter(0, 1)):
            edges = {}
            for object_key, statements in groupby(group, itemgetter(2)):
                rows = list(statements)
                documents, scores, sentences, sources = zip(*[row[3:7] for row in rows], strict=True)
                if (document_count := len(set(documents))) >= self._min_count:
                    triple = Node._make(rows[0][7:11]), predicate, Node._make(rows[0][11:])
                    evidence = _take_distinct(sentences, MAX_SENTENCES), _take_distinct(sources, MAX_SOURCES)
                    edges[object_key] = Edge(*triple, document_count, scores[0], *evidence)
            if predicate in single_valued and len(edges) > 1:
                for key, edge in edges.items():
                    edges[key] = edge._replace(has_conflict=any(are_contradictory(key, other) for other in edges))
            yield list(edges.values())

    def _add_record(self, document: Document, record: Record) -> None:
        mentions, titles = MentionIndex(record), set(_TITLE.findall(record.text))
        source = record.source or (f"{record.location.file}:{record.location.line}" if record.location.file else "")
        self._aliases.add_text(document, record.text)

        def add_entity(name: str, type_: str) -> tuple[str, str, str]:
            key, name = get_node_key(name), normalize_entity(name)
            type_ = type_ or (TITLE_TYPE if name in titles else "")
            self._aliases.add_entity(document, key, type_)
            return key, type_, name

        for label in record.labels:
            subject = add_entity(label.subject, label.subject_type)
            if is_abbreviation(label):
                self._aliases.add_abbreviation(get_node_key(label.object), (document, *subject[:2]))
                object_, predicate = (*subject[:2], normalize_entity(label.object)), ""
            else:
                object_, predicate = add_entity(label.object, label.object_type), label.predicate
            self._insert(document, *subject, *object_, predicate, label.score, mentions.find_evidence(label), source)

    def _insert(self, *values: str | float) -> None:
        try:
            self._database.execute("INSERT INTO statements VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)", values)
        except UnicodeEncodeError:  # SQLite cannot store a lone surrogate
            self._insert(*(_SURROGATE.sub("\ufffd", value) if isinstance(value, str) else value for value in values))


def _create_node(node_id: str, key: str, rows: list[tuple[str, str, str, int]]) -> Node:
    """Name the node by the most frequent spelling of its full name. On a tie, the normalized spelling wins."""
    types = join_items(sorted({type_ for _, _, type_, _ in rows} - {"", TITLE_TYPE}))
    if rows[0][1] == rows[-1][1]:  # the rows are sorted by name
        return Node(node_id, rows[0][1], types, "")
    counts, names_by_folded = Counter[str](), dict[str, str]()
    for _, name, _, count in rows:
        counts[name] += count
    for name in sorted(counts, key=lambda x: (get_node_key(x) != key, -counts[x], fold_case(x) != key)):
        names_by_folded.setdefault(fold_case(name), name)
    name, *aliases = names_by_folded.values()
    return Node(node_id, name, types, join_items(aliases))


def _take_distinct(items: Iterable[str], limit: int) -> list[str]:
    return list(dict.fromkeys(items))[:limit]
