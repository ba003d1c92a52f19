"""SVG diagram of the graph of a text's triples, laid out as left-to-right trees."""

from collections.abc import Sequence
from html import escape

from kg2019.text.whitespace import measure_width
from kg2019.triples.types import Triple

ROLE_COLORS = {"subject": "#bfdcff", "object": "#ffe3a8"}
MAX_DIAGRAM_TRIPLES = 100
_FONT_SIZE, _ROW_HEIGHT, _NODE_HEIGHT, _MARGIN, _EDGE_BEND = 14, 38, 26, 8, 28
_MAX_LABEL_LENGTH = 20


def render_graph(triples: Sequence[Triple], is_narrow: bool = False) -> str:
    """Return an `<svg>` element. An entity with several incoming edges is repeated, so no edges cross.

    With `is_narrow`, each subject is a root with its edges below it, which fits a phone's screen.
    """
    edges: dict[str, dict[str, list[str]]] = {}  # subject -> object -> predicates
    for triple in triples[:MAX_DIAGRAM_TRIPLES]:
        edges.setdefault(triple.subject, {}).setdefault(triple.object, []).append(triple.predicate)
    subjects, objects = set(edges), {name for targets in edges.values() for name in targets}
    shapes: list[str] = []
    width, row_count = 0.0, 0

    def draw_tree(name: str, left: float) -> float:
        """Draw the node `name` and its edges not yet drawn. Return the node's vertical center."""
        nonlocal width, row_count
        targets = {} if is_narrow and left > _MARGIN else edges.pop(name, {})
        labels = {target: " / ".join(predicates) for target, predicates in targets.items()}
        right, center = left + _measure_label(name) + 2 * _MARGIN, (row_count + 0.5) * _ROW_HEIGHT + _MARGIN
        width, row_count = max(width, right + _MARGIN), row_count + (is_narrow or not labels)
        start = left + _MARGIN if is_narrow else right + _EDGE_BEND  # of an edge's horizontal part
        end = start + max(map(_measure_label, labels.values()), default=0) + 3 * _MARGIN
        centers = [draw_tree(target, end) for target in labels]
        center = (centers[0] + centers[-1]) / 2 if centers and not is_narrow else center
        for label, y in zip(labels.values(), centers, strict=True):
            bend = (
                f"{start} {center}V{y}" if is_narrow else f"{right} {center}C{start} {center} {right} {y} {start} {y}"
            )
            shapes.append(f'<path d="M{bend}H{end}m-7 -4l7 4l-7 4" fill="none" stroke="#7b8694"/>')
            shapes.append(_render_label(label, (start + end - _MARGIN) / 2, y - 5, "#46515f"))
        box = f'x="{left}" y="{center - _NODE_HEIGHT / 2}" width="{right - left}" height="{_NODE_HEIGHT}" rx="6"'
        shapes.append(f'<rect {box} fill="{ROLE_COLORS["subject" if name in subjects else "object"]}"/>')
        shapes.append(_render_label(name, (left + right) / 2, center + 5, "#111"))
        return center

    for root in sorted(edges, key=objects.__contains__):  # subjects without an incoming edge first
        if root in edges:
            draw_tree(root, _MARGIN)
    height = row_count * _ROW_HEIGHT + 2 * _MARGIN
    size = f'width="{width}" height="{height}"'
    style = f'font-family="sans-serif" font-size="{_FONT_SIZE}" text-anchor="middle"'
    return f'<svg {size} viewBox="0 0 {width} {height}" {style}><rect {size} fill="white"/>{"".join(shapes)}</svg>'


def measure_text(text: str, font_size: int = _FONT_SIZE) -> int:
    """Estimate the width of `text` in pixels."""
    return round(font_size * (0.62 * len(text) + 0.38 * (measure_width(text) - len(text))))


def _truncate_label(label: str) -> str:
    """Keep both ends: names such as those of a company's branches differ only at the end."""
    half = _MAX_LABEL_LENGTH // 2
    return label if len(label) <= _MAX_LABEL_LENGTH else f"{label[:half]}…{label[1 - half :]}"


def _measure_label(label: str) -> int:
    return measure_text(_truncate_label(label))


def _render_label(label: str, x: float, y: float, color: str) -> str:
    text = f'<text x="{x}" y="{y}" fill="{color}">{escape(_truncate_label(label))}</text>'
    return text if len(label) <= _MAX_LABEL_LENGTH else f"<g><title>{escape(label)}</title>{text}</g>"
