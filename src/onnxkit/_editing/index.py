"""The producers and consumers of one body's values, kept up to date while it changes."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from onnxkit._editing.substitution import nested_names, substitute_in_sharding
from onnxkit._graph import Body, defined_names, initializer_names, input_names, output_names, subgraphs
from onnxkit._proto import GraphProto, NodeProto


class Use(NamedTuple):
    """One input that names a value from the indexed body, or from further out."""

    consumer: NodeProto
    reader: NodeProto
    """The consumer itself, or a node in one of its subgraphs."""
    slot: int


class Index:
    """Nodes go by identity, since two may be equal. Holding them here is what keeps that stable."""

    def __init__(self, body: Body) -> None:
        self.nodes: dict[int, NodeProto] = {}
        self.producers: dict[str, NodeProto] = {}
        self.uses: defaultdict[str, dict[tuple[int, int], Use]] = defaultdict(dict)
        self.given = {*input_names(body), *initializer_names(body)}
        self.initializers = {t.name: t for t in body.initializer} if isinstance(body, GraphProto) else {}
        # For each value that the body hands out, the names under which it does.
        self.outputs = {name: [name] for name in output_names(body)}
        self.nested = nested_names(body)
        for node in body.node:
            self.add(node)

    def defines(self, name: str) -> bool:
        return name in self.producers or name in self.given

    def add(self, node: NodeProto) -> None:
        self.nodes[id(node)] = node
        for name in node.output:
            if name:
                self.producers[name] = node
        for reader, slot, name in _reads(node):
            self.uses[name][id(reader), slot] = Use(node, reader, slot)

    def discard(self, node: NodeProto) -> None:
        del self.nodes[id(node)]
        for name in node.output:
            self.producers.pop(name, None)
        for reader, slot, name in _reads(node):
            self.uses[name].pop((id(reader), slot), None)

    def redirect(self, use: Use, new: str) -> None:
        """Make one input read another value."""
        _, reader, slot = use
        old = reader.input[slot]
        reader.input[slot] = new
        self.uses[old].pop((id(reader), slot), None)
        if new:
            self.uses[new][id(reader), slot] = use
        if reader.device_configurations and old not in reader.input:
            substitute_in_sharding(reader, {old: new})


def _reads(node: NodeProto) -> Iterator[tuple[NodeProto, int, str]]:
    """Each input, of a node or inside it, that names a value from outside the node."""
    for slot, name in enumerate(node.input):
        if name:
            yield node, slot, name
    for graph in subgraphs(node):
        local = defined_names(graph)
        for inner in graph.node:
            yield from (read for read in _reads(inner) if read[2] not in local)
