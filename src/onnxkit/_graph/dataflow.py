"""Which node defines each value, and which nodes read it."""

from collections.abc import Container, Iterable
from functools import cached_property

from onnxkit._graph.bodies import Body, nodes_with_subgraphs
from onnxkit._graph.names import captured_names
from onnxkit._wire import Links, first_alike


class Dataflow:
    """A snapshot of one body's edges. Nodes go by index, and need not be in order.

    A node reads its inputs, and then whatever its subgraphs capture. The compiled `links` answer
    without an object for each name, which the lists and dicts here make when they are first asked for.
    """

    def __init__(self, body: Body, *, captures: bool = True) -> None:
        """Without `captures`, a node reads its inputs alone, and no subgraph is opened."""
        holders = nodes_with_subgraphs(body) if captures else {}
        captured = {index: captured_names(node) for index, node in holders.items()}
        self.links = Links(body.node, "input", "output", captured)

    @cached_property
    def reads(self) -> list[tuple[str, ...]]:
        return self.links.reads()

    @cached_property
    def outputs(self) -> list[tuple[str, ...]]:
        return self.links.writes()

    @cached_property
    def producer(self) -> dict[str, int]:
        return {name: index for index, outputs in enumerate(self.outputs) for name in outputs if name}

    @cached_property
    def consumers(self) -> dict[str, list[int]]:
        consumers: dict[str, list[int]] = {}
        for index, names in enumerate(self.reads):
            for name in dict.fromkeys(names):
                consumers.setdefault(name, []).append(index)
        consumers.pop("", None)
        return consumers

    @property
    def is_sorted(self) -> bool:
        """Whether every node comes after those whose values it reads."""
        return self.links.is_sorted

    @cached_property
    def needs(self) -> list[list[int]]:
        """For each node, those whose values it reads."""
        producer = self.producer
        return [[producer[name] for name in names if name in producer] for names in self.reads]

    def upstream(self, values: Iterable[str], given: Container[str] = ()) -> tuple[set[int], set[str]]:
        """The nodes that `values` depend on when those in `given` are at hand, and all the values met."""
        nodes: set[int] = set()
        met: set[str] = set()
        pending = list(values)
        while pending:
            name = pending.pop()
            if name and name not in met:
                met.add(name)
                index = self.producer.get(name)
                if index is not None and name not in given and index not in nodes:
                    nodes.add(index)
                    pending += self.reads[index]
        return nodes, met

    def downstream(self, values: Iterable[str]) -> tuple[set[int], set[str]]:
        """The nodes that depend on `values`, and those values with all that the nodes define."""
        nodes: set[int] = set()
        met = list(values)
        for name in met:
            for index in self.consumers.get(name, ()):
                if index not in nodes:
                    nodes.add(index)
                    met += self.outputs[index]
        return nodes, set(met) - {""}


def first_same_call(body: Body) -> list[int]:
    """For each node, the index of the first that differs from it only in its names and annotations.

    Both omit the same inputs and outputs. A node with over 1 KiB of attributes is like no other.
    """
    return first_alike(body.node, "op_type", "domain", "overload", "attribute", blanks_of=("input", "output"))
