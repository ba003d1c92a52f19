"""Restricts the pointer heads to the positions that a gate leaves open, which are about a quarter of a sentence.

Each output is a product of probabilities, one of which is the gate pn1 or pn2, so it is at most that gate. Where both
are below the input `min_probability`, the outputs are set to 0 without being computed. The other N positions of a
batch are gathered into tensors of shape (1, N, width).
"""

from collections import Counter
from collections.abc import Iterator
from functools import cache

import onnx
from onnx import TensorProto, helper

from kg2019.export.graph_editor import LAST_AXIS, GraphEditor, get_attribute, get_attributes
from kg2019.export.simplification import match_shifted_copies
from kg2019.export.subgraphs import BATCH, CHARACTERS, LENGTH, ROWS, SUBJECTS, probe_graph

MIN_PROBABILITY = "min_probability"  # an input of shape (batch, 1, 1)
_ELEMENTWISE = "Abs", "Add", "Identity", "Mul", "Relu", "Sigmoid", "Sub", "Tanh"


def make_heads_sparse(model: onnx.ModelProto) -> onnx.ModelProto:
    """Rewrite the joined graph `model`. It is returned unchanged unless every output has a gate."""
    graph, shapes = GraphEditor(model), probe_graph(model)[0]
    add_node = graph.add_node
    factors = {output.name: list(_list_factors(graph, output.name)) for output in model.graph.output}
    counts = Counter(name for names in factors.values() for name in names)
    gates = [name for name, count in counts.items() if count > 1 and shapes.get(name) == (BATCH, LENGTH, 1)]
    if not all(graph.find_producer(name, "Sigmoid") for name in counts) or any(
        map(set(gates).isdisjoint, factors.values())
    ):
        return model
    dense = {name for node in graph.list_ancestors(gates) for name in node.output}
    highest = add_node("Max", *gates)
    # A text keeps at least one position, as some operators reject an empty tensor.
    threshold = add_node("Min", MIN_PROBABILITY, add_node("ReduceMax", highest, axes=[1]))
    is_open = {BATCH: add_node("Squeeze", add_node("GreaterOrEqual", highest, threshold), [2])}
    is_open[SUBJECTS] = add_node("Gather", is_open[BATCH], ROWS)

    @cache
    def get_text_indices(indices: str) -> str:
        rows = add_node("Gather", ROWS, add_node("Gather", indices, [0], axis=2))
        return add_node("Concat", rows, add_node("Gather", indices, [1], axis=2), axis=2)

    @cache
    def get_tap_indices(indices: str, dilation: int) -> tuple[str, str]:
        """Return three indices for each of `indices`, and a mask that is 0 for those outside the text."""
        taps = add_node("Add", add_node("Unsqueeze", indices, [2]), [[0, -dilation], [0, 0], [0, dilation]])
        taps = add_node("Reshape", taps, [1, -1, 2])
        last = add_node("Sub", add_node("Shape", CHARACTERS, start=1, end=2), 1)
        clipped = add_node("Max", add_node("Min", taps, add_node("Concat", [2**31], last, axis=0)), 0)
        is_inside = add_node("Gather", add_node("Equal", clipped, taps), [1], axis=2)
        return clipped, add_node("Cast", is_inside, to=TensorProto.FLOAT)

    @cache
    def gather_positions(name: str, indices: str) -> str:
        """Return tensor `name` at `indices`, (1, N, 2) pairs of row and position, from as few values as possible."""
        shape, node = shapes[name], graph.find_producer(name)
        if node and name not in dense and shape[1] == LENGTH:
            if gather := graph.match(name, ("Gather", "x", "rows"), {"rows": ROWS}):
                return gather_positions(gather["x"], get_text_indices(indices))
            source, dilation = match_shifted_copies(graph, name)
            if dilation:
                taps, mask = get_tap_indices(indices, dilation)
                return add_node(
                    "Reshape", add_node("Mul", gather_positions(source, taps), mask), [1, -1, shape[2] or 0]
                )
            variables = [x for x in node.input if graph.get_constant(x) is None]
            if _is_positionwise(graph, node) and all(
                len(shapes[x]) == len(shapes[variables[0]]) > 1 for x in variables
            ):
                inputs = [gather_positions(x, indices) if x in variables else x for x in node.input]
                return add_node(node.op_type, *inputs, **get_attributes(node))
        if 1 in shape[:2]:  # an axis that is broadcast
            indices = add_node("Mul", indices, [int(size != 1) for size in shape[:2]])
        return add_node("GatherND", name, indices)

    open_indices = {
        axis: add_node("Unsqueeze", add_node("Transpose", add_node("NonZero", mask)), [0])
        for axis, mask in is_open.items()
    }
    for name in factors:
        axis, _, width = shapes[name]
        indices = open_indices[str(axis)]
        zeros = add_node(
            "ConstantOfShape", add_node("Concat", add_node("Shape", is_open[str(axis)]), [width or 0], axis=0)
        )
        add_node("ScatterND", zeros, indices, gather_positions(name, indices), output=name)
    threshold_input = helper.make_tensor_value_info(MIN_PROBABILITY, TensorProto.FLOAT, [BATCH, 1, 1])
    return graph.build_model([*model.graph.input, threshold_input])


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
