from itertools import combinations
from xml.etree import ElementTree

from hypothesis import given
from hypothesis import strategies as st

from kg2019 import Triple
from kg2019.triples.diagram import MAX_DIAGRAM_TRIPLES, render_graph
from kg2019.triples.rendering import Extraction

ENTITIES = st.sampled_from(["<b>x</b>", "三体", "刘慈欣", "a&b", "山西省阳泉市"])


def create_triple(subject, predicate, object_):
    return Triple(subject, predicate, object_, "", "", (0, 1), (0, 1), 1.0)


@given(st.lists(st.tuples(ENTITIES, ENTITIES), min_size=1, unique=True), st.booleans())
def test_graph_shows_each_edge_once_with_disjoint_nodes_inside_canvas(pairs, is_narrow):
    predicates = [f"<i>{index}" for index in range(len(pairs))]
    svg = ElementTree.fromstring(
        render_graph([create_triple(s, p, o) for (s, o), p in zip(pairs, predicates, strict=True)], is_narrow)
    )
    labels = [element.text for element in svg.iter("text")]
    assert sorted(label for label in labels if label.startswith("<i>")) == sorted(predicates)
    assert set(labels) - set(predicates) == {name for pair in pairs for name in pair}
    boxes = [[float(box.get(key)) for key in ("x", "y", "width", "height")] for box in svg.findall("rect[@rx]")]
    assert all(x + w <= float(svg.get("width")) and y + h <= float(svg.get("height")) for x, y, w, h in boxes)
    for a, b in combinations(boxes, 2):
        assert any(a[axis] + a[axis + 2] <= b[axis] or b[axis] + b[axis + 2] <= a[axis] for axis in (0, 1))


def test_long_chain_is_truncated_with_notice():
    html = Extraction([create_triple(str(index), "p", str(index + 1)) for index in range(2000)], "x")._repr_html_()
    assert html.count("<path") == MAX_DIAGRAM_TRIPLES
    assert "first 100 of 2,000" in html


def test_long_names_stay_distinct_and_have_tooltips():
    names = [f"{'青禾' * 15}{city}分公司" for city in ("杭州", "宁波")]
    svg = ElementTree.fromstring(render_graph([create_triple(name, "p", "o") for name in names]))
    assert [title.text for title in svg.iter("title")] == names
    assert len({text.text for text in svg.findall("g/text")}) == 2
