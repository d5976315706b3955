"""A graph in a node's attribute, as a rule sees it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from onnxkit._proto import GraphProto
from onnxkit._shapes.merging import forget
from onnxkit._shapes.node import Symbols
from onnxkit._shapes.results import TypedScope
from onnxkit._shapes.values import Value


@dataclass
class Subgraph:
    """A rule may run it several times. The last run gives the types and the faults inside it."""

    graph: GraphProto
    depth: int
    """How many scopes are open around it."""
    _symbols: Symbols
    _infer: Callable[[Sequence[Value], bool], TypedScope]
    scope: TypedScope | None = None

    def run(self, inputs: Sequence[Value] = (), *, carried: bool = False) -> list[Value]:
        """The outputs for these inputs. Those `carried` round a loop may outgrow their declared shapes."""
        symbols = self._symbols
        # What a graph shows of sizes holds only if it runs.
        known = set(symbols.seen_as_sizes), set(symbols.naturals)
        self.scope = self._infer(inputs, carried)
        symbols.seen_as_sizes, symbols.naturals = known
        return list(self.scope.outputs)

    def repeat(self, inputs: Sequence[Value], *, carried: bool = False) -> list[Value]:
        """`run` for a body that is run many times, in each of which its new symbols mean another size."""
        before = len(self._symbols.generated)
        outputs = self.run(inputs, carried=carried)
        passing = set(self._symbols.generated[before:])
        return [forget(output, passing) for output in outputs]

    def mark_dead(self) -> None:
        """Say that the graph never runs, so that shapes which cannot agree in it are no fault."""
        if self.scope is not None:
            self.scope.is_dead = True
