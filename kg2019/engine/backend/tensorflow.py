"""The TensorFlow backend: devices, automatic differentiation, compilation and the input pipeline."""

import contextlib
from collections.abc import Callable, Iterator
from itertools import chain
from typing import Any

import keras
import tensorflow as tf

from kg2019.types import Runner
from kg2019.utils.resources import get_core_count

__all__ = ["tf"]

NAME = "TensorFlow"
GPU_COUNT = len(tf.config.list_physical_devices("GPU"))
# TensorFlow parallelizes one small operation poorly, so this many shards of a batch run concurrently on a CPU.
MAX_SHARDS = 1 if GPU_COUNT else 4
PADDED_LENGTHS: tuple[int, ...] = ()  # one traced graph serves every length

tf.get_logger().setLevel("ERROR")
# That pass merges binary sums into n-ary sums, whose order is nondeterministic. It gains no speed here.
tf.config.optimizer.set_experimental_options({"arithmetic_optimization": False})
with contextlib.suppress(RuntimeError):  # the caller has already initialized TensorFlow's thread pools
    tf.config.threading.set_inter_op_parallelism_threads(get_core_count())
    tf.config.threading.set_intra_op_parallelism_threads(max(1, get_core_count() // 4))


class StepModel(keras.Model):
    """Adapts `run_step`, which assigns to variables, to `fit`."""

    is_jit_compiled = False  # XLA would recompile the step for each length

    def train_step(self, data: Any) -> Any:
        return self.run_step(*data)


def select_gpu(index: int) -> None:
    tf.config.set_visible_devices(tf.config.list_physical_devices("GPU")[index], "GPU")


def differentiate(function: Callable[..., Any]) -> Callable[..., Any]:
    """Equivalent to `jax.value_and_grad(function, has_aux=True)`."""

    def compute_value_and_gradients(weights: list[Any], *arguments: Any) -> Any:
        loss, auxiliary = function(weights, *arguments)
        # Pairwise aggregation: the order of an n-ary sum depends on thread scheduling.
        method = tf.AggregationMethod.EXPERIMENTAL_TREE
        gradients = tf.gradients(loss, weights, aggregation_method=method, unconnected_gradients="zero")
        return (loss, auxiliary), list(map(tf.convert_to_tensor, gradients))

    return tf.function(compute_value_and_gradients, autograph=False)  # type: ignore[no-any-return]


def run_after(tensors: Any) -> Any:
    """Returns a context whose operations start only when the nested `tensors` are computed."""
    return tf.control_dependencies(tf.nest.flatten(tensors))


def compile_update(function: Callable[..., None]) -> Any:
    """Fuses the optimizer's element-wise operations, whose shapes are static."""
    return tf.function(function, jit_compile=not GPU_COUNT, autograph=False)


def make_dataset(batches: Iterator[Any]) -> Any:
    """The first two dimensions of each array are dynamic, so the step is traced once."""
    first_batch = next(batches)
    signature = keras.tree.map_structure(
        lambda array: tf.TensorSpec((None,) * min(array.ndim, 2) + array.shape[2:], array.dtype), first_batch
    )
    dataset = tf.data.Dataset.from_generator(lambda: chain([first_batch], batches), output_signature=signature)
    options = tf.data.Options()
    options.autotune.enabled = False  # the iterator's destructor can wait up to a minute for the autotuning thread
    return dataset.prefetch(4).with_options(options)


def get_input_signature(model: keras.Model) -> dict[str, tf.TensorSpec]:
    return {name: tf.TensorSpec((None, *tensor.shape[1:]), tensor.dtype, name) for name, tensor in model.input.items()}


def compile_runner(model: keras.Model) -> Runner:
    """Traces `model` once, for every batch size and length."""
    traced = tf.function(lambda inputs: model(inputs), input_signature=[get_input_signature(model)], autograph=False)
    function = traced.get_concrete_function()
    return lambda inputs: {name: tensor.numpy() for name, tensor in function(inputs).items()}
