"""End-to-end training runs: determinism, resumption, failures and locking."""

import errno
import os
import subprocess
import sys

import numpy as np
import pytest
import safetensors.numpy
from support import DISHES, DISHES_DEV, MINIMAL_SETTINGS, SAMPLE_TEXT, SAMPLE_TRIPLE, make_row, parse_rows, run_command

import kg2019
from kg2019 import UserError
from kg2019.cli import main
from kg2019.engine.backend import tensorflow
from kg2019.export import exporter
from kg2019.storage.run_directory import open_run_directory
from kg2019.training.batch_loader import BatchLoader
from kg2019.training.trainer import Trainer
from kg2019.triples.training.task import TripleTask


def build_train_command(out, *more):
    return [
        "train",
        DISHES,
        "--out",
        out,
        "--epochs",
        4,
        *(f"--set={k}={v}" for k, v in MINIMAL_SETTINGS.items()),
        *more,
    ]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("settings", "tolerance"),
    [
        ("dilations=1,2 min_epoch_steps=60", 0),
        ("dilations=1,2,5,1,2,5,1,2,5,1,1,1 subject_encoder=gru gates=true min_epoch_steps=10", 1e-6),
    ],
    ids=["small", "published"],
)
def test_resumed_run_matches_uninterrupted_run(tmp_path, settings, tolerance):
    overrides = [f"--set={setting}" for setting in settings.split()]
    command = build_train_command(tmp_path / "killed", *overrides)
    with subprocess.Popen([sys.executable, "-m", "kg2019", *map(str, command)], stderr=subprocess.PIPE) as process:
        next(line for line in process.stderr if line.startswith(b"epoch 2/4"))
        with pytest.raises(UserError, match="Another run is training"):
            kg2019.train(DISHES, tmp_path / "killed")
        process.kill()

    resumed, whole = run_command(*command), run_command(*build_train_command(tmp_path / "whole", *overrides))
    assert "Resuming after epoch" in resumed.stderr
    assert "epoch 1/4" not in resumed.stderr
    assert (resumed.returncode, whole.returncode, whole.stdout) == (0, 0, "")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["killed", "whole"]
    actual, expected = (safetensors.numpy.load_file(path / "weights.safetensors") for path in tmp_path.iterdir())
    for name, weight in expected.items():  # two values within `tolerance` can round to adjacent float16 values
        limit = tolerance and tolerance + np.spacing(np.maximum(np.abs(weight), np.abs(actual[name]))).astype("float32")
        assert np.all(np.abs(actual[name].astype("float32") - weight) <= limit), name
    assert kg2019.info(tmp_path / "killed")["training"] == kg2019.info(tmp_path / "whole")["training"]
    # Progress, and no TensorFlow log lines.
    starts = ["40", "Too", "Training", *["epoch"] * 4, "Exporting", "This", "Saved"]
    if not max(kg2019.info(tmp_path / "whole")["training"]["f1"]):
        starts.insert(-1, "The")  # the warning that the model scores 0
    assert [line.removeprefix("export: ").split()[0] for line in whole.stderr.splitlines()] == starts


def test_input_pipeline_has_no_autotuning_thread():
    dataset = tensorflow.make_dataset(iter([np.ones((2, 3)), np.ones((2, 5))]))
    assert dataset.options().autotune.enabled is False
    assert [batch.shape for batch in dataset] == [(2, 3), (2, 5)]


def test_failed_export_is_retried_without_training_if_fingerprints_match(tmp_path, monkeypatch):
    settings = MINIMAL_SETTINGS | {"epochs": 1, "precision": "mixed_bfloat16"}
    with monkeypatch.context() as broken:
        broken.setattr(exporter, "convert_to_onnx", lambda model: 1 / 0)
        with pytest.raises(UserError, match=r"could not be exported.*kept in .*model\.partial"):
            kg2019.train(DISHES, tmp_path / "model", **settings)

    with pytest.raises(UserError, match="differs in its settings"):
        kg2019.train(DISHES, tmp_path / "model", **settings, seed=1)
    with pytest.raises(UserError, match="differs in its data"):
        kg2019.train(DISHES, tmp_path / "model", **settings, dev=DISHES_DEV)
    monkeypatch.setattr(TripleTask, "collate", None)
    assert list(kg2019.train(DISHES, tmp_path / "model", **settings).schema) == ["菜系", "主料", "口味"]
    assert kg2019.info(tmp_path / "model")["members"] == [{"distant_supervision": False, "int8": False}]


def test_divergence_saves_best_epoch_and_suggests_lower_rate(tmp_path, monkeypatch):
    seen, build_pool = [], BatchLoader.build_pool

    def validate(trainer, weights):
        seen.append(weights)
        return [0.4, 0.7, 0.05][len(seen) - 1]

    def build_corrupt_pool(loader, seed, indices):
        for batch in build_pool(loader, seed, indices):
            if seed.split()[1] == "3":  # the epoch
                batch[0][0][2]["subject_start"][:] = np.nan
            yield batch

    monkeypatch.setattr(Trainer, "_validate", validate)
    monkeypatch.setattr(BatchLoader, "build_pool", build_corrupt_pool)
    with pytest.raises(UserError, match=r"diverged in epoch 4.*best epoch before that, 2.*learning_rate=0\.0002"):
        kg2019.train(DISHES, tmp_path / "model", **MINIMAL_SETTINGS, epochs=6)
    assert find_nearest_epoch(tmp_path / "model", seen) == 2


def test_best_epoch_of_a_running_training_is_exported_and_the_run_continues(tmp_path, monkeypatch):
    settings, validated_weights = MINIMAL_SETTINGS | {"epochs": 3}, []

    def export_in_third_epoch(trainer, weights):
        validated_weights.append(weights)
        if len(validated_weights) == 3:
            for name in "model", "model.partial":
                with pytest.raises(UserError, match=r"model\.partial is an unfinished run.*--export-best"):
                    kg2019.Extractor.load(tmp_path / name)
            with pytest.raises(UserError, match="differs in its settings"):
                kg2019.train(DISHES, tmp_path / "model", export_best=tmp_path / "best", **settings, seed=1)
            with pytest.raises(UserError, match="must differ from --out"):
                kg2019.train(DISHES, tmp_path / "model", export_best=tmp_path / "model", **settings)
            main(
                list(
                    map(str, build_train_command(tmp_path / "model", "--epochs=3", "--export-best", tmp_path / "best"))
                )
            )
        return [0.7, 0.4, 0.9][len(validated_weights) - 1]

    with pytest.raises(UserError, match="needs an unfinished run"):
        kg2019.train(DISHES, tmp_path / "model", export_best=tmp_path / "best", **settings)
    monkeypatch.setattr(Trainer, "_validate", export_in_third_epoch)
    kg2019.train(DISHES, tmp_path / "model", **settings)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["best", "model"]
    assert [kg2019.info(tmp_path / name)["training"]["best_epoch"] for name in ("best", "model")] == [1, 3]
    assert find_nearest_epoch(tmp_path / "best", validated_weights) == 1


def find_nearest_epoch(model_directory, epoch_weights):
    """Return the epoch, counted from 1, whose weights are nearest to the saved ones, which are rounded."""
    saved = kg2019.Extractor.load(model_directory).keras_model().get_weights()
    distances = [sum(np.abs(a - b).sum() for a, b in zip(saved, x, strict=True)) for x in epoch_weights]
    return np.argmin(distances) + 1


def test_full_disk_preserves_last_checkpoint(tmp_path, monkeypatch):
    checkpoint, before = tmp_path / "model.partial/checkpoint.safetensors", []

    def sync(descriptor):
        if checkpoint.exists():
            before.append(checkpoint.read_bytes())
            raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", sync)
    with pytest.raises(OSError, match="No space"):
        kg2019.train(DISHES, tmp_path / "model", **MINIMAL_SETTINGS, epochs=2)
    assert [checkpoint.read_bytes()] == before


@pytest.mark.parametrize("occupied", ["model", "model.partial"])
def test_existing_directory_is_not_modified(tmp_path, occupied):
    (tmp_path / occupied).mkdir()
    (tmp_path / occupied / "notes").write_text("mine")
    with pytest.raises(UserError, match="change --out"):
        kg2019.train(DISHES, tmp_path / "model")
    assert [path.name for path in tmp_path.rglob("*")] == [occupied, "notes"]


def test_empty_output_directory_is_accepted_and_failed_run_is_cleaned_up(tmp_path):
    with pytest.raises(UserError, match="no labels"):
        kg2019.train([make_row(SAMPLE_TEXT)], tmp_path / "model")
    assert not any(tmp_path.iterdir())
    (tmp_path / "model").mkdir()
    with open_run_directory(tmp_path / "model") as started:
        started.checkpoint.touch()
        started.publish({"a": b"1"})
    assert [path.name for path in tmp_path.rglob("*")] == ["model", "a"]


def compute_f1(extractor, rows):
    return kg2019.evaluate(rows, [{"text": r["text"], "spo_list": extractor.extract(r["text"])} for r in rows]).f1


@pytest.mark.slow
def test_default_settings_learn_40_sentences_of_a_new_schema(tmp_path):
    extractor = kg2019.train(DISHES, tmp_path / "model")
    assert compute_f1(extractor, parse_rows(DISHES.read_text("utf-8"))) >= 0.95
    assert compute_f1(extractor, parse_rows(DISHES_DEV.read_text("utf-8"))) >= 0.7


@pytest.mark.slow
def test_16_variants_of_one_sentence_with_no_types_generalize_to_new_pairs(tmp_path):
    pairs = [
        (book, author)
        for book in (SAMPLE_TRIPLE[0], "北风", "青石巷", "长夜将尽", "河")
        for author in (SAMPLE_TRIPLE[2], "林晚秋", "周牧", "欧阳知遥")
    ]
    rows = [make_row(f"《{book}》的作者是{author}。", (book, "作者", author)) for book, author in pairs]
    training_rows = [row for index, row in enumerate(rows) if index % 5]
    assert compute_f1(kg2019.train(training_rows, tmp_path / "model", dilations="1,2,5", epochs=6), rows[::5]) >= 0.95
