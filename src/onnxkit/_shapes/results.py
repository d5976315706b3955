"""What inference gives: the value behind every name of every scope, and the faults."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import cache, cached_property
from typing import Any, NamedTuple, Self

from onnxkit._graph import CycleError, Scope
from onnxkit._shapes.facts import Facts
from onnxkit._shapes.faults import PlacedFault
from onnxkit._shapes.values import NOTHING, Value


class Values(dict[str, Value]):
    """A scope's own names. Indexing also finds those of outer scopes, and gives `NOTHING` for others."""

    def __init__(self, outer: Values | None = None) -> None:
        self.outer = outer

    def __missing__(self, name: str) -> Value:
        return NOTHING if self.outer is None else self.outer[name]


class TypedScope(Scope):
    """A graph, or a function's body as one call sees it. `scope[name]` is the `Value` of any name."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.reset()

    def reset(self) -> None:
        """Forget what was inferred, as before another pass over a loop's body."""
        self.values: Values = Values(self.parent.values if self.parent else None)
        self.results: list[Value] = []
        """The values of the body's outputs."""
        self.calls: dict[int, Self] = {}
        """The body of the local function that the node of this index calls. Like calls share one."""
        self.faults: list[PlacedFault] = []
        self.is_dead = False
        """True for the branch of an If that its known condition never takes."""

    def release(self) -> None:
        scopes = list(self.walk())
        super().release()
        for scope in scopes:
            scope.faults = scope.all_faults = []

    def __getitem__(self, name: str) -> Value:
        return self.values[name]

    @property
    def inferred_order(self) -> Sequence[int]:
        """The order of the nodes. With a cycle, that of the file."""
        try:
            return self.order
        except CycleError:
            return range(len(self.body.node))

    def walk(self, *, calls: bool = True, dead: bool = True) -> Iterator[Self]:
        """This scope and all that it holds, each once, with or without function calls and dead branches."""
        pending, seen = [self], {self}
        while pending:
            scope = pending.pop()
            yield scope
            inner = [graph for graphs in scope.children.values() for graph in graphs.values()]
            inner += scope.calls.values() if calls else ()
            fresh = [
                other for other in dict.fromkeys(inner) if other not in seen and (dead or not other.is_dead)
            ]
            seen.update(fresh)
            pending += reversed(fresh)

    @cached_property
    def all_faults(self) -> list[PlacedFault]:
        """Here and below. A node of a function is reported once, however often it is called."""
        distinct: dict[tuple[Any, ...], PlacedFault] = {}
        live = set(self.walk(dead=False))
        for scope in self.walk():
            for fault in scope.faults:
                if scope in live or fault.kind not in ("shape", "declared", "tolerated"):
                    distinct.setdefault((id(scope.body), *fault.place[1:], fault.kind), fault)
        return list(distinct.values())

    def map_values(self, change: Callable[[Value], Value]) -> None:
        """Replace every value, here and below."""
        change = cache(change)
        for scope in self.walk():
            scope.values.update(zip(scope.values, map(change, scope.values.values()), strict=True))
            scope.results = list(map(change, scope.results))


class Analysis(NamedTuple):
    graph: TypedScope
    """The main graph."""
    input_symbols: frozenset[str]
    """The names of the inputs' dimensions."""
    unnamed_symbols: frozenset[str]
    """Those among them that the model leaves without a name."""
    new_symbols: frozenset[str]
    """The names that were made up for sizes that depend on data."""
    facts: Facts
    """What was assumed of the symbols, and what the main graph needs of them in order to run."""

    @property
    def faults(self) -> list[PlacedFault]:
        return self.graph.all_faults
