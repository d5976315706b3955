"""Where a model keeps its graphs and function bodies."""

from collections import Counter
from collections.abc import Iterable, Iterator
from typing import TypeAlias

from onnxkit._proto import AttributeProto, FunctionProto, GraphProto, Message, ModelProto, NodeProto
from onnxkit._wire import find_all, first_alike, path_of, rows

Body: TypeAlias = GraphProto | FunctionProto


def describe_body(body: Body) -> str:
    """`the main graph`, or the path of another."""
    path = path_of(body)
    return "the main graph" if path == "graph" else path


def attribute_graphs(attribute: AttributeProto) -> list[GraphProto]:
    """The graphs in an attribute, whatever type it declares."""
    return [attribute.g, *attribute.graphs] if attribute.HasField("g") else list(attribute.graphs)


def subgraphs(node: NodeProto) -> Iterator[GraphProto]:
    """The graphs in a node's own attributes."""
    for attribute in node.attribute:
        yield from attribute_graphs(attribute)


def nodes_with_subgraphs(body: Body) -> dict[int, NodeProto]:
    """The nodes of a body that hold graphs, by index."""
    if not any(graph is not body for graph in find_all(body, GraphProto)):
        return {}
    nodes = body.node
    return {
        index: nodes[index]
        for index, (attributes,) in enumerate(rows(nodes, "attribute"))
        if attributes and any(True for _ in subgraphs(nodes[index]))
    }


def top_bodies(model: ModelProto) -> Iterator[Body]:
    """The bodies that no node holds: the main graph, the training graphs and the functions."""
    yield model.graph
    for training in model.training_info:
        yield from (getattr(training, name) for name in ("initialization", "algorithm") if name in training)
    yield from model.functions


def all_bodies(root: Message) -> list[Body]:
    """Every graph and function at or below `root`, for work that does not care how they nest."""
    return [*find_all(root, GraphProto), *find_all(root, FunctionProto)]


def count_operators(bodies: Iterable[Body]) -> Counter[tuple[str, str]]:
    """How many nodes have each operator and domain, as the nodes spell it."""
    counts: Counter[tuple[str, str]] = Counter()
    for body in bodies:
        nodes = body.node
        for first, count in Counter(first_alike(nodes, "op_type", "domain")).items():
            counts[nodes[first].op_type, nodes[first].domain] += count
    return counts
