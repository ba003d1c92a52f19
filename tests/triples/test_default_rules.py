"""The default rule set."""

import pytest

from kg2019.triples.default_rules import apply_default_rules
from kg2019.triples.types import SpanTriple


def apply_rules(text, triples):
    def find_span(name):
        return text.index(name), text.index(name) + len(name)

    span_triples = [SpanTriple(find_span(s), p, find_span(o)) for s, p, o in triples]
    return {triple.get_strings(text) for triple in apply_default_rules(text, span_triples)}


def test_marriage_is_stated_both_ways():
    assert apply_rules("乙是甲的妻子", [("甲", "妻子", "乙")]) == {("甲", "妻子", "乙"), ("乙", "丈夫", "甲")}


def test_contradictory_marriage_keeps_the_higher_score():
    wife, husband = SpanTriple((0, 1), "妻子", (2, 3), 0.9), SpanTriple((0, 1), "丈夫", (2, 3), 0.7)
    assert apply_default_rules("甲与乙结婚", [husband, wife]) == [wife, SpanTriple((2, 3), "丈夫", (0, 1), 0.9)]


def test_reflexive_kinship_is_dropped():
    assert apply_rules("甲的父亲是乙", [("甲", "父亲", "甲"), ("甲", "父亲", "乙")]) == {("甲", "父亲", "乙")}


def test_overlong_object_is_dropped():
    triples = [("戊", "主演", "丙和丁"), ("戊", "主演", "丁"), ("戊", "导演", "丙和丁"), ("己", "主演", "丙和丁")]
    for ordered in triples, triples[::-1]:
        assert apply_rules("丙和丁主演《戊》《己》", ordered) == set(triples[1:])


@pytest.mark.parametrize(
    ("text", "triple"),
    [
        ("《依兰》收录于《你好，李焕英》", ("依兰", "所属专辑", "你好，李焕英")),
        ("《手册》的作者是青禾公司", ("手册", "作者", "青禾公司")),
        ("青禾公司成立于2003年7月", ("青禾", "成立日期", "2003年")),
        ("甲加入中国共产党", ("甲", "国籍", "中国")),
    ],
)
def test_correct_triple_is_unchanged(text, triple):
    assert apply_rules(text, [triple]) == {triple}
