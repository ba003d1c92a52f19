"""Restricts the pointer heads to the positions that a gate leaves open, which are about a quarter of a sentence.

Each output is a product of probabilities, one of which is the gate pn1 or pn2, so it is at most that gate. Where both
are below the input `min_probability`, the outputs are set to 0 without being computed. The other N positions of a
batch are gathered into tensors of shape (1, N, width).
"""

from collections import Counter
from collections.abc import Iterator

import onnx
from onnx import TensorProto, helper

from kg2019.export.graph_editor import LAST_AXIS, RUNTIME_DOMAIN, Bindings, GraphEditor, get_attribute, get_attributes
from kg2019.export.simplification import match_shifted_copies
from kg2019.export.subgraphs import BATCH, CHARACTERS, LENGTH, ROWS, Shapes, probe_graph

MIN_PROBABILITY = "min_probability"  # an input of shape (batch, 1, 1)
_ATTENTION_HEAD = ("MatMul", ("Softmax", "scores"), "value")
_SCORES = ("FusedMatMul", ("MatMul", "x", "kernel"), "key", {"transB": 1})
_ELEMENTWISE = "Abs", "Add", "Identity", "Mul", "Relu", "Sigmoid", "Sub", "Tanh"


def make_heads_sparse(model: onnx.ModelProto) -> onnx.ModelProto:
    """Rewrite the joined graph `model`. It is returned unchanged unless every output has a gate."""
    graph, shapes = GraphEditor(model), probe_graph(model)[0]
    factors = {output.name: set(_list_factors(graph, output.name)) for output in model.graph.output}
    counts = Counter(name for names in factors.values() for name in sorted(names))
    gates = [name for name, count in counts.items() if count > 1 and shapes.get(name) == (BATCH, LENGTH, 1)]
    are_probabilities = all(graph.find_producer(name, "Sigmoid") for name in counts)
    if not are_probabilities or any(names.isdisjoint(gates) for names in factors.values()):
        return model
    positions = _OpenPositions(graph, shapes, gates)
    for name in factors:
        positions.rewrite_output(name)
    threshold = helper.make_tensor_value_info(MIN_PROBABILITY, TensorProto.FLOAT, [BATCH, 1, 1])
    return graph.build_model([*model.graph.input, threshold])


class _OpenPositions:
    """`indices` always names a tensor of shape (1, N, 2): pairs of a row and a position."""

    def __init__(self, graph: GraphEditor, shapes: Shapes, gates: list[str]) -> None:
        self._graph, self._shapes, self._add_node = graph, shapes, (add_node := graph.add_node)
        self._dense = {name for node in graph.list_ancestors(gates) for name in node.output}
        highest = add_node("Max", *gates)
        # A text keeps at least one position, as some operators reject an empty tensor.
        threshold = add_node("Min", MIN_PROBABILITY, add_node("ReduceMax", highest, axes=[1]))
        self._is_open = add_node("Squeeze", add_node("GreaterOrEqual", highest, threshold), [2])

    def rewrite_output(self, name: str) -> None:
        add_node, (axis, _, width) = self._add_node, self._shapes[name]
        is_open = self._is_open if axis == BATCH else add_node("Gather", self._is_open, ROWS)
        zeros = add_node("ConstantOfShape", add_node("Concat", add_node("Shape", is_open), [width or 0], axis=0))
        indices = self._find_indices(is_open)
        add_node("ScatterND", zeros, indices, self._gather(name, indices, are_open=True), output=name)

    def _find_indices(self, is_open: str) -> str:
        return self._add_node("Unsqueeze", self._add_node("Transpose", self._add_node("NonZero", is_open)), [0])

    def _split_indices(self, indices: str) -> list[str]:
        return [self._add_node("Gather", indices, [column], axis=2) for column in (0, 1)]

    def _gather(self, name: str, indices: str, are_open: bool) -> str:
        """Return tensor `name` at `indices`, computed from as few values as possible."""
        graph, add_node, shape = self._graph, self._add_node, self._shapes[name]
        if name not in self._dense and shape[1] == LENGTH and (node := graph.find_producer(name)):
            if gather := graph.match(name, ("Gather", "x", "rows"), {"rows": ROWS}):
                subjects, positions = self._split_indices(indices)
                text_indices = add_node("Concat", add_node("Gather", ROWS, subjects), positions, axis=2)
                return self._gather(gather["x"], text_indices, are_open)
            if (shifted := match_shifted_copies(graph, name))[1]:
                return add_node("Reshape", self._gather_taps(*shifted, indices), [1, -1, shape[2] or 0])
            head = graph.match(name, _ATTENTION_HEAD)
            if are_open and head and (head := graph.match(head["scores"], _SCORES, head)):
                return self._gather_attention(head, indices)
            if not are_open and node.op_type == "Concat" and graph.match(node.input[0], _ATTENTION_HEAD):
                # No rewrite looks through the Cast, so the heads are quantized and gathered together, not one by one.
                return add_node("GatherND", add_node("Cast", name, to=TensorProto.FLOAT), indices)
            ranks = {x: len(self._shapes[x]) for x in node.input if graph.get_constant(x) is None}
            if _is_positionwise(graph, node) and min(ranks.values()) == max(ranks.values()) > 1:
                inputs = [self._gather(x, indices, are_open) if x in ranks else x for x in node.input]
                return add_node(node.op_type, *inputs, **get_attributes(node))
        if 1 in shape[:2]:  # an axis that is broadcast
            indices = add_node("Mul", indices, [int(size != 1) for size in shape[:2]])
        return add_node("GatherND", name, indices)

    def _gather_taps(self, name: str, dilation: int, indices: str) -> str:
        """Return the three values that a convolution reads for each of `indices`. They are 0 outside the text."""
        add_node = self._add_node
        taps = add_node("Add", add_node("Unsqueeze", indices, [2]), [[0, -dilation], [0, 0], [0, dilation]])
        rows, positions = self._split_indices(add_node("Reshape", taps, [1, -1, 2]))
        last = add_node("Sub", add_node("Shape", CHARACTERS, start=1, end=2), 1)
        clipped = add_node("Max", add_node("Min", positions, last), 0)
        values = self._gather(name, add_node("Concat", rows, clipped, axis=2), are_open=False)
        return add_node("Mul", values, add_node("Cast", add_node("Equal", clipped, positions), to=TensorProto.FLOAT))

    def _gather_attention(self, head: Bindings, indices: str) -> str:
        """Each text's open positions are its queries. They fill the first slots of its row in a rectangular batch."""
        add_node = self._add_node
        flags = add_node("Cast", self._is_open, to=TensorProto.INT64)
        slots = add_node("Unsqueeze", add_node("CumSum", flags, 1, exclusive=1), [2])

        def find_slots(pairs: str) -> str:
            return add_node("Concat", self._split_indices(pairs)[0], add_node("GatherND", slots, pairs), axis=2)

        # A product with a single row has its own kernel, which rounds differently.
        slot_count = add_node("Max", add_node("ReduceMax", add_node("ReduceSum", flags, [1], keepdims=0)), 2)
        padding = add_node("Expand", 0, add_node("Concat", add_node("Shape", flags, end=1), slot_count, [1], axis=0))
        pairs = self._find_indices(self._is_open)
        positions = add_node("ScatterND", padding, find_slots(pairs), self._split_indices(pairs)[1])
        query = add_node("MatMul", add_node("GatherND", head["x"], positions, batch_dims=1), head["kernel"])
        attributes = get_attributes(self._graph.list_ancestors([head["scores"]])[-1])
        scores = add_node("FusedMatMul", query, head["key"], domain=RUNTIME_DOMAIN, **attributes)
        return add_node("GatherND", add_node("MatMul", add_node("Softmax", scores), head["value"]), find_slots(indices))


def _list_factors(graph: GraphEditor, name: str) -> Iterator[str]:
    node = graph.find_producer(name)
    if node and (node.op_type in ("Identity", "Mul") or (node.op_type == "Gather" and node.input[1] == ROWS)):
        for source in node.input:
            if source != ROWS:
                yield from _list_factors(graph, source)
    else:
        yield name


def _is_positionwise(graph: GraphEditor, node: onnx.NodeProto) -> bool:
    """Whether each position of the output depends only on the same position of the inputs."""
    match node.op_type:
        case "MatMul":
            return graph.get_constant(node.input[1]) is not None
        case "Gather":  # an embedding
            return graph.get_constant(node.input[0]) is not None and not get_attribute(node, "axis")
        case "Concat":
            return get_attribute(node, "axis") in LAST_AXIS
    return node.op_type in _ELEMENTWISE
