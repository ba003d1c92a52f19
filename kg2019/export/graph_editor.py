"""An editor for ONNX graphs, with pattern matching."""

from collections.abc import Callable, Container, Iterable, Sequence
from copy import deepcopy
from itertools import count
from typing import Any

import numpy as np
import onnx
from numpy.typing import ArrayLike, NDArray
from onnx import helper, numpy_helper

LAST_AXIS = (2, -1)  # the channel axis of (batch, length, width)
RUNTIME_DOMAIN = "com.microsoft"  # ONNX Runtime's own operators

# A string binds a tensor's name, a number or list matches a constant, and a tuple matches a node: (op_type, *input
# patterns), optionally followed by a dict of attributes.
type Pattern = str | float | list[int] | tuple[Any, ...]
type Bindings = dict[str, str]
type Rule = Callable[[GraphEditor, str], str | None]  # returns the tensor that replaces the given one, if any


class GraphEditor:
    """Edits a copy of `model`. `build_model` sorts the nodes topologically and eliminates dead ones."""

    def __init__(self, model: onnx.ModelProto) -> None:
        self.model = model
        self.nodes = list(map(deepcopy, model.graph.node))
        self._producers = {name: node for node in self.nodes for name in node.output}
        self._constants = {tensor.name: tensor for tensor in model.graph.initializer}
        self._names: dict[bytes, str] = {}  # of the added nodes and constants, by definition
        used_names = self._producers.keys() | self._constants.keys()
        self._unused_names = (name for index in count() if (name := f"edit_{index}") not in used_names)

    def find_producer(self, name: str, op_type: str | None = None) -> onnx.NodeProto | None:
        """Return the node that produces tensor `name`, unless its type differs from a given `op_type`."""
        node = self._producers.get(name)
        return node if node and op_type in (None, node.op_type) else None

    def get_constant(self, name: str) -> NDArray[Any] | None:
        """Return the value of an initializer, or of constant indices gathered from one."""
        if gather := self.find_producer(name, "Gather"):
            table, indices = map(self.get_constant, gather.input)
            return None if table is None or indices is None else table.take(indices, get_attribute(gather, "axis", 0))
        return numpy_helper.to_array(self._constants[name]) if name in self._constants else None

    def match(self, name: str, pattern: Pattern, bindings: Bindings | None = None) -> Bindings | None:
        """Return `bindings` extended by the variables of `pattern`, or None if tensor `name` does not match."""
        bindings = bindings or {}
        if isinstance(pattern, str):
            return bindings | {pattern: name} if bindings.get(pattern, name) == name else None
        if not isinstance(pattern, tuple):
            return bindings if (value := self.get_constant(name)) is not None and value.tolist() == pattern else None
        op_type, *operands = pattern
        attributes = operands.pop() if isinstance(operands[-1], dict) else {}
        if not (node := self.find_producer(name, op_type)) or len(node.input) != len(operands):
            return None
        if any(get_attribute(node, key, value) != value for key, value in attributes.items()):
            return None
        for inputs in [node.input, node.input[::-1]][: 1 + (op_type in ("Add", "Mul", "Equal"))]:
            result: Bindings | None = bindings
            for source, operand in zip(inputs, operands, strict=True):
                result = None if result is None else self.match(source, operand, result)
            if result is not None:
                return result
        return None

    def add_constant(self, value: ArrayLike) -> str:
        tensor = numpy_helper.from_array(np.asarray(value))
        tensor.name = self._get_name(tensor)
        self._constants[tensor.name] = tensor
        return str(tensor.name)

    def add_node(self, op_type: str, *inputs: ArrayLike, output: str | None = None, **attributes: Any) -> str:
        """Add a node and return its output's name. An existing tensor as `output` gets this node as its producer.

        Each of `inputs` is a tensor's name or a constant's value. Identical nodes are added only once.
        """
        names = [source if isinstance(source, str) else self.add_constant(source) for source in inputs]
        node = helper.make_node(op_type, names, [], **attributes)
        node.output.append(output := output or self._get_name(node))
        self._producers[output] = node
        return output

    def apply_rule(self, rule: Rule) -> None:
        """Try `rule` on the first output of each original node, in topological order."""
        replacements: dict[str, str] = {}
        for node in self.nodes:
            node.input[:] = [replacements.get(name, name) for name in node.input]
            if replacement := rule(self, node.output[0]):
                replacements[node.output[0]] = replacement
                self.add_node("Identity", replacement, output=node.output[0])  # for graph outputs and loop bodies

    def build_model(
        self,
        inputs: Sequence[onnx.ValueInfoProto] | None = None,
        outputs: Sequence[onnx.ValueInfoProto] | None = None,
    ) -> onnx.ModelProto:
        """Return the nodes that compute `outputs` from `inputs`. Both default to those of the original graph."""
        inputs, outputs = inputs or self.model.graph.input, outputs or self.model.graph.output
        nodes = self.list_ancestors((output.name for output in outputs), {source.name for source in inputs})
        names = {name for node in nodes for name in list_dependencies(node)}
        constants = [tensor for name, tensor in self._constants.items() if name in names]
        graph = helper.make_graph(nodes, self.model.graph.name, inputs, outputs, constants)
        opsets = {opset.domain: opset.version for opset in self.model.opset_import} | {RUNTIME_DOMAIN: 1}
        imports = [helper.make_opsetid(*opset) for opset in opsets.items()]
        return helper.make_model(graph, ir_version=self.model.ir_version, opset_imports=imports)

    def list_ancestors(self, names: Iterable[str], boundary: Container[str] = ()) -> list[onnx.NodeProto]:
        """Return the nodes that the tensors `names` depend on, in topological order, up to the tensors `boundary`."""
        ordered: dict[int, onnx.NodeProto] = {}
        pending = [(name, False) for name in names]
        while pending:
            name, inputs_are_done = pending.pop()
            if name not in boundary and (node := self._producers.get(name)) and id(node) not in ordered:
                if inputs_are_done:
                    ordered[id(node)] = node
                else:
                    pending += [(name, True), *((dependency, False) for dependency in list_dependencies(node))]
        return list(ordered.values())

    def _get_name(self, definition: onnx.NodeProto | onnx.TensorProto) -> str:
        return self._names.setdefault(definition.SerializeToString(), next(self._unused_names))


def get_attributes(node: onnx.NodeProto) -> dict[str, Any]:
    return {entry.name: helper.get_attribute_value(entry) for entry in node.attribute}


def get_attribute(node: onnx.NodeProto, name: str, default: Any = None) -> Any:
    return get_attributes(node).get(name, default)


def list_dependencies(node: onnx.NodeProto) -> list[str]:
    """Include the tensors that the node's subgraphs, such as a loop body, read from the outer scope."""
    inner = [name for attribute in node.attribute for child in attribute.g.node for name in list_dependencies(child)]
    return [*filter(None, node.input), *inner]
