"""The one-line summaries of `helper.printable_*`. They leave data out, and cannot be parsed back."""

import functools
import warnings
from collections.abc import Callable, Iterable
from typing import Any, ParamSpec

from onnxkit._builders.attributes import ATTRIBUTE_FIELDS
from onnxkit._proto import (
    AttributeProto,
    GraphProto,
    NodeProto,
    TensorProto,
    TensorShapeProto,
    TypeProto,
    ValueInfoProto,
    describe_class,
)
from onnxkit._tensors import element_type
from onnxkit._wire import present_fields

_P = ParamSpec("_P")

_STRING_LIMIT = 64


def _deprecated(advice: str) -> Callable[[Callable[_P, str]], Callable[_P, str]]:
    """`warnings.deprecated`, which Python has only from 3.13."""

    def decorate(function: Callable[_P, str]) -> Callable[_P, str]:
        @functools.wraps(function)
        def warn_and_call(*args: _P.args, **kwargs: _P.kwargs) -> str:
            warnings.warn(advice, DeprecationWarning, stacklevel=2)
            return function(*args, **kwargs)

        vars(warn_and_call)["__deprecated__"] = advice
        return warn_and_call

    return decorate


def printable_dim(dim: TensorShapeProto.Dimension) -> str:
    """`3`, `batch` or `?`."""
    field = dim.WhichOneof("value")
    return str(getattr(dim, field)) if field else "?"


def printable_type(t: TypeProto) -> str:
    """`FLOAT, batchx3`. Only tensor types are spelled out."""
    field = t.WhichOneof("value")
    if field != "tensor_type":
        return f"Unknown type {field}" if field else ""
    tensor = t.tensor_type
    dims = map(printable_dim, tensor.shape.dim) if tensor.HasField("shape") else None
    return _tensor_type(tensor.elem_type, dims)


def printable_value_info(v: ValueInfoProto) -> str:
    """`%image[FLOAT, batchx3]`."""
    return f"%{v.name}[{printable_type(v.type)}]"


def printable_tensor_proto(t: TensorProto) -> str:
    """`%weight[FLOAT, 16x3]`."""
    return f"%{t.name}[{_tensor_type(t.data_type, map(str, t.dims))}]"


def printable_attribute(attr: AttributeProto, subgraphs: bool = False) -> str | tuple[str, list[GraphProto]]:
    """`axis = 1`. With `subgraphs`, the graphs that it holds are returned as well."""
    return (_attribute(attr), _subgraphs([attr])) if subgraphs else _attribute(attr)


def printable_node(
    node: NodeProto, prefix: str = "", subgraphs: bool = False
) -> str | tuple[str, list[GraphProto]]:
    """`%y = Softmax[axis = 1](%x)`. With `subgraphs`, the graphs that it holds are returned as well."""
    line = prefix + _node(node)
    return (line, _subgraphs(node.attribute)) if subgraphs else line


@_deprecated("printable_graph is deprecated. printer.to_text writes text that can be parsed back.")
def printable_graph(graph: GraphProto, prefix: str = "") -> str:
    """A graph with one line for each node, followed by its subgraphs."""
    return _graph(graph, prefix)


def _graph(graph: GraphProto, prefix: str) -> str:
    lines = _graph_heading(graph)
    lines += [f"  {_node(node)}" for node in graph.node]
    lines += [f"  return {_references(output.name for output in graph.output)}".rstrip(), "}"]
    inner = [_graph(subgraph, "") for node in graph.node for subgraph in _subgraphs(node.attribute)]
    return "\n\n".join(["\n".join(prefix + line for line in lines), *inner])


def _graph_heading(graph: GraphProto) -> list[str]:
    if not graph.input:
        return [f"graph {graph.name} {{"]
    initialized = {tensor.name for tensor in graph.initializer}
    inputs = {value.name for value in graph.input}
    required = [printable_value_info(value) for value in graph.input if value.name not in initialized]
    optional = [printable_value_info(value) for value in graph.input if value.name in initialized]
    constants = [printable_tensor_proto(tensor) for tensor in graph.initializer if tensor.name not in inputs]

    lines = [f"graph {graph.name} ("]
    if required:
        lines += [*(f"  {entry}" for entry in required), ")"]
    else:
        lines[-1] += " )"
    for title, entries in [
        ("optional inputs with matching initializers", optional),
        ("initializers", constants),
    ]:
        if entries:
            lines[-1] += f" {title} ("
            lines += [*(f"  {entry}" for entry in entries), ")"]
    lines[-1] += " {"
    return lines


def _node(node: NodeProto) -> str:
    results = f"{_references(node.output)} = " if node.output else ""
    attributes = f"[{', '.join(sorted(map(_attribute, node.attribute)))}]" if node.attribute else ""
    return f"{results}{node.op_type}{attributes}({_references(node.input)})"


def _attribute(attribute: AttributeProto) -> str:
    if not isinstance(attribute, AttributeProto):
        raise TypeError(f"Expected an AttributeProto, not {describe_class(attribute)}.")
    present = {field.name for field in present_fields(attribute)}
    field = next((field for field in ATTRIBUTE_FIELDS.values() if field in present), None)
    if field is None:
        return f"{attribute.name} = <Unknown>"
    value = getattr(attribute, field)
    match field:
        case "tensors":
            text = "[<Tensor>, ...]"
        case "sparse_tensors":
            text = "[<Sparse Tensor>, ...]"
        case "graphs" | "type_protos":
            text = f"[ {', '.join(map(_value, value))} ]"
        case "floats" | "ints" | "strings":
            text = f"[{', '.join(map(_value, value))}]"
        case _:
            text = _value(value)
    return f"{attribute.name} = {text}"


def _value(value: Any) -> str:
    match value:
        case int():
            return str(value)
        case float():
            return f"{value:.15g}"
        case bytes():
            text = value.decode(errors="ignore")
            excess = len(text) - _STRING_LIMIT
            return repr(text if excess < 0 else f"{text[:_STRING_LIMIT]}...<+len={excess}>")
        case TensorProto() if value.dims:
            return "<Tensor>"
        case TensorProto():
            return f"<Scalar Tensor {list(getattr(value, element_type(value.data_type).field))}>"
        case GraphProto():
            return f"<graph {value.name}>"
        case TypeProto():
            return f"<Type Proto {value}>"
        case _:
            return "<Sparse Tensor>"


def _subgraphs(attributes: Iterable[AttributeProto]) -> list[GraphProto]:
    return [graph for each in attributes for graph in ([each.g] if each.HasField("g") else each.graphs)]


def _tensor_type(code: int, dims: Iterable[str] | None) -> str:
    name = TensorProto.DataType.Name(code)
    return name if dims is None else f"{name}, {'x'.join(dims) or 'scalar'}"


def _references(names: Iterable[str]) -> str:
    return ", ".join(f"%{name}" for name in names)
