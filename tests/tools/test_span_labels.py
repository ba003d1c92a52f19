import pytest
from support import make_row

from tools.training_sets.span_labels import SpanLabeller, is_stated


def get_spans(row):
    return {spo["predicate"]: (spo["subject_span"], spo["object_span"]) for spo in row["spo_list"]}


def test_repeated_object_is_labelled_in_the_context_of_its_predicate():
    labeller = SpanLabeller([make_row("《风》由甲一演唱，乙二作词", ("风", "歌手", "甲一"), ("风", "作词", "乙二"))])
    row = make_row("《雨》由丙三演唱，丙三作词", ("雨", "歌手", "丙三"), ("雨", "作词", "丙三"))
    assert get_spans(labeller.label_row(row)) == {"歌手": ((1, 2), (4, 6)), "作词": ((1, 2), (9, 11))}


@pytest.mark.parametrize(("text", "expected_span"), [("张三|张三生于北京", (3, 5)), ("张三|李四|他生于北京", (0, 2))])
def test_mention_after_the_topics_is_preferred(text, expected_span):
    row = SpanLabeller([]).label_row(make_row(text, ("张三", "出生地", "北京")))
    assert get_spans(row)["出生地"][0] == expected_span


def test_topic_mark_has_one_span_and_a_name_inside_another_is_skipped():
    row = make_row("北京大学在北京，北京大学很大", ("北京大学", "所在城市", "北京")) | {
        "topics": [["<subject>", "北京大学"]]
    }
    assert get_spans(SpanLabeller([]).label_row(row)) == {"所在城市": ((0, 4), (5, 7)), "<subject>": ((0, 4), (0, 4))}


@pytest.mark.parametrize(
    ("text", "is_kept"), [("甲和乙结婚", True), ("甲的妻子是乙", True), ("甲探班乙", False), ("甲和妻子乙离婚", False)]
)
def test_marriage_needs_a_cue_and_no_divorce(text, is_kept):
    assert is_stated("妻子", make_row(text) | {"source": "ske"}) is is_kept
