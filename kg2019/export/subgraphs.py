"""Joins a network's two subgraphs into one graph, for rewrites across their boundary, and splits it again.

The joined graph has one more input, `rows`: for each subject, the index of its text in the batch.
"""

from collections.abc import Iterable
from copy import deepcopy
from functools import cache

import numpy as np
import onnx
from onnx import compose, helper

from kg2019.export.graph_editor import GraphEditor, list_dependencies
from kg2019.inference.onnx_session import OnnxSession
from kg2019.types import Arrays

CHARACTERS, ROWS = "char_ids", "rows"  # input names
BATCH, SUBJECTS, LENGTH = "batch", "subjects", "length"
_PROBE_SIZES = {BATCH: (2, 3), SUBJECTS: (5, 4), LENGTH: (7, 11)}
_PREFIX = "late/"

type Shapes = dict[str, tuple[int | str | None, ...]]  # a size is constant, one of _PROBE_SIZES, or unknown


def join_subgraphs(early: onnx.ModelProto, late: onnx.ModelProto) -> onnx.ModelProto:
    """The inputs of `late` that `early` outputs, its state, become a Gather of `rows` from those outputs."""
    state = {output.name for output in early.graph.output} & {source.name for source in late.graph.input}
    joined, renamed = deepcopy(early), compose.add_prefix(late, _PREFIX)
    for name in (source.name for source in late.graph.input):
        op_type, operands = ("Gather", [name, ROWS]) if name in state else ("Identity", [name])
        joined.graph.node.append(helper.make_node(op_type, operands, [_PREFIX + name]))
    joined.graph.node.extend(renamed.graph.node)
    joined.graph.node.extend(helper.make_node("Identity", [_PREFIX + y.name], [y.name]) for y in late.graph.output)
    joined.graph.initializer.extend(renamed.graph.initializer)
    rows = helper.make_tensor_value_info(ROWS, onnx.TensorProto.INT64, [None])

    def name_dynamic_axes(values: Iterable[onnx.ValueInfoProto], first_axis: str) -> list[onnx.ValueInfoProto]:
        declared = [deepcopy(value) for value in values if value.name not in state]
        for value in declared:
            for axis, size in enumerate(value.type.tensor_type.shape.dim):
                if axis < 2 and not size.dim_value:
                    size.dim_param = LENGTH if axis else first_axis
        return declared

    return GraphEditor(joined).build_model(
        name_dynamic_axes(early.graph.input, BATCH) + name_dynamic_axes([*late.graph.input, rows], SUBJECTS),
        name_dynamic_axes(early.graph.output, BATCH) + name_dynamic_axes(late.graph.output, SUBJECTS),
    )


def split_subgraphs(model: onnx.ModelProto) -> list[onnx.ModelProto]:
    """Return the nodes that the per-text outputs need, and the rest, which runs only on texts that have a subject."""
    graph, (shapes, values) = GraphEditor(model), probe_graph(model)
    inputs, outputs = (
        {axis: [value for value in group if _list_axes(value)[0] == axis] for axis in (BATCH, SUBJECTS)}
        for group in (model.graph.input, model.graph.output)
    )
    early_nodes = graph.list_ancestors(output.name for output in outputs[BATCH])
    early = {name for node in early_nodes for name in node.output} | {source.name for source in inputs[BATCH]}
    state: dict[str, onnx.ValueInfoProto] = {}

    @cache
    def collect_state(name: str) -> None:
        """An early tensor without a batch axis, such as a shape, is computed again in the second subgraph."""
        if name in early and shapes.get(name, ())[:1] == (BATCH,):
            element_type = helper.np_dtype_to_tensor_dtype(values[name].dtype)
            state[name] = helper.make_tensor_value_info(name, element_type, None)
        elif node := graph.find_producer(name):
            for dependency in list_dependencies(node):
                collect_state(dependency)

    for node in graph.list_ancestors(output.name for output in outputs[SUBJECTS]):
        if node.output[0] not in early:
            collect_state(node.output[0])
    late_graph = GraphEditor(model)
    for name in state.keys() & {value.name for value in inputs[BATCH] + outputs[BATCH]}:
        state[name].name = graph.add_node("Identity", name, output=f"state/{name}")
        late_graph.add_node("Identity", state[name].name, output=name)
    return [
        graph.build_model(inputs[BATCH], [*outputs[BATCH], *state.values()]),
        late_graph.build_model([*state.values(), *inputs[SUBJECTS]], outputs[SUBJECTS]),
    ]


def probe_graph(model: onnx.ModelProto) -> tuple[Shapes, Arrays]:
    """Infer each tensor's shape by running a joined graph at two sets of sizes. Also return one run's values."""
    session = open_probe_session(model, (name for node in model.graph.node for name in node.output))
    runs = []
    for index in 0, 1:
        feed = {
            source.name: np.ones(
                [_PROBE_SIZES[size][index] if isinstance(size, str) else size for size in _list_axes(source)],
                helper.tensor_dtype_to_np_dtype(source.type.tensor_type.elem_type),
            )
            for source in model.graph.input
        }
        runs.append(feed | session(feed))
    symbols = {sizes: symbol for symbol, sizes in _PROBE_SIZES.items()}
    shapes: Shapes = {
        name: tuple(a if a == b else symbols.get((a, b)) for a, b in zip(value.shape, runs[1][name].shape, strict=True))
        for name, value in runs[0].items()
        if isinstance(value, np.ndarray)  # not a sequence
    }
    return shapes, runs[0]


def open_probe_session(model: onnx.ModelProto, names: Iterable[str]) -> OnnxSession:
    """Return a session that also outputs the intermediate tensors `names`."""
    probe = deepcopy(model)
    added = set(filter(None, names)) - {output.name for output in probe.graph.output}
    probe.graph.output.extend(map(helper.make_empty_tensor_value_info, sorted(added)))
    return OnnxSession(probe.SerializeToString())


def _list_axes(value: onnx.ValueInfoProto) -> list[int | str]:
    return [size.dim_value or size.dim_param for size in value.type.tensor_type.shape.dim]
