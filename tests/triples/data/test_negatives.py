"""Synthetic negatives for data in which every row has a triple."""

from random import Random

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import SAMPLE_TEXT, SAMPLE_TRIPLE, make_row

from kg2019.triples.data.augmentation import Augmenter, sample_negative_clauses
from kg2019.triples.data.dataset import prepare_dataset
from kg2019.triples.settings import PRESETS, Settings
from kg2019.triples.types import Example, SpanTriple


@given(st.lists(st.sampled_from(["甲", "乙", "，", "。", "天晴", " "]), max_size=12), st.integers())
def test_negative_clauses_never_mention_both_entities(pieces, seed):
    text = "".join(["甲", *pieces, "乙"])
    example = Example(text, [SpanTriple((0, 1), "作者", (len(text) - 1, len(text)))])
    negative = sample_negative_clauses(example, Random(seed))
    if negative != example:
        assert negative.text and negative.text in text and not negative.triples
        assert not {"甲", "乙"} <= set(negative.text)


def test_augmenter_mixes_clauses_and_random_words_at_negative_rate():
    example = Example(SAMPLE_TEXT + "天晴，风大。", [SpanTriple((1, 5), "作者", (10, 13))])
    settings = Settings(window=128, negative_rate=0.2, swap_rate=0, punctuation_rate=0)
    augment, random = Augmenter([example], settings, ["子", "丑", "寅"]), Random(0)
    negatives = [x.text for x in (augment(example, random) for _ in range(1000)) if not x.triples]
    assert 160 < len(negatives) < 240
    assert "天晴" in negatives
    assert any(set(text) <= set("子丑寅") for text in negatives)


@pytest.mark.parametrize(
    ("preset", "negatives", "expected"),
    [("default", [], 0.2), ("default", [make_row("天晴。")], 0), ("competition", [], 0)],
)
def test_negative_rate_default_depends_on_the_data(preset, negatives, expected):
    dataset = prepare_dataset([make_row(SAMPLE_TEXT, SAMPLE_TRIPLE)], None, None, PRESETS[preset], negatives)
    assert dataset.settings.negative_rate == expected
