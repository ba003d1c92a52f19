"""doccano's JSONL for relation projects: the reader of its exports, and the writer of files to import."""

import zlib
from typing import Any

from kg2019.errors import SourceLocation
from kg2019.text.entities import normalize_newlines
from kg2019.triples.data.formats.fields import normalize_name, parse_offset, resolve_fields
from kg2019.triples.data.formats.standoff import UTF16_LF, Entity, build_relation, resolve_offsets, split_triples
from kg2019.triples.types import Label


def parse_labels(location: SourceLocation, text: str, entities: list[Any], relations: list[Any]) -> list[Label]:
    entities_by_id = {}
    for entity in entities:
        fields = resolve_fields(entity)
        span = parse_offset(location, fields["span"]), parse_offset(location, fields["end"])
        name = None if fields.get("name") is None else str(fields["name"])
        entities_by_id[_normalize_keys(entity)["id"]] = Entity(name, str(fields.get("type") or ""), span)
    resolved = resolve_offsets(text, entities_by_id)
    return [
        build_relation(location, resolved, x["fromid"], x["type"], x["toid"]) for x in map(_normalize_keys, relations)
    ]


def _normalize_keys(mapping: dict[str, Any]) -> dict[str, Any]:
    return {normalize_name(key): value for key, value in mapping.items()}


def convert_row(row: dict[str, Any]) -> dict[str, Any]:
    """Convert a predicted row. Line endings become LF, because the length of CRLF depends on a project setting.

    Every row has the same keys, because doccano's importer turns a missing one into NaN and fails.
    """
    entities, relations = split_triples(row["spo_list"])
    offsets = UTF16_LF.get_offsets(row["text"]) if entities else []
    # Some doccano versions look entity ids up across all rows of an import batch.
    first_id = zlib.crc32(row["text"].encode("utf-8", "surrogatepass")) << 16
    return {
        "text": normalize_newlines(row["text"]),
        "source": str(row.get("source", "")),
        "metadata": {name: value for name, value in row.items() if name not in ("text", "source", "spo_list")},
        "entities": [
            {"id": id_, "start_offset": offsets[x.span[0]], "end_offset": offsets[x.span[1]], "label": x.type}
            for id_, x in enumerate(entities, first_id)
        ],
        "relations": [
            {"from_id": first_id + subject, "to_id": first_id + object_, "type": predicate}
            for subject, predicate, object_ in relations
        ],
    }
