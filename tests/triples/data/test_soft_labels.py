"""`train --pseudo-labels`: reading a teacher's predictions."""

from dataclasses import asdict

import pytest
from support import SAMPLE_TEXT, SAMPLE_TRIPLE, SENTENCES, make_row, write_rows

import kg2019
from kg2019 import UserError
from kg2019.triples.data.dataset import prepare_dataset
from kg2019.triples.settings import Settings
from kg2019.triples.types import SpanTriple

DEV = [make_row("北风的作者是林晚秋", ("北风", "作者", "林晚秋"))]
SPANS = {"subject_span": [1, 5], "object_span": [10, 13]}


def prepare(pseudo_labels, data=(), dev=DEV, schema=None):
    return prepare_dataset(data, dev, schema, Settings(), pseudo_labels=pseudo_labels)


@pytest.mark.parametrize("spans", [SPANS, {}])
def test_scores_become_soft_labels_and_repeats_are_kept(spans):
    rows = [make_row(SAMPLE_TEXT, SAMPLE_TRIPLE, score=0.25, **spans)] * 2 + [
        make_row(SAMPLE_TEXT, SAMPLE_TRIPLE, **spans)
    ]
    examples = prepare([*rows, make_row("天晴。"), make_row("")]).soft_examples
    expected = [[SpanTriple((1, 5), "作者", (10, 13), score)] for score in (0.25, 0.25, 1)]
    assert [example.triples for example in examples] == [*expected, []]


@pytest.mark.parametrize("prefix", ["岑望舒来了。", " 岑望舒来了。", "<b>岑望舒</b>来了。", "İ岑望舒來了。"])
def test_given_spans_are_used_with_and_without_the_fast_path(prefix):
    spans = {name: [start + len(prefix), end + len(prefix)] for name, (start, end) in SPANS.items()}
    first, second = prepare([make_row(prefix + SAMPLE_TEXT, SAMPLE_TRIPLE, score=0.5, **spans)] * 2).soft_examples
    assert first == second
    assert second.triples[0].get_strings(second.text) == SAMPLE_TRIPLE
    assert second.triples[0].object[1] == len(second.text) - 1


def test_predict_output_is_read_with_its_scores_and_types(bundled):
    predictions = list(bundled.extract_many(SENTENCES))
    dataset = prepare(
        [{"text": x, "spo_list": list(map(asdict, y))} for x, y in zip(SENTENCES, predictions, strict=True)]
    )
    scores = [triple.score for example in dataset.soft_examples for triple in example.triples]
    assert scores == [triple.score for triples in predictions for triple in triples] != []
    assert dataset.schema.items() <= bundled.schema.items()


def test_gold_labels_ignore_scores():
    (example,) = prepare([make_row("天晴。")], [make_row(SAMPLE_TEXT, SAMPLE_TRIPLE, score=0.25)]).examples
    assert example.triples[0].score == 1


def test_validation_texts_are_excluded():
    examples = prepare([make_row("北風的作者是林晚秋！"), make_row(SAMPLE_TEXT, SAMPLE_TRIPLE), *DEV]).soft_examples
    assert [example.text for example in examples] == [SAMPLE_TEXT]


def test_without_gold_labels_validation_is_held_out_from_pseudo_labels(caplog):
    rows = [make_row(f"{SAMPLE_TEXT}{index}", SAMPLE_TRIPLE, score=0.9) for index in range(60)] * 2
    dataset = prepare(rows, dev=None)
    assert (len(dataset.validation), len(dataset.soft_examples)) == (12, 96)
    assert {x.text for x in dataset.validation}.isdisjoint(x.text for x in dataset.soft_examples)
    assert "agreement with --pseudo-labels" in caplog.text


def test_pseudo_labels_extend_the_schema_unless_it_is_given(tmp_path, caplog):
    rows = [make_row(SAMPLE_TEXT, ("雾港来信", "译者", "岑望舒"), SAMPLE_TRIPLE, **SPANS)] * 3
    data = [make_row("河的作者是周牧", ("河", "作者", "周牧"))]
    assert list(prepare(rows, data).schema) == ["作者", "译者"]
    (tmp_path / "schema").write_text("作者\n", "utf-8")
    dataset = prepare(rows, data, schema=tmp_path / "schema")
    assert [len(example.triples) for example in dataset.soft_examples] == [1, 1, 1]
    assert "outside the schema: 3." in caplog.text


@pytest.mark.parametrize("score", [1.5, -0.1, 87, "high"])
def test_invalid_score_is_reported_with_its_line(tmp_path, score):
    rows = [make_row(SAMPLE_TEXT, SAMPLE_TRIPLE, score=value, **SPANS) for value in (0.5, score)]
    with pytest.raises(UserError, match=r'teacher\.jsonl, line 2: .*"score"'):
        prepare(write_rows(tmp_path / "teacher.jsonl", rows))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "nothing to train on"),
        ({"pseudo_labels": [{"text": SAMPLE_TEXT}]}, 'no list under "spo_list"'),
        ({"pseudo_labels": [make_row(SAMPLE_TEXT)]}, "holds no triple"),
        ({"pseudo_labels": DEV, "folds": 2}, "one plain student"),
    ],
)
def test_unusable_pseudo_labels_are_rejected(tmp_path, options, message):
    with pytest.raises(UserError, match=message):
        kg2019.train(None, tmp_path / "model", **options)
