"""The names that bodies define and read. The empty name, an omitted optional value, is never one."""

from collections.abc import Iterable
from itertools import chain

from onnxkit._graph.bodies import Body, all_bodies, nodes_with_subgraphs, subgraphs
from onnxkit._proto import FunctionProto, GraphProto, Message, ModelProto, NodeProto, TensorAnnotation
from onnxkit._wire import find_all, rows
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
    names = set(_names_in_nodes(body, "output"))
    names.update(input_names(body), initializer_names(body))
    names.discard("")
    return names


def _names_in_nodes(body: Body, *fields: str) -> Iterable[str]:
    return chain.from_iterable(chain.from_iterable(rows(body.node, *fields)))


def free_names(graph: GraphProto) -> list[str]:
    """What a graph reads, at any depth, and does not define, in the order of first use."""
    read = list(_names_in_nodes(graph, "input"))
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


def bound_names(model: ModelProto) -> list[str]:
    """The initializers that training sets, and the values that it sets them to."""
    return [
        name
        for training in model.training_info
        for binding in (*training.initialization_binding, *training.update_binding)
        for name in (binding.key, binding.value)
    ]


def training_reads(model: ModelProto) -> list[str]:
    """The names through which training may depend on the main graph."""
    graphs = [
        graph for training in model.training_info for graph in (training.initialization, training.algorithm)
    ]
    return bound_names(model) + [name for graph in graphs for name in free_names(graph)]


def value_names(root: Message) -> set[str]:
    """Every name that is defined, read or described in any scope at or below `root`."""
    names = annotated_names(root)
    for body in all_bodies(root):
        names.update(input_names(body), initializer_names(body), output_names(body))
        names.update(
            _names_in_nodes(body, "input", "output"), chain.from_iterable(rows(body.value_info, "name"))
        )
    names.discard("")
    return names


def annotated_names(root: Message) -> set[str]:
    """The tensors that the quantization annotations at or below `root` mention, parameters included."""
    names = set()
    for annotation in find_all(root, TensorAnnotation):
        names.add(annotation.tensor_name)
        names.update(entry.value for entry in annotation.quant_parameter_tensor_names)
    return names - {""}


def node_names(root: Message) -> set[str]:
    return {name for body in all_bodies(root) for (name,) in rows(body.node, "name") if name}


class FreshNames:
    """Hands out names that are not taken, each in constant time on average."""

    def __init__(self, taken: Iterable[str] = ()) -> None:
        self.taken = set(taken)
        self._last_suffix: dict[str, int] = {}

    def make(self, wanted: str) -> str:
        """`wanted` itself if it is free, else `wanted_2`, `wanted_3` and so on."""
        name = wanted
        while name in self.taken:
            suffix = self._last_suffix[wanted] = self._last_suffix.get(wanted, 1) + 1
            name = f"{wanted}_{suffix}"
        self.taken.add(name)
        return name
