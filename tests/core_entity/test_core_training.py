"""The task that `train_core` builds from its options."""

from importlib import import_module

import numpy as np
import pytest
import safetensors.numpy
from support import ROOT

import kg2019
from kg2019.storage.model_directory import WEIGHTS
from kg2019.utils.resources import get_core_count

REVIEWS = ROOT / "examples/reviews/train.jsonl"


class TrainingStartedError(Exception):
    """Raised instead of training, with the task and the number of cores."""


def capture_task(monkeypatch, output_directory, **options):
    def raise_task(_run, task, _report_files):
        raise TrainingStartedError(task, get_core_count())

    monkeypatch.setattr(import_module("kg2019.core_entity.training.train"), "train_task", raise_task)
    with pytest.raises(TrainingStartedError) as started:
        kg2019.train_core(REVIEWS, output_directory, **options)
    return started.value.args


def test_unlabelled_text_that_is_not_new_trains_no_teacher(tmp_path, monkeypatch, caplog):
    _, core_count = capture_task(monkeypatch, tmp_path / "model", unlabelled=REVIEWS, threads=1)
    assert "no teacher is trained" in caplog.text
    assert core_count == 1


def test_init_copies_an_extractors_backbone(tmp_path, monkeypatch):
    extractor = kg2019.Extractor.open_directory("bundled")
    task, _ = capture_task(monkeypatch, tmp_path / "model", init=extractor.path, dilations="1")
    task.initialize_weights(network := task.build_network())
    expected = safetensors.numpy.load(extractor.read(WEIGHTS))["dgcnn_0/0.kernel"]
    assert np.array_equal(network.get_layer("dgcnn_0").get_weights()[0], expected)
    assert task.vocabulary.characters.startswith(extractor.config["characters"])
