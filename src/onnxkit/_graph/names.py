"""The names that bodies define and read. The empty name, an omitted optional value, is never one."""

from onnxkit._graph.scopes import Body, nodes_with_subgraphs, subgraphs
from onnxkit._proto import FunctionProto, GraphProto, NodeProto
from onnxkit._wire import rows
from onnxkit._wording import printable, quoted


def input_names(body: Body) -> list[str]:
    return list(body.input) if isinstance(body, FunctionProto) else [value.name for value in body.input]


def output_names(body: Body) -> list[str]:
    return list(body.output) if isinstance(body, FunctionProto) else [value.name for value in body.output]


def initializer_names(body: Body) -> list[str]:
    """The names of the dense and the sparse initializers."""
    if isinstance(body, FunctionProto):
        return []
    dense = [name for (name,) in rows(body.initializer, "name")]
    return dense + [sparse.values.name for sparse in body.sparse_initializer]


def defined_names(body: Body) -> set[str]:
    """The inputs, initializers and node outputs of the body itself."""
    names = {name for (outputs,) in rows(body.node, "output") for name in outputs}
    names.update(input_names(body), initializer_names(body))
    names.discard("")
    return names


def free_names(graph: GraphProto) -> list[str]:
    """What a graph reads, at any depth, and does not define, in the order of first use."""
    read = [name for (inputs,) in rows(graph.node, "input") for name in inputs]
    read += [name for node in nodes_with_subgraphs(graph).values() for name in captured_names(node)]
    defined = defined_names(graph)
    return [name for name in dict.fromkeys(read + output_names(graph)) if name and name not in defined]


def captured_names(node: NodeProto) -> list[str]:
    """The outer values that a node's subgraphs read without their being its inputs."""
    return list(dict.fromkeys(name for graph in subgraphs(node) for name in free_names(graph)))


def describe_node(node: NodeProto) -> str:
    """`Add "/layer.0/Add"`, or `Add for "sum"` when only its output has a name."""
    noun = printable(node.op_type) or "Node"
    if node.name:
        return f"{noun} {quoted(node.name)}"
    output = next(filter(None, node.output), None)
    return f"{noun} for {quoted(output)}" if output else noun
