"""Validation splits never share a near-duplicate with training."""

import pytest
from support import SAMPLE_TRIPLE, make_row

from kg2019.core_entity.dataset import build_examples
from kg2019.core_entity.methods.pointers import Pointers
from kg2019.core_entity.types import Example
from kg2019.text.vocabulary import Vocabulary
from kg2019.training.preparation import get_deduplication_keys, split_records
from kg2019.triples.data.dataset import prepare_dataset
from kg2019.triples.settings import Settings
from kg2019.triples.training import ensemble

TEXTS = [f"《雾港来信》的作者是岑望舒 No{index}" for index in range(300)]
VARIANTS = [variant for text in TEXTS for variant in (text, text + "。", text.upper().replace(" ", ""))]


def make_records(texts):
    return [Example(text, []) for text in texts]


def test_near_duplicates_are_on_one_side_of_the_split():
    training, validation, is_held_out = split_records(make_records(VARIANTS), None, seed=0)
    assert (len(training), len(validation), is_held_out) == (810, 90, True)
    assert get_deduplication_keys(training).isdisjoint(get_deduplication_keys(validation))


def test_near_duplicates_are_in_one_fold_and_fold_validation_is_capped(monkeypatch):
    monkeypatch.setattr(ensemble, "_MAX_FOLD_VALIDATION_ROWS", 200)
    dataset = prepare_dataset([make_row(text, SAMPLE_TRIPLE) for text in VARIANTS], None, None, Settings(), folds=3)
    base_task = ensemble.TripleTask(dataset.settings, None, dataset.examples, dataset.schema, [], False, {})
    tasks = ensemble.build_member_tasks(base_task, dataset, ["plain"], folds=3).values()
    assert [(len(task.examples), len(task.validation)) for task in tasks] == [(600, 200)] * 3
    assert all(get_deduplication_keys(x.examples).isdisjoint(get_deduplication_keys(x.validation)) for x in tasks)


@pytest.mark.parametrize(("text_count", "expected"), [(49, 0), (50, 10), (180, 20), (300, 30)])
def test_rows_are_held_out_from_50_texts(text_count, expected):
    split = split_records(make_records(TEXTS[:text_count]), None, seed=0)
    assert (text_count - len(split.training), split.is_held_out) == (expected, expected > 0)


def test_dev_rows_are_removed_from_training():
    records, dev = make_records(TEXTS[:100]), make_records(text + "！" for text in TEXTS[95:120])
    assert split_records(records, dev, seed=0) == (records[:95], dev, True)


def test_dev_that_repeats_the_training_rows_is_not_held_out(caplog):
    records = make_records(TEXTS[:20])
    assert split_records(records, records, seed=0) == (records, records, False)
    assert "not validation scores" in caplog.text


@pytest.mark.parametrize(("normalize", "expected"), [(True, "雾港来信"), (False, "霧港來信")])
def test_training_text_is_normalized_and_validation_text_is_not(normalize, expected):
    rows = [make_row("《霧港來信》的作者是岑望舒", ("霧港來信", "作者", "岑望舒"))]
    dataset = prepare_dataset(rows, None, None, Settings(normalize=normalize))
    ((text, (triple,), _),) = dataset.examples
    assert (triple.get_strings(text)[0], dataset.validation[0].text) == (expected, rows[0]["text"])
    method = Pointers(Vocabulary("", None, "jieba"), 64)
    ((text, (span,), _),) = build_examples(rows[0]["text"], ["霧港來信"], method, normalize=normalize)
    assert text[slice(*span)] == expected
