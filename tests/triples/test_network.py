"""The network against the original implementation's values. tests/reference/README.md describes them."""

import json
import zlib

import numpy as np
import pytest
from support import ROOT

from kg2019.engine.backend import device, keras
from kg2019.triples.network import build_network, compute_pointer_loss
from kg2019.triples.settings import Settings

REFERENCE = ROOT / "tests/reference"
PER_CHARACTER_INPUTS = ("char_ids", "word_vectors", "subject_prior", "object_prior")
NOT_PER_CHARACTER = ("pc", "subject_samples", "subject_vector")


def make_reference_weight(name, shape, scale):
    return (np.random.RandomState(zlib.crc32(name.encode())).standard_normal(shape) * scale).astype("float32")


def find_variable(network, name):
    layer_name, weight_name = name.split("/")
    layer = network.get_layer(layer_name)
    if layer_name == "subject_rnn":
        direction, weight_name = weight_name.split("_", 1)
        layer = getattr(layer, f"{direction}_layer")
    (actual,) = (weight for weight in layer.weights if weight.name == weight_name)
    return actual


@pytest.fixture(scope="module", params=["without_ds", "with_ds"])
def reference(request):
    description = json.loads((REFERENCE / f"{request.param}.json").read_text("utf-8"))
    network = build_network(Settings(), 40, 5, 32, distant_supervision=request.param == "with_ds")
    weights = [weight for weight in description["weights"] if weight["name"] != "word_vectors"]
    assert len(weights) == len(network.trainable_weights)
    for weight in weights:
        find_variable(network, weight["name"]).assign(make_reference_weight(**weight))
    return network, np.load(REFERENCE / f"{request.param}.npz")


def select_arrays(arrays, prefix):
    return {name.removeprefix(prefix): arrays[name] for name in arrays if name.startswith(prefix)}


def differentiate(function, values):
    """TensorFlow runs eagerly: tracing each case would take ten times as long."""
    if device.NAME == "JAX":
        return device.jax.jit(device.differentiate(function))(values)
    with device.tf.GradientTape() as tape:
        loss, outputs = function(values)
    return (loss, outputs), list(map(device.tf.convert_to_tensor, tape.gradient(loss, values)))


def pad(array, padding):
    return np.pad(array, [(0, 0), (0, padding)] + [(0, 0)] * (array.ndim - 2))


def build_inputs(network, given, padding):
    return {name: pad(given[name], padding * (name in PER_CHARACTER_INPUTS)) for name in network.input}


@pytest.mark.parametrize("padding", [0, 7])
@pytest.mark.parametrize("case", range(6))
def test_tensors_loss_and_gradients_match_reference(reference, case, padding):
    network, arrays = reference
    given, expected = select_arrays(arrays, f"{case}/in/"), select_arrays(arrays, f"{case}/out/")
    gradients = select_arrays(expected, "grad/")
    tensors = [name for name in expected if name != "loss" and not name.startswith("grad/")]
    probe = keras.Model(network.input, {name: network.get_layer(name).output for name in tensors})
    length = given["char_ids"].shape[1]
    weights = pad(np.full((1, length), 1 / length, "float32"), padding)

    labels = {name: pad(given[f"{name}_labels"].reshape(1, length, -1), padding) for name in network.output}
    inputs, variables = build_inputs(network, given, padding), [find_variable(network, name) for name in gradients]

    def compute_loss(values):
        with keras.StatelessScope(list(zip(variables, values, strict=True))):
            outputs = probe(inputs)
        return sum(
            keras.ops.sum(compute_pointer_loss(labels[name], outputs[name]) * weights) for name in labels
        ), outputs

    (loss, actual), actual_gradients = differentiate(compute_loss, [x.value for x in variables])
    assert len(tensors) >= 16
    assert len(gradients) >= 6
    assert all(gradient.any() for gradient in gradients.values())
    for name in tensors:
        tensor = actual[name] if name in NOT_PER_CHARACTER else actual[name][:, :length]
        np.testing.assert_allclose(tensor, expected[name], atol=1e-5, rtol=0, err_msg=name)
    np.testing.assert_allclose(loss, expected["loss"], atol=1e-5, rtol=0)
    for name, gradient in zip(gradients, actual_gradients, strict=True):
        np.testing.assert_allclose(gradient, gradients[name], atol=1e-5, rtol=0, err_msg=name)
