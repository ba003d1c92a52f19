"""Names, saves and loads the weights of a functional Keras model."""

import re
from collections import Counter
from collections.abc import Callable
from typing import Any

import safetensors.numpy

from kg2019.engine.backend import keras, use_dtype_policy
from kg2019.errors import UserError


def get_named_weights(network: keras.Model) -> dict[str, keras.Variable]:
    """Keys are stable across processes, unlike Keras's automatic layer names."""
    weights: dict[str, keras.Variable] = {}
    type_counts = Counter[str]()
    for layer in network.layers:
        layer_type = type(layer).__name__.lower()
        name = layer.name
        if re.sub(r"_\d+$|_", "", name) == layer_type:
            type_counts[layer_type] += 1
            name = f"{layer_type}#{type_counts[layer_type]}"
        weights |= {f"{name}/{index}.{weight.name}": weight for index, weight in enumerate(layer.weights)}
    return weights


def describe_architecture(network: keras.Model) -> list[Any]:
    """Returns the layer types, activations and weight shapes, for fingerprinting."""
    activations = [getattr(layer, "activation", None) for layer in network.layers]
    return [
        [type(operation).__name__ for operation in network.operations],
        [getattr(activation, "__name__", str(activation)) for activation in activations],
        {name: tuple(weight.shape) for name, weight in get_named_weights(network).items()},
    ]


def dump_weights(network: keras.Model) -> bytes:
    """Returns the weights, rounded to float16, in the safetensors format."""
    weights = get_named_weights(network)
    return safetensors.numpy.save({name: weight.numpy().astype("float16") for name, weight in weights.items()})


def load_weights(network: keras.Model, stored: bytes) -> None:
    arrays, weights = safetensors.numpy.load(stored), get_named_weights(network)
    if differing := {(n, a.shape) for n, a in arrays.items()} ^ {(n, tuple(w.shape)) for n, w in weights.items()}:
        raise UserError(f"The model was trained with another architecture: {min(differing)[0]} differs. Retrain it.")
    for name, weight in weights.items():
        weight.assign(arrays[name].astype(weight.dtype))


def build_with_weights(build: Callable[[], keras.Model], stored: bytes) -> keras.Model:
    with use_dtype_policy("float32"):
        network = build()
    load_weights(network, stored)
    return network
