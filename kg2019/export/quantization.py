"""Static int8 quantization. Scales are constants, so a result never depends on its batch.

Large products become QLinearConv, which needs no shifted copies and writes uint8. Embeddings, gates and the heads'
inputs stay in uint8 between those products. Any other operator reads and writes float32.
"""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import onnx
from numpy.typing import NDArray

from kg2019.export.graph_editor import LAST_AXIS, RUNTIME_DOMAIN, GraphEditor, get_attribute, get_attributes
from kg2019.export.simplification import match_shifted_copies
from kg2019.export.subgraphs import open_probe_session
from kg2019.types import Arrays

_MIN_WEIGHT_SIZE = 128 * 16  # a smaller MatMul is quantized only after a Relu, which saturation at 0 replaces
# Without VNNI a CPU adds two products in 16 bits, and 2 * 255 * 64 just fits. Full-range weights would saturate.
_WEIGHT_RANGE = 64
_LOGIT_SCALE = np.float32(1 / 20)  # a sigmoid is within 1 / 512 of 0 or 1 beyond 128 of these
_SELECTIONS = "GatherND", "ReduceMax"  # their results are smaller than their inputs, and so cheaper to dequantize
_UNIT = _ONE, _ZERO_POINT = np.float32(1), np.uint8(128)

type Floats = NDArray[np.float32]
type _Operand = tuple[str, np.float32, np.uint8]  # a uint8 tensor, its scale and its zero point


class _Product(NamedTuple):
    """A convolution of `source`, of size 1 if `dilation` is 0."""

    source: str
    dilation: int
    kernel: Floats  # (taps, input channels, output channels)
    bias: Floats


class _Codes(NamedTuple):
    """A uint8 tensor that stands for (codes - zero_point) * scales, with one scale per channel."""

    name: str
    scales: Floats
    zero_point: np.uint8 = _ZERO_POINT
    unrounded: str | None = None  # a float32 tensor of the value divided by `scales`


def quantize_graph(model: onnx.ModelProto, feeds: Sequence[Arrays], float_residual: bool = False) -> onnx.ModelProto:
    """Return an int8 copy of `model`, with scales calibrated on the inputs `feeds`.

    `float_residual` keeps the blocks' residual stream in float32. That is slower, but rounding errors do not add up.
    """
    session = open_probe_session(model, (name for node in model.graph.node for name in node.output))
    peaks: dict[str, Floats] = {}
    sequences = set()
    for feed in feeds:
        for name, value in (feed | session(feed)).items():
            if isinstance(value, np.ndarray) and value.dtype == np.float32 and value.ndim == 3:
                peak = np.abs(value).max(axis=(0, 1))
                peaks[name] = np.maximum(peak, np.resize(peaks.get(name, peak), len(peak)))
                if value.shape[1] > 1:
                    sequences.add(name)
    for name in peaks.keys() & {source.name for source in model.graph.input}:
        peaks[name][:] = peaks[name].max()  # the channels of word vectors are alike, and one scale saves a Mul
    return _Quantizer(GraphEditor(model), peaks, sequences, float_residual).build_model()


class _Quantizer:
    """`peaks` has each channel's largest magnitude. `sequences` are the tensors with a value per character."""

    def __init__(self, graph: GraphEditor, peaks: dict[str, Floats], sequences: set[str], float_residual: bool) -> None:
        self._float_residual = float_residual
        self._graph, self._peaks, self._add_node = graph, peaks, graph.add_node
        self._products = {name: x for name in peaks if name in sequences and (x := self._match_product(name))}
        self._blocks = {name: block for name in peaks if (block := self._match_block(name))}
        self._cache: dict[tuple[str, bytes], _Codes] = {}

    def build_model(self) -> onnx.ModelProto:
        """Compute every product and block from uint8. Only the float32 results that some operator reads are kept."""
        selections = [x.output[0] for x in self._graph.nodes if x.op_type in _SELECTIONS and x.input[0] in self._blocks]
        results = {name: self._compute_float(name) for name in [*self._products, *self._blocks, *selections]}
        for name, result in results.items():
            self._add_node("Identity", result, output=name)
        return self._graph.build_model()

    def _match_product(self, name: str) -> _Product | None:
        graph, pattern = self._graph, ("MatMul", "x", "kernel")
        bindings = graph.match(name, ("Add", pattern, "bias")) or graph.match(name, pattern)
        if not bindings or (kernel := graph.get_constant(bindings["kernel"])) is None or kernel.ndim != 2:
            return None
        bias = graph.get_constant(bindings["bias"]) if "bias" in bindings else np.zeros_like(kernel[0])
        is_large = kernel.size >= _MIN_WEIGHT_SIZE or graph.find_producer(bindings["x"], "Relu")
        if not is_large or bias is None or bias.shape != kernel[0].shape:
            return None
        source, dilation = match_shifted_copies(graph, bindings["x"])
        return _Product(source, dilation, kernel.reshape(3 if dilation else 1, -1, len(bias)), bias)

    def _match_block(self, name: str) -> tuple[_Product, str] | None:
        """Return the product of a `GatedConv`, and the name of x - convolved."""
        gate = ("Sigmoid", ("Split", "product"))
        bindings = self._graph.match(name, ("Add", "convolved", ("Mul", gate, "difference")))
        if not bindings or not (product := self._products.get(bindings["product"])):
            return None
        split = self._graph.find_producer(bindings["convolved"], "Split")
        if not split or split.input[0] != bindings["product"] or list(split.output[1:]) != [bindings["convolved"]]:
            return None
        bindings["x"] = product.source
        is_block = self._graph.match(bindings["difference"], ("Sub", "x", "convolved"), bindings)
        return (product, bindings["difference"]) if is_block else None

    def _compute_float(self, name: str) -> str:
        product = self._products.get(name)
        if not product or product.dilation:
            return self._dequantize(self._quantize(name))
        x = self._quantize_source(product)
        weights, scales = _quantize_weights(product.kernel * x.scales[:, None])
        inputs = x.name, weights[0], _ONE, scales, x.zero_point, np.int8(0), product.bias
        return self._add_node("MatMulIntegerToFloat", *inputs, domain=RUNTIME_DOMAIN)

    def _quantize(self, name: str, scales: Floats | None = None) -> _Codes:
        """Return tensor `name` in uint8, with the given `scales` or else with its own."""
        if name in self._blocks and scales is None:
            scales = self._get_residual_scales(name)
        key = name, b"" if scales is None else scales.tobytes()
        if key not in self._cache:
            self._cache[key] = self._move_codes(name, scales) or self._compute_codes(name, scales)
        return self._cache[key]

    def _move_codes(self, name: str, scales: Floats | None) -> _Codes | None:
        """Quantize the inputs of an operator that only copies or masks values, so that it runs on uint8."""
        node, add_node, peaks = self._graph.find_producer(name), self._add_node, self._peaks
        if not node or node.input[0] not in peaks:
            return None
        source, *others = node.input
        if node.op_type == "Concat" and get_attribute(node, "axis") in LAST_AXIS and peaks.keys() >= set(others):
            bounds = np.cumsum([len(peaks[part]) for part in node.input])[:-1]
            part_scales = [None] * len(node.input) if scales is None else np.split(scales, bounds)
            parts = list(map(self._quantize, node.input, part_scales, strict=True))
            return _Codes(add_node("Concat", *(x.name for x in parts), axis=2), np.hstack([x.scales for x in parts]))
        repeats, remainder = divmod(len(peaks[name]), len(peaks[source]))
        attributes = get_attributes(node)
        is_copy = node.op_type in ("Gather", "Reshape", *_SELECTIONS) and not attributes.get("axis")
        is_copy = is_copy and attributes.get("axes", [1]) == [1]
        if is_copy and not remainder and (repeats == 1 or scales is None):
            x = self._quantize(source, scales)
            return _Codes(add_node(node.op_type, x.name, *others, **attributes), np.tile(x.scales, repeats))
        if node.op_type == "Mul" and np.array_equal(peaks.get(others[0], 0), [1]):  # a mask
            x, mask = self._quantize(source, scales), self._quantize(others[0])
            if x.unrounded:
                return self._round_residual(add_node("Mul", x.unrounded, others[0]), x.scales)
            masked = self._combine("QLinearMul", (x.name, *_UNIT), (mask.name, mask.scales[0], _ZERO_POINT))
            return _Codes(masked, x.scales)
        return None

    def _compute_codes(self, name: str, scales: Floats | None) -> _Codes:
        graph, peaks = self._graph, self._peaks
        scales = _compute_scales(peaks[name]) if scales is None else scales
        if name in self._blocks and np.array_equal(scales, self._get_residual_scales(name)):
            return self._compute_block(*self._blocks[name], scales)
        if product := self._products.get(name):
            return _Codes(self._convolve(product, self._quantize_source(product), scales), scales)
        terms = graph.match(name, ("Add", "a", "b"))
        if terms and name not in self._blocks and all(len(peaks.get(x, ())) == len(scales) for x in terms.values()):
            a, b = (self._quantize_operand(term, scales) for term in terms.values())
            return _Codes(self._combine("QLinearAdd", a, b), scales)
        embedding = graph.match(name, ("Gather", "table", "indices", {"axis": 0}))
        if embedding and graph.get_constant(embedding["table"]) is not None:
            table = self._round(embedding["table"], scales)  # a constant, which ONNX Runtime computes on loading
            return _Codes(self._add_node("Gather", table, embedding["indices"]), scales)
        return _Codes(self._round(name, scales), scales)

    def _compute_block(self, product: _Product, difference: str, scales: Floats) -> _Codes:
        """Compute x + (1 - gate) * (convolved - x), in units of `scales`. The kernel includes the subtraction of x."""
        add_node = self._add_node
        (gate_kernel, kernel), (gate_bias, bias) = np.split(product.kernel, 2, axis=2), np.split(product.bias, 2)
        kernel = kernel.copy()
        kernel[len(kernel) // 2] -= np.eye(len(scales), dtype=np.float32)
        x = self._quantize(product.source, None if self._float_residual else scales)
        scale = self._get_relative_scale(difference, scales)
        change = self._convolve(product._replace(kernel=kernel, bias=bias), x, scales * scale), scale, _ZERO_POINT
        logits = self._convolve(product._replace(kernel=-gate_kernel, bias=-gate_bias), x, _LOGIT_SCALE)
        unit_range = np.float32(1 / 255), np.uint8(0)
        gate = add_node("QLinearSigmoid", logits, _LOGIT_SCALE, _ZERO_POINT, *unit_range, domain=RUNTIME_DOMAIN)
        if not self._float_residual:
            update = self._combine("QLinearMul", (gate, *unit_range), change)
            return _Codes(self._combine("QLinearAdd", (x.name, *_UNIT), (update, *_UNIT)), scales)
        update = add_node("Mul", add_node("DequantizeLinear", gate, *unit_range), add_node("DequantizeLinear", *change))
        residual = x.unrounded or self._dequantize(x._replace(scales=x.scales / scales))
        return self._round_residual(add_node("Add", residual, update), scales)

    def _convolve(self, product: _Product, x: _Codes, scales: Floats | np.float32, zero: np.uint8 = _ZERO_POINT) -> str:
        """Return the product of `x` in uint8. The batch is one image, with a row for each text."""
        weights, weight_scales = _quantize_weights(product.kernel * x.scales[:, None] / scales)
        bias = np.rint(product.bias / scales / weight_scales).clip(-(2**30), 2**30).astype(np.int32)
        image = self._add_node("Unsqueeze", x.name, [0])
        inputs = image, _ONE, x.zero_point, weights.T[:, :, None], weight_scales, np.int8(0), _ONE, zero, bias
        dilations, pads = [1, product.dilation or 1], [0, product.dilation] * 2
        add_convolution = partial(self._add_node, "QLinearConv", channels_last=1, domain=RUNTIME_DOMAIN)
        return self._add_node("Squeeze", add_convolution(*inputs, dilations=dilations, pads=pads), [0])

    def _quantize_source(self, product: _Product) -> _Codes:
        """The result of a Relu has the zero point 0, and so all 256 codes."""
        relu = self._graph.find_producer(product.source, "Relu")
        if not (hidden := relu and self._products.get(relu.input[0])):
            return self._quantize(product.source)
        scales, zero = _compute_scales(self._peaks[product.source]) / np.float32(2), np.uint8(0)
        return _Codes(self._convolve(hidden, self._quantize_source(hidden), scales, zero), scales, zero)

    def _quantize_operand(self, name: str, scales: Floats) -> _Operand:
        scale = self._get_relative_scale(name, scales)
        return self._quantize(name, scales * scale).name, scale, _ZERO_POINT

    def _round(self, name: str, scales: Floats) -> str:
        if scales.min() == scales.max():
            return self._add_node("QuantizeLinear", name, scales[0], _ZERO_POINT)
        return self._add_node("QuantizeLinear", self._add_node("Mul", name, 1 / scales), *_UNIT)

    def _round_residual(self, name: str, scales: Floats) -> _Codes:
        return _Codes(self._add_node("QuantizeLinear", name, *_UNIT), scales, unrounded=name)

    def _dequantize(self, x: _Codes) -> str:
        return self._add_node("Mul", self._add_node("DequantizeLinear", x.name, *_UNIT), x.scales)

    def _combine(self, op_type: str, a: _Operand, b: _Operand) -> str:
        return self._add_node(op_type, *a, *b, *_UNIT, domain=RUNTIME_DOMAIN)

    def _get_residual_scales(self, name: str) -> Floats:
        """All blocks of one width share their scales, so that adding a block's change to its input is exact."""
        peaks = [self._peaks[block] for block in self._blocks if len(self._peaks[block]) == len(self._peaks[name])]
        return _compute_scales(np.max(peaks, axis=0))

    def _get_relative_scale(self, name: str, scales: Floats) -> np.float32:
        """Return the multiple of `scales` that covers tensor `name`. Elementwise operators take only one scale."""
        return np.float32((self._peaks[name] / scales).max() / 127 or 1)


def _compute_scales(peaks: Floats) -> Floats:
    if np.isin(peaks, (0, 1)).all():  # binary features, which may be all zero in the calibration data
        return np.full_like(peaks, 1 / 127)
    return np.asarray(peaks.clip(min=peaks.max() / 20) / 127)  # headroom for the channels with small peaks


def _quantize_weights(kernel: Floats) -> tuple[NDArray[np.int8], Floats]:
    """Return the codes of `kernel`, and the scale of each output channel."""
    scales = np.abs(kernel).max(axis=(0, 1)).clip(min=1e-6) / _WEIGHT_RANGE
    return np.rint(kernel / scales).astype(np.int8), scales
