"""Writes docs/example.svg from the bundled model's predictions: python -m tools.render_example."""

from html import escape
from pathlib import Path
from xml.etree import ElementTree

from kg2019 import Extractor
from kg2019.triples.diagram import ROLE_COLORS, measure_text, render_graph
from kg2019.triples.rendering import Extraction, assign_roles

OUTPUT_PATH = Path(__file__).parent.parent / "docs/example.svg"
TEXT = "《三体》是刘慈欣创作的长篇科幻小说，由重庆出版社出版。刘慈欣1963年6月出生于北京，毕业于华北水利水电学院。"
WIDTH, MARGIN, FONT_SIZE, LINE_HEIGHT = 540, 20, 18, 34


def render_example(extraction: Extraction) -> str:
    """Return a standalone SVG. SVG has no text wrapping or background, so each character is positioned."""
    spans = [triple.subject_span for triple in extraction], [triple.object_span for triple in extraction]
    highlights, characters = [], []
    x = y = MARGIN
    for character, role in zip(extraction.text, assign_roles(extraction.text, *spans), strict=True):
        width = measure_text(character, FONT_SIZE)
        if x + width > WIDTH - MARGIN:
            x, y = MARGIN, y + LINE_HEIGHT
        if role:
            highlights.append(f'<rect x="{x}" y="{y}" width="{width}" height="26" fill="{ROLE_COLORS[role]}"/>')
        characters.append(f'<text x="{x + width / 2}" y="{y + 19}">{escape(character)}</text>')
        x += width
    graph, graph_top = render_graph(extraction), y + LINE_HEIGHT + MARGIN // 2
    graph_width, graph_height = (float(ElementTree.fromstring(graph).attrib[name]) for name in ("width", "height"))
    size = f'width="{max(WIDTH, graph_width + 2 * MARGIN)}" height="{graph_top + graph_height + MARGIN / 2}"'
    style = f'font-family="sans-serif" font-size="{FONT_SIZE}" text-anchor="middle"'
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" xml:lang="zh" {size}><rect {size} rx="8" fill="white"/>\n'
        f'<g shape-rendering="crispEdges">{"".join(highlights)}</g>\n<g {style}>{"".join(characters)}</g>\n'
        f'<g transform="translate({MARGIN} {graph_top})">{graph}</g></svg>\n'
    )


if __name__ == "__main__":
    OUTPUT_PATH.write_text(render_example(Extractor.load().extract(TEXT)), "utf-8")
