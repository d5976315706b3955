"""A graph in a node's attribute, as a rule sees it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import cast

from onnxkit._proto import GraphProto
from onnxkit._shapes.merging import forget
from onnxkit._shapes.node import Symbols
from onnxkit._shapes.results import TypedScope
from onnxkit._shapes.values import Value


@dataclass
class Subgraph:
    """A rule may run it several times. The last run gives the types and the faults inside it."""

    _scope: TypedScope
    depth: int
    """How many scopes are open around it."""
    _symbols: Symbols
    _infer: Callable[[TypedScope, Sequence[Value], bool], None]
    has_run: bool = False

    @property
    def graph(self) -> GraphProto:
        return cast(GraphProto, self._scope.body)

    def run(self, inputs: Sequence[Value] = (), *, carried: bool = False) -> list[Value]:
        """The outputs for these inputs. Those `carried` round a loop may outgrow their declared shapes."""
        self.has_run = True
        with self._symbols.facts.supposing():  # What a graph needs of sizes holds only if it runs.
            self._infer(self._scope, inputs, carried)
        return list(self._scope.results)

    def repeat(self, inputs: Sequence[Value], *, carried: bool = False) -> list[Value]:
        """`run` for a body that is run many times, in each of which its new symbols mean another size."""
        before = len(self._symbols.generated)
        outputs = self.run(inputs, carried=carried)
        passing = set(self._symbols.generated[before:])
        return [forget(output, passing) for output in outputs]

    def mark_dead(self) -> None:
        """Say that the graph never runs, so that shapes which cannot agree in it are no fault."""
        self._scope.is_dead = True
