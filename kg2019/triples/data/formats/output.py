"""The table of output formats of `predict`."""

from collections.abc import Callable
from typing import Any

from kg2019.errors import UserError
from kg2019.inference.file_prediction import OutputFormat
from kg2019.io.serialization import encode_utf8
from kg2019.triples.data.formats import doccano, label_studio
from kg2019.triples.types import Schema

_SUBMISSION_FIELDS = "subject", "predicate", "object", "subject_type", "object_type"


def _convert_submission_row(row: dict[str, Any]) -> dict[str, Any]:
    triples = [{name: triple[name] for name in _SUBMISSION_FIELDS} for triple in row["spo_list"]]
    return {"text": row["text"], "spo_list": triples}


_FACTORIES: dict[str, Callable[[Schema], OutputFormat | None]] = {
    "jsonl": lambda _: None,
    "submission": lambda _: OutputFormat("submission", _convert_submission_row, zip_member="result.json"),
    "doccano": lambda _: OutputFormat("doccano", doccano.convert_row),
    "label-studio": lambda schema: OutputFormat(
        "label-studio",
        label_studio.convert_row,
        is_array=True,
        sidecars={".config.xml": encode_utf8(label_studio.render_config(schema))},
    ),
}
OUTPUT_FORMATS = tuple(_FACTORIES)


def get_output_format(name: str, schema: Schema) -> OutputFormat | None:
    """Return the format `name` for a model with `schema`; None for plain JSON Lines."""
    if name not in _FACTORIES:
        raise UserError(f"There is no format {name!r}. Choose from: {', '.join(OUTPUT_FORMATS)}.")
    return _FACTORIES[name](schema)
