"""Case folding, windows, batches and the vocabulary."""

from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import SAMPLE_TEXT

from kg2019.text.bucketing import BATCH_CHARACTERS, make_prediction_batches
from kg2019.text.normalization import fold_case
from kg2019.text.vectors import WordVectors
from kg2019.text.vocabulary import Vocabulary, select_frequent_characters
from kg2019.text.windows import find_sentence_ends, split_into_windows

ANY_TEXT = st.text(st.characters(exclude_categories=()))
PROSE = st.lists(st.sampled_from(["啊", "啊" * 25, "。", "！", "《", "》", "“", "”", " ", "\n", "a"]), max_size=60).map(
    "".join
)


def test_fold_case_is_length_preserving_and_context_free():
    characters = list(map(chr, range(0x110000)))
    assert fold_case("".join(characters)) == "".join(map(fold_case, characters))
    assert len(fold_case("".join(characters))) == len(characters)
    assert fold_case("İAΣ\ud83d") == "iaσ\ufffd"


@pytest.mark.parametrize(
    ("text", "sentences"),
    [
        ("甲。乙！？丙", ["甲。", "乙！？", "丙"]),
        ("《你好！》是歌。好", ["《你好！》是歌。", "好"]),
        ("《天晴。" + SAMPLE_TEXT * 100, ["《天晴。", *[SAMPLE_TEXT] * 100]),
        ("“" + "啊" * 60 + "。”好", ["“" + "啊" * 60 + "。”", "好"]),
        ("高1.8米\n重70千克", ["高1.8米\n", "重70千克"]),
    ],
)
def test_sentence_splitting_ignores_only_short_bracket_pairs(text, sentences):
    assert [text[a:b] for a, b in pairwise([0, *find_sentence_ends(text), len(text)])] == sentences


@given(PROSE, st.integers(32, 80), st.booleans())
def test_windows_are_bounded_and_cover_every_short_span(text, size, across_sentences):
    windows = list(split_into_windows(text, size, across_sentences))
    assert all(0 <= w.start <= w.safe_start < w.safe_end <= w.end <= min(w.start + size, len(text)) for w in windows)
    assert sum(w.end - w.start for w in windows) <= 3 * len(text)
    ends = [] if across_sentences else find_sentence_ends(text)
    for start in range(len(text)):
        end = min(start + size // 4 - 6, len(text))
        if text[start].strip() and text[end - 1].strip() and not any(start < offset < end for offset in ends):
            assert any(w.safe_start <= start and end <= w.safe_end for w in windows)


@given(st.lists(st.integers(1, 512), max_size=200))
def test_prediction_batch_is_bounded_and_padding_depends_only_on_text_length(lengths):
    texts = ["啊" * length for length in lengths]
    batches = list(make_prediction_batches(texts))
    assert sorted(index for _, indices in batches for index in indices) == list(range(len(texts)))
    for length, indices in batches:
        assert length * len(indices) <= BATCH_CHARACTERS
        assert all(next(make_prediction_batches([texts[index]]))[0] == length >= lengths[index] for index in indices)


def test_word_vector_repeats_per_character_and_is_zero_for_unknown_words():
    vectors = WordVectors(["作者"], np.array([[0, 0], [2, -4]], np.int8), np.array([0, 0.5], np.float32))
    inputs = Vocabulary(select_frequent_characters(["作者作", "是者"], 2), vectors, "jieba").inputs(["作者是", "者"], 4)
    assert inputs["char_ids"].tolist() == [[2, 3, 1, 0], [3, 0, 0, 0]]
    assert inputs["word_vectors"].tolist() == [[[1, -2], [1, -2], [0, 0], [0, 0]], [[0, 0]] * 4]


def test_unknown_symbol_maps_to_comma_without_splitting_its_word():
    vectors = WordVectors(["c++", "，"], np.array([[0], [1], [2]], np.int8), np.ones(3, np.float32))
    inputs = Vocabulary("c，", vectors, "jieba").inputs(["c++😀"], 4)
    assert inputs["char_ids"].tolist() == [[2, 3, 3, 3]]
    assert inputs["word_vectors"].ravel().tolist() == [1, 2, 2, 2]


@given(st.lists(ANY_TEXT, min_size=1, max_size=4))
def test_no_character_maps_to_padding_id(texts):
    vectors = WordVectors(["a"], np.ones((2, 2), np.int8), np.ones(2, np.float32))
    inputs = Vocabulary("ab", vectors, "jieba").inputs([fold_case(text) for text in texts], max(map(len, texts)) + 1)
    assert (inputs["char_ids"] > 0).sum(axis=1).tolist() == list(map(len, texts))
