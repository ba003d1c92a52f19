"""The output formats of `predict`."""

import logging
from typing import Any

from kg2019.errors import UserError
from kg2019.inference.file_prediction import OutputFormat
from kg2019.io.serialization import encode_utf8
from kg2019.triples.data.formats import doccano, label_studio
from kg2019.triples.types import Schema

log = logging.getLogger(__name__)
OUTPUT_FORMATS = "jsonl", "submission", "doccano", "label-studio"
_MIN_ANNOTATED_FRACTION = 0.05
_SUBMISSION_FIELDS = "subject", "predicate", "object", "subject_type", "object_type"


def _convert_submission_row(row: dict[str, Any]) -> dict[str, Any]:
    triples = [{name: triple[name] for name in _SUBMISSION_FIELDS} for triple in row["spo_list"]]
    return {"text": row["text"], "spo_list": triples}


def _add_coverage_warning(output_format: OutputFormat, schema: Schema) -> OutputFormat:
    """Warn after pre-annotation if almost no row has a triple, as happens with a schema that the model lacks."""
    row_count = annotated_count = 0

    def convert_row(row: dict[str, Any]) -> dict[str, Any]:
        nonlocal row_count, annotated_count
        row_count, annotated_count = row_count + 1, annotated_count + bool(row["spo_list"])
        return (output_format.convert_row or dict)(row)

    def log_warning() -> None:
        if annotated_count < _MIN_ANNOTATED_FRACTION * row_count:
            message = (
                "Pre-annotation found triples in %d of %d rows. The model knows only its %d predicates, such as %s. "
                "For another schema, label the first rows without it, train on them, and pass that model as --model."
            )
            log.warning(message, annotated_count, row_count, len(schema), "、".join(list(schema)[:3]))

    return output_format._replace(convert_row=convert_row, on_finish=log_warning)


def get_output_format(name: str, schema: Schema) -> OutputFormat:
    """Return the format `name` for a model with `schema`."""
    match name:
        case "jsonl":
            return OutputFormat()
        case "submission":
            return OutputFormat(name, _convert_submission_row, zip_member="result.json")
        case "doccano":
            return _add_coverage_warning(OutputFormat(name, doccano.convert_row), schema)
        case "label-studio":
            sidecars = {".config.xml": encode_utf8(label_studio.render_config(schema))}
            output_format = OutputFormat(name, label_studio.convert_row, is_array=True, sidecars=sidecars)
            return _add_coverage_warning(output_format, schema)
    raise UserError(f"There is no format {name!r}. Choose from: {', '.join(OUTPUT_FORMATS)}.")
