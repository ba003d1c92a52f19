"""Detects the format of each labelled row and parses it."""

import logging
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from kg2019.errors import RowError, SourceLocation
from kg2019.io.sources import TEXT_COLUMNS, Source, build_row, expand_sources, get_field, raise_row_errors, scan_values
from kg2019.triples.data.formats import brat, doccano, label_studio, tokens
from kg2019.triples.data.formats.fields import Fields, is_no_relation, normalize_name, parse_triple, resolve_fields
from kg2019.triples.data.formats.headerless import name_columns
from kg2019.triples.data.formats.unknown import describe_unknown_format
from kg2019.triples.types import Label, Record
from kg2019.types import Span

log = logging.getLogger(__name__)
_TEXT_COLUMNS = *TEXT_COLUMNS, "sent", "sentText"
_TOTAL_ROW_NAMES = "total", "合计", "总计"  # a spreadsheet's last row is not a negative
_TRIPLE_FIELDS = frozenset(("subject", "predicate", "object"))

type ParsedRow = tuple[str, list[Label] | None, bool]  # text, labels (None if unannotated), Record.is_single_triple


def read_records(source: Source, needs_labels: bool = True, column: str | None = None) -> Iterator[Record]:
    """Yield the labelled rows of `source`, without their no-relation labels.

    With `needs_labels`, a row in no labelled format is an error, and an unannotated row is skipped: it is not a
    negative. Otherwise both are yielded with no labels. `column` names the text field.
    """
    skipped_counts = Counter[str]()
    for location, origin, (text, labels, is_single_triple) in _parse_source(source, needs_labels, column):
        if labels is None and needs_labels:
            skipped_counts[str(Path(location.file).parent) if location.file.endswith(".ann") else location.file] += 1
        else:
            labels = [label for label in labels or () if not is_no_relation(label.predicate)]
            yield Record(location, text, labels, is_single_triple, origin if isinstance(origin, str) else "")
    for name, count in skipped_counts.items():
        message = "%s: skipped %d unannotated rows. If they state no triple, give them to `train` as --negatives."
        log.warning(message, name or "The data", count)


def _parse_source(
    source: Source, needs_labels: bool, column: str | None
) -> Iterator[tuple[SourceLocation, Any, ParsedRow]]:
    """Yield each row with its location and the value of its `source` field."""
    columns, brat_paths = (column,) if column else _TEXT_COLUMNS, set()
    for item_number, item in enumerate(expand_sources(source), 1):
        if isinstance(item, Mapping):
            location = SourceLocation("", item_number)
            yield location, item.get("source"), _parse_row(location, dict(item), columns, needs_labels)
        elif path := brat.find_annotation_file(item):
            if path not in brat_paths:
                brat_paths.add(path)
                yield SourceLocation(str(path)), None, (*brat.read_document(path), False)
        elif Path(item).name not in brat.CONFIG_FILES:
            entries = raise_row_errors(scan_values(item, columns, bool(column), is_labelled=needs_labels))
            for location, row in name_columns(entries):
                parsed = _parse_row(location, row, columns, needs_labels)
                yield location, row.get("source"), parsed


def _parse_row(location: SourceLocation, row: Any, columns: Sequence[str], needs_labels: bool) -> ParsedRow:
    fields = resolve_fields(row) if isinstance(row, dict) else {}
    try:
        if isinstance(triples := fields.get("spo_list"), list | tuple):  # first: `predict` keeps its input's fields
            return build_row(location, row, columns).text, _parse_triples(location, triples), False
        if isinstance(row, dict) and (parsed := _parse_other_formats(location, row, fields, columns)):
            return parsed
    except (KeyError, TypeError, AttributeError) as error:
        problem = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise RowError(location, f"an annotation is malformed ({problem}). Export the file again.") from None
    if needs_labels and isinstance(row, dict):
        raise RowError(location, describe_unknown_format(row))
    return build_row(location, row, columns).text, None, False


def _parse_other_formats(
    location: SourceLocation, row: dict[str, Any], fields: Fields, columns: Sequence[str]
) -> ParsedRow | None:
    # A task with predictions and no annotations field is a file to import, such as `predict` writes.
    annotations = fields.get("annotations", row.get("predictions") if "data" in row else None)
    if isinstance(annotations, list):
        return *label_studio.parse_task(location, row, annotations, columns), False
    if isinstance(fields.get("triples"), list | tuple):
        return _parse_triple_list(location, row, fields, columns)
    if not fields.keys() >= _TRIPLE_FIELDS:
        return None
    text, token_spans = _get_text(location, row, fields, columns)
    labels = [label for label in parse_triple(location, row) if "".join(label[:3]).strip()]
    if not labels and normalize_name(text[:10]) in _TOTAL_ROW_NAMES:
        return text, None, True
    return text, [tokens.convert_label(label, text, token_spans) for label in labels], True


def _parse_triple_list(
    location: SourceLocation, row: dict[str, Any], fields: Fields, columns: Sequence[str]
) -> ParsedRow | None:
    triples, entities = fields["triples"], fields.get("entities")
    first_triple = triples[0] if triples and isinstance(triples[0], dict) else {}
    if entities and tokens.is_spert_relation(first_triple):
        text, spans = tokens.join_tokens(fields.get("tokens") or list(build_row(location, row, columns).text))
        return text, tokens.parse_spert_labels(location, text, spans, entities, triples), False
    text, token_spans = _get_text(location, row, fields, columns)
    if entities is not None and "fromid" in map(normalize_name, first_triple):
        return text, doccano.parse_labels(location, text, entities, triples), False
    if entities == triples == [] and "relations" in map(normalize_name, row) and "tokens" not in fields:
        return text, None, False  # doccano exports unannotated rows too
    if first_triple and not resolve_fields(first_triple).keys() >= _TRIPLE_FIELDS:
        return None
    labels = _add_entity_types(_parse_triples(location, triples), entities)
    return text, [tokens.convert_label(label, text, token_spans) for label in labels], False


def _get_text(
    location: SourceLocation, row: dict[str, Any], fields: Fields, columns: Sequence[str]
) -> tuple[str, list[Span]]:
    """Return the text and, if the row has tokens in place of a text, their spans."""
    if isinstance(fields.get("tokens"), list) and all(get_field(row, column) is None for column in columns):
        return tokens.join_tokens(fields["tokens"])
    return build_row(location, row, columns).text, []


def _parse_triples(location: SourceLocation, triples: Sequence[Any]) -> list[Label]:
    return [label for triple in triples for label in parse_triple(location, triple)]


def _add_entity_types(labels: list[Label], entities: Any) -> list[Label]:
    """TPLinker stores the types in a separate entity list."""
    if not isinstance(entities, list):
        return labels
    entity_fields = (resolve_fields(entity) for entity in entities if isinstance(entity, dict))
    types = {x["name"]: str(x["type"]) for x in entity_fields if "name" in x and x.get("type", "DEFAULT") != "DEFAULT"}
    return [
        x._replace(
            subject_type=x.subject_type or types.get(x.subject, ""),
            object_type=x.object_type or types.get(x.object, ""),
        )
        for x in labels
    ]
