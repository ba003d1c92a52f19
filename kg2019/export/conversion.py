"""Conversion of Keras models to ONNX graphs, and their serialization."""

import gc
import logging
from collections.abc import Iterator
from contextlib import contextmanager
from copy import deepcopy
from typing import Any

import numpy as np
import onnx
from onnx import external_data_helper, helper, numpy_helper

from kg2019.engine.backend import keras, suppress_native_logs
from kg2019.engine.backend.tensorflow import get_input_signature, tf
from kg2019.export.simplification import simplify_graph
from kg2019.storage.model_directory import WEIGHTS

_MIN_EXTERNAL_BYTES = 4096


def convert_to_onnx(model: keras.Model) -> onnx.ModelProto:
    """Return a float32 graph whose inputs and outputs have the names of the model's."""
    import tf2onnx

    logging.getLogger("tf2onnx").setLevel(logging.CRITICAL)
    signature = get_input_signature(model)

    @tf.function(input_signature=list(signature.values()), autograph=False)
    def call_model(*inputs: Any) -> Any:
        return model(dict(zip(signature, inputs, strict=True)))

    with suppress_native_logs(), tf.device("CPU"), _collect_cycles_early():
        graph, _ = tf2onnx.convert.from_function(call_model, input_signature=list(signature.values()), opset=17)
    return simplify_graph(graph)


@contextmanager
def _collect_cycles_early() -> Iterator[None]:
    """tf2onnx leaves copies of the graph in reference cycles: 500 MB for the 12-block network.

    Full collections are rare when many objects are alive, as the training rows are. Frozen objects do not count.
    """
    gc.freeze()
    gc.collect()  # resets the count of live objects
    try:
        yield
    finally:
        gc.collect()
        gc.unfreeze()


def serialize_graph(model: onnx.ModelProto, weights: bytes) -> bytes:
    """Serialize `model`. A weight that `weights` has in float16 is read from that file, and cast on loading."""
    model, casts = deepcopy(model), []
    for tensor in model.graph.initializer:
        if tensor.data_type != onnx.TensorProto.FLOAT or len(tensor.raw_data) < _MIN_EXTERNAL_BYTES:
            continue
        with np.errstate(over="ignore"):
            rounded = (values := numpy_helper.to_array(tensor)).astype(np.float16)
        if np.array_equal(rounded, values) and (offset := weights.find(rounded.tobytes())) % 2 == 0:
            casts.append(helper.make_node("Cast", [f"{tensor.name}/float16"], [tensor.name], to=tensor.data_type))
            tensor.CopyFrom(numpy_helper.from_array(rounded, casts[-1].input[0]))
            external_data_helper.set_external_data(tensor, WEIGHTS, offset, rounded.nbytes)
            tensor.ClearField("raw_data")
    for cast in casts:
        model.graph.node.insert(0, cast)
    return bytes(model.SerializeToString())
