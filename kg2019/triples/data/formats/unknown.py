"""The error message for a row in no supported format."""

from typing import Any

from kg2019.triples.data.formats.fields import EXAMPLE_ROW

_MAX_FIELDS_SHOWN = 15
# Fields that identify a format from which the triples cannot be recovered.
_UNSUPPORTED_FORMATS = {
    ("annotator", "annotation_id"): "a Label Studio JSON-MIN or CSV export, which holds no relations. Export as JSON.",
    ("prompt", "result_list"): "a UIE prompt row, which is derived from a doccano export. Give that export instead.",
    ("instruction", "output"): "an instruction-tuning row. Give the labelled rows that it was derived from.",
    ("label", "Comments"): "a doccano export with no relations. Enable relation labelling in the project.",
}


def describe_unknown_format(row: dict[Any, Any]) -> str:
    for names, message in _UNSUPPORTED_FORMATS.items():
        if all(name in row for name in names):
            return f"this is {message}"
    if len(row) == 1 and isinstance(next(iter(row.values())), str):
        return (
            f'a text with no list under "spo_list". Write labelled rows like {EXAMPLE_ROW}, or as a table with the '
            "header text, subject, predicate, object. Remove any comment or code fence around the data."
        )
    children = [value[0] if isinstance(value, list) and value else value for value in row.values()]
    nested_names = [name for child in children if isinstance(child, dict) for name in child]
    found = [str(name)[:40] for name in dict.fromkeys([*row, *nested_names])][:_MAX_FIELDS_SHOWN]
    return (
        f'no list under "spo_list", and no labels in another format. Fields found: {", ".join(found)}. '
        f"Rename the fields to text, subject, predicate and object, or write labelled rows like {EXAMPLE_ROW}."
    )
