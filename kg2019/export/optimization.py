"""Rewrites of a joined graph that leave its results unchanged on batches without padding.

Each rule matches operators, not layers, so a layer that was edited either still matches or is left as it is.
"""

from functools import partial

import numpy as np
import onnx

from kg2019.export.graph_editor import RUNTIME_DOMAIN, GraphEditor, Pattern
from kg2019.export.sparse_heads import make_heads_sparse
from kg2019.export.subgraphs import CHARACTERS, LENGTH, ROWS, Shapes, probe_graph


def optimize_graph(model: onnx.ModelProto) -> onnx.ModelProto:
    """Return a copy of the joined graph `model` in which every text must be as long as its batch."""
    for rule in _remove_identity, _remove_mask, _share_length, _split_attention, _gather_samples:
        graph = GraphEditor(model)
        graph.apply_rule(partial(rule, probe_graph(model)[0]))
        model = graph.build_model()
    return make_heads_sparse(model)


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


def _split_attention(shapes: Shapes, graph: GraphEditor, name: str) -> str | None:
    """Project each head with its own columns of the kernels, which needs no Transpose."""

    def project(role: str, order: list[int]) -> Pattern:
        return "Transpose", ("Reshape", ("MatMul", "x", role), "head_shape"), {"perm": order}

    scores = ("Mul", ("MatMul", project("query", [0, 2, 1, 3]), project("key", [0, 2, 3, 1])), "scale")
    attended = ("MatMul", ("Softmax", scores, {"axis": -1}), project("value", [0, 2, 1, 3]))
    bindings = graph.match(name, ("Reshape", "by_head", "shape"))
    bindings = bindings and graph.match(bindings["by_head"], ("Transpose", attended, {"perm": [0, 2, 1, 3]}), bindings)
    if not bindings or (scale := graph.get_constant(bindings["scale"])) is None or scale.size > 1:
        return None
    batch, length, head_count, head_width = shapes[bindings["by_head"]]
    if not (isinstance(head_count, int) and isinstance(head_width, int)):
        return None
    if shapes[name] != (batch, length, head_count * head_width) or shapes[bindings["x"]][:2] != (batch, length):
        return None
    heads = []
    for columns in np.arange(head_count * head_width).reshape(head_count, -1):
        query, key, value = (
            graph.add_node("MatMul", bindings["x"], graph.add_node("Gather", bindings[role], columns, axis=1))
            for role in ("query", "key", "value")
        )
        logits = graph.add_node("FusedMatMul", query, key, transB=1, alpha=scale.item(), domain=RUNTIME_DOMAIN)
        heads.append(graph.add_node("MatMul", graph.add_node("Softmax", logits), value))
    return graph.add_node("Concat", *heads, axis=2)


def _gather_samples(shapes: Shapes, graph: GraphEditor, name: str) -> str | None:
    """A product of one-hot rows with the state of each subject's text is a look-up."""
    one_hot = ("Cast", ("Equal", ("Unsqueeze", "indices", [2]), ("Unsqueeze", ("Range", 0, "length", 1), [0])))
    bindings = graph.match(name, ("MatMul", one_hot, ("Gather", "x", "rows")), {"rows": ROWS})
    if not bindings or len(shapes[bindings["x"]]) != 3:
        return None
    indices = graph.add_node("Unsqueeze", graph.add_node("Cast", bindings["indices"], to=onnx.TensorProto.INT64), [2])
    rows = graph.add_node("Mul", graph.add_node("Reshape", ROWS, [-1, 1, 1]), np.array([1, 0]))
    return graph.add_node(
        "GatherND", bindings["x"], graph.add_node("Add", rows, graph.add_node("Mul", indices, [0, 1]))
    )
