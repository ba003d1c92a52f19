"""The JAX backend: devices, automatic differentiation and compilation. XLA compiles once per input shape."""

from collections.abc import Callable, Iterator
from contextlib import nullcontext
from functools import partial
from typing import Any

import jax
import keras
import numpy as np

from kg2019.types import Arrays, Runner

NAME = "JAX"
GPU_COUNT = jax.local_device_count() if jax.default_backend() == "gpu" else 0
MAX_SHARDS = 1
PADDED_LENGTHS = 32, 48, 64, 96, 128, 256, 512
_RUNNER_LENGTHS, _RUNNER_CHARACTERS = (64, 128, 512), 4096

differentiate = partial(jax.value_and_grad, has_aux=True)
run_after = nullcontext  # there is one shard


class StepModel(keras.Model):
    """Adapts `run_step`, which assigns to variables, to the pure function that `fit` compiles."""

    is_jit_compiled = True

    def train_step(self, state: Any, data: Any) -> Any:
        groups = (
            self.trainable_variables,
            self.non_trainable_variables,
            self.optimizer.variables,
            self.metrics_variables,
        )
        mapping = [
            pair for group, values in zip(groups, state, strict=True) for pair in zip(group, values, strict=True)
        ]
        with keras.StatelessScope(mapping) as scope:
            logs = self.run_step(*data)
        return logs, tuple(list(map(scope.get_current_value, group)) for group in groups)


def select_gpu(index: int) -> None:
    jax.config.update("jax_default_device", jax.local_devices()[index])


def compile_update(function: Callable[..., None]) -> Callable[..., None]:
    return function  # it is compiled with the rest of the step


def make_dataset(batches: Iterator[Any]) -> Iterator[Any]:
    return batches


def compile_runner(model: keras.Model) -> Runner:
    """Runs `model`, with its current weights, on inputs padded to one of three shapes."""
    function = jax.jit(lambda weights, state, inputs: model.stateless_call(weights, state, inputs)[0])
    sequences = {name for name, tensor in (model.input | model.output).items() if tensor.shape[1] is None}

    def run(inputs: Arrays) -> Arrays:
        row_count, length = inputs[min(sequences & inputs.keys())].shape[:2]
        padded_length = next((size for size in _RUNNER_LENGTHS if size >= length), length)
        batch_size = _RUNNER_CHARACTERS // padded_length

        def pad(name: str, start: int) -> Any:
            array = inputs[name][start : start + batch_size]
            widths = [(0, batch_size - len(array)), (0, padded_length - length if name in sequences else 0)]
            return np.pad(array, widths + [(0, 0)] * (array.ndim - 2))

        variables = [[x.value for x in group] for group in (model.trainable_variables, model.non_trainable_variables)]
        starts = range(0, row_count, batch_size)
        results = jax.device_get([function(*variables, {name: pad(name, i) for name in inputs}) for i in starts])
        return {
            name: np.concatenate([x[name] for x in results])[:row_count, : length if name in sequences else None]
            for name in model.output
        }

    return run
