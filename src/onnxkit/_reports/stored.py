"""The tensors that a graph stores, and their sizes. No weights are read."""

from collections import ChainMap
from dataclasses import dataclass
from typing import TypeAlias

from onnxkit._graph import Body, Dataflow, all_bodies, canonical_domain, nodes_with_subgraphs, subgraphs
from onnxkit._proto import FunctionProto, NodeProto, SparseTensorProto, TensorProto
from onnxkit._shapes import TypedScope
from onnxkit._tensors import DTYPES, byte_size, element_count
from onnxkit._wire import rows
from onnxkit.errors import TensorError

Stored: TypeAlias = TensorProto | SparseTensorProto

# The attributes in which a Constant node may spell its value without a tensor.
_LITERALS = {
    "value_float": (TensorProto.FLOAT, "f"),
    "value_floats": (TensorProto.FLOAT, "floats"),
    "value_int": (TensorProto.INT64, "i"),
    "value_ints": (TensorProto.INT64, "ints"),
    "value_string": (TensorProto.STRING, "s"),
    "value_strings": (TensorProto.STRING, "strings"),
}


@dataclass(frozen=True)
class Weight:
    """A stored tensor. Of a sparse one, `elements` and `bytes` count only what is stored."""

    name: str
    type: str
    shape: tuple[int, ...]
    elements: int
    bytes: int


def type_name(code: int) -> str:
    if code in DTYPES:
        return DTYPES[code].name
    return f"type {code}" if code else "?"


def values_of(stored: Stored) -> TensorProto:
    return stored.values if isinstance(stored, SparseTensorProto) else stored


def weigh(name: str, stored: Stored) -> Weight:
    """Measure a tensor. One with impossible dimensions holds nothing."""
    values = values_of(stored)
    try:
        elements, size = element_count(values), byte_size(values)
        if isinstance(stored, SparseTensorProto):
            size += byte_size(stored.indices)
    except TensorError:
        elements = size = 0
    return Weight(name, type_name(values.data_type), tuple(stored.dims), elements, size)


def initializers(body: Body) -> list[tuple[str, Stored]]:
    """The dense and the sparse initializers of the body itself."""
    if isinstance(body, FunctionProto):
        return []
    tensors: list[Stored] = [*body.initializer, *body.sparse_initializer]
    return [(values_of(tensor).name, tensor) for tensor in tensors]


def constants(body: Body) -> dict[str, Stored]:
    """The initializers, and the values of the Constant nodes, by name."""
    found = dict(initializers(body))
    nodes = body.node
    for index, (op_type,) in enumerate(rows(nodes, "op_type")):
        if op_type == "Constant" and (value := _constant_value(nodes[index])) is not None:
            found[nodes[index].output[0]] = value
    return found


def node_parameters(body: Body, flow: Dataflow) -> dict[int | None, int]:
    """The elements of the initializers that each node is the first to read, or holds in its subgraphs.

    Those that no node reads are under None.
    """
    counts: dict[int | None, int] = {}
    for name, tensor in initializers(body):
        reader = next(iter(flow.consumers.get(name, ())), None)
        counts[reader] = counts.get(reader, 0) + weigh(name, tensor).elements
    for index, node in nodes_with_subgraphs(body).items():
        inner = (inner for graph in subgraphs(node) for inner in all_bodies(graph))
        held = sum(weigh(*entry).elements for graph in inner for entry in initializers(graph))
        counts[index] = counts.get(index, 0) + held
    return counts


def visible_constants(top: TypedScope) -> dict[TypedScope, ChainMap[str, Stored]]:
    """For each scope at or below `top`, its own constants and then those of the scopes around it."""
    visible: dict[TypedScope, ChainMap[str, Stored]] = {}
    for scope in top.walk():
        if scope not in visible:
            visible[scope] = ChainMap(constants(scope.body))
        for graphs in scope.children.values():
            visible.update(
                {graph: visible[scope].new_child(constants(graph.body)) for graph in graphs.values()}
            )
    return visible


def _constant_value(node: NodeProto) -> Stored | None:
    if canonical_domain(node.domain) or len(node.attribute) != 1 or len(node.output) != 1 or node.input:
        return None
    attribute = node.attribute[0]
    if attribute.ref_attr_name:
        return None
    if attribute.name in ("value", "sparse_value"):
        return attribute.t if attribute.name == "value" else attribute.sparse_tensor
    if attribute.name not in _LITERALS:
        return None
    code, field = _LITERALS[attribute.name]
    value = getattr(attribute, field)
    dims, items = ([len(value)], value) if attribute.name.endswith("s") else ([], [value])
    return TensorProto(data_type=code, dims=dims, **{DTYPES[code].field: items})
