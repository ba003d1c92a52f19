"""Static int8 quantization of large MatMul nodes. Scales are constants, so a result never depends on its batch.

An input is quantized before Pad, Slice and Concat, so that these copy uint8. The output is float32 with the bias added:
the residual stream is never quantized.
"""

from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray

from kg2019.export.graph_editor import LAST_AXIS, RUNTIME_DOMAIN, GraphEditor, get_attribute
from kg2019.export.subgraphs import open_probe_session
from kg2019.types import Arrays

_MAX_RELATIVE_SCALE = 0.1  # relative to the root mean square of the values
_MIN_WEIGHT_SIZE = 128 * 128  # a smaller MatMul is quantized only after a Relu, which QuantizeLinear replaces
# Without VNNI a CPU adds two products in 16 bits, and 2 * 255 * 64 just fits. Full-range weights would saturate.
_WEIGHT_RANGE = 64

type Matrix = NDArray[np.floating[Any]]


def quantize_graph(model: onnx.ModelProto, feeds: Sequence[Arrays]) -> onnx.ModelProto:
    """Return an int8 copy of `model`, with scales calibrated on the inputs `feeds`."""
    graph = GraphEditor(model)
    weights = {
        node.output[0]: weight
        for node in graph.nodes
        if node.op_type == "MatMul" and (weight := graph.get_constant(node.input[1])) is not None and weight.ndim == 2
        if weight.size >= _MIN_WEIGHT_SIZE or graph.find_producer(node.input[0], "Relu")
    }
    products = [node for node in graph.nodes if node.output[0] in weights]
    sources = {source for node in products for source in _find_sources(graph, node.input[0])}
    activations = _record_activations(model, sources, feeds)
    consumers = {(node.op_type, node.input[0]): node for node in graph.nodes if node.input}
    one = np.float32(1)

    @cache
    def quantize_tensor(name: str, zero_point: int) -> tuple[str, Matrix]:
        """Return the name of the uint8 tensor, and the scale of each channel."""
        zero = np.uint8(zero_point)
        if not (copy := _find_copy_node(graph, name)):
            scales = _compute_scales(activations[name], 255 - zero_point)
            if not zero_point and (relu := graph.find_producer(name, "Relu")):
                name = relu.input[0]  # saturation at 0 is the Relu
            if scales.min() == scales.max():
                return graph.add_node("QuantizeLinear", name, scales[0], zero), scales
            return graph.add_node("QuantizeLinear", graph.add_node("Mul", name, 1 / scales), one, zero), scales
        if copy.op_type == "Concat":
            parts, part_scales = zip(*(quantize_tensor(part, zero_point) for part in copy.input), strict=True)
            return graph.add_node("Concat", *parts, axis=-1), np.concatenate(part_scales)
        part, scales = quantize_tensor(copy.input[0], zero_point)
        return graph.add_node(copy.op_type, part, *copy.input[1:], *[zero] * (copy.op_type == "Pad")), scales

    for node in products:
        if not _find_sources(graph, node.input[0]) <= activations.keys():
            continue  # it runs once per text or subject, not per character
        zero_point = 0 if graph.find_producer(node.input[0], "Relu") else 128
        source, scales = quantize_tensor(node.input[0], zero_point)
        weight = weights[node.output[0]] * scales[:, None]
        column_scales = np.abs(weight).max(axis=0).clip(min=1e-20) / _WEIGHT_RANGE
        codes = np.rint(weight / column_scales).astype(np.int8)
        outputs, bias = list(node.output), np.zeros_like(column_scales)
        add = consumers.get(("Add", outputs[0]))
        if add and (added := graph.get_constant(add.input[1])) is not None and added.shape == bias.shape:
            outputs, bias = list(add.output), added
        # One MatMul per output of a Split avoids the Split's copy.
        split = consumers.get(("Split", outputs[0]))
        if split and len(split.input) == 1 and get_attribute(split, "axis") in LAST_AXIS:
            outputs = list(split.output)
        for output, columns in zip(outputs, np.split(np.arange(len(bias)), len(outputs)), strict=True):
            inputs = source, codes[:, columns], one, column_scales[columns], np.uint8(zero_point), np.int8(0)
            graph.add_node("MatMulIntegerToFloat", *inputs, bias[columns], output=output, domain=RUNTIME_DOMAIN)
    return graph.build_model()


def _find_copy_node(graph: GraphEditor, name: str) -> onnx.NodeProto | None:
    """Return the producer of `name`, if it only concatenates channels, or pads or slices the length axis."""
    if (node := graph.find_producer(name, "Concat")) and get_attribute(node, "axis") in LAST_AXIS:
        return node
    if (node := graph.find_producer(name, "Slice")) and len(node.input) == 4:
        axes = graph.get_constant(node.input[3])
        return node if axes is not None and axes.tolist() == [1] else None
    if (
        (node := graph.find_producer(name, "Pad"))
        and len(node.input) == 2
        and (pads := graph.get_constant(node.input[1])) is not None
    ):
        return node if len(pads) == 6 and not pads[2::3].any() else None
    return None


def _find_sources(graph: GraphEditor, name: str) -> set[str]:
    if not (copy := _find_copy_node(graph, name)):
        return {name}
    return {
        source
        for part in copy.input[: None if copy.op_type == "Concat" else 1]
        for source in _find_sources(graph, part)
    }


def _record_activations(model: onnx.ModelProto, names: set[str], feeds: Sequence[Arrays]) -> dict[str, Matrix]:
    """Return the values, as (characters, width), of those tensors in `names` that are (batch, length, width)."""
    runs = list(map(open_probe_session(model, names), feeds))
    return {
        name: np.concatenate([run[name].reshape(-1, run[name].shape[-1]) for run in runs])
        for name in names
        if any(run[name].ndim == 3 and run[name].shape[1] > 1 for run in runs)
    }


def _compute_scales(values: Matrix, max_code: int) -> Matrix:
    """Return each channel's scale: per-tensor unless that is too coarse, as per-channel scales cost a Mul."""
    if np.isin(values, (0, 1)).all():  # binary features, which may be all zero in the calibration data
        return np.full(values.shape[1], 1 / max_code, np.float32)
    shared = _search_scale(values, max_code)
    if shared <= _MAX_RELATIVE_SCALE * np.sqrt(np.square(values).mean()) or not values.any():
        return np.full(values.shape[1], shared)
    peaks = np.abs(values).max(axis=0)
    peaks = peaks.clip(min=peaks.max() / 20)  # headroom for channels with small calibration values
    return np.asarray(peaks * _search_scale(values / peaks, max_code))


def _search_scale(values: Matrix, max_code: int) -> np.float32:
    """Return the scale with the least squared error. It may clip outliers."""
    magnitudes = np.abs(values[:: len(values) // 4096 + 1]).ravel()
    scales = np.linspace(0.4, 1, 7, dtype=np.float32) * (np.abs(values).max() or 1) / max_code
    errors = [
        np.square(np.minimum(np.rint(magnitudes / scale), max_code) * scale - magnitudes).sum() for scale in scales
    ]
    return np.float32(scales[np.argmin(errors)])
