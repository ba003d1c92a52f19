"""Graph output formats: Neo4j import files, GraphML and CSV."""

import csv
import io
import logging
import os
import re
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from html import escape
from pathlib import Path
from typing import Literal, NamedTuple, TextIO

from kg2019.errors import UserError
from kg2019.io.atomic import open_atomic
from kg2019.io.files import is_stream, refuse_overwriting_inputs
from kg2019.io.sources import Source, expand_sources, select_paths
from kg2019.text.entities import normalize_entity
from kg2019.triples.data.formats import read_records
from kg2019.triples.graph.builder import MAX_SENTENCES, Edge, KnowledgeGraph, Node
from kg2019.triples.types import Record
from kg2019.types import PathLike

log = logging.getLogger(__name__)

type GraphFormat = Literal["neo4j", "graphml", "csv"]

_SENTENCE_COLUMNS = [f"sentence_{index + 1}" for index in range(MAX_SENTENCES)]
_NEO4J_FILES = "nodes.csv", "relationships.csv"
_NOT_IN_XML = re.compile("[\0-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
_FORMULA = re.compile(r"\s*[=+\-@＝＋－＠]|[\t\r\n]")


class GraphSize(NamedTuple):
    nodes: int
    edges: int


def write_graph(
    predictions: Source, out: PathLike, format: GraphFormat, *, min_score: float = 0.0, min_count: int = 1
) -> GraphSize:
    """Merge triples into a graph and write it.

    Args:
        predictions: Predicted or labelled rows: a path, several paths, or mappings.
        out: The output directory for "neo4j"; otherwise the output file.
        format: "neo4j", "graphml" or "csv".
        min_score: Triples with a lower score are skipped.
        min_count: Edges that occur in fewer rows are skipped.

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

    # Spool next to the output: the system temporary directory is often memory-backed.
    parent = next(path for path in Path(out).absolute().parents if path.is_dir())
    with tempfile.TemporaryFile(dir=None if format != "neo4j" and is_stream(out) else parent, buffering=2048) as spool:
        graph = KnowledgeGraph(spool, _filter_labels(read_records(items), min_score))
        writers[format](graph.iter_nodes(min_count), graph.iter_edges(min_count), out)
        return GraphSize(*graph.get_size(min_count))


def _filter_labels(records: Iterable[Record], min_score: float) -> Iterator[Record]:
    invalid_count = 0
    for record in records:
        valid = [x for x in record.labels if not x.fault and all(map(normalize_entity, x[:3]))]
        invalid_count += len(record.labels) - len(valid)
        yield record._replace(labels=[label for label in valid if label.score >= min_score] if min_score else valid)
    if invalid_count:
        log.warning(
            "Skipped %d triples with an empty part or invalid offsets. `kg2019 check` lists them.", invalid_count
        )


def _join_items(items: Iterable[str]) -> str:
    """Join with Neo4j's array delimiter, which has no escape."""
    return ";".join(item.replace(";", "；") for item in items)


@contextmanager
def _open_text_output(path: PathLike, encoding: str = "utf-8") -> Iterator[TextIO]:
    with open_atomic(path) as stream:
        text = io.TextIOWrapper(stream, encoding, "backslashreplace", newline="")
        try:
            yield text
        finally:
            text.detach()


def _pad_sentences(sentences: list[str]) -> list[str]:
    return sentences + [""] * (MAX_SENTENCES - len(sentences))


def _write_neo4j(nodes: Iterable[Node], edges: Iterable[Edge], out: PathLike) -> None:
    """A semicolon separates the items of an array, so each sentence has a column of its own."""
    with (
        _open_text_output(Path(out, _NEO4J_FILES[0])) as node_file,
        _open_text_output(Path(out, _NEO4J_FILES[1])) as edge_file,
    ):
        write = csv.writer(node_file).writerow
        write(["id:ID", "name", "types:string[]", ":LABEL", "aliases:string[]"])
        for node in nodes:
            write([node.id, node.name, *map(_join_items, (node.types, ["Entity", *node.types], node.aliases))])
        write = csv.writer(edge_file).writerow
        write([":START_ID", ":END_ID", ":TYPE", "count:long", "score:double", *_SENTENCE_COLUMNS])
        for subject, predicate, object_, count, score, sentences in edges:
            write([subject.id, object_.id, predicate, count, score, *_pad_sentences(sentences)])


def _write_graphml(nodes: Iterable[Node], edges: Iterable[Edge], out: PathLike) -> None:
    keys = dict.fromkeys(("name", "types", "aliases"), ("node", "string")) | {"predicate": ("edge", "string")}
    keys |= {"count": ("edge", "long"), "score": ("edge", "double")} | dict.fromkeys(
        _SENTENCE_COLUMNS, ("edge", "string")
    )

    def format_data(names: Sequence[str], values: Sequence[object]) -> str:
        texts = (escape(_NOT_IN_XML.sub("\ufffd", str(value)), quote=False).replace("\r", "&#13;") for value in values)
        return "".join(f'<data key="{name}">{text}</data>' for name, text in zip(names, texts, strict=False) if text)

    with _open_text_output(out) as file:
        file.write('<?xml version="1.0" encoding="UTF-8"?>\n<graphml xmlns="http://graphml.graphdrawing.org/xmlns">\n')
        for name, (owner, type_) in keys.items():
            file.write(f'<key id="{name}" for="{owner}" attr.name="{name}" attr.type="{type_}"/>\n')
        file.write('<graph edgedefault="directed">\n')
        for node in nodes:
            values = format_data(
                ("name", "types", "aliases"), (node.name, _join_items(node.types), _join_items(node.aliases))
            )
            file.write(f'<node id="{node.id}">{values}</node>\n')
        for index, (subject, predicate, object_, count, score, sentences) in enumerate(edges):
            values = format_data(
                ("predicate", "count", "score", *_SENTENCE_COLUMNS), (predicate, count, score, *sentences)
            )
            file.write(f'<edge id="e{index}" source="{subject.id}" target="{object_.id}">{values}</edge>\n')
        file.write("</graph>\n</graphml>\n")


def _write_csv(nodes: Iterable[Node], edges: Iterable[Edge], out: PathLike) -> None:
    """Write one row per edge, then one per node without an edge, whose only triple became an alias."""
    written_ids: set[str] = set()

    def escape_formulas(cells: Iterable[str]) -> list[str]:
        """Prevent formula injection in spreadsheets."""
        return [f"'{cell}" if _FORMULA.match(cell) else cell for cell in cells]

    with _open_text_output(out, "utf-8-sig") as file:  # without a BOM, Excel reads it as GBK
        write = csv.writer(file).writerow
        columns = ["subject", "predicate", "object", "subject_types", "object_types", "count", "score"]
        write([*columns, *_SENTENCE_COLUMNS, "subject_aliases", "object_aliases"])
        for subject, predicate, object_, count, score, sentences in edges:
            names = subject.name, predicate, object_.name, _join_items(subject.types), _join_items(object_.types)
            aliases = _join_items(subject.aliases), _join_items(object_.aliases)
            write([*escape_formulas(names), count, score, *escape_formulas([*_pad_sentences(sentences), *aliases])])
            written_ids.update(node.id for node in (subject, object_) if node.aliases)
        for node in nodes:
            if node.aliases and node.id not in written_ids:
                cells = [node.name, "", "", _join_items(node.types), "", "", "", *_pad_sentences([])]
                write(escape_formulas([*cells, _join_items(node.aliases), ""]))
