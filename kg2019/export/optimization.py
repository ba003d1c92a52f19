"""Rewrites of a joined graph that leave its results unchanged on batches without padding.

Each rule matches operators, not layers, so a layer that was edited either still matches or is left as it is.
"""

from functools import partial
from typing import Any

import numpy as np
import onnx

from kg2019.export.convolution_split import POSITIONS, split_convolution
from kg2019.export.graph_editor import RUNTIME_DOMAIN, GraphEditor
from kg2019.export.subgraphs import BATCH, CHARACTERS, LENGTH, ROWS, Shapes, probe_graph


def optimize_graph(model: onnx.ModelProto) -> onnx.ModelProto:
    """Return a copy of the joined graph `model` in which every text must be as long as its batch."""
    for rule in _remove_identity, _remove_mask, _share_length, _fuse_attention, _gather_samples, split_convolution:
        graph = GraphEditor(model)
        graph.apply_rule(partial(rule, probe_graph(model)[0]))
        model = graph.build_model()
    return model


def _remove_identity(_shapes: Shapes, graph: GraphEditor, name: str) -> str | None:
    return (graph.match(name, ("Identity", "x")) or {}).get("x")


def _remove_mask(shapes: Shapes, graph: GraphEditor, name: str) -> str | None:
    """Without padding the mask is 1 everywhere, so x * mask and x + (1 - mask) * c are x."""

    def is_mask(source: str) -> bool:
        if gather := graph.match(source, ("Gather", "mask", "rows")):
            return is_mask(gather["mask"])
        bindings = graph.match(source, ("Cast", ("Greater", ("Cast", ("Unsqueeze", "ids", "axes")), 0)))
        return bool(bindings and bindings["ids"] == CHARACTERS)

    penalty = ("Mul", ("Sub", 1, "mask"), "value")
    for pattern in (
        ("Mul", "x", "mask"),
        ("Mul", "mask", "x"),
        ("Add", "x", penalty),
        ("Add", "x", ("Reshape", penalty, "shape")),
    ):
        if (
            (bindings := graph.match(name, pattern))
            and is_mask(bindings["mask"])
            and shapes.get(bindings["x"]) == shapes[name]
        ):
            return bindings["x"]
    return None


def _share_length(shapes: Shapes, graph: GraphEditor, name: str) -> str | None:
    """Read the length from `char_ids`, so that no large tensor is computed only for its shape."""
    bindings = graph.match(name, ("Slice", ("Cast", ("Shape", "x"), {"to": onnx.TensorProto.INT32}), [1], [2], [0]))
    if not bindings or shapes.get(bindings["x"], ())[1:2] != (LENGTH,):
        return None
    return graph.add_node("Cast", graph.add_node("Shape", CHARACTERS, start=1, end=2), to=onnx.TensorProto.INT32)


def _fuse_attention(shapes: Shapes, graph: GraphEditor, name: str) -> str | None:
    """MultiHeadAttention works on one cache-sized block of scores at a time."""
    by_head = {"perm": [0, 2, 1, 3]}
    query, value = ("Transpose", "query", by_head), ("Transpose", "value", by_head)
    scores = ("Mul", ("MatMul", query, ("Transpose", "key", {"perm": [0, 2, 3, 1]})), "scale")
    attended = ("Transpose", ("MatMul", ("Softmax", scores, {"axis": -1}), value), by_head)
    if not (bindings := graph.match(name, ("Reshape", attended, "shape"))):
        return None
    reshapes = [graph.find_producer(bindings[role], "Reshape") for role in ("query", "key", "value")]
    sources = [node.input[0] for node in reshapes if node and shapes.get(node.input[0]) == shapes[name]]
    head_shape, scale = shapes[bindings["query"]], graph.get_constant(bindings["scale"])
    if len(sources) < 3 or head_shape[:2] != (BATCH, LENGTH) or scale is None or scale.size > 1 or not scale:
        return None
    if shapes[name][:-1] != (BATCH, LENGTH) or not shapes[bindings["key"]] == shapes[bindings["value"]] == head_shape:
        return None
    attributes: dict[str, Any] = {"num_heads": head_shape[2], "scale": scale.item()}
    return graph.add_node("MultiHeadAttention", *sources, domain=RUNTIME_DOMAIN, **attributes)


def _gather_samples(shapes: Shapes, graph: GraphEditor, name: str) -> str | None:
    """A product of one-hot rows with the state of each subject's text is a look-up."""
    one_hot = ("Cast", ("Equal", ("Unsqueeze", "indices", [2]), POSITIONS))
    bindings = graph.match(name, ("MatMul", one_hot, ("Gather", "x", "rows")), {"rows": ROWS})
    if not bindings or len(shapes[bindings["x"]]) != 3:
        return None
    indices = graph.add_node("Unsqueeze", graph.add_node("Cast", bindings["indices"], to=onnx.TensorProto.INT64), [2])
    rows = graph.add_node("Mul", graph.add_node("Reshape", ROWS, [-1, 1, 1]), np.array([1, 0]))
    return graph.add_node(
        "GatherND", bindings["x"], graph.add_node("Add", rows, graph.add_node("Mul", indices, [0, 1]))
    )
