"""Label Studio's JSON: the reader of its exports, and the writers of tasks and a labelling config to import."""

import re
from collections.abc import Sequence
from html import escape
from typing import Any

from kg2019.errors import RowError, SourceLocation
from kg2019.io.sources import build_row, get_field
from kg2019.triples.data.formats.fields import parse_offset
from kg2019.triples.data.formats.standoff import Entity, build_relation, get_entity_label, slice_entity, split_triples
from kg2019.triples.types import Label, Schema

_URL = re.compile(r"(/data/|[a-z][a-z0-9-]*://)[^\s，。]+")


def parse_task(
    location: SourceLocation, task: dict[str, Any], annotations: list[Any], columns: Sequence[str]
) -> tuple[str, list[Label] | None]:
    """Return the text and the labels of the ground truth or else the last annotation; None if there is none."""
    annotations = [x for x in annotations if not (x.get("was_cancelled") or x.get("skipped"))]
    chosen: dict[str, Any] = max(
        reversed(annotations), key=lambda x: bool(x.get("ground_truth")), default={"result": []}
    )
    # A per-region TextArea or Choices result has the id of its region, so regions with labels are read last.
    regions = [result for result in chosen["result"] if "start" in result.get("value", {})]
    regions.sort(key=lambda region: "labels" in region["value"])
    text = _select_text(location, get_field(task, "data") or task, regions, columns)
    if not annotations:
        return text, None
    entities = {region["id"]: _parse_region(location, text, region["value"]) for region in regions}
    labels = []
    for relation in (result for result in chosen["result"] if result["type"] == "relation"):
        ids = relation["from_id"], relation["to_id"]
        for subject, object_ in {"left": [ids[::-1]], "bi": [ids, ids[::-1]]}.get(relation.get("direction"), [ids]):
            labels += [build_relation(location, entities, subject, x, object_) for x in relation.get("labels") or [""]]
    return text, labels


def _select_text(location: SourceLocation, data: dict[str, Any], regions: list[Any], columns: Sequence[str]) -> str:
    """`to_name` names a tag, which usually shows the data field of that name; the regions' strings confirm it."""
    strings = {name: value for name, value in data.items() if isinstance(value, str)}
    fields = [region.get("to_name") for region in regions[-1:]] + list(columns)
    candidates = [text for field in fields if field and (text := get_field(strings, field)) is not None]
    mentions = [name for region in regions if isinstance(name := region["value"].get("text"), str)]
    matches = (text for text in [*candidates, *strings.values()] if mentions and all(x in text for x in mentions))
    if (text := next(matches, None)) is None:
        texts = candidates or list(strings.values())
        text = texts[0] if candidates or len(texts) == 1 else build_row(location, data, columns).text
    if regions and _URL.fullmatch(text):
        raise RowError(
            location,
            f"the task's text is a path or URL, {text[:80]!r}, and not the text itself. Replace it with the content "
            "of that file.",
        )
    return text


def _parse_region(location: SourceLocation, text: str, value: dict[str, Any]) -> Entity:
    start, end = parse_offset(location, value["start"]), parse_offset(location, value["end"])
    name, type_ = value.get("text"), str((value.get("labels") or [""])[0])
    # Exports write each CR and LF of a region as a backslash and n.
    if isinstance(name, str) and name != re.sub("[\r\n]", r"\\n", text[start:end]):
        return Entity(name if name in text else name.replace("\\n", "\n"), type_, (start, end))
    return slice_entity(text, Entity(None, type_, (start, end)), start, end)


def convert_row(row: dict[str, Any]) -> dict[str, Any]:
    """Convert a predicted row to a task. Its score is that of its least confident triple."""
    entities, relations = split_triples(row["spo_list"])
    results: list[dict[str, Any]] = [
        {"id": f"e{index}", "type": "labels", "from_name": "label", "to_name": "text"}
        | {"value": {"start": start, "end": end, "text": name, "labels": [type_]}}
        for index, (name, type_, (start, end), _) in enumerate(entities)
    ]
    results += [
        {"type": "relation", "from_id": f"e{subject}", "to_id": f"e{object_}", "direction": "right", "labels": [name]}
        for subject, name, object_ in relations
    ]
    score = min((triple["score"] for triple in row["spo_list"]), default=1.0)
    return {
        "data": {name: value for name, value in row.items() if name != "spo_list"},
        "predictions": [{"model_version": "kg2019", "score": score, "result": results}],
    }


def render_config(schema: Schema) -> str:
    """Return the labelling config whose names match `convert_row`."""
    entity_labels = dict.fromkeys(get_entity_label(type_) for types in schema.values() for type_ in types)
    relations = "".join(f'    <Relation value="{escape(name)}"/>\n' for name in schema)
    labels = "".join(f'    <Label value="{escape(name)}"/>\n' for name in entity_labels)
    return (
        f"<View>\n  <Relations>\n{relations}  </Relations>\n"
        f'  <Labels name="label" toName="text">\n{labels}  </Labels>\n'
        '  <Text name="text" value="$text"/>\n</View>\n'
    )
