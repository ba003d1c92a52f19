"""Removal of the shape and index arithmetic in the output of tf2onnx. Unmatched nodes stay unchanged."""

import onnx

from kg2019.export.graph_editor import LAST_AXIS, GraphEditor, get_attribute

_END = 2**31 - 1
_IS_NEGATIVE = ("Less", ("Cast", "index"), 0)
_WRAPPED_INDEX = (
    "Add",
    ("Mul", ("Cast", _IS_NEGATIVE), ("Add", "index", "size")),
    ("Mul", "index", ("Cast", ("Not", _IS_NEGATIVE))),
)


def simplify_graph(model: onnx.ModelProto) -> onnx.ModelProto:
    """That arithmetic is half of the nodes, and much of a short sentence's latency."""
    graph = GraphEditor(model)
    for node in graph.nodes:
        if node.op_type == "Reshape":
            _remove_tensordot_reshapes(graph, node)
        elif node.op_type == "Concat":
            _fold_slice_bounds(graph, node)
        elif node.op_type == "Gather" and (wrapped := graph.match(node.input[1], _WRAPPED_INDEX)):
            node.input[1] = wrapped["index"]  # keras.ops.take wraps negative indices, which Gather does itself
    return graph.build_model()


def _remove_tensordot_reshapes(graph: GraphEditor, reshape: onnx.NodeProto) -> None:
    """tensordot flattens its input, multiplies, and reshapes back. MatMul needs neither reshape."""
    product = graph.find_producer(reshape.input[0], "MatMul")
    if not (product and (flatten := graph.find_producer(product.input[0], "Reshape")) and "Tensordot" in flatten.name):
        return
    is_reshaped_back = reshape.name.endswith("/Tensordot")  # else tf2onnx merged it with a later reshape
    output = reshape.output[0] if is_reshaped_back else None
    reshape.input[0] = graph.add_node("MatMul", flatten.input[0], product.input[1], output=output)


def _fold_slice_bounds(graph: GraphEditor, concat: onnx.NodeProto) -> None:
    """In [slice of padded x, x, slice of padded x], the slices are as long as x, so their ends are known."""
    if len(concat.input) != 3 or get_attribute(concat, "axis") not in LAST_AXIS:
        return
    for side in concat.input[::2]:
        slice_node = graph.find_producer(side, "Slice")
        pad = slice_node and graph.find_producer(slice_node.input[0], "Pad")
        if not (slice_node and pad and pad.input[0] == concat.input[1] and "/Slice" in slice_node.name):
            continue
        starts, pads = graph.get_constant(slice_node.input[1]), graph.get_constant(pad.input[1])
        if starts is not None and pads is not None and len(slice_node.input) == 3 and pads.sum() == pads[1] + pads[4]:
            start, end = int(starts[1]), int(starts[1] - pads.sum()) or _END
            graph.add_node("Slice", pad.output[0], [start], [end], [1], output=side)


def match_shifted_copies(graph: GraphEditor, name: str) -> tuple[str, int]:
    """If `name` is the input of a `DilatedConv` product of size 3, return its source and dilation, else (`name`, 0)."""
    padded = ("Pad", "x", "pads", {"mode": b"constant"})
    before = ("Slice", padded, [0], "end", [1])
    bindings = graph.match(name, ("Concat", before, "x", ("Slice", padded, "start", [_END], [1]), {"axis": 2}))
    if bindings and (pads := graph.get_constant(bindings["pads"])) is not None:
        dilation = int(pads[1])
        expected = {"pads": [0, dilation, 0] * 2, "start": [2 * dilation], "end": [-2 * dilation]}
        if all(graph.match(bindings[key], value) is not None for key, value in expected.items()):
            return bindings["x"], dilation
    return name, 0
