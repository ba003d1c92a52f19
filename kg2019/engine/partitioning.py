"""Splits a functional Keras model into the subgraphs that run, and export, separately."""

import warnings
from collections.abc import Collection, Sequence
from functools import cache
from typing import Any

from kg2019.engine.backend import keras


def split_network(network: keras.Model, second_stage_inputs: Collection[str]) -> tuple[keras.Model, keras.Model]:
    """Returns the subgraph that is independent of `second_stage_inputs`, and the rest, which takes its outputs."""
    late = {name: tensor for name, tensor in network.input.items() if name in second_stage_inputs}
    state: dict[int, Any] = {}

    @cache
    def is_late(operation: Any, call: int, _output: int) -> bool:
        node = operation._inbound_nodes[call]  # Keras has no public API for graph traversal
        if not node.input_tensors:
            return operation.name in late
        early = [tensor for tensor in node.input_tensors if not is_late(*tensor._keras_history)]
        if depends := len(early) < len(node.input_tensors):
            state.update({id(tensor): tensor for tensor in early})
        return depends

    second_outputs = {name: tensor for name, tensor in network.output.items() if is_late(*tensor._keras_history)}
    named_state = {f"state_{index}": tensor for index, tensor in enumerate(state.values())}
    early_inputs = {name: tensor for name, tensor in network.input.items() if name not in late}
    early_outputs = {name: tensor for name, tensor in network.output.items() if name not in second_outputs}
    with warnings.catch_warnings(action="ignore"):  # about state tensors whose names differ from their keys
        return keras.Model(early_inputs, early_outputs | named_state), keras.Model(named_state | late, second_outputs)


def partition_network(network: keras.Model, second_stage_inputs: Collection[str]) -> Sequence[keras.Model]:
    """Returns the subgraphs that are run, and exported, separately."""
    return split_network(network, second_stage_inputs) if second_stage_inputs else [network]
