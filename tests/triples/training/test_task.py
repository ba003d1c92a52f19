"""Settings that training derives from the data: the decoding thresholds and subjects_per_row."""

from dataclasses import dataclass, replace

import pytest
from support import SAMPLE_TEXT, SAMPLE_TRIPLE, SCHEMA, StubScorer, make_row, predict_with_stub

from kg2019.triples.data.dataset import prepare_dataset
from kg2019.triples.data.formats import read_records
from kg2019.triples.settings import PRESETS, Settings
from kg2019.triples.training.task import TripleTask


class UnderconfidentScorer(StubScorer):
    def __init__(self, probability):
        super().__init__()
        self.scale = probability / 0.9

    def encode(self, batch, min_probability=0):
        pointers, state = super().encode(batch)
        return tuple(array * self.scale for array in pointers), state


@dataclass(frozen=True)
class StubTask(TripleTask):
    def _predict(self, runners, texts, threads):
        return list(predict_with_stub(texts, runners[0], **vars(self.settings)))


def select_thresholds(probability, settings, label_count=50, is_held_out=True):
    validation = list(read_records([make_row(SAMPLE_TEXT, SAMPLE_TRIPLE)] * label_count))
    task, runners = (
        StubTask(settings, None, [], SCHEMA, validation, is_held_out, {}),
        [UnderconfidentScorer(probability)],
    )
    selected, f1 = task.select_thresholds(runners, task.evaluate(runners)["f1"])
    return selected.settings.start_threshold, selected.settings.end_threshold, f1


@pytest.mark.parametrize(
    ("probability", "expected"),
    [(0.9, (0.5, 0.4, 1)), (0.45, (0.4, 0.32, 1)), (0.25, (0.22, 0.16, 1)), (0.1, (0.5, 0.4, 0))],
)
def test_highest_thresholds_with_the_best_f1_are_selected(probability, expected):
    assert select_thresholds(probability, Settings()) == expected


def test_thresholds_are_not_lowered_without_enough_held_out_labels():
    assert select_thresholds(0.25, Settings(), label_count=49) == (0.5, 0.4, 0)
    assert select_thresholds(0.25, Settings(), is_held_out=False) == (0.5, 0.4, 0)


def test_specified_thresholds_are_kept():
    assert select_thresholds(0.25, Settings(end_threshold=0.1)) == (0.5, 0.1, 0)
    assert select_thresholds(0.25, replace(PRESETS["competition"], rule_set="safe")) == (0.5, 0.4, 0)


@pytest.mark.parametrize(("subjects", "requested", "expected"), [("甲", None, 1), ("甲乙", None, 4), ("甲乙", 2, 2)])
def test_subjects_per_row_follows_the_label_density(subjects, requested, expected):
    row = make_row("甲和乙的作者是丙", *((subject, "作者", "丙") for subject in subjects))
    assert (
        prepare_dataset([row], None, None, Settings(subjects_per_row=requested)).settings.subjects_per_row == expected
    )
