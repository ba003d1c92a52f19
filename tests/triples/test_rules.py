"""SKE's rules, compared with the original implementation's outputs."""

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import ROOT, parse_rows

from kg2019.triples.rules import SKE_PREDICATES, apply_postprocessing_rules, apply_ske_rules
from kg2019.triples.types import SpanTriple

CASES = parse_rows((ROOT / "tests/reference/rules.jsonl").read_text("utf-8"))


def apply_rules(rules, text, triples):
    def find_span(name):
        return text.index(name), text.index(name) + len(name)

    return {
        triple.get_strings(text)
        for triple in rules(text, [SpanTriple(find_span(s), p, find_span(o)) for s, p, o in triples])
    }


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["rule"])
def test_postprocessing_matches_reference(case):
    assert apply_rules(apply_postprocessing_rules, case["text"], case["before"]) == set(map(tuple, case["after"]))


def test_album_rule_keeps_title_songs():
    triples = {("北风", "所属专辑", "远行"), ("北风", "歌手", "周牧野")}
    text, album_singer, title_song = (
        "周牧野的《北风》收录于《远行》",
        ("远行", "歌手", "周牧野"),
        ("远行", "所属专辑", "远行"),
    )
    assert apply_rules(apply_ske_rules, text, [*triples, album_singer]) == triples
    assert apply_rules(apply_ske_rules, text, [*triples, album_singer, title_song]) == triples | {
        album_singer,
        title_song,
    }


def test_climate_rule_does_not_wrap_at_offset_zero():
    triple = ("东南亚", "气候", "热带气候")
    assert apply_rules(apply_postprocessing_rules, "热带气候见于东南亚", [triple]) == {triple}


@given(
    st.data(),
    st.lists(st.sampled_from(["人", "亚", "、", " ", "a", "公司", "出版社", "属", "中国"]), min_size=1).map("".join),
)
def test_rules_return_valid_spans(data, text):
    spans = st.lists(st.integers(0, len(text)), min_size=2, max_size=2, unique=True).map(sorted).map(tuple)
    predicates = st.sampled_from(["目", "气候", "祖籍", "出版社", "简称", "出品公司", "父亲", "母亲", "妻子", "主演"])
    for triple in apply_ske_rules(
        text, data.draw(st.lists(st.builds(SpanTriple, spans, predicates, spans), max_size=6))
    ):
        assert all(0 <= start < end <= len(text) for start, end in (triple.subject, triple.object))
        assert triple.predicate in SKE_PREDICATES
