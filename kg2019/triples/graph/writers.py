"""Graph output formats: Neo4j import files, GraphML and CSV."""

import csv
import io
import logging
import os
import re
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from html import escape
from pathlib import Path
from typing import Literal, NamedTuple, TextIO

from kg2019.errors import UserError
from kg2019.io.atomic import open_atomic
from kg2019.io.files import refuse_overwriting_inputs
from kg2019.io.sources import Source, expand_sources, select_paths
from kg2019.text.entities import normalize_entity
from kg2019.triples.data.formats import read_records
from kg2019.triples.graph.builder import MAX_SENTENCES, Edge, KnowledgeGraph, Node, join_items
from kg2019.triples.graph.conflicts import SINGLE_VALUED_PREDICATES
from kg2019.triples.types import Record
from kg2019.types import PathLike

log = logging.getLogger(__name__)

type GraphFormat = Literal["neo4j", "graphml", "csv"]

_SENTENCE_COLUMNS = [f"sentence_{index + 1}" for index in range(MAX_SENTENCES)]
_EDGE_ATTRIBUTES = {  # name -> type, in both Neo4j and GraphML
    "count": "long",
    "score": "double",
    **dict.fromkeys(_SENTENCE_COLUMNS, "string"),
    "sources": "string",
    "conflict": "boolean",
}
_MAX_CONFLICTS_LOGGED = 10
_NEO4J_FILES = "nodes.csv", "relationships.csv"
_NOT_IN_XML = re.compile("[\0-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
_FORMULA = re.compile(r"\s*[=+\-@＝＋－＠]|[\t\r\n]")


class GraphSize(NamedTuple):
    nodes: int
    edges: int


def write_graph(
    predictions: Source,
    out: PathLike,
    format: GraphFormat,
    *,
    min_score: float = 0.0,
    min_count: int = 1,
    single_valued: Iterable[str] = (),
) -> GraphSize:
    """Merge triples into a graph and write it.

    Args:
        predictions: Predicted or labelled rows: a path, several paths, or mappings.
        out: The output directory for "neo4j"; otherwise the output file.
        format: "neo4j", "graphml" or "csv".
        min_score: Triples with a lower score are skipped.
        min_count: Edges that occur in fewer documents are skipped.
        single_valued: Predicates, besides SKE's, for which two values of one subject are reported as a conflict.

    Returns:
        The numbers of nodes and edges written.
    """
    writers = {"neo4j": _write_neo4j, "graphml": _write_graphml, "csv": _write_csv}
    if format not in writers:
        raise UserError(f"There is no graph format {format!r}. Choose from: {', '.join(writers)}.")
    if not 0 <= min_score <= 1:
        raise UserError(f"min_score (--min-score) must be in [0, 1]; got {min_score!r}.")
    if os.path.isfile(out) if format == "neo4j" else os.path.isdir(out):
        raise UserError(f"{out} has the wrong type: --out is a directory for neo4j, and otherwise a file.")
    items = expand_sources(predictions, out)
    files = select_paths(items)
    for name in _NEO4J_FILES:
        refuse_overwriting_inputs(Path(out, name), files)
    predicates = SINGLE_VALUED_PREDICATES.union([single_valued] if isinstance(single_valued, str) else single_valued)
    edge_count, conflicts = 0, list[str]()

    def iter_edges() -> Iterator[Edge]:
        nonlocal edge_count
        for edges in graph.iter_edge_groups(predicates):
            if conflicting := [edge for edge in edges if edge.has_conflict]:
                values = ", ".join(f"{x.object.name!r} ({x.sources[0] or 'no source'})" for x in conflicting[:3])
                conflicts.append(f"\n  {edges[0].subject.name!r}, {edges[0].predicate}: {values}")
            edge_count += len(edges)
            yield from edges

    try:
        with closing(sqlite3.connect("")) as database:  # "" is a temporary file
            graph = KnowledgeGraph(database, _filter_labels(read_records(items), min_score), min_count)
            writers[format](graph.iter_nodes(), iter_edges(), out)
    except sqlite3.OperationalError as error:
        raise UserError(f"The temporary database failed: {error}. Set TMPDIR to a directory with free space.") from None
    if conflicts:
        message = "Facts with conflicting values: %d. Their edges have conflict=true.%s"
        log.warning(message, len(conflicts), "".join(conflicts[:_MAX_CONFLICTS_LOGGED]))
    return GraphSize(graph.node_count, edge_count)


def _filter_labels(records: Iterable[Record], min_score: float) -> Iterator[Record]:
    invalid_count = 0
    for record in records:
        valid = [x for x in record.labels if not x.offset_error and all(map(normalize_entity, x[:3]))]
        invalid_count += len(record.labels) - len(valid)
        yield record._replace(labels=[label for label in valid if label.score >= min_score] if min_score else valid)
    if invalid_count:
        log.warning(
            "Skipped %d triples with an empty part or invalid offsets. `kg2019 check` lists them.", invalid_count
        )


def escape_formulas(cells: Iterable[object]) -> list[object]:
    """Prevent formula injection in spreadsheets."""
    return [f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) else cell for cell in cells]


@contextmanager
def _open_text_output(path: PathLike, encoding: str = "utf-8") -> Iterator[TextIO]:
    with open_atomic(path) as stream:
        text = io.TextIOWrapper(stream, encoding, "backslashreplace", newline="")
        try:
            yield text
        finally:
            text.detach()


def _list_attributes(edge: Edge) -> list[object]:
    """Return the values of `_EDGE_ATTRIBUTES`. A sentence can contain a semicolon, so each has its own column."""
    sentences = edge.sentences + [""] * (MAX_SENTENCES - len(edge.sentences))
    sources = join_items(filter(None, edge.sources))
    return [edge.document_count, edge.score, *sentences, sources, "true" if edge.has_conflict else "false"]


def _write_neo4j(nodes: Iterable[Node], edges: Iterable[Edge], out: PathLike) -> None:
    with (
        _open_text_output(Path(out, _NEO4J_FILES[0])) as node_file,
        _open_text_output(Path(out, _NEO4J_FILES[1])) as edge_file,
    ):
        writer = csv.writer(node_file)
        writer.writerow(["id:ID", "name", "types:string[]", ":LABEL", "aliases:string[]"])
        writer.writerows([x.id, x.name, x.types, f"Entity;{x.types}".rstrip(";"), x.aliases] for x in nodes)
        writer, types = csv.writer(edge_file), _EDGE_ATTRIBUTES | {"sources": "string[]"}
        writer.writerow([":START_ID", ":END_ID", ":TYPE", *(f"{x}:{types[x]}".removesuffix(":string") for x in types)])
        writer.writerows([edge.subject.id, edge.object.id, edge.predicate, *_list_attributes(edge)] for edge in edges)


def _write_graphml(nodes: Iterable[Node], edges: Iterable[Edge], out: PathLike) -> None:
    keys = {"node": dict.fromkeys(Node._fields[1:], "string"), "edge": {"predicate": "string"} | _EDGE_ATTRIBUTES}

    def format_data(owner: str, values: Iterable[object]) -> str:
        texts = (escape(_NOT_IN_XML.sub("\ufffd", str(value)), quote=False).replace("\r", "&#13;") for value in values)
        return "".join(f'<data key="{key}">{text}</data>' for key, text in zip(keys[owner], texts, strict=True) if text)

    with _open_text_output(out) as file:
        file.write('<?xml version="1.0" encoding="UTF-8"?>\n<graphml xmlns="http://graphml.graphdrawing.org/xmlns">\n')
        for owner, types in keys.items():
            file.writelines(f'<key id="{x}" for="{owner}" attr.name="{x}" attr.type="{types[x]}"/>\n' for x in types)
        file.write('<graph edgedefault="directed">\n')
        file.writelines(f'<node id="{node.id}">{format_data("node", node[1:])}</node>\n' for node in nodes)
        for index, edge in enumerate(edges):
            data = format_data("edge", [edge.predicate, *_list_attributes(edge)])
            file.write(f'<edge id="e{index}" source="{edge.subject.id}" target="{edge.object.id}">{data}</edge>\n')
        file.write("</graph>\n</graphml>\n")


def _write_csv(nodes: Iterable[Node], edges: Iterable[Edge], out: PathLike) -> None:
    """Write one row per edge, then one per node without an edge, whose only triple became an alias."""
    columns = ["subject", "predicate", "object", "subject_types", "object_types", *_EDGE_ATTRIBUTES]
    columns[-2:-2] = "subject_aliases", "object_aliases"
    written_ids: set[str] = set()
    with _open_text_output(out, "utf-8-sig") as file:  # without a BOM, Excel reads it as GBK
        (writer := csv.writer(file)).writerow(columns)
        for edge in edges:
            subject, predicate, object_ = edge[:3]
            cells = [subject.name, predicate, object_.name, subject.types, object_.types, *_list_attributes(edge)]
            cells[-2:-2] = subject.aliases, object_.aliases
            writer.writerow(escape_formulas(cells))
            written_ids.update(node.id for node in (subject, object_) if node.aliases)
        for node in nodes:
            if node.aliases and node.id not in written_ids:
                row = {"subject": node.name, "subject_types": node.types, "subject_aliases": node.aliases}
                writer.writerow(escape_formulas(map(row.get, columns)))
