"""Faults in a model that may well run, such as one in a branch that is never taken.

onnxruntime refuses to load a model in which it can see such a fault, so nothing may make one plainer.
"""

from collections.abc import Callable, Container, Iterator

from onnxkit._graph import output_names
from onnxkit._shapes.faults import FaultKind
from onnxkit._shapes.results import TypedScope
from onnxkit._shapes.values import type_only

_KindsIn = Callable[[TypedScope], Container[FaultKind]]


def withhold_shapes(main: TypedScope) -> None:
    """Leave only the types of the values that lead to such a fault."""
    found = _upstream_of_faults(
        main, lambda scope: ("tolerated",) if scope is main else ("tolerated", "shape")
    )
    for scope, sources, names in found:
        if scope.function:
            continue
        scope.values.update({name: type_only(scope[name]) for name in names if name in scope.values})
        results = zip(output_names(scope.body), scope.results, strict=False)
        scope.results = [type_only(value) if name in names else value for name, value in results]
        for index in sources & scope.children.keys():
            for inner in scope.children[index].values():
                for below in inner.walk(calls=False):
                    below.values.clear()
                    below.results = []


def values_before_faults(main: TypedScope) -> set[str]:
    """The names, at any depth, that lead to a wrong shape in a subgraph that may or may not run."""
    undecided = set(main.walk(dead=False)) - {main}
    before: set[str] = set()
    for scope, sources, names in _upstream_of_faults(
        main, lambda scope: ("shape",) if scope in undecided else ()
    ):
        bodies = (body for index in sources for body in _bodies(scope, index))
        before.update(names, *(below.values for body in bodies for below in body.walk()))
    return before


def _upstream_of_faults(
    main: TypedScope, kinds_in: _KindsIn
) -> Iterator[tuple[TypedScope, set[int], set[str]]]:
    """For each scope with a fault in it or below it: the nodes and the values that lead there."""
    found: dict[TypedScope, set[int]] = {}
    for scope in main.walk():
        if risky := _risky_nodes(scope, kinds_in, found):
            yield scope, *scope.flow.upstream(name for index in risky for name in scope.flow.reads[index])


def _risky_nodes(scope: TypedScope, kinds_in: _KindsIn, found: dict[TypedScope, set[int]]) -> set[int]:
    if scope not in found:
        found[scope] = {fault.place.index or 0 for fault in scope.faults if fault.kind in kinds_in(scope)}
        for index in scope.children.keys() | scope.calls.keys():
            if any(_risky_nodes(body, kinds_in, found) for body in _bodies(scope, index)):
                found[scope].add(index)
    return found[scope]


def _bodies(scope: TypedScope, index: int) -> list[TypedScope]:
    """Those that a node holds or calls."""
    return [*scope.children.get(index, {}).values(), *filter(None, [scope.calls.get(index)])]
