"""The JAX backend, and Keras serialization. A process has one backend, so JAX's tests run in a subprocess."""

import numpy as np
import pytest
from support import ROOT, SAMPLE_TEXT, run_command

import kg2019
from kg2019.engine.backend import device, keras
from kg2019.engine.partitioning import split_network
from kg2019.triples.network import build_network
from kg2019.triples.settings import PRESETS

JAX_TESTS = [
    "tests/triples/test_network.py",
    "tests/training/test_step.py",
    "tests/training/test_trainer.py::test_resumed_run_matches_uninterrupted_run[small]",
    "tests/engine/test_backend.py::test_compiled_runner_matches_eager_execution",
]


def make_inputs(network, row_count, length):
    random, shapes = np.random.default_rng(0), {name: x.shape[1:] for name, x in network.input.items()}
    shapes = {name: (row_count, *(size or length for size in shape)) for name, shape in shapes.items()}
    return {name: random.integers(1, 5, shape).astype(network.input[name].dtype) for name, shape in shapes.items()}


@pytest.mark.slow
def test_reference_and_training_tests_pass_on_jax():
    result = run_command(*JAX_TESTS, python=("-m", "pytest", "-q"), env={"KERAS_BACKEND": "jax"}, cwd=ROOT)
    assert result.returncode == 0, result.stdout[-5000:]


def test_compiled_runner_matches_eager_execution():
    network = build_network(PRESETS["tiny"], 5, 3, 4)
    inputs, (encoder, object_head) = make_inputs(network, 70, 9), split_network(network, ("k1", "k2"))
    outputs = device.compile_runner(encoder)({name: inputs[name] for name in encoder.input})
    outputs |= device.compile_runner(object_head)({name: (inputs | outputs)[name] for name in object_head.input})
    for name, expected in network(inputs).items():
        np.testing.assert_allclose(outputs[name], expected, atol=1e-5)


@pytest.mark.parametrize("system", ["Extractor", "CoreEntityRecognizer"])
def test_keras_file_loads_with_the_same_outputs(system, tmp_path):
    network = getattr(kg2019, system).load().keras_model()
    network.save(tmp_path / "network.keras")
    inputs, loaded = make_inputs(network, 2, len(SAMPLE_TEXT)), keras.saving.load_model(tmp_path / "network.keras")
    np.testing.assert_equal(*(keras.tree.map_structure(np.asarray, model(inputs)) for model in (loaded, network)))
