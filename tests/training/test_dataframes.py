"""DataFrames as training data."""

from importlib import import_module

import pandas as pd
import pytest
from support import DISHES, ROOT

import kg2019


class TrainingStartedError(Exception):
    """Raised instead of training, with the task."""


def raise_task(_run, task, *_):
    raise TrainingStartedError(task)


@pytest.mark.parametrize(
    ("function", "path", "option"),
    [("train", DISHES, "negatives"), ("train_core", ROOT / "examples/reviews/train.jsonl", "unlabelled")],
)
def test_dataframes_give_the_same_task_as_a_file_and_a_list(tmp_path, monkeypatch, function, path, option):
    train = getattr(kg2019, function)
    for name in "train_final_model" if function == "train" else "train_task", "train_student":
        monkeypatch.setattr(import_module(train.__module__), name, raise_task)

    def compute_data_digest(data, texts):
        with pytest.raises(TrainingStartedError) as started:
            train(data, tmp_path / "model", word_vectors=False, **{option: texts})
        return started.value.args[0].training_metadata["data_sha256"]

    texts = [{"text": "今天没有下雨。"}]
    expected = compute_data_digest(path, texts)
    assert compute_data_digest(pd.read_json(path, lines=True), pd.DataFrame(texts)) == expected
