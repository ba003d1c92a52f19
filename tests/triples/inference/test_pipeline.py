"""Decoding, windows and offsets, against stub scores."""

import tracemalloc
from itertools import count, islice

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from support import SAMPLE_TEXT, SAMPLE_TRIPLE, StubScorer, get_triple_strings, predict_with_stub

from kg2019 import Triple, UserError
from kg2019.text.bucketing import BATCH_CHARACTERS, Batch
from kg2019.triples.inference.decoding import MAX_OBJECTS, MAX_SUBJECTS, decode_triples, pair_pointers
from kg2019.triples.inference.pipeline import predict_triples
from kg2019.triples.settings import Settings
from kg2019.triples.types import EntityTypes


def make_expected_triples(offset):
    return [Triple(*SAMPLE_TRIPLE, "书", "人", (offset + 1, offset + 5), (offset + 10, offset + 13), 0.9)]


@given(
    arrays(np.float32, (2, 3, 6, 2), elements=st.sampled_from([0, 0.4375, 0.5, 0.75]), fill=st.nothing()),
    arrays(np.intp, 3, elements=st.integers(1, 6)),
)
def test_start_pairs_with_nearest_end_of_same_predicate(pointers, lengths):
    starts, ends = pointers
    expected = [
        (row, column, first, last)
        for row in range(3)
        for column in range(2)
        for first in range(lengths[row])
        if starts[row, first, column] > 0.5
        for last in [i for i in range(first, lengths[row]) if ends[row, i, column] > 0.4][:1]
    ]
    assert list(zip(*pair_pointers((starts, ends), lengths, Settings(), 100)[:4], strict=True)) == expected


class TableScorer:
    """Looks up the object probabilities of a subject by its row and first position."""

    def __init__(self, subject_pointers, object_pointers):
        self.subject_pointers, self.object_pointers = subject_pointers, object_pointers

    def encode(self, batch, min_probability=0):
        return tuple(self.subject_pointers[..., None]), None

    def score_objects(self, state, rows, first, last):
        return tuple(self.object_pointers[:, rows, first])


@given(st.integers(0, 2**32 - 1), st.lists(st.integers(1, 6), min_size=1, max_size=3))
def test_batched_decoding_equals_the_plain_loop(seed, lengths):
    def pair(starts, ends):
        for first in np.flatnonzero(starts > 0.5):
            for last in first + np.flatnonzero(ends[first:] > 0.4)[:1]:
                yield (first, last + 1), starts[first] * ends[last]

    random = np.random.default_rng(seed)
    subjects, objects = (random.random((2, len(lengths), 6, *axes), np.float32) for axes in ((), (6, 2)))
    expected = [
        [
            (subject, predicate, object_, pytest.approx((subject_probability * probability) ** 0.25, abs=1e-6))
            for subject, subject_probability in pair(*subjects[:, row, :length])
            for column, predicate in enumerate("ab")
            for object_, probability in pair(*objects[:, row, subject[0], :length, column])
        ]
        for row, length in enumerate(lengths)
    ]
    batch = Batch(["啊" * length for length in lengths], 6)
    assert decode_triples(TableScorer(subjects, objects), batch, "ab", Settings()) == expected


def test_span_limit_keeps_highest_probabilities():
    scores = np.array([[0.6, 0.9, 0.7, 0.8], [0.6, 0, 0, 0]], np.float32)[..., None]
    spans = pair_pointers((scores, scores), np.array([4, 4]), Settings(), 2)
    assert list(zip(spans.row, spans.first, strict=True)) == [(0, 1), (0, 3), (1, 0)]


def test_saturated_scores_use_bounded_memory():
    class SaturatedScorer:
        def encode(self, batch, min_probability=0):
            return np.full((2, 1, batch.length, 1), 0.99, np.float32), batch.length

        def score_objects(self, length, rows, first, last):
            return np.full((2, len(rows), length, 49), 0.99, np.float32)

    tracemalloc.start()
    (triples,) = decode_triples(SaturatedScorer(), Batch(["啊" * 500], 500), list(map(str, range(49))), Settings())
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert len(triples) == MAX_SUBJECTS * MAX_OBJECTS
    assert peak < 30e6


@pytest.mark.parametrize("across_sentences", [False, True])
@pytest.mark.parametrize(
    "prefix", ["", "İΣ", "\u200b\t😀\ud83d\0", " \n ", "天晴。" * 200, "啊" * 504, "啊呀" * 252 + "啊"], ids=len
)
def test_offsets_refer_to_full_text(prefix, across_sentences):
    assert list(predict_with_stub([prefix + SAMPLE_TEXT], across_sentences=across_sentences)) == [
        make_expected_triples(len(prefix))
    ]


def test_window_boundaries_neither_drop_nor_truncate_entities():
    results = predict_with_stub(
        ("啊" * offset + SAMPLE_TEXT[:-1] + "啊" * 200 for offset in range(300)), window=128, normalize=False
    )
    assert list(results) == [make_expected_triples(offset) for offset in range(300)]


def test_output_keeps_original_case_and_deduplicates_case_insensitively():
    scorer = StubScorer(("雾港来信", "作者", "anna berg"))
    (triples,) = predict_with_stub(["《雾港来信》的作者是Anna Berg，即ANNA BERG。"], scorer)
    assert get_triple_strings(triples) == [("雾港来信", "作者", "Anna Berg")]


def test_across_sentences_finds_cross_sentence_relation():
    text = "《雾港来信》出版了。作者是岑望舒。"
    assert [
        get_triple_strings(next(predict_with_stub([text], across_sentences=across))) for across in (False, True)
    ] == [
        [],
        [SAMPLE_TRIPLE],
    ]


def test_results_preserve_input_order():
    texts = [SAMPLE_TEXT, "", "天晴。", " ", "啊" + SAMPLE_TEXT] * 3000
    assert list(predict_with_stub(texts)) == [make_expected_triples(0), [], [], [], make_expected_triples(1)] * 3000


def test_batch_size_is_independent_of_text_length():
    scorer = StubScorer()
    assert list(predict_with_stub([SAMPLE_TEXT, SAMPLE_TEXT * 1500, "啊呀" * 2500, SAMPLE_TEXT], scorer)) == [
        make_expected_triples(0),
        make_expected_triples(0),
        [],
        make_expected_triples(0),
    ]
    assert max(rows * length for rows, length in scorer.batch_shapes) <= BATCH_CHARACTERS


@pytest.mark.parametrize("text", [SAMPLE_TEXT, ""])
def test_infinite_stream_has_bounded_read_ahead(text):
    read = count()
    assert len(list(islice(predict_with_stub(text for _ in read), 10))) == 10
    assert next(read) < 5000


@pytest.mark.parametrize("missing", [None, float("nan"), b"bytes"])
def test_non_string_error_names_index(missing):
    with pytest.raises(UserError, match=f"index 1 is {missing!r}, not a string"):
        list(predict_with_stub([SAMPLE_TEXT, missing]))


def test_rules_require_setting_and_respect_schema():
    scorer = StubScorer(("甲甲", "作者", "乙乙"))  # its first column, which these schemas call 妻子

    def predict(second_predicate, ske_rules):
        schema = dict.fromkeys(["妻子", second_predicate], EntityTypes("", ""))
        return get_triple_strings(
            next(predict_triples([["：甲甲娶了乙乙。"]], [scorer], schema, Settings(ske_rules=ske_rules), 1))
        )

    assert predict("丈夫", True) == [("甲甲", "妻子", "乙乙"), ("乙乙", "丈夫", "甲甲")]
    assert predict("丈夫", False) == predict("父亲", True) == [("甲甲", "妻子", "乙乙")]
