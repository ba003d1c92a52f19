"""Renders the page, and the results that its script inserts."""

import csv
import io
import secrets
from collections.abc import Sequence

from jinja2 import Environment, PackageLoader

from kg2019.inference.predictor import Prediction
from kg2019.server.requests import MAX_BODY_BYTES
from kg2019.triples import diagram, rendering
from kg2019.triples.graph.writers import escape_formulas
from kg2019.triples.types import Schema, Triple

_CSV_COLUMNS = "subject", "predicate", "object", "subject_type", "object_type", "score"
_TEMPLATES = Environment(loader=PackageLoader("kg2019.server", ""), autoescape=True)


def render_page(schema: Schema) -> tuple[str, str]:
    """Return the page and its content security policy."""
    nonce = secrets.token_urlsafe()
    html = _TEMPLATES.get_template("page.html").render(schema=schema, nonce=nonce, max_bytes=MAX_BODY_BYTES)
    return html, f"default-src 'none'; style-src 'unsafe-inline'; script-src 'nonce-{nonce}'; connect-src 'self'"


def render_results(rows: Sequence[Prediction]) -> dict[str, str]:
    """Return the output rows of an extractor as "html" and "csv"."""
    entries = [(index, Triple(**fields)) for index, row in enumerate(rows) for fields in row["spo_list"]]
    html = _TEMPLATES.get_template("results.html").render(
        rows=rows, entries=entries, diagram=diagram, rendering=rendering
    )
    writer = csv.writer(table := io.StringIO())
    writer.writerow([*_CSV_COLUMNS, "source"])
    for index, triple in entries:
        writer.writerow(escape_formulas([*map(vars(triple).get, _CSV_COLUMNS), str(rows[index].get("source", ""))]))
    return {"html": html, "csv": table.getvalue()}
