"""Distant supervision, the vote, averaging and the union."""

import json
import os
import shutil
import signal
import subprocess
import sys
import zipfile
from collections import namedtuple
from dataclasses import replace
from random import Random

import numpy as np
import pytest
from support import (
    DISHES,
    MINIMAL_SETTINGS,
    ROOT,
    SAMPLE_TEXT,
    SAMPLE_TRIPLE,
    SCHEMA,
    SENTENCES,
    StubScorer,
    get_triple_strings,
    make_row,
    parse_rows,
    run_command,
    split_restated_dishes,
    write_rows,
)

import kg2019
from kg2019 import Extractor, UserError
from kg2019.export.quantization import _compute_scales
from kg2019.text.bucketing import Batch
from kg2019.text.vocabulary import Vocabulary
from kg2019.triples.data.augmentation import Augmenter
from kg2019.triples.data.collation import collate_examples
from kg2019.triples.data.dataset import prepare_dataset
from kg2019.triples.data.formats import read_records
from kg2019.triples.inference.pipeline import predict_triples
from kg2019.triples.inference.scorers import AverageScorer, NetworkScorer
from kg2019.triples.knowledge_base import KnowledgeBase, Priors
from kg2019.triples.settings import Settings
from kg2019.triples.training import ensemble, label_vote
from kg2019.triples.types import Example, Label, SpanTriple

VOCABULARY = Vocabulary("", None, "jieba")
SPAN_TRIPLE = SpanTriple((1, 5), "译者", (10, 13))


def build_priors(examples, fold=0, folds=1):
    return Priors(KnowledgeBase.from_bytes(KnowledgeBase.from_examples(examples, SCHEMA, folds).stored), 2, fold, folds)


def get_prior_positions(example, priors):
    inputs, _, _ = collate_examples([example], VOCABULARY, {"作者": 0, "译者": 1}, priors, Random(0))
    return [np.argwhere(inputs[name][0]).tolist() for name in ("subject_prior", "object_prior")]


def test_prior_excludes_own_row_and_validation_fold():
    own, other = Example(SAMPLE_TEXT + SAMPLE_TEXT, [SPAN_TRIPLE], (0,)), Example(SAMPLE_TEXT, [SPAN_TRIPLE], (1,))
    assert get_prior_positions(own, build_priors([own, own._replace(text=SAMPLE_TEXT)])) == [
        [],
        [],
    ]  # two windows of one row
    assert get_prior_positions(own, build_priors([own, other])) == [[[1, 0], [4, 1]], [[10, 2], [12, 3]]]
    assert get_prior_positions(own, build_priors([own, other], fold=1, folds=2)) == [[], []]
    assert (
        get_prior_positions(own._replace(triples=[SPAN_TRIPLE._replace(subject=(1, 4))]), build_priors([own, other]))[1]
        == []
    )


def test_prior_excludes_replacement_source_row():
    examples = [
        Example(f"《书{name}》的译者是人{name}", [SpanTriple((1, 3), "译者", (8, 10))], (n,))
        for n, name in enumerate("甲乙丙")
    ]
    augment, random = Augmenter(examples, Settings(window=128, swap_rate=1, punctuation_rate=0)), Random(0)
    augmented = [augment(examples[0], random) for _ in range(30)]
    assert len({example.text for example in augmented}) == 3
    assert all(get_prior_positions(example, build_priors(examples)) == [[], []] for example in augmented)
    assert all(get_prior_positions(example._replace(sources=()), build_priors(examples))[1] for example in augmented)


def test_candidate_spans_may_overlap():
    example = Example("《鲁迅自传》", [SpanTriple((1, 5), "作者", (1, 3))], (0,))
    assert build_priors([example]).base.find_candidates(["读鲁迅自传", "鲁迅"]) == [[((1, 5), 0, (1, 3), 0)], []]


def test_int8_range_covers_prior_absent_from_calibration():
    assert 127 * _compute_scales(np.zeros(4, np.float32)) == pytest.approx(1)


def test_folds_partition_training_and_validation_texts():
    dataset = prepare_dataset(
        [make_row(f"{SAMPLE_TEXT}{number % 50}", SAMPLE_TRIPLE) for number in range(100)],
        None,
        None,
        Settings(),
        folds=4,
    )
    base_task = ensemble.TripleTask(dataset.settings, VOCABULARY, dataset.examples, dataset.schema, [], False, {})
    validated = []
    for task in ensemble.build_member_tasks(base_task, dataset, ["plain"], folds=4).values():
        validated += (fold_texts := [record.text for record in task.validation])
        assert sorted(fold_texts + [example.text for example in task.examples]) == sorted(
            f"{SAMPLE_TEXT}{n}" for n in range(50)
        )
    assert len(set(validated)) == len(validated) == 50


def test_vote_adds_unanimous_and_removes_unpredicted_triples():
    by_all, by_some, by_none, kept = ([Label("甲", "作者", name)] for name in ("A", "b", "c", "《d》"))
    records = dict(
        enumerate(
            read_records(
                [
                    make_row(SAMPLE_TEXT, by_none[0][:3], kept[0][:3]),
                    make_row("天晴", by_none[0][:3]),
                    make_row("好", SAMPLE_TRIPLE),
                ]
            )
        )
    )
    predictions = [
        [by_all + by_some + [Label("甲", "作者", "D")], [], [Label(*SAMPLE_TRIPLE)]],
        [by_all + by_some, [], []],
        [by_all, [], []],
    ]
    changes = label_vote.count_votes(records, predictions)
    assert changes == [(0, [("甲", "作者", "a")], [("甲", "作者", "c")]), (1, [], [("甲", "作者", "c")])]
    labels = {
        number: [label.object for label in record.labels]
        for number, record in label_vote.apply_changes(records, changes).items()
    }
    assert labels == {0: ["《d》", "a"], 2: [SAMPLE_TRIPLE[2]]}
    assert parse_rows(label_vote.serialize_changes(records, changes).decode())[1]["text"] == "天晴"


@pytest.mark.parametrize(("removed", "is_applied"), [(2, True), (3, False)])
def test_vote_is_skipped_above_max_removed_fraction(caplog, removed, is_applied):
    dataset = prepare_dataset(
        [make_row(f"{SAMPLE_TEXT}{number}", SAMPLE_TRIPLE) for number in range(10)], None, None, Settings()
    )
    summary = ensemble.summarize_vote(
        dataset, [label_vote.Change(number, [], [SAMPLE_TRIPLE]) for number in range(removed)]
    )
    assert summary["applied"] == is_applied == ("The vote is skipped" not in caplog.text)


def test_members_are_averaged_and_groups_are_united():
    other = ("雾港来信", "译者", "岑望舒")

    def predict_union(*groups):
        return get_triple_strings(
            next(predict_triples([[SAMPLE_TEXT]], [AverageScorer(group) for group in groups], SCHEMA, Settings(), 1))
        )

    assert predict_union(
        [StubScorer(SAMPLE_TRIPLE), StubScorer(SAMPLE_TRIPLE, other), StubScorer(other), StubScorer(SAMPLE_TRIPLE)]
    ) == [SAMPLE_TRIPLE]
    assert predict_union([StubScorer(SAMPLE_TRIPLE)], [StubScorer(other, SAMPLE_TRIPLE)]) == [SAMPLE_TRIPLE, other]


def test_members_segment_and_match_once(monkeypatch):
    calls, priors = [], build_priors([Example(SAMPLE_TEXT, [SPAN_TRIPLE], (0,))], folds=2)
    monkeypatch.setattr(VOCABULARY, "inputs", lambda *_: calls.append("inputs") or {})
    monkeypatch.setattr(priors.base, "find_candidates", lambda *_: calls.append("candidates") or [[]])
    members = [
        NetworkScorer(VOCABULARY, lambda _: {"subject_start": 0, "subject_end": 0}, None, replace(priors, fold=fold))
        for fold in (0, 1)
    ]
    AverageScorer(members).encode(Batch([SAMPLE_TEXT], 16))
    assert calls == ["inputs", "candidates"]


def test_ensemble_of_copies_equals_single_model(bundled):
    copies = Extractor.load([kg2019.info()["path"]] * 3)
    assert list(copies.extract_many(SENTENCES)) == list(bundled.extract_many(SENTENCES))


def test_models_with_other_predicates_are_not_averaged(dishes_model):
    result = run_command("predict", "--text", SAMPLE_TEXT, "--model", dishes_model, "--model", kg2019.info()["path"])
    assert "cannot be averaged, as their predicates differ" in result.stderr


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"vote": True}, "needs several models"),
        ({"folds": 60}, "too few labelled rows"),
        ({"folds": 2, "unlabelled": DISHES}, "one plain student"),
        ({"folds": 2, "preset": "competition"}, "HanLP could not start"),
        ({"folds": 2}, "MB is free"),
    ],
)
def test_invalid_runs_are_rejected_before_training(tmp_path, monkeypatch, options, message):
    monkeypatch.setattr(shutil, "disk_usage", lambda path: namedtuple("Usage", "free")(1e6))
    monkeypatch.setitem(sys.modules, "pyhanlp", None)
    with pytest.raises(UserError, match=message):
        kg2019.train(DISHES, tmp_path / "run", **options)
    assert not any(tmp_path.iterdir())


@pytest.mark.slow
def test_skipped_vote_reuses_voters_as_members(tmp_path):
    settings = MINIMAL_SETTINGS | {"min_epoch_steps": 1, "learning_rate": 1e-9, "initial_bias": -5}
    result = run_command(
        "train",
        DISHES,
        "--folds",
        2,
        "--vote",
        *(f"--set={x}={y}" for x, y in settings.items()),
        "--out",
        tmp_path / "run",
    )
    assert "The vote is skipped" in result.stderr
    assert "voter-1: epoch" in result.stderr
    assert "plain-1: epoch" not in result.stderr
    assert len(kg2019.info(tmp_path / "run")["members"]) == 2


@pytest.mark.slow
def test_resumed_recipe_gives_identical_submission(tmp_path):
    training_rows, test_rows = split_restated_dishes()
    training_path, test_path = write_rows(tmp_path / "train", training_rows), write_rows(tmp_path / "test", test_rows)
    settings = MINIMAL_SETTINGS | {"dilations": "1,2", "min_epoch_steps": 50, "word_vectors": True, "int8": True}
    recipe = ["--folds", 2, "--distant-supervision", "both", "--vote", "--epochs", 3, "--segmenter", "jieba"]
    training = [training_path, *recipe, *(f"--set={name}={value}" for name, value in settings.items()), "--out"]
    command, log = [sys.executable, ROOT / "run_train.py", *training, tmp_path / "uninterrupted"], ""
    with subprocess.Popen(
        list(map(str, command)), stderr=subprocess.PIPE, encoding="utf-8", process_group=0
    ) as process:
        for line in process.stderr:
            log += line
            if line.startswith("distant-1: epoch 1/3"):  # copy the state that killing the run here would leave
                os.killpg(process.pid, signal.SIGSTOP)
                try:
                    shutil.copytree(tmp_path / "uninterrupted.partial", tmp_path / "killed.partial")
                finally:
                    os.killpg(process.pid, signal.SIGCONT)
    assert "differs in its settings" in run_command("train", *training, tmp_path / "killed", "--epochs", 4).stderr

    resumed = run_command(*training, tmp_path / "killed", python=[ROOT / "run_train.py"])
    assert "distant-1: Resuming after epoch" in resumed.stderr
    assert "voter-1: epoch" not in resumed.stderr
    assert all(text in log for text in ("6 training jobs", "Out-of-fold F1 of the distant", "vectors cover"))
    for path in (tmp_path / "uninterrupted").rglob("*.safetensors"):
        assert path.read_bytes() == (tmp_path / "killed" / path.relative_to(tmp_path / "uninterrupted")).read_bytes()
    assert len(list((tmp_path / "uninterrupted").rglob("vectors.safetensors"))) == 1
    assert [member["distant_supervision"] for member in kg2019.info(tmp_path / "uninterrupted")["members"]] == [
        0,
        0,
        1,
        1,
    ]

    for name in "killed", "uninterrupted":
        options = "--model", tmp_path / name, "--format", "submission", "-o", tmp_path / f"{name}.zip"
        assert run_command(test_path, *options, python=[ROOT / "run_predict.py"]).returncode == 0
    assert (tmp_path / "killed.zip").read_bytes() == (tmp_path / "uninterrupted.zip").read_bytes()
    rows = list(map(json.loads, zipfile.ZipFile(tmp_path / "uninterrupted.zip").read("result.json").splitlines()))
    assert kg2019.evaluate(test_rows, rows).f1 > 0.8

    # A member with priors can be fine-tuned, and averaged with a model whose predicates are in another order.
    (tmp_path / "schema").write_text(
        "\n".join(reversed(kg2019.info(tmp_path / "uninterrupted")["predicates"])), "utf-8"
    )
    member = tmp_path / "uninterrupted/distant-1"
    kg2019.train(training_rows, tmp_path / "fine-tuned", init=member, schema=tmp_path / "schema", epochs=3)
    Extractor.load([member, tmp_path / "fine-tuned"]).predict_files(test_rows, tmp_path / "averaged")
    assert kg2019.evaluate(test_rows, tmp_path / "averaged").f1 > 0.8


def test_knowledge_base_keeps_three_source_rows_per_triple_and_fold():
    examples = [Example(SAMPLE_TEXT, [SPAN_TRIPLE] * 2, (index,)) for index in range(10)]
    (candidates,) = build_priors(examples, folds=2).base.find_candidates([SAMPLE_TEXT])
    assert sorted(candidate.source_row_index for candidate in candidates) == list(range(6))
