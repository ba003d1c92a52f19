"""HTML rendering of triples and of the entity spans in their text."""

from collections.abc import Iterable
from html import escape
from itertools import pairwise

from kg2019.triples.diagram import MAX_DIAGRAM_TRIPLES, ROLE_COLORS, render_graph
from kg2019.triples.types import Triple
from kg2019.types import Span


class Extraction(list[Triple]):
    """The triples of one text. A notebook displays it as `text` with highlighted entities, and a graph."""

    def __init__(self, triples: Iterable[Triple] = (), text: str = "") -> None:
        super().__init__(triples)
        self.text = text

    def _repr_html_(self) -> str:
        highlighted = highlight_spans(self.text, [x.subject_span for x in self], [x.object_span for x in self])
        relations = "".join(
            f"<li>{render_relation(x.subject, x.predicate, x.object)} <small>{x.score:.2f}</small></li>" for x in self
        )
        # These classes stop MathJax from typesetting text between two `$` characters.
        opening_tag = '<div class="tex2jax_ignore mathjax_ignore" style="line-height:2">'
        graph = f'<div style="overflow-x:auto">{render_graph(self)}</div>' if self else ""
        if len(self) > MAX_DIAGRAM_TRIPLES:
            graph += f"<small>The graph shows the first {MAX_DIAGRAM_TRIPLES} of {len(self):,} triples.</small>"
        return f'{opening_tag}<p style="white-space:pre-wrap">{highlighted}</p>{graph}<ul>{relations}</ul></div>'


def render_relation(subject: str, predicate: str, object_: str) -> str:
    return f"{_render_mark(subject, 'subject')} ─{escape(predicate)}→ {_render_mark(object_, 'object')}"


def assign_roles(text: str, subjects: list[Span], objects: list[Span]) -> list[str]:
    """Return "subject", "object" or "" per character. Objects take precedence, as they can be nested in subjects."""
    roles = [""] * len(text)
    for role, spans in ("subject", subjects), ("object", objects):
        for start, end in spans:
            roles[start:end] = [role] * (end - start)
    return roles


def highlight_spans(text: str, subjects: list[Span], objects: list[Span], *, id_prefix: str = "") -> str:
    """Return `text` as escaped HTML, with the spans marked. With `id_prefix`, a mark's id ends in its offset."""
    roles = assign_roles(text, subjects, objects)
    changes = (index for index in range(1, len(text)) if roles[index] != roles[index - 1])
    boundaries = sorted({0, len(text), *changes, *(start for start, _ in objects)})
    return "".join(_render_mark(text[a:b], roles[a], id_prefix and f"{id_prefix}{a}") for a, b in pairwise(boundaries))


def _render_mark(text: str, role: str, element_id: str = "") -> str:
    if not role:
        return escape(text)
    style = f"background:{ROLE_COLORS[role]};color:#111;padding:2px;border-radius:3px"
    return f'<mark {element_id and f"id={element_id} "}style="{style}">{escape(text)}</mark>'
