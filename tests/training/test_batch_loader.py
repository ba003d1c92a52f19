"""The training input pipeline, and the expansion of its compact batches in the step."""

from random import Random

import numpy as np
import pytest
from support import SCHEMA

from kg2019.engine.backend import keras
from kg2019.storage.model_directory import load_bundled_vectors
from kg2019.text.vocabulary import Vocabulary
from kg2019.training.batch_loader import BatchLoader
from kg2019.training.step import TrainingModel
from kg2019.triples.settings import Settings
from kg2019.triples.training.task import TripleTask
from kg2019.triples.types import Example, SpanTriple

TRIPLES = [SpanTriple((0, 2), "作者", (8, 9), 0.7), SpanTriple((4, 6), "译者", (7, 9))]


def make_task(lengths, vectors=None, **settings):
    examples = [Example(("北京大学" * 50)[:length], TRIPLES[: length % 3]) for length in lengths]
    settings = Settings(epochs=2, min_epoch_steps=1, swap_rate=0, punctuation_rate=0, window=200, **settings)
    return TripleTask(settings, Vocabulary("北京大学", vectors, "jieba"), examples, SCHEMA, [], False, {})


def list_char_ids(loader):
    return [inputs["char_ids"] for (shards,) in loader.generate_batches(range(1)) for inputs, _, _ in shards]


def test_an_epoch_covers_each_example_once_with_little_padding():
    lengths = Random(0).choices(range(10, 200), k=2048)
    batches = list_char_ids(BatchLoader(make_task(lengths, batch_size=32), shard_count=3))
    assert sorted(np.concatenate([np.count_nonzero(ids, axis=1) for ids in batches])) == sorted(lengths)
    assert sum(ids.size for ids in batches) < 1.05 * sum(lengths)


def test_padded_lengths_fix_the_set_of_shapes():
    loader = BatchLoader(make_task(range(10, 110), batch_size=8), padded_lengths=(32, 64, 128))
    assert {ids.shape for ids in list_char_ids(loader)} == {(8, 32), (8, 64), (8, 128)}


def test_worker_processes_yield_the_same_batches():
    loader = BatchLoader(make_task(range(10, 200), batch_size=2))
    np.testing.assert_equal(*(list(loader.generate_batches(range(2), count)) for count in (0, 2)))


@pytest.mark.parametrize("shard_count", [1, 2])
def test_compact_batch_with_two_subjects_gives_the_loss_of_dense_single_subject_passes(shard_count):
    settings = {"dilations": (1,), "subject_encoder": "ends", "dropout": 0, "gate_dropout": 0, "subjects_per_row": 2}
    task = make_task([12, 13, 14, 17], load_bundled_vectors(), batch_size=4, **settings)
    network, loss_function = task.build_network(), task.get_loss_function()
    model = TrainingModel(
        network, loss_function, task.settings, 1, task.second_stage_inputs, task.vocabulary.vectors, 2
    )
    (batch,) = BatchLoader(task, shard_count).build_pool("seed", np.arange(4))
    (shards,) = keras.tree.map_structure(keras.ops.convert_to_tensor, batch)
    seed, weights = keras.ops.convert_to_tensor(0), network.get_weights()
    losses = [
        model.compute_shard_loss(weights, [], (model.expand_arrays(x), model.expand_arrays(y), w), seed)[0]
        for x, y, w in shards
    ]

    random = Random("seed")
    inputs, labels, sample_weights = task.collate([task.augment_example(x, random) for x in task.examples], int, random)
    repeated = task.vocabulary.inputs([x.text for x in task.examples for _ in range(2)], 17)
    outputs = network(repeated | {"k1": inputs["k1"], "k2": inputs["k2"]})
    outputs |= {name: outputs[name][::2] for name in ("subject_start", "subject_end")}
    expected = sum(np.sum(loss_function(labels[name], outputs[name]) * sample_weights[name]) for name in labels)
    assert sample_weights["object_end"].any(axis=1).tolist() == [False, False, True, False, True, True, True, True]
    assert float(sum(losses)) == pytest.approx(expected, rel=1e-5)
