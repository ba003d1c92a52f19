"""The training step and its callbacks: `fit` on a one-layer network, with stub validation scores."""

import numpy as np
import pytest

from kg2019.config.base import CommonSettings
from kg2019.engine.backend import device, keras
from kg2019.engine.layers import DilatedConv
from kg2019.training.callbacks import Checkpoint, LearningRate, TrainingState, Validation
from kg2019.training.schedule import Schedule
from kg2019.training.step import TrainingModel

RISING = [0.5 + epoch / 200 for epoch in range(60)]


def make_batch(inputs, labels, weights, shard_count):
    arrays = {"x": inputs}, {"y": np.float32(labels)}, {"y": np.float32(weights)}
    return (tuple(keras.tree.map_structure(lambda x, i=i: x[i::shard_count], arrays) for i in range(shard_count)),)


def compute_squared_error(labels, outputs):
    return keras.ops.square(labels - outputs)[:, 0] / 2


def fit_once(network, batch, learning_rate=0.0, **settings):
    model = TrainingModel(network, compute_squared_error, CommonSettings(clip_norm=0, **settings), 1)
    model.learning_rates.assign([learning_rate])
    model.fit(device.make_dataset(x for x in [batch]), steps_per_epoch=1, shuffle=False, verbose=0)
    return model


class RecordedRun(keras.callbacks.Callback):
    """Trains for one step an epoch, and records the state at the start and the end of each."""

    def __init__(self, directory, scores, decay=0.9, shard_count=2):
        super().__init__()
        x = keras.Input((1,), name="x")
        network = keras.Model({"x": x}, {"y": keras.layers.Dense(1, use_bias=False, kernel_initializer="zeros")(x)})
        model = TrainingModel(network, compute_squared_error, CommonSettings(average_decay=decay, clip_norm=0), 1)
        self.state = TrainingState(Schedule(len(scores), 1, 0.1, 1, "two_stage"))
        self.trained, self.averaged, self.rates, self.starts = [], [], [], []

        def validate(weights):
            self.trained.append(network.get_weights()[0].item())
            self.averaged.append(weights[0].item())
            self.rates.append(float(model.optimizer.learning_rate))
            return scores[len(self.state.scores)]

        (checkpoint := Checkpoint(self.state, directory / "checkpoint")).restore(model)
        x = np.array([[1], [2], [3]], "float32")
        model.fit(
            device.make_dataset(make_batch(x, 50 * x, [1 / 3] * 3, shard_count) for _ in scores),
            initial_epoch=len(self.state.scores),
            epochs=len(scores),
            steps_per_epoch=1,
            callbacks=[LearningRate(self.state), Validation(self.state, validate), checkpoint, self],
            shuffle=False,
            verbose=0,
        )

    def on_epoch_begin(self, epoch, logs=None):
        iterations, _, *moments = self.model.optimizer.variables
        is_reset = not any(variable.numpy().any() for variable in (iterations, *moments))
        self.starts.append((self.model.network.get_weights()[0].item(), is_reset))


@pytest.mark.parametrize(
    ("scores", "trigger", "best"),
    [
        (RISING, 50, 50),
        ([*RISING[:13], 0.4, *RISING[14:]], 14, 13),
        ([0.1, 0.45] + [0.2] * 58, 12, 2),
        ([*RISING[:6], 0.9] + [0.6] * 53, 15, 7),
        ([0.9] + [0.6] * 59, 12, 1),
    ],
    ids=["epoch 50", "F1 falls", "F1 low from the start", "eight epochs without gain", "not before epoch 12"],
)
def test_stage_two_restores_best_weights_and_resets_adam_and_ema_once(tmp_path, scores, trigger, best):
    run = RecordedRun(tmp_path, scores)
    assert [epoch for epoch, (_, is_reset) in enumerate(run.starts) if is_reset] == [0, trigger]
    assert run.starts[trigger][0] == run.averaged[best - 1] != run.trained[trigger - 1]
    assert run.averaged[trigger] == pytest.approx(run.trained[trigger], rel=1e-6)
    assert run.rates == pytest.approx([0.1] * trigger + [0.01] * (60 - trigger))


def test_resuming_in_stage_two_matches_an_uninterrupted_run(tmp_path):
    scores = [0.9] + [0.6] * 15
    RecordedRun(tmp_path / "stopped", scores[:13])
    assert RecordedRun(tmp_path / "stopped", scores).averaged == RecordedRun(tmp_path / "whole", scores).averaged[13:]


def test_ema_is_bias_corrected(tmp_path):
    run = RecordedRun(tmp_path, RISING[:5], decay=0.9999)
    assert run.averaged[-1] == pytest.approx(np.average(run.trained, weights=0.9999 ** np.arange(5)[::-1]), rel=1e-5)


def test_step_equals_its_plain_form(tmp_path):
    run = RecordedRun(tmp_path, RISING[:5])
    x, weight = np.float32([1, 2, 3]), keras.Variable(np.float32([0]))
    adam, expected_weights = keras.optimizers.Adam(0.1), []
    for _ in range(5):
        gradient = np.mean((weight.numpy() * x - 50 * x) * x, keepdims=True)
        adam.apply([keras.ops.convert_to_tensor(gradient)], [weight])
        expected_weights.append(weight.numpy().item())
    assert run.trained == pytest.approx(expected_weights, rel=1e-5)


def test_sharded_gradients_equal_full_batch_gradients(tmp_path):
    whole, sharded = (RecordedRun(tmp_path / str(count), RISING[:3], shard_count=count) for count in (1, 3))
    assert sharded.state.losses == pytest.approx(whole.state.losses)
    assert sharded.trained == pytest.approx(whole.trained)


@pytest.mark.parametrize("shard_count", [1, 2])
def test_fgm_averages_gradients_and_restores_embeddings(shard_count):
    ids = keras.Input((), dtype="int32", name="x")
    table = keras.layers.Embedding(2, 1, weights=[np.array([[3.0], [4.0]])], name="char_embedding")
    batch = make_batch(np.int32([0, 1]), [[0], [0]], [1, 1], shard_count)
    model = fit_once(keras.Model({"x": ids}, {"y": table(ids)}), batch, adversarial=10)
    # The gradient is (3, 4), the perturbation (6, 8) and the second gradient (9, 12). Adam stores 0.1 of their mean.
    assert model.optimizer.variables[2].numpy().ravel() == pytest.approx([0.6, 0.8])
    assert table.get_weights()[0].ravel().tolist() == [3, 4]


def test_weight_decay_shrinks_kernels_and_not_biases():
    x, layer = keras.Input((1,), name="x"), keras.layers.Dense(1, kernel_initializer="ones", bias_initializer="ones")
    batch = make_batch(np.float32([[2]]), [[3]], [1], 1)  # the gradient is zero
    fit_once(keras.Model({"x": x}, {"y": layer(x)}), batch, learning_rate=0.1, weight_decay=2)
    assert [weight.item() for weight in layer.get_weights()] == pytest.approx([0.8, 1])


def test_muon_orthogonalizes_hidden_kernels_and_leaves_other_weights_to_adam():
    x = keras.Input((None,), dtype="int32", name="x")
    hidden = DilatedConv(128, name="hidden")(keras.layers.Embedding(200, 128, name="characters")(x))
    network = keras.Model({"x": x}, {"y": keras.layers.Dense(1, name="output")(hidden[:, 1])})
    before, random = network.get_weights(), np.random.default_rng(0)
    batch = make_batch(random.integers(200, size=(64, 3), dtype="int32"), np.full((64, 1), 50), np.ones(64), 1)
    fit_once(network, batch, learning_rate=0.01, optimizer="muon")
    embeddings, kernel, *others = (old - new for old, new in zip(before, network.get_weights(), strict=True))
    # Adam's first update is the rate times the gradient's sign. Muon's has a bounded spectral norm for each tap.
    assert [np.abs(update).max() for update in (embeddings, *others)] == pytest.approx([0.01] * 4, rel=0.01)
    assert np.linalg.norm(kernel, 2, axis=(1, 2)) == pytest.approx([0.01 * 0.2 * 128**0.5] * 3, rel=0.35)


def test_step_updates_batch_normalization_statistics():
    x, layer = keras.Input((1,), name="x"), keras.layers.BatchNormalization(momentum=0.5)
    fit_once(keras.Model({"x": x}, {"y": layer(x)}), make_batch(np.float32([[2], [6]]), [[0], [0]], [1, 1], 1))
    assert layer.moving_mean.numpy().tolist() == [2]


def test_dropout_depends_only_on_the_step_seed():
    x = keras.Input((64,), name="x")
    network = keras.Model({"x": x}, {"y": keras.layers.Dense(1)(keras.layers.Dropout(0.5)(x))})
    model = TrainingModel(network, compute_squared_error, CommonSettings(), 1)
    ((shard,),) = make_batch(np.ones((1, 64), "float32"), [[0]], [1], 1)
    weights, seeds = network.get_weights(), map(keras.ops.convert_to_tensor, np.int32([1, 2, 1]))
    first, second, repeated = (float(model.compute_shard_loss(weights, [], shard, seed)[0]) for seed in seeds)
    assert first == repeated != second


def test_cosine_schedule_warms_up_and_decays_to_zero():
    schedule = Schedule(epochs=11, epoch_steps=10, learning_rate=1, warmup_steps=10, shape="cosine")
    rates = np.concatenate([schedule.compute_rates(epoch, [0] * 20) for epoch in range(11)])
    assert rates[[0, 4, 9, 10, 60, 109]] == pytest.approx([0.1, 0.5, 1, 1, 0.5, 0], abs=1e-3)
