"""Runs the functions that `OpSchema.set_type_and_shape_inference_function` was given, as rules."""

from collections.abc import Mapping, Sequence
from typing import TypeVar

from onnxkit._builders import make_tensor
from onnxkit._operators import Schema
from onnxkit._proto import AttributeProto, SparseTensorProto, TensorProto, TensorShapeProto, TypeProto
from onnxkit._shapes.contents import fixed
from onnxkit._shapes.node import Node, Subgraph
from onnxkit._shapes.protos import read_type, to_type_proto
from onnxkit._shapes.registry import Outputs, Rule
from onnxkit._shapes.values import INTEGERS, NOTHING, Value
from onnxkit._wording import counted, quoted
from onnxkit.errors import InferenceError

_Item = TypeVar("_Item")


class GraphInferencer:
    """Infers a graph attribute of the node."""

    def __init__(self, subgraph: Subgraph) -> None:
        self._subgraph = subgraph

    def do_inferencing(
        self, input_types: Sequence[TypeProto | None], input_data: Sequence[TensorProto | None], /
    ) -> list[TypeProto]:
        """The types of the graph's outputs."""
        inputs = [NOTHING if proto is None else read_type(proto) for proto in input_types]
        return list(map(to_type_proto, self._subgraph.run(inputs)))


class InferenceContext:
    """One node, as an inference function written for `onnx` sees it."""

    def __init__(
        self,
        node: Node,
        inputs: Sequence[Value | None],
        attributes: Mapping[str, AttributeProto],
        subgraphs: Mapping[str, Subgraph],
    ) -> None:
        self._node = node
        self._inputs = inputs
        self._attributes = attributes
        self._subgraphs = subgraphs
        self._outputs = [TypeProto() for _ in range(node.output_count)]

    def get_display_name(self) -> str:
        return f"node {self._node.op_type}"

    def get_attribute(self, name: str, /) -> AttributeProto | None:
        return self._attributes.get(name)

    def get_graph_attribute_inferencer(self, name: str, /) -> GraphInferencer:
        if name not in self._subgraphs:
            raise InferenceError(f"has no graph attribute {quoted(name)}")
        return GraphInferencer(self._subgraphs[name])

    def get_num_inputs(self) -> int:
        return len(self._inputs)

    def has_input(self, index: int, /) -> bool:
        return _unsigned(index) < len(self._inputs) and self._inputs[index] is not None

    def get_input_type(self, index: int, /) -> TypeProto | None:
        value = _at(self._inputs, index)
        return None if value is None or value is NOTHING else to_type_proto(value)

    def get_input_data(self, index: int, /) -> TensorProto | None:
        """The contents of a small constant input."""
        value = _at(self._inputs, index)
        if value is None or value.constant is None:
            return None
        return make_tensor("", value.dtype, fixed(value.shape), value.constant)

    def get_input_sparse_data(self, index: int, /) -> SparseTensorProto | None:
        """Always None: the contents of sparse tensors are not followed."""
        _at(self._inputs, index)
        return None

    def get_symbolic_input(self, index: int, /) -> TensorShapeProto | None:
        """The contents of a small integer input, as numbers and expressions."""
        value = _at(self._inputs, index)
        if value is None or value.data is None or value.dtype not in INTEGERS:
            return None
        return to_type_proto(Value(value.dtype, value.data)).tensor_type.shape

    def get_num_outputs(self) -> int:
        return len(self._outputs)

    def has_output(self, index: int, /) -> bool:
        return _unsigned(index) < len(self._outputs)

    def get_output_type(self, index: int, /) -> TypeProto:
        return _at(self._outputs, index)

    def set_output_type(self, index: int, proto: TypeProto, /) -> bool:
        _at(self._outputs, index).CopyFrom(proto)
        return True


def _unsigned(index: int) -> int:
    if index < 0:
        raise TypeError(f"Expected a position of 0 or more, found {index}.")
    return index


def _at(items: Sequence[_Item], index: int) -> _Item:
    if _unsigned(index) >= len(items):
        raise RuntimeError(f"The position {index} is out of range for {counted(len(items), 'value')}.")
    return items[index]


def schema_rule(
    schema: Schema, attributes: Mapping[str, AttributeProto], subgraphs: Mapping[str, Subgraph]
) -> Rule | None:
    function = schema.inference_function
    if function is None:
        return None

    def apply(*inputs: Value | None, node: Node) -> Outputs:
        context = InferenceContext(node, inputs, attributes, subgraphs)
        function(context)
        return [read_type(context.get_output_type(index)) for index in range(node.output_count)]

    return Rule(apply, schema.since_version, None)
