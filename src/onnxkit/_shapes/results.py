"""What inference gives: the value behind every name of every scope, and the faults."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cache, cached_property

from onnxkit._graph import Body
from onnxkit._proto import AttributeProto
from onnxkit._shapes.faults import Fault
from onnxkit._shapes.values import NOTHING, Value


class Values(dict[str, Value]):
    """A scope's own names. Indexing also finds those of outer scopes, and gives `NOTHING` for others."""

    def __init__(self, outer: Values | None = None) -> None:
        self.outer = outer

    def __missing__(self, name: str) -> Value:
        return NOTHING if self.outer is None else self.outer[name]


@dataclass(eq=False)
class TypedScope:
    """A graph, or a function's body as one call sees it. `scope[name]` is the `Value` of any name."""

    body: Body
    path: str
    values: Values
    attributes: Mapping[str, AttributeProto] | None = None
    """Inside a function, what each `ref_attr_name` stands for."""
    outputs: list[Value] = field(default_factory=list)
    subgraphs: dict[int, dict[str, TypedScope]] = field(default_factory=dict)
    """By the node's index, then the attribute's name; `name[i]` in a list of graphs."""
    calls: dict[int, TypedScope] = field(default_factory=dict)
    """The body of the local function that the node of this index calls. Like calls share one."""
    faults: list[Fault] = field(default_factory=list)
    is_dead: bool = False
    """True for the branch of an If that its known condition never takes."""

    def __getitem__(self, name: str) -> Value:
        return self.values[name]

    def walk(self, *, calls: bool = True, dead: bool = True) -> Iterator[TypedScope]:
        """This scope and all that it holds, each once, with or without function calls and dead branches."""
        pending, seen = [self], {self}
        while pending:
            scope = pending.pop()
            yield scope
            inner = [graph for graphs in scope.subgraphs.values() for graph in graphs.values()]
            inner += scope.calls.values() if calls else ()
            fresh = [
                other for other in dict.fromkeys(inner) if other not in seen and (dead or not other.is_dead)
            ]
            seen.update(fresh)
            pending += reversed(fresh)

    def map_values(self, change: Callable[[Value], Value]) -> None:
        """Replace every value, here and below."""
        change = cache(change)
        for scope in self.walk():
            scope.values.update(zip(scope.values, map(change, scope.values.values()), strict=True))
            scope.outputs = list(map(change, scope.outputs))


@dataclass
class Analysis:
    graph: TypedScope
    """The main graph."""
    input_symbols: frozenset[str] = frozenset()
    """The names of the inputs' dimensions."""
    new_symbols: frozenset[str] = frozenset()
    """The names that were made up for sizes that depend on data."""

    @cached_property
    def faults(self) -> list[Fault]:
        """Those of every scope. A node of a function is reported once, however often it is called."""
        distinct: dict[tuple[str, str], Fault] = {}
        live = set(self.graph.walk(dead=False))
        for scope in self.graph.walk():
            for fault in scope.faults:
                if scope in live or fault.kind not in ("shape", "declared", "tolerated"):
                    distinct.setdefault((fault.path, fault.kind), fault)
        return list(distinct.values())
